//! The two forms of every value but a string: packed into its entry's block, or large and shared.

use std::any::Any;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use super::block::{Block, Contents, MAX_INLINE_BYTES};
use super::{Entry, Kind, Outside};
use crate::Probe;
use crate::compaction::Mover;

pub const MAX_PACKED_BYTES: usize = MAX_INLINE_BYTES;

/// The large form of a type of value.
///
/// Snapshots and copies share it, and the next write clones it under its slot's lock. So it must
/// consist of pieces that its clones share in turn.
pub trait Collection: Clone + Send + Sync + 'static {
    const KIND: Kind;
    /// Whether its key goes when its last element does.
    const VANISHES_WHEN_EMPTY: bool = true;

    fn is_empty(&self) -> bool;

    /// What it has allocated. This takes constant time.
    fn memory_bytes(&self) -> usize;

    /// Offers one piece to `mover`, and returns the position of the next; the first is at 0. The value
    /// may change between calls. One whose pieces have pages of their own need offer none.
    fn relocate(&mut self, _position: u128, _mover: &mut Mover) -> Option<u128> {
        None
    }

    /// Starts loading the next link on the way to what a command will probably use, and returns
    /// whether another follows. What the step before asked for may be read.
    fn prefetch(&self, _probe: &mut Probe) -> bool {
        false
    }
}

pub(crate) trait Large: Any + Send + Sync {
    fn prefetch_piece(&self, probe: &mut Probe) -> bool;
    fn large_bytes(&self) -> usize;
    fn relocate_piece(&mut self, position: u128, mover: &mut Mover) -> Option<u128>;
}

impl<T: Collection> Large for T {
    fn prefetch_piece(&self, probe: &mut Probe) -> bool {
        self.prefetch(probe)
    }

    fn large_bytes(&self) -> usize {
        size_of::<(usize, usize, T)>() + self.memory_bytes()
    }

    fn relocate_piece(&mut self, position: u128, mover: &mut Mover) -> Option<u128> {
        self.relocate(position, mover)
    }
}

/// A value to read. Each type adds its operations.
pub enum View<'a, T> {
    /// In the type's own layout, in which no bytes are an empty value.
    Packed(&'a [u8]),
    Large(&'a T),
}

impl<T> Clone for View<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for View<'_, T> {}

/// An empty value, which is what a missing key is to most commands.
impl<T> Default for View<'_, T> {
    fn default() -> Self {
        Self::Packed(&[])
    }
}

impl<'a, T> View<'a, T> {
    #[inline(always)]
    pub(crate) fn packed_form(self) -> Option<&'a [u8]> {
        if let Self::Packed(bytes) = self { Some(bytes) } else { None }
    }

    #[inline(always)]
    pub(crate) fn large_form(self) -> Option<&'a T> {
        if let Self::Large(large) = self { Some(large) } else { None }
    }
}

/// A value to change. Each type adds its operations; any call that could change it counts as a write.
pub struct Editor<'a, T> {
    entry: &'a mut Entry,
    has_changed: bool,
    collection: PhantomData<T>,
}

impl Entry {
    /// Makes a value that is not in a table yet, starting from an empty one.
    pub fn build<T: Collection>(
        key: &[u8],
        expiry: Option<u64>,
        fill: impl FnOnce(&mut Editor<'_, T>),
    ) -> Self {
        let mut entry = Self::empty::<T>(key, expiry);
        fill(&mut entry.editor().expect("it was made with this type"));
        entry
    }

    #[inline]
    pub(crate) fn empty<T: Collection>(key: &[u8], expiry: Option<u64>) -> Self {
        Self::new(Block::new(key, T::KIND as u8, Contents::Inline(&[]), expiry))
    }

    /// The value, if it is of this type.
    #[inline]
    pub fn view<T: Collection>(&self) -> Option<View<'_, T>> {
        match self.block.contents() {
            Contents::Inline(bytes) => self.is(T::KIND).then_some(View::Packed(bytes)),
            Contents::Shared(Outside::Large(large)) => {
                (&**large as &dyn Any).downcast_ref().map(View::Large)
            }
            Contents::Shared(Outside::String(_)) => None,
        }
    }

    #[inline]
    pub(crate) fn large(&self) -> Option<&dyn Large> {
        match self.block.contents() {
            Contents::Shared(Outside::Large(large)) => Some(&**large),
            _ => None,
        }
    }

    /// An editor, if the value is of this type. Keys in a table are edited through [`crate::Db`].
    #[inline]
    pub fn editor<T: Collection>(&mut self) -> Option<Editor<'_, T>> {
        self.is(T::KIND).then_some(Editor {
            entry: self,
            has_changed: false,
            collection: PhantomData,
        })
    }
}

impl<T: Collection> Editor<'_, T> {
    #[inline]
    pub fn view(&self) -> View<'_, T> {
        self.entry.view().expect("an editor is made for its entry's type")
    }

    #[inline]
    pub fn has_changed(&self) -> bool {
        self.has_changed
    }

    /// Whether nothing is left that would keep the key.
    #[inline]
    pub fn has_vanished(&self) -> bool {
        T::VANISHES_WHEN_EMPTY
            && match self.view() {
                View::Packed(bytes) => bytes.is_empty(),
                View::Large(large) => large.is_empty(),
            }
    }

    /// Puts `parts` in the place of `range` of a packed value, which must stay within
    /// [`MAX_PACKED_BYTES`].
    #[inline]
    pub fn splice(&mut self, range: Range<usize>, parts: &[&[u8]]) {
        self.has_changed = true;
        self.entry.block.splice(range, parts);
        self.entry.set_marks_with_reach(self.entry.block.marks());
    }

    /// The packed bytes, to change in place. A large value has none.
    #[inline]
    pub fn packed_mut(&mut self) -> &mut [u8] {
        self.has_changed = true;
        self.entry.block.inline_mut()
    }

    /// The large form, unless the value is packed. It is cloned first if anyone shares it.
    #[inline]
    pub fn large_mut(&mut self) -> Option<&mut T> {
        self.has_changed |= matches!(self.entry.block.contents(), Contents::Shared(_));
        self.large_mut_unrecorded()
    }

    /// Counts as a write what was done through [`Self::large_mut_unrecorded`].
    #[inline]
    pub(crate) fn record_change(&mut self) {
        self.has_changed = true;
    }

    /// As [`Self::large_mut`], for a change that need not reach the log, replicas or watchers.
    #[inline]
    pub(crate) fn large_mut_unrecorded(&mut self) -> Option<&mut T> {
        let Outside::Large(large) = self.entry.block.shared_mut()? else { return None };
        if Arc::strong_count(large) > 1 {
            *large = Arc::new((&**large as &dyn Any).downcast_ref::<T>()?.clone());
        }
        let only = Arc::get_mut(large).expect("only an entry's owner can share its value");
        (only as &mut dyn Any).downcast_mut()
    }

    pub fn set_large(&mut self, large: T) {
        self.set(Contents::Shared(&Outside::Large(Arc::new(large))));
    }

    pub fn set_packed(&mut self, bytes: &[u8]) {
        self.set(Contents::Inline(bytes));
    }

    fn set(&mut self, contents: Contents<'_>) {
        self.has_changed = true;
        let block = Block::new(self.entry.key(), T::KIND as u8, contents, self.entry.expiry());
        self.entry.replace(Entry::new(block));
    }
}
