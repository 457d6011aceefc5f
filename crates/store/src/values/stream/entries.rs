//! A stream's entries in order of id, and what it remembers of those that are gone.

use super::Id;
use super::node::{Fields, GROWN_BYTES, Node, StreamEntry};
use super::tree::{self, Tree};
use crate::compaction::Mover;

/// Each under an id that is above all before it, and no higher than its first entry's.
type Nodes = Tree<Id, Node>;

#[derive(Clone)]
pub struct Entries {
    nodes: Nodes,
    len: usize,
    node_bytes: usize,
    /// Every group read needs it, and the first node is seldom in the cache.
    first_id: Id,
    /// No entry has a higher id, and the next one must.
    pub last_id: Id,
    /// The highest id that was deleted. Trimming does not count.
    pub max_deleted_id: Id,
    /// How many entries the stream has ever had.
    pub added: i64,
}

/// Which entries a trim keeps.
#[derive(Clone, Copy, Debug)]
pub enum Keep {
    Newest(usize),
    From(Id),
}

impl Entries {
    pub(super) const fn new() -> Self {
        let [first_id, last_id, max_deleted_id] = [Id::ZERO; 3];
        Self {
            nodes: Tree::new(),
            len: 0,
            node_bytes: 0,
            first_id,
            last_id,
            max_deleted_id,
            added: 0,
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    #[inline]
    pub(super) fn memory_bytes(&self) -> usize {
        self.node_bytes + self.nodes.len() * Nodes::ITEM_BYTES
    }

    /// As [`crate::Collection::prefetch`], in two steps.
    #[inline]
    pub(super) fn prefetch(&self, step: u8) {
        match step {
            0 => self.nodes.prefetch_ends(),
            1 => _ = self.nodes.last().inspect(|(_, node)| node.prefetch()),
            _ => {}
        }
    }

    /// Zero if there is no entry.
    #[inline]
    pub fn first_id(&self) -> Id {
        self.first_id
    }

    pub fn first(&self) -> Option<StreamEntry<'_>> {
        self.nodes.first().map(|(_, node)| node.entry(0))
    }

    #[inline]
    pub fn last(&self) -> Option<StreamEntry<'_>> {
        self.nodes.last().map(|(_, node)| node.entry(node.len() - 1))
    }

