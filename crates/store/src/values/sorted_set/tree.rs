//! A B+tree that counts its elements, so that it finds a place by order or by rank.
//!
//! Nodes refer to one another by number, and each knows its parent. So a leaf that the index names
//! gives its rank, or is changed, without comparing a member. Branches hold no members: a tie of
//! scores is settled by the first member of the child's first leaf.
//!
//! Invariants: numbers are dense, and only a root leaf is empty.

use std::iter;

use triomphe::Arc;

use super::branch::{Branch, Child, MAX_CHILDREN};
use super::leaf::Leaf;
use super::order::{Cut, Direction, count_before};
use super::pages::Pages;
use crate::compaction::Mover;
use crate::prefetch::prefetch_span;
use crate::size_class::capacity;

/// The root's parent.
pub const NO_NODE: u32 = u32::MAX;

/// An element, or the gap before it.
#[derive(Clone, Copy)]
pub struct Place {
    pub leaf: u32,
    pub at: usize,
}

#[derive(Clone)]
pub struct Tree {
    leaves: Pages<Leaf>,
    branches: Pages<Arc<Branch>>,
    root: u32,
    /// The root's level.
    height: u8,
    len: usize,
    leaf_bytes: usize,
}

/// Reading.
impl Tree {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn leaf_count(&self) -> u32 {
        self.leaves.len()
    }

    pub fn memory_bytes(&self) -> usize {
        let branch_bytes = self.branches.len() as usize * capacity(size_of::<(usize, Branch)>());
        self.leaf_bytes + branch_bytes + self.leaves.memory_bytes() + self.branches.memory_bytes()
    }

    #[inline]
    pub fn leaf(&self, id: u32) -> &Leaf {
        &self.leaves[id]
    }

    /// Where `cut` falls, and its rank. Between two leaves, that is the end of the first.
    #[inline(always)]
    pub fn seek(&self, cut: Cut<'_>) -> (Place, usize) {
        let (mut id, mut rank) = (self.root, 0);
        for level in (0..self.height).rev() {
            if level == 0 {
                self.prefetch_branch(id);
            }
            let branch = &*self.branches[id];
            let slot = match cut {
                Cut::BelowMember(_) | Cut::AboveMember(_) => self.slot_by_member(branch, cut),
                _ => count_before(branch.len() - 1, |before| {
                    self.starts_before(branch, before + 1, cut)
                }),
            };
            (id, rank) = (branch.ids[slot], rank + branch.count_before(slot));
        }
        let leaf = &self.leaves[id];
        leaf.prefetch();
        let at = leaf.columns().count_before(cut);
        (Place { leaf: id, at }, rank + at)
    }

    /// Each member that this compares lies in another leaf, so halving would wait for memory at every
    /// step. It waits twice instead: for a few children far apart, and for those between two of them.
    fn slot_by_member(&self, branch: &Branch, cut: Cut<'_>) -> usize {
        let (mut slot, mut end) = (0, branch.len());
        for stride in [MAX_CHILDREN.isqrt(), 1] {
            let (count, probed) = ((end - slot - 1) / stride, |nth| slot + (nth + 1) * stride);
            (0..count).for_each(|nth| self.first_leaf(branch, probed(nth)).prefetch_first_member());
            slot +=
                stride * count_before(count, |nth| self.starts_before(branch, probed(nth), cut));
            end = end.min(slot + stride);
        }
        slot
    }

    /// Whether the first element of a branch's child lies before `cut`.
    #[inline(always)]
    fn starts_before(&self, branch: &Branch, slot: usize, cut: Cut<'_>) -> bool {
        cut.is_past(branch.lowest[slot], || self.first_leaf(branch, slot).first_member())
    }

    #[inline]
    pub fn prefetch_first_leaves(&self) {
        self.leaves.prefetch_start();
    }

    /// Worth it for the lowest level, which has too many to stay in the cache.
    #[inline]
    pub fn prefetch_branch(&self, id: u32) {
        if id != NO_NODE {
            prefetch_span(self.branches[id].as_ptr().cast(), size_of::<Branch>());
        }
    }

    fn first_leaf(&self, branch: &Branch, slot: usize) -> &Leaf {
        &self.leaves[(1..branch.level).fold(branch.ids[slot], |id, _| self.branches[id].ids[0])]
    }

    /// The element at `rank`, which is below the length.
    #[inline]
    pub fn select(&self, mut rank: usize) -> Place {
        let mut id = self.root;
        for _ in 0..self.height {
            let branch = &*self.branches[id];
            for (&child, &count) in iter::zip(branch.children(), &branch.counts) {
                id = child;
                let Some(rest) = rank.checked_sub(count) else { break };
                rank = rest;
            }
        }
        Place { leaf: id, at: rank }
    }

