//! An ordered map whose copies share their pages: a copy-on-write B+ tree.

use std::borrow::Borrow;
use std::mem;

use triomphe::Arc;

use crate::prefetch::prefetch_span;

const PAGE_ITEMS: usize = 32;

#[derive(Clone)]
pub struct Tree<K, V> {
    root: Page<K, V>,
    len: usize,
}

/// Only the root may be empty.
#[derive(Clone)]
enum Page<K, V> {
    Leaf(Vec<(K, V)>),
    Branch(Vec<Child<K, V>>),
}

/// A page and a lower bound of its keys. The bound of a first child means nothing.
type Child<K, V> = (K, Arc<Page<K, V>>);

impl<K, V> Tree<K, V> {
    /// What an item takes, with its share of the pages' slack.
    pub const ITEM_BYTES: usize = size_of::<(K, V)>() + 4;

    pub const fn new() -> Self {
        Self { root: Page::Leaf(Vec::new()), len: 0 }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// The first and the last item of a tree of one page, or where the first would go.
    #[inline]
    pub fn prefetch_ends(&self) {
        if let Page::Leaf(items) = &self.root
            && items.capacity() > 0
        {
            prefetch_span(items.as_ptr().cast(), size_of::<(K, V)>());
            if let [_, .., last] = &items[..] {
                prefetch_span(std::ptr::from_ref(last).cast(), size_of::<(K, V)>());
            }
        }
    }
}

impl<K: Ord + Clone, V: Clone> Tree<K, V> {
    #[inline]
    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        let items = self.leaf(|children| child_for(children, key));
        find(items, key).ok().map(|at| &items[at].1)
    }

    #[inline]
    pub fn get_mut<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<(&K, &mut V)>
    where
        K: Borrow<Q>,
    {
        let items = self.leaf_mut(|children| child_for(children, key));
        let at = find(items, key).ok()?;
        let (key, value) = &mut items[at];
        Some((key, value))
    }

    #[inline]
    pub fn last_mut(&mut self) -> Option<&mut V> {
        self.leaf_mut(|children| children.len() - 1).last_mut().map(|(_, value)| value)
    }

    #[inline]
    fn leaf_mut(&mut self, choose: impl Fn(&[Child<K, V>]) -> usize) -> &mut [(K, V)] {
        let mut page = &mut self.root;
        loop {
            match page {
                Page::Leaf(items) => return items,
                Page::Branch(children) => {
                    let at = choose(children);
                    page = Arc::make_mut(&mut children[at].1);
                }
            }
        }
    }

    #[inline]
    pub fn first(&self) -> Option<&(K, V)> {
        self.leaf(|_| 0).first()
    }

    #[inline]
    fn leaf(&self, choose: impl Fn(&[Child<K, V>]) -> usize) -> &[(K, V)] {
        let mut page = &self.root;
        loop {
            match page {
                Page::Leaf(items) => return items,
                Page::Branch(children) => page = &children[choose(children)].1,
            }
        }
    }

    #[inline]
    pub fn last(&self) -> Option<&(K, V)> {
        self.leaf(|children| children.len() - 1).last()
    }

    /// The last item whose key `is_low`, which must hold for all keys up to some point and none after.
    #[inline]
    pub fn last_where(&self, is_low: impl Fn(&K) -> bool) -> Option<&(K, V)> {
        self.root.last_where(&is_low)
    }

    pub fn iter(&self) -> Iter<'_, K, V> {
        self.skipping(|_| false)
    }

    /// The items after those whose key `is_low`.
    #[inline]
    pub fn skipping(&self, is_low: impl Fn(&K) -> bool) -> Iter<'_, K, V> {
        Iter { root: &self.root, run: self.root.run_from(&is_low), taken: 0 }
    }

    /// Returns the value that it replaced.
    #[inline]
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        let mut replaced = None;
        if let Some(right) = self.root.insert(key, value, true, &mut replaced) {
            let left = mem::replace(&mut self.root, Page::Leaf(Vec::new()));
            self.root = Page::Branch(vec![left.into_child(), right.into_child()]);
        }
        self.len += usize::from(replaced.is_none());
        replaced
    }

    #[inline]
    pub fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let value = self.root.remove(key)?;
        self.len -= 1;
        while let Page::Branch(children) = &mut self.root
            && children.len() == 1
        {
            self.root = Arc::unwrap_or_clone(children.swap_remove(0).1);
        }
        Some(value)
    }
}