    #[inline]
    pub fn get(&self, id: Id) -> Option<StreamEntry<'_>> {
        self.locate(id).map(|(_, node, place)| node.entry(place))
    }

    #[inline]
    fn locate(&self, id: Id) -> Option<(Id, &Node, usize)> {
        let (base, node) = self.nodes.last_where(|base| *base <= id)?;
        let place = node.count_low(|other| other <= id).checked_sub(1)?;
        (node.entry(place).id == id).then_some((*base, node, place))
    }

    /// The first `limit` entries from `start` to `end`, both included.
    #[inline]
    pub fn range(&self, start: Id, end: Id, limit: usize) -> Range<'_> {
        let first = self.nodes.last_where(|base| *base <= start).map_or(start, |(base, _)| *base);
        let mut later = self.nodes.skipping(|base| *base < first);
        let node = later.next().map(|(_, node)| node);
        let place = node.map_or(0, |node| node.count_low(|id| id < start));
        let (mut left, mut skipped) = (0, place);
        for node in node.into_iter().chain(later.clone().map(|(_, node)| node)) {
            let within =
                if end >= self.last_id { node.len() } else { node.count_low(|id| id <= end) };
            left += within.saturating_sub(std::mem::take(&mut skipped));
            if left >= limit || within < node.len() {
                break;
            }
        }
        Range { node, place, later, left: left.min(limit) }
    }

    /// The first `limit` entries above `id`, if there are any.
    #[inline]
    pub fn after(&self, id: Id, limit: usize) -> Option<Range<'_>> {
        let start = id.next().filter(|_| id < self.last_id)?;
        Some(self.range(start, Id::MAX, limit)).filter(|range| range.len() > 0)
    }

    /// The entries from `end` down to `start`, both included.
    pub fn range_back(&self, start: Id, end: Id) -> impl Iterator<Item = StreamEntry<'_>> + Clone {
        let last = self.nodes.last_where(|base| *base <= end);
        std::iter::successors(last, |(base, _)| self.nodes.last_where(|other| other < base))
            .flat_map(move |(_, node)| {
                (0..node.count_low(|id| id <= end)).rev().map(|place| node.entry(place))
            })
            .take_while(move |entry| entry.id >= start)
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().map(|(_, node)| node)
    }

    /// Adds an entry, in a new node if the last has had `node_entries`. `id` must be above
    /// [`Self::last_id`], and the fields must take less than 4 GiB.
    #[inline]
    pub fn append<'a>(&mut self, id: Id, fields: impl Fields<'a>, node_entries: usize) {
        assert!(id > self.last_id, "ids must rise");
        (self.last_id, self.added) = (id, self.added.saturating_add(1));
        if self.is_empty() {
            self.first_id = id;
        }
        self.len += 1;
        let mut expected_bytes = 0;
        if let Some(last) = self.nodes.last_mut() {
            let fitted = edit(last, &mut self.node_bytes, |node| {
                let fitted = node.push(id, fields.clone(), node_entries);
                if !fitted {
                    node.shrink();
                }
                fitted
            });
            if fitted {
                return;
            }
            // Room in advance saves the copies that a growing buffer makes. A long stream can afford
            // it, and one that loses entries as it gains them is going to use it.
            let least = if self.added > self.len as i64 { GROWN_BYTES } else { 0 };
            let budget_bytes = least.max(self.node_bytes / 8);
            expected_bytes = last.successor_bytes(budget_bytes, node_entries, self.len);
        }
        let node = Node::new(id, fields, expected_bytes);
        self.node_bytes += node.memory_bytes();
        self.nodes.insert(id, node);
    }

    pub fn delete(&mut self, id: Id) -> bool {
        let Some((base, _, place)) = self.locate(id) else { return false };
        self.remove(base, place..place + 1);
        self.max_deleted_id = self.max_deleted_id.max(id);
        true
    }

    /// How many of the oldest entries `keep` leaves out.
    pub fn excess(&self, keep: Keep) -> usize {
        match keep {
            Keep::Newest(count) => self.len.saturating_sub(count),
            Keep::From(id) => {
                id.previous().map_or(0, |end| self.range(Id::ZERO, end, usize::MAX).len())
            }
        }
    }

    /// As [`Self::excess`], but in whole nodes and no more than `limit`.
    pub fn excess_in_nodes(&self, keep: Keep, limit: usize) -> usize {
        let mut count = 0;
        for (_, node) in self.nodes.iter() {
            let is_spare = match keep {
                Keep::Newest(kept) => self.len - count - node.len() >= kept,
                Keep::From(id) => node.entry(node.len() - 1).id < id,
            };
            if !is_spare || count + node.len() > limit {
                break;
            }
            count += node.len();
        }
        count
    }

    pub fn remove_oldest(&mut self, mut count: usize) {
        while count > 0
            && let Some((base, node)) = self.nodes.first()
        {
            let taken = count.min(node.len());
            self.remove(*base, 0..taken);
            count -= taken;
        }
    }

    fn remove(&mut self, base: Id, places: std::ops::Range<usize>) {
        let (_, node) = self.nodes.get_mut(&base).expect("the caller found the node");
        self.len -= places.len();
        if places.len() < node.len() {
            edit(node, &mut self.node_bytes, |node| node.remove(places));
        } else {
            self.node_bytes -= node.memory_bytes();
            self.nodes.remove(&base);
        }
        if base <= self.first_id {
            self.first_id = self.first().map_or(Id::ZERO, |first| first.id);
        }
    }

    /// Offers the first node from `from` on to `mover`, and returns where to look for the next.
    pub(super) fn relocate(&mut self, from: Id, mover: &mut Mover) -> Option<Id> {
        let base = self.nodes.skipping(|base| *base < from).next()?.0;
        self.nodes.get_mut(&base)?.1.relocate(mover);
        base.next()
    }
}

/// Changes a node, and `total_bytes` by as much as the node grows or shrinks.
#[inline]
fn edit<R>(node: &mut Node, total_bytes: &mut usize, change: impl FnOnce(&mut Node) -> R) -> R {
    *total_bytes -= node.memory_bytes();
    let result = change(node);
    *total_bytes += node.memory_bytes();
    result
}

#[derive(Clone)]
pub struct Range<'a> {
    node: Option<&'a Node>,
    place: usize,
    later: tree::Iter<'a, Id, Node>,
    left: usize,
}

impl<'a> Iterator for Range<'a> {
    type Item = StreamEntry<'a>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.left = self.left.checked_sub(1)?;
        if self.place == self.node?.len() {
            (self.node, self.place) = (Some(&self.later.next()?.1), 0);
        }
        self.place += 1;
        Some(self.node?.entry(self.place - 1))
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Range<'_> {}