    #[inline]
    pub fn rank(&self, place: Place) -> usize {
        let (mut id, mut parent, mut rank) = (place.leaf, self.leaves[place.leaf].parent, place.at);
        while parent != NO_NODE {
            let branch = &*self.branches[parent];
            rank += branch.count_before(branch.slot_of(id));
            (id, parent) = (parent, branch.parent);
        }
        rank
    }

    /// The next node of that level under the same parent. Leaves are level 0.
    pub fn sibling(&self, level: u8, id: u32, direction: Direction) -> Option<u32> {
        let parent = self.parent(level, id);
        let branch = (parent != NO_NODE).then(|| &self.branches[parent])?;
        let step = if direction == Direction::Ascending { 1 } else { -1 };
        branch.children().get(branch.slot_of(id).checked_add_signed(step)?).copied()
    }

    /// A node and one of its siblings, in order, that `fit` in one node.
    pub fn pair_to_merge(
        &self,
        level: u8,
        id: u32,
        fit: impl Fn(u32, u32) -> bool,
    ) -> Option<(u32, u32)> {
        let before = self.sibling(level, id, Direction::Descending).map(|before| (before, id));
        let after = self.sibling(level, id, Direction::Ascending).map(|after| (id, after));
        before.into_iter().chain(after).find(|&(left, right)| fit(left, right))
    }

    fn parent(&self, level: u8, id: u32) -> u32 {
        if level == 0 { self.leaves[id].parent } else { self.branches[id].parent }
    }

    /// What a node's parent should know of it.
    fn summary(&self, level: u8, id: u32) -> Child {
        if level == 0 {
            let leaf = &self.leaves[id];
            return Child { id, count: leaf.len(), lowest: leaf.columns().score(0) };
        }
        let branch = &self.branches[id];
        Child { id, count: branch.count_before(branch.len()), lowest: branch.lowest[0] }
    }

    /// Offers one leaf to `mover`. Returns false past the last.
    pub fn relocate(&mut self, number: u32, mover: &mut Mover) -> bool {
        if let Some(leaf) = self.leaves.unshared(number) {
            leaf.relocate(mover);
        }
        number < self.leaves.len()
    }
}

/// Changing.
impl Tree {
    pub fn new(leaf: Leaf) -> Self {
        let (len, leaf_bytes) = (leaf.len(), leaf.memory_bytes());
        let (leaves, branches) = (Pages::of_one(leaf), Pages::new());
        Self { leaves, branches, root: 0, height: 0, len, leaf_bytes }
    }

    /// `change` keeps the tree in order and the leaf from being empty.
    #[inline]
    pub fn edit<R>(&mut self, id: u32, change: impl FnOnce(&mut Leaf) -> R) -> R {
        let leaf = &mut self.leaves[id];
        let (len, bytes, parent) = (leaf.len(), leaf.memory_bytes(), leaf.parent);
        let result = change(leaf);
        leaf.parent = parent;
        self.leaf_bytes = self.leaf_bytes + leaf.memory_bytes() - bytes;
        self.len = self.len + leaf.len() - len;
        let (lowest, added) = (leaf.columns().score(0), leaf.len() as isize - len as isize);
        self.report(parent, id, lowest, added);
        result
    }

    /// Puts `leaf` next to another, and returns its number.
    pub fn insert_leaf(&mut self, beside: u32, direction: Direction, leaf: Leaf) -> u32 {
        self.len += leaf.len();
        self.leaf_bytes += leaf.memory_bytes();
        let id = self.leaves.push(leaf);
        self.attach(0, beside, direction, id);
        id
    }

    /// The leaf with the highest number takes `id`.
    pub fn remove_leaf(&mut self, id: u32) {
        if self.height == 0 {
            return *self = Self::new(Leaf::new(iter::empty()));
        }
        let mut unused = Vec::new();
        self.detach(0, id, &mut unused);
        while self.height > 0 && self.branches[self.root].len() == 1 {
            unused.push(self.root);
            (self.root, self.height) = (self.branches[self.root].ids[0], self.height - 1);
            self.set_parent(self.height, self.root, NO_NODE);
        }
        let leaf = self.leaves.swap_remove(id);
        self.len -= leaf.len();
        self.leaf_bytes -= leaf.memory_bytes();
        if id < self.leaves.len() {
            self.renumber(0, self.leaves.len(), id);
        }
        // From the top, so that the branch that moves is never one of these.
        unused.sort_unstable();
        for &id in unused.iter().rev() {
            self.branches.swap_remove(id);
            if id < self.branches.len() {
                self.renumber(self.branches[id].level, self.branches.len(), id);
                self.adopt_children(id);
            }
        }
    }

    /// Tells the ancestors of node `id`, from `parent` up, how it changed.
    #[inline]
    fn report(&mut self, mut parent: u32, mut id: u32, mut lowest: f64, added: isize) {
        while parent != NO_NODE {
            let branch = self.branch_mut(parent);
            let slot = branch.slot_of(id);
            branch.counts[slot] = branch.counts[slot].wrapping_add_signed(added);
            branch.lowest[slot] = lowest;
            (id, parent, lowest) = (parent, branch.parent, branch.lowest[0]);
        }
    }

