//! The blocks of bytes that copies of a large value share until one of them writes.

use triomphe::Arc;

use crate::size_class::capacity;

/// The reference count shares a block's allocation.
pub const COUNT_BYTES: usize = size_of::<usize>();
/// A larger block holds one long element, and its spare pages are better left untouched.
const MAX_ROUNDED_BYTES: usize = 32 * 1024;

/// `needed`, with the rest of what the allocator would set aside for it.
#[inline]
pub fn rounded(needed: usize) -> usize {
    capacity(needed + COUNT_BYTES) - COUNT_BYTES
}

pub fn zeroed(needed: usize) -> Arc<[u8]> {
    let len = if needed > MAX_ROUNDED_BYTES { needed } else { rounded(needed) };
    std::iter::repeat_n(0, len).collect()
}

/// The items to write to, which are copied first if anyone shares them.
#[inline(always)]
pub fn unshared<T: Copy>(items: &mut Arc<[T]>) -> &mut [T] {
    if !items.is_unique() {
        *items = Arc::from(&items[..]);
    }
    Arc::get_mut(items).expect("shared items were just copied")
}
