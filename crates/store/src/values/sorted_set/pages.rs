//! An array that grows, shrinks and is copied a page at a time.

use std::mem;
use std::ops::{Index, IndexMut};

use triomphe::Arc;

use crate::prefetch::{Intent, prefetch};

/// With the reference count, a page fills one of the allocator's sizes.
const PAGE_ITEMS: usize = if cfg!(test) { 7 } else { 63 };

/// Copies share their full pages until one of them writes.
#[derive(Clone)]
pub struct Pages<T> {
    full: Vec<Arc<[T; PAGE_ITEMS]>>,
    /// Kept apart, so that a short array is reached in one step.
    last: Vec<T>,
}

impl<T: Clone> Pages<T> {
    pub fn new() -> Self {
        Self { full: Vec::new(), last: Vec::new() }
    }

    pub fn of_one(item: T) -> Self {
        Self { full: Vec::new(), last: vec![item] }
    }

    #[inline(always)]
    pub fn len(&self) -> u32 {
        (self.full.len() * PAGE_ITEMS + self.last.len()) as u32
    }

    /// Of use while the array is short.
    #[inline]
    pub fn prefetch_start(&self) {
        prefetch(self.last.as_ptr(), Intent::Read);
    }

    /// Returns the item's number, which is never `u32::MAX`.
    pub fn push(&mut self, item: T) -> u32 {
        let number = self.len();
        assert!(number < u32::MAX, "memory runs out before the numbers do");
        if self.last.len() == PAGE_ITEMS {
            let page = mem::take(&mut self.last).try_into().ok().expect("the page is full");
            self.full.push(Arc::new(page));
        }
        self.last.push(item);
        number
    }

    /// The last item takes the removed one's number.
    pub fn swap_remove(&mut self, number: u32) -> T {
        if self.last.is_empty() {
            self.last = Arc::unwrap_or_clone(self.full.pop().expect("the item exists")).into();
            self.full.shrink_to((self.full.len() * 2).next_power_of_two());
        }
        let last = self.last.pop().expect("a page was just opened");
        self.last.shrink_to((self.last.len() * 2).next_power_of_two());
        if number == self.len() { last } else { mem::replace(&mut self[number], last) }
    }

    pub fn memory_bytes(&self) -> usize {
        self.full.len() * size_of::<(usize, [T; PAGE_ITEMS])>()
            + self.full.capacity() * size_of::<usize>()
            + self.last.capacity() * size_of::<T>()
    }

    /// The item, if there is one with this number and no copy shares its page.
    pub fn unshared(&mut self, number: u32) -> Option<&mut T> {
        let in_full_pages = self.full.len() * PAGE_ITEMS;
        match self.full.get_mut(number as usize / PAGE_ITEMS) {
            Some(page) => Arc::get_mut(page)?.get_mut(number as usize % PAGE_ITEMS),
            None => self.last.get_mut(number as usize - in_full_pages),
        }
    }
}

impl<T> Index<u32> for Pages<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, number: u32) -> &T {
        let (page, at) = (number as usize / PAGE_ITEMS, number as usize % PAGE_ITEMS);
        match self.full.get(page) {
            Some(page) => &page[at],
            None => &self.last[number as usize - self.full.len() * PAGE_ITEMS],
        }
    }
}

impl<T: Clone> IndexMut<u32> for Pages<T> {
    #[inline(always)]
    fn index_mut(&mut self, number: u32) -> &mut T {
        let (page, at) = (number as usize / PAGE_ITEMS, number as usize % PAGE_ITEMS);
        let in_full_pages = self.full.len() * PAGE_ITEMS;
        match self.full.get_mut(page) {
            Some(page) => &mut Arc::make_mut(page)[at],
            None => &mut self.last[number as usize - in_full_pages],
        }
    }
}
