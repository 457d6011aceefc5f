//! The sizes that the allocator really hands out.

/// The allocator's size class for `len`: four to each doubling, so a value that grows inside its
/// class grows in place, and one that is appended to is copied a logarithmic number of times.
#[inline]
pub fn capacity(len: usize) -> usize {
    let step = (len.next_power_of_two() / 8).max(16);
    (len + step - 1) & !(step - 1)
}

/// Grows to the allocator's next size class, where `Vec` would double.
#[inline]
pub fn reserve_in_class<T>(items: &mut Vec<T>, more: usize) {
    let wanted = items.len() + more;
    if wanted > items.capacity() {
        items.reserve_exact(capacity(wanted * size_of::<T>()) / size_of::<T>() - items.len());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn capacities_are_size_classes() {
        let lens = [3, 16, 17, 48, 128, 129, 161, 4117];
        assert_eq!(lens.map(capacity), [16, 16, 32, 48, 128, 160, 192, 5120]);
    }
}
