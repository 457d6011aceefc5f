//! An inner node of the tree: for each child, its number, its size and its lowest score.

use std::ops::Range;

use super::tree::NO_NODE;

/// As many as fit in 1 KB. Tests get deep trees from few elements.
pub const MAX_CHILDREN: usize = if cfg!(test) { 8 } else { 48 };

#[derive(Clone, Copy)]
pub struct Child {
    pub id: u32,
    pub count: usize,
    pub lowest: f64,
}

#[derive(Clone)]
pub struct Branch {
    /// Past the last child it holds [`NO_NODE`].
    pub ids: [u32; MAX_CHILDREN],
    pub counts: [usize; MAX_CHILDREN],
    pub lowest: [f64; MAX_CHILDREN],
    len: usize,
    pub parent: u32,
    /// Leaves are level 0.
    pub level: u8,
}

impl Branch {
    pub fn new(level: u8) -> Self {
        let (ids, counts, lowest) = ([NO_NODE; _], [0; _], [0.0; _]);
        Self { ids, counts, lowest, len: 0, parent: NO_NODE, level }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn children(&self) -> &[u32] {
        &self.ids[..self.len]
    }

    /// `id` is one of its children. Looking at every slot vectorises, and has no branch to mispredict.
    #[inline]
    pub fn slot_of(&self, id: u32) -> usize {
        let mut found = 0;
        for (slot, &child) in self.ids.iter().enumerate() {
            found |= if child == id { slot as u32 } else { 0 };
        }
        found as usize
    }

    #[inline(always)]
    pub fn count_before(&self, slot: usize) -> usize {
        self.counts[..slot].iter().sum()
    }

    pub fn child(&self, slot: usize) -> Child {
        Child { id: self.ids[slot], count: self.counts[slot], lowest: self.lowest[slot] }
    }

    pub fn insert(&mut self, slot: usize, child: Child) {
        self.shift(slot..self.len, slot + 1);
        (self.ids[slot], self.counts[slot], self.lowest[slot]) =
            (child.id, child.count, child.lowest);
        self.len += 1;
    }

    pub fn remove(&mut self, slot: usize) -> Child {
        let child = self.child(slot);
        self.shift(slot + 1..self.len, slot);
        self.len -= 1;
        self.ids[self.len] = NO_NODE;
        child
    }

    fn shift(&mut self, slots: Range<usize>, to: usize) {
        self.ids.copy_within(slots.clone(), to);
        self.counts.copy_within(slots.clone(), to);
        self.lowest.copy_within(slots, to);
    }
}