impl<K: Ord + Clone, V: Clone> Page<K, V> {
    fn len(&self) -> usize {
        match self {
            Self::Leaf(items) => items.len(),
            Self::Branch(children) => children.len(),
        }
    }

    fn into_child(self) -> Child<K, V> {
        let bound = match &self {
            Self::Leaf(items) => items[0].0.clone(),
            Self::Branch(children) => children[0].0.clone(),
        };
        (bound, Arc::new(self))
    }

    /// The first item whose key is not low, with the rest of its leaf.
    fn run_from(&self, is_low: &impl Fn(&K) -> bool) -> &[(K, V)] {
        match self {
            Self::Leaf(items) => &items[count_low(items, is_low)..],
            Self::Branch(children) => children[count_low(&children[1..], is_low)..]
                .iter()
                .map(|(_, child)| child.run_from(is_low))
                .find(|run| !run.is_empty())
                .unwrap_or_default(),
        }
    }

    fn last_where(&self, is_low: &impl Fn(&K) -> bool) -> Option<&(K, V)> {
        match self {
            Self::Leaf(items) => items[..count_low(items, is_low)].last(),
            Self::Branch(children) => children[..=count_low(&children[1..], is_low)]
                .iter()
                .rev()
                .find_map(|(_, child)| child.last_where(is_low)),
        }
    }

    /// Returns the page that this one has split off to its right.
    fn insert(
        &mut self,
        key: K,
        value: V,
        is_last: bool,
        replaced: &mut Option<V>,
    ) -> Option<Self> {
        match self {
            Self::Leaf(items) => match find(items, &key) {
                Ok(at) => {
                    *replaced = Some(mem::replace(&mut items[at].1, value));
                    None
                }
                Err(at) => insert_or_split(items, at, (key, value), is_last).map(Self::Leaf),
            },
            Self::Branch(children) => {
                let at = child_for(children, &key);
                let child_is_last = is_last && at + 1 == children.len();
                let child = Arc::make_mut(&mut children[at].1);
                let right = child.insert(key, value, child_is_last, replaced)?;
                insert_or_split(children, at + 1, right.into_child(), is_last).map(Self::Branch)
            }
        }
    }

    fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        match self {
            Self::Leaf(items) => {
                let at = find(items, key).ok()?;
                Some(remove_and_shrink(items, at).1)
            }
            Self::Branch(children) => {
                let at = child_for(children, key);
                let value = Arc::make_mut(&mut children[at].1).remove(key)?;
                if children[at].1.len() <= PAGE_ITEMS / 4 {
                    Self::absorb(children, at);
                }
                Some(value)
            }
        }
    }

    /// Drops a sparse child if it is empty, or joins it to a neighbour that has room.
    fn absorb(children: &mut Vec<Child<K, V>>, at: usize) {
        if children[at].1.len() == 0 {
            return drop(remove_and_shrink(children, at));
        }
        let fit = |pair: &[Child<K, V>]| pair[0].1.len() + pair[1].1.len() <= PAGE_ITEMS * 3 / 4;
        let mut lefts = at.saturating_sub(1)..=at;
        let Some(left) = lefts.find(|&left| children.get(left..left + 2).is_some_and(fit)) else {
            return;
        };
        let (bound, right) = remove_and_shrink(children, left + 1);
        match (Arc::make_mut(&mut children[left].1), Arc::unwrap_or_clone(right)) {
            (Self::Leaf(items), Self::Leaf(more)) => items.extend(more),
            (Self::Branch(pages), Self::Branch(mut more)) => {
                more[0].0 = bound;
                pages.extend(more);
            }
            _ => unreachable!("every leaf is at the same depth"),
        }
    }
}

/// Streams are used mostly at their two ends, so those are tried first.
#[inline]
fn count_low<K, T>(items: &[(K, T)], is_low: impl Fn(&K) -> bool) -> usize {
    match items {
        [.., (last, _)] if is_low(last) => items.len(),
        [(first, _), inner @ .., _] if is_low(first) => {
            1 + inner.partition_point(|(key, _)| is_low(key))
        }
        _ => 0,
    }
}

