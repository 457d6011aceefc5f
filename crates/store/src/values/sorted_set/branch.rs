//! An inner node of the tree: for each child, its number, its size and its lowest score.

use arrayvec::ArrayVec;

use super::tree::NO_PARENT;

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
    pub ids: ArrayVec<u32, MAX_CHILDREN>,
    pub counts: ArrayVec<usize, MAX_CHILDREN>,
    pub lowest: ArrayVec<f64, MAX_CHILDREN>,
    pub parent: u32,
    /// Leaves are level 0.
    pub level: u8,
}

impl Branch {
    pub fn new(level: u8) -> Self {
        let (ids, counts, lowest) = Default::default();
        Self { ids, counts, lowest, parent: NO_PARENT, level }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.ids.len()
    }

    #[inline]
    pub fn slot_of(&self, id: u32) -> usize {
        self.ids
            .iter()
            .position(|&child| child == id)
            .expect("a node is among its parent's children")
    }

    #[inline]
    pub fn count_before(&self, slot: usize) -> usize {
        self.counts[..slot].iter().sum()
    }

    pub fn child(&self, slot: usize) -> Child {
        Child { id: self.ids[slot], count: self.counts[slot], lowest: self.lowest[slot] }
    }

    pub fn insert(&mut self, slot: usize, child: Child) {
        self.ids.insert(slot, child.id);
        self.counts.insert(slot, child.count);
        self.lowest.insert(slot, child.lowest);
    }

    pub fn remove(&mut self, slot: usize) -> Child {
        let (id, count) = (self.ids.remove(slot), self.counts.remove(slot));
        Child { id, count, lowest: self.lowest.remove(slot) }
    }
}
