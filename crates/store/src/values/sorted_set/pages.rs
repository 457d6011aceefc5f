//! An array that grows, shrinks and is copied a page at a time.

use std::ops::{Index, IndexMut};

use triomphe::Arc;

const PAGE_ITEMS: usize = 64;

/// Copies share their pages until one of them writes.
#[derive(Clone)]
pub struct Pages<T> {
    pages: Vec<Arc<Vec<T>>>,
    len: u32,
}

impl<T: Clone> Pages<T> {
    pub fn new() -> Self {
        Self { pages: Vec::new(), len: 0 }
    }

    pub fn of_one(item: T) -> Self {
        Self { pages: vec![Arc::new(vec![item])], len: 1 }
    }

    #[inline]
    pub fn len(&self) -> u32 {
        self.len
    }

    /// Returns the item's number, which is never `u32::MAX`.
    pub fn push(&mut self, item: T) -> u32 {
        match self.pages.last_mut() {
            Some(page) if page.len() < PAGE_ITEMS => Arc::make_mut(page).push(item),
            _ => self.pages.push(Arc::new(vec![item])),
        }
        self.len = self.len.checked_add(1).expect("memory runs out before the numbers do");
        self.len - 1
    }

    /// The last item takes the removed one's number.
    pub fn swap_remove(&mut self, number: u32) -> T {
        let page = Arc::make_mut(self.pages.last_mut().expect("the item exists"));
        let last = page.pop().expect("no page is empty");
        if page.is_empty() {
            self.pages.pop();
            self.pages.shrink_to(self.pages.len() * 4);
        } else {
            page.shrink_to((page.len() * 4).next_power_of_two());
        }
        self.len -= 1;
        if number == self.len { last } else { std::mem::replace(&mut self[number], last) }
    }

    pub fn memory_bytes(&self) -> usize {
        let spare_items = self.pages.last().map_or(0, |page| page.capacity() - page.len());
        (self.len as usize + spare_items) * size_of::<T>()
            + self.pages.capacity() * size_of::<usize>()
            + self.pages.len() * size_of::<(usize, Vec<T>)>()
    }

    /// The item, if there is one with this number and no copy shares it.
    pub fn unshared(&mut self, number: u32) -> Option<&mut T> {
        let page = Arc::get_mut(self.pages.get_mut(number as usize / PAGE_ITEMS)?)?;
        page.get_mut(number as usize % PAGE_ITEMS)
    }
}

impl<T> Index<u32> for Pages<T> {
    type Output = T;

    #[inline]
    fn index(&self, number: u32) -> &T {
        &self.pages[number as usize / PAGE_ITEMS][number as usize % PAGE_ITEMS]
    }
}

impl<T: Clone> IndexMut<u32> for Pages<T> {
    #[inline]
    fn index_mut(&mut self, number: u32) -> &mut T {
        let page = Arc::make_mut(&mut self.pages[number as usize / PAGE_ITEMS]);
        &mut page[number as usize % PAGE_ITEMS]
    }
}