#[inline]
fn find<K: Borrow<Q>, Q: Ord + ?Sized, T>(items: &[(K, T)], key: &Q) -> Result<usize, usize> {
    let at = count_low(items, |other| other.borrow() < key);
    if items.get(at).is_some_and(|(other, _)| other.borrow() == key) { Ok(at) } else { Err(at) }
}

#[inline]
fn child_for<K: Borrow<Q>, Q: Ord + ?Sized, T>(children: &[(K, T)], key: &Q) -> usize {
    count_low(&children[1..], |bound| bound.borrow() <= key)
}

/// A page at the tree's right edge stays full when it splits, since ids mostly arrive in order.
#[inline]
fn insert_or_split<T>(items: &mut Vec<T>, at: usize, item: T, is_last: bool) -> Option<Vec<T>> {
    let len = items.len();
    if len < PAGE_ITEMS {
        if len == items.capacity() {
            items.reserve_exact(len.clamp(1, PAGE_ITEMS - len));
        }
        items.insert(at, item);
        return None;
    }
    let mut right = Vec::with_capacity(PAGE_ITEMS);
    right.extend(items.drain(if is_last && at == len { len } else { len / 2 }..));
    match at.checked_sub(items.len()) {
        Some(at) => right.insert(at, item),
        None => items.insert(at, item),
    }
    Some(right)
}

#[inline]
fn remove_and_shrink<T>(items: &mut Vec<T>, at: usize) -> T {
    let item = items.remove(at);
    if items.len() * 4 <= items.capacity() && items.capacity() > PAGE_ITEMS / 2 {
        items.shrink_to(PAGE_ITEMS / 4);
    }
    item
}

#[derive(Clone)]
pub struct Iter<'a, K, V> {
    root: &'a Page<K, V>,
    run: &'a [(K, V)],
    taken: usize,
}

impl<'a, K: Ord + Clone, V: Clone> Iterator for Iter<'a, K, V> {
    type Item = &'a (K, V);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.taken == self.run.len() {
            let (last, _) = self.run.last()?;
            (self.run, self.taken) = (self.root.run_from(&|key| key <= last), 0);
        }
        let item = self.run.get(self.taken)?;
        self.taken += 1;
        Some(item)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    /// The room for items in all leaves.
    fn capacity(page: &Page<u32, u32>) -> usize {
        match page {
            Page::Leaf(items) => items.capacity(),
            Page::Branch(children) => children.iter().map(|(_, child)| capacity(child)).sum(),
        }
    }

    fn tree_of(keys: impl Iterator<Item = u32>) -> Tree<u32, u32> {
        let mut tree = Tree::new();
        keys.for_each(|key| assert_eq!(tree.insert(key, key), None));
        tree
    }

    #[test]
    fn agrees_with_a_plain_map_and_leaves_its_copies_alone() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut tree, mut model, mut copies) = (Tree::new(), BTreeMap::new(), Vec::new());
        for step in 0..120_000 {
            let (key, is_growing) = (rng.u32(..4000), step / 30_000 % 2 == 0);
            if rng.u8(..100) < if is_growing { 80 } else { 2 } {
                assert_eq!(tree.insert(key, step), model.insert(key, step));
            } else {
                assert_eq!(tree.remove(&key), model.remove(&key));
            }
            if step % 16 == 0 {
                let (probe, pair) = (rng.u32(..4000), |(key, value): (&u32, &u32)| (*key, *value));
                assert_eq!(tree.get(&probe), model.get(&probe));
                let (before, after) =
                    (model.range(..probe).next_back(), model.range(probe..).next());
                assert_eq!(tree.last_where(|key| *key < probe).copied(), before.map(pair));
                assert_eq!(tree.skipping(|key| *key < probe).next().copied(), after.map(pair));
            }
            if step % 3000 == 0 {
                copies.push((tree.clone(), model.clone()));
            }
        }
        for (tree, model) in copies {
            assert_eq!(tree.len(), model.len());
            assert!(tree.iter().copied().eq(model));
        }
    }

    #[test]
    fn pages_stay_dense() {
        assert_eq!(capacity(&tree_of(0..6400).root), 6400);
        assert!(capacity(&tree_of((0..32).chain((32..6400).rev())).root) <= 2 * 6400);
        let mut thinned = tree_of(0..6400);
        (0..6400).filter(|key| key % 50 != 0).for_each(|key| _ = thinned.remove(&key));
        assert!(capacity(&thinned.root) <= 4 * thinned.len());
    }
}