    fn report_branch(&mut self, id: u32, added: isize) {
        let branch = &self.branches[id];
        self.report(branch.parent, id, branch.lowest[0], added);
    }

    fn attach(&mut self, level: u8, beside: u32, direction: Direction, id: u32) {
        match self.parent(level, beside) {
            NO_NODE => {
                let mut root = Branch::new(level + 1);
                root.insert(0, self.summary(level, beside));
                (self.root, self.height) = (self.branches.push(Arc::new(root)), level + 1);
                self.adopt_children(self.root);
            }
            parent if self.branches[parent].len() == MAX_CHILDREN => self.split_branch(parent),
            _ => {}
        }
        let (parent, child) = (self.parent(level, beside), self.summary(level, id));
        let branch = self.branch_mut(parent);
        let slot = branch.slot_of(beside) + usize::from(direction == Direction::Ascending);
        branch.insert(slot, child);
        self.set_parent(level, id, parent);
        self.report_branch(parent, child.count as isize);
    }

    fn split_branch(&mut self, id: u32) {
        let lower = self.branch_mut(id);
        let mut upper = Branch::new(lower.level);
        while upper.len() < lower.len() {
            upper.insert(0, lower.remove(lower.len() - 1));
        }
        let (level, moved) = (upper.level, upper.count_before(upper.len()));
        self.report_branch(id, -(moved as isize));
        let upper = self.branches.push(Arc::new(upper));
        self.adopt_children(upper);
        self.attach(level, id, Direction::Ascending, upper);
    }

    /// Takes a node that is not the root out of the tree. Branches that this leaves without a use
    /// keep their numbers for now, and are added to `unused`.
    fn detach(&mut self, level: u8, id: u32, unused: &mut Vec<u32>) {
        let parent = self.parent(level, id);
        if self.branches[parent].len() == 1 {
            unused.push(parent);
            return self.detach(level + 1, parent, unused);
        }
        let branch = self.branch_mut(parent);
        let child = branch.remove(branch.slot_of(id));
        self.report_branch(parent, -(child.count as isize));
        let fit = |left: u32, right: u32| {
            self.branches[left].len() + self.branches[right].len() <= MAX_CHILDREN * 3 / 4
        };
        if let Some((left, right)) = self.pair_to_merge(level + 1, parent, fit) {
            let moved = self.branches[right].clone();
            let branch = self.branch_mut(left);
            (0..moved.len()).for_each(|slot| branch.insert(branch.len(), moved.child(slot)));
            self.adopt_children(left);
            self.report_branch(left, moved.count_before(moved.len()) as isize);
            unused.push(right);
            self.detach(level + 1, right, unused);
        }
    }

    /// Lets the parent of a node that has moved from `old` to `new` find it.
    fn renumber(&mut self, level: u8, old: u32, new: u32) {
        match self.parent(level, new) {
            NO_NODE => self.root = new,
            parent => {
                let branch = self.branch_mut(parent);
                let slot = branch.slot_of(old);
                branch.ids[slot] = new;
            }
        }
    }

    fn adopt_children(&mut self, id: u32) {
        let branch = self.branches[id].clone();
        branch.children().iter().for_each(|&child| self.set_parent(branch.level - 1, child, id));
    }

    fn set_parent(&mut self, level: u8, id: u32, parent: u32) {
        match level {
            0 => self.leaves[id].parent = parent,
            _ => self.branch_mut(id).parent = parent,
        }
    }

    #[inline]
    fn branch_mut(&mut self, id: u32) -> &mut Branch {
        Arc::make_mut(&mut self.branches[id])
    }
}

#[cfg(test)]
impl Tree {
    /// Checks every link, count and score, and that no node is lost.
    pub fn check(&self) {
        assert_eq!(self.parent(self.height, self.root), NO_NODE);
        let mut nodes = vec![self.root];
        let mut branch_count = 0;
        for level in (0..self.height).rev() {
            branch_count += nodes.len();
            for id in std::mem::take(&mut nodes) {
                let branch = &self.branches[id];
                assert_eq!(branch.level, level + 1);
                for known in (0..branch.len()).map(|slot| branch.child(slot)) {
                    let actual = self.summary(level, known.id);
                    assert_eq!((known.count, known.lowest), (actual.count, actual.lowest));
                    assert_eq!(self.parent(level, known.id), id);
                    nodes.push(known.id);
                }
            }
        }
        assert_eq!(branch_count, self.branches.len() as usize);
        assert_eq!(nodes.len(), self.leaves.len() as usize);
        let leaves = nodes.iter().map(|&id| &self.leaves[id]);
        assert!(leaves.clone().all(|leaf| leaf.load().fits()));
        assert_eq!(leaves.clone().map(Leaf::len).sum::<usize>(), self.len);
        assert_eq!(leaves.map(Leaf::memory_bytes).sum::<usize>(), self.leaf_bytes);
    }
}
