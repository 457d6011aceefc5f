//! Streams: entries in order of id, and the consumer groups that read them.
//!
//! A stream has only the large form. Its header alone would fill much of a packed one.

mod entries;
mod group;
mod id;
mod name;
mod node;
mod position;
mod relative_id;
#[cfg(test)]
mod tests;
mod tree;
mod word;

pub use entries::{Entries, Keep};
pub use group::{Consumer, Delivery, Group, Pending};
pub use id::Id;
use name::Name;
pub use node::{Fields, Node, StreamEntry};
pub use position::Position;
use tree::Tree;

use crate::compaction::Mover;
use crate::{Collection, Editor, Kind, Probe, View};

#[derive(Clone)]
pub struct Stream {
    pub entries: Entries,
    groups: Tree<Name, Group>,
    group_bytes: usize,
}

impl Collection for Stream {
    const KIND: Kind = Kind::Stream;
    const VANISHES_WHEN_EMPTY: bool = false;

    fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    fn memory_bytes(&self) -> usize {
        self.entries.memory_bytes() + self.group_bytes
    }

    fn relocate(&mut self, position: u128, mover: &mut Mover) -> Option<u128> {
        self.entries.relocate(position.into(), mover).map(u128::from)
    }

    /// The newest entries, and the first group with its first consumer.
    fn prefetch(&self, probe: &mut Probe) -> bool {
        self.entries.prefetch(probe.depth);
        if probe.depth == 0 {
            self.groups.prefetch_ends();
            return true;
        }
        let Some((name, group)) = self.groups.first() else { return false };
        if probe.depth == 1 {
            name.prefetch();
        }
        group.prefetch(probe.depth - 1)
    }
}

impl Stream {
    pub const EMPTY: Self = Self { entries: Entries::new(), groups: Tree::new(), group_bytes: 0 };

    pub fn group_count(&self) -> usize {
        self.groups.len()
    }

    /// In order of name.
    pub fn groups(&self) -> impl Iterator<Item = (&[u8], &Group)> {
        self.groups.iter().map(|(name, group)| (&name[..], group))
    }

    #[inline]
    pub fn group(&self, name: &[u8]) -> Option<&Group> {
        self.groups.get(name)
    }

    /// Takes the place of any group of that name.
    pub fn insert_group(&mut self, name: &[u8], group: Group) {
        self.remove_group(name);
        self.group_bytes += Self::bytes_of(name, &group);
        self.groups.insert(Name::new(name), group);
    }

    pub fn remove_group(&mut self, name: &[u8]) -> Option<Group> {
        self.groups.remove(name).inspect(|group| self.group_bytes -= Self::bytes_of(name, group))
    }

    #[inline]
    pub fn edit_group<R>(
        &mut self,
        name: &[u8],
        edit: impl FnOnce(&mut Group, &Entries) -> R,
    ) -> Option<R> {
        let (_, group) = self.groups.get_mut(name)?;
        self.group_bytes -= group.memory_bytes();
        let result = edit(group, &self.entries);
        self.group_bytes += group.memory_bytes();
        Some(result)
    }

    fn bytes_of(name: &[u8], group: &Group) -> usize {
        Tree::<Name, Group>::ITEM_BYTES + Name::memory_bytes(name) + group.memory_bytes()
    }
}

impl<'a> View<'a, Stream> {
    #[inline]
    pub fn stream(self) -> &'a Stream {
        static NEW: Stream = Stream::EMPTY;
        match self {
            Self::Packed(_) => &NEW,
            Self::Large(stream) => stream,
        }
    }
}

impl Editor<'_, Stream> {
    #[inline]
    pub fn stream(&self) -> &Stream {
        self.view().stream()
    }

    #[inline]
    pub fn stream_mut(&mut self) -> &mut Stream {
        if matches!(self.view(), View::Packed(_)) {
            self.set_large(Stream::EMPTY);
        }
        self.large_mut().expect("it is large now")
    }

    /// Edits a group, if it exists. That counts as a write only if the result `is_write`, so that a
    /// consumer can be seen without any trace in the log.
    #[inline]
    pub fn edit_group<R>(
        &mut self,
        name: &[u8],
        edit: impl FnOnce(&mut Group, &Entries) -> R,
        is_write: impl FnOnce(&R) -> bool,
    ) -> Option<R> {
        let result = self.large_mut_unrecorded()?.edit_group(name, edit)?;
        if is_write(&result) {
            self.record_change();
        }
        Some(result)
    }
}
