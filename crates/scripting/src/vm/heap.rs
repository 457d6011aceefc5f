//! Lua's allocator, which enforces the memory limit.

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::{self, NonNull};

use super::{OUT_OF_MEMORY, Shared};

/// Enough for a double or a pointer, which is all that Lua stores.
const ALIGNMENT: usize = 8;
/// Small blocks come in multiples of this.
const STEP_BYTES: usize = 16;
const SMALL_BYTES: usize = 128;
const MAX_SPARE_BYTES: usize = 128 * 1024;

type Block = NonNull<u8>;

/// Small blocks that were freed. The collector frees hundreds at once, more than the process's
/// allocator keeps at hand.
///
/// Each list holds unused blocks of one size, and each block starts with the address of the next.
#[derive(Default)]
pub(super) struct Spares {
    lists: [Cell<Option<Block>>; SMALL_BYTES / STEP_BYTES],
    bytes: Cell<usize>,
}

#[inline]
fn layout(size: usize) -> Layout {
    let size = if size <= SMALL_BYTES { size.next_multiple_of(STEP_BYTES) } else { size };
    Layout::from_size_align(size, ALIGNMENT).expect("a size within the limit")
}

impl Spares {
    #[inline]
    fn list(&self, size: usize) -> Option<&Cell<Option<Block>>> {
        self.lists.get(size.wrapping_sub(1) / STEP_BYTES)
    }

    #[inline]
    fn take(&self, size: usize) -> Option<Block> {
        let list = self.list(size)?;
        let block = list.get()?;
        // SAFETY: a listed block starts with the address of the next.
        list.set(unsafe { block.cast().read() });
        self.bytes.set(self.bytes.get() - layout(size).size());
        Some(block)
    }

    /// The caller ensures that `block` is unused, and was allocated with the layout for `size`.
    #[inline]
    unsafe fn give(&self, block: Block, size: usize) {
        // SAFETY: the block is ours, and has the room and the alignment for an address.
        unsafe {
            match self.list(size).filter(|_| self.bytes.get() < MAX_SPARE_BYTES) {
                Some(list) => {
                    block.cast().write(list.replace(Some(block)));
                    self.bytes.set(self.bytes.get() + layout(size).size());
                }
                None => alloc::dealloc(block.as_ptr(), layout(size)),
            }
        }
    }
}

impl Drop for Spares {
    fn drop(&mut self) {
        for size in (STEP_BYTES..=SMALL_BYTES).step_by(STEP_BYTES) {
            while let Some(block) = self.take(size) {
                // SAFETY: it was listed under this size.
                unsafe { alloc::dealloc(block.as_ptr(), layout(size)) }
            }
        }
    }
}

/// Lua's contract: `block` has `old_size` bytes, and is null if that is 0. Only growth may fail.
pub(super) unsafe extern "C" fn allocate(
    shared: *mut c_void,
    block: *mut c_void,
    old_size: usize,
    new_size: usize,
) -> *mut c_void {
    // SAFETY: the state was made with a pointer to a `Shared` that outlives it.
    let shared = unsafe { &*shared.cast::<Shared>() };
    let used = (shared.used_bytes.get() - old_size).saturating_add(new_size);
    let may_refuse = || shared.in_lua.get() && new_size > old_size;
    if used > shared.limit_bytes.get() && may_refuse() {
        shared.stop.set(Some(OUT_OF_MEMORY));
        return ptr::null_mut();
    }
    shared.used_bytes.set(used);
    // SAFETY: by the contract, `block` came from this function with the layout for `old_size`.
    let resized = unsafe {
        match (Block::new(block.cast()), new_size) {
            (block, 0) => {
                block.inspect(|&block| shared.spares.give(block, old_size));
                return ptr::null_mut();
            }
            (None, _) => match shared.spares.take(new_size) {
                Some(spare) => spare.as_ptr(),
                None => alloc::alloc(layout(new_size)),
            },
            (Some(block), _) => {
                alloc::realloc(block.as_ptr(), layout(old_size), layout(new_size).size())
            }
        }
    };
    if resized.is_null() {
        alloc::handle_alloc_error(layout(new_size));
    }
    resized.cast()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_keep_their_bytes_and_are_all_counted() {
        let (shared, mut rng) = (Shared::default(), fastrand::Rng::with_seed(1));
        let mut blocks = vec![(ptr::null_mut::<u8>(), Vec::new()); 4000];
        for step in 0..60_000 + blocks.len() {
            let at = if step < 60_000 { rng.usize(..blocks.len()) } else { step - 60_000 };
            let size = if step >= 60_000 || rng.bool() { 0 } else { rng.usize(1..200) };
            let (block, model) = &mut blocks[at];
            let user_data = ptr::from_ref(&shared).cast_mut().cast();
            // SAFETY: the contract is kept, and only bytes of the block are used.
            unsafe {
                *block = allocate(user_data, block.cast(), model.len(), size).cast();
                model.truncate(size);
                assert!(model.iter().enumerate().all(|(at, &byte)| block.add(at).read() == byte));
                model.resize_with(size, || rng.u8(..));
                model.iter().enumerate().for_each(|(at, &byte)| block.add(at).write(byte));
            }
            assert!(shared.spares.bytes.get() < MAX_SPARE_BYTES + SMALL_BYTES);
        }
        assert_eq!(shared.used_bytes.get(), 0);
    }
}
