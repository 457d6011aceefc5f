//! Lists.
//!
//! A packed list is its number of elements, in two bytes, and then one [run](run). A large one is a
//! row of chunks, each a run with room at its ends or a single long element.

mod buffer;
mod element;
mod large;
mod run;
#[cfg(test)]
mod tests;
mod walk;

use std::ops::Range;

pub use element::Element;
pub use large::List;
use run::{Item, MAX_RUN_BYTES, Run};
pub use walk::Walk;

use crate::{Editor, View};

const COUNT_BYTES: usize = size_of::<u16>();

/// A change to a packed list may move all of it, so only one this short stays packed. The exception
/// is adding at the tail, which moves nothing.
const MOVED_BYTES: usize = 1280;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Head,
    Tail,
}

impl End {
    #[inline]
    pub fn opposite(self) -> Self {
        if self == Self::Head { Self::Tail } else { Self::Head }
    }
}

#[inline(always)]
fn unpack(packed: &[u8]) -> Run<'_> {
    match packed.split_first_chunk() {
        Some((count, bytes)) => Run { bytes, count: u16::from_ne_bytes(*count).into() },
        None => Run::EMPTY,
    }
}

fn pack(run: Run<'_>) -> Vec<u8> {
    if run.count == 0 {
        Vec::new()
    } else {
        [&(run.count as u16).to_ne_bytes(), run.bytes].concat()
    }
}

/// It must be well below the limit, or a list of about that length would keep changing its form.
#[inline(always)]
fn packed_if_short(list: &List) -> Option<Vec<u8>> {
    list.only_run().filter(|run| run.bytes.len() <= MOVED_BYTES / 4).map(pack)
}

impl<'a> View<'a, List> {
    #[inline]
    pub fn len(self) -> usize {
        match self {
            Self::Packed(packed) => unpack(packed).count,
            Self::Large(list) => list.len,
        }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    pub fn encoding(self) -> &'static str {
        match self {
            Self::Large(list) if list.only_run().is_none() => "quicklist",
            _ => "listpack",
        }
    }

    /// Every element, from the head on.
    pub fn iter(self) -> Walk<'a> {
        self.walk(End::Head, 0)
    }

    /// The elements from the end `from` inwards, without the first `skipped`.
    #[inline(always)]
    pub fn walk(self, from: End, skipped: usize) -> Walk<'a> {
        match self {
            _ if skipped >= self.len() => Walk::of_run(Run::EMPTY, from, 0),
            Self::Packed(packed) => Walk::of_run(unpack(packed), from, skipped),
            Self::Large(list) => Walk::of_list(list, from, skipped),
        }
    }

    /// The indexes of the elements that equal `element`, among the first `most` from the end `from`.
    pub fn positions(
        self,
        element: &'a [u8],
        from: End,
        most: usize,
    ) -> impl Iterator<Item = usize> + use<'a> {
        let (item, len, mut walk, mut seen) =
            (Item::new(element), self.len(), self.walk(from, 0), 0);
        std::iter::from_fn(move || {
            seen += walk.seek(&item, most - seen)? + 1;
            Some(if from == End::Head { seen - 1 } else { len - seen })
        })
    }
}

impl Editor<'_, List> {
    /// Returns the new length.
    #[inline(always)]
    pub fn push(&mut self, end: End, element: &[u8]) -> usize {
        let item = Item::new(element);
        if let View::Packed(packed) = self.view() {
            let len = unpack(packed).count;
            let (index, most) = match end {
                End::Head => (0, MOVED_BYTES),
                End::Tail => (len, MAX_RUN_BYTES),
            };
            if self.try_packed(index..index, Some(&item), most) {
                return len + 1;
            }
        }
        let list = self.large(end);
        list.push(end, &item);
        list.len
    }

    /// Puts `element` where it has `index` others before it. There must be as many.
    pub fn insert(&mut self, index: usize, element: &[u8]) {
        match index {
            0 => _ = self.push(End::Head, element),
            _ if index == self.view().len() => _ = self.push(End::Tail, element),
            _ => self.put(index, false, element),
        }
    }

    /// Replaces element `index`, which must exist.
    pub fn replace(&mut self, index: usize, element: &[u8]) {
        self.put(index, true, element);
        self.pack_if_short();
    }

    /// Removes `count` elements from `end`, or all if there are fewer.
    #[inline(always)]
    pub fn trim(&mut self, end: End, count: usize) {
        let view = self.view();
        let (len, is_packed) = (view.len(), matches!(view, View::Packed(_)));
        if count.min(len) == 0 {
            return;
        }
        if count >= len {
            return self.set_packed(&[]);
        }
        let indexes = if end == End::Head { 0..count } else { len - count..len };
        if !(is_packed && self.try_packed(indexes, None, MOVED_BYTES)) {
            let list = self.large(end);
            list.trim(end, count);
            if let Some(packed) = packed_if_short(list) {
                self.set_packed(&packed);
            }
        }
    }

    /// Removes the first `most` elements from the end `from` that equal `element`, and returns how
    /// many there were.
    pub fn remove(&mut self, element: &[u8], from: End, most: usize) -> usize {
        let item = Item::new(element);
        if let View::Packed(packed) = self.view() {
            let run = unpack(packed);
            let Some((bytes, removed)) = run.without(&item, from, most) else { return 0 };
            self.set_packed(&pack(Run { bytes: &bytes, count: run.count - removed }));
            return removed;
        }
        let first = self.view().walk(from, 0).seek(&item, usize::MAX);
        let Some(first) = first.filter(|_| most > 0) else { return 0 };
        let removed = self.large(from).remove(&item, from, first, most);
        self.pack_if_short();
        removed
    }

    fn put(&mut self, index: usize, replaces: bool, element: &[u8]) {
        let item = Item::new(element);
        if !self.try_packed(index..index + usize::from(replaces), Some(&item), MOVED_BYTES) {
            self.large(End::Tail).put(index, replaces, &item);
        }
    }

    /// Puts `item` in place of the elements at `indexes`, if the list is packed and its run comes to
    /// `most` bytes at most.
    #[inline(always)]
    fn try_packed(&mut self, indexes: Range<usize>, item: Option<&Item<'_>>, most: usize) -> bool {
        let View::Packed(packed) = self.view() else { return false };
        if item.is_some_and(|item| !item.fits_in_a_run()) {
            return false;
        }
        let (run, packed_len) = (unpack(packed), packed.len());
        let patch = run.replace(indexes, item);
        if patch.new_len(run.bytes.len()) > most {
            return false;
        }
        let (count, [left, middle, right]) = ((patch.count as u16).to_ne_bytes(), patch.parts());
        let (start, end) = (COUNT_BYTES + patch.range.start, COUNT_BYTES + patch.range.end);
        if start == COUNT_BYTES {
            self.splice(0..end.min(packed_len), &[&count, left, middle, right]);
        } else {
            self.splice(start..end, &[left, middle, right]);
            self.packed_mut()[..COUNT_BYTES].copy_from_slice(&count);
        }
        true
    }

    /// The large form, which a packed list takes on with room to grow at `open`.
    #[inline(always)]
    fn large(&mut self, open: End) -> &mut List {
        if let View::Packed(packed) = self.view() {
            self.set_large(List::from_run(unpack(packed), open));
        }
        self.large_mut().expect("the list has just been made large")
    }

    #[inline(always)]
    fn pack_if_short(&mut self) {
        if let View::Large(list) = self.view()
            && let Some(packed) = packed_if_short(list)
        {
            self.set_packed(&packed);
        }
    }
}
