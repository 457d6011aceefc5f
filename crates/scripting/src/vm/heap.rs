//! Lua's allocator, which enforces the memory limit.

use std::alloc::{self, Layout};
use std::ffi::c_void;
use std::ptr;

use super::{OUT_OF_MEMORY, Shared};

/// Enough for a double or a pointer, which is all that Lua stores.
const ALIGNMENT: usize = 8;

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
    let layout = |size| Layout::from_size_align(size, ALIGNMENT).expect("a size within the limit");
    // SAFETY: by the contract, `block` came from this function with a layout of `old_size`.
    let resized = unsafe {
        match (old_size, new_size) {
            (0, 0) => ptr::null_mut(),
            (0, _) => alloc::alloc(layout(new_size)),
            (_, 0) => {
                alloc::dealloc(block.cast(), layout(old_size));
                ptr::null_mut()
            }
            _ => alloc::realloc(block.cast(), layout(old_size), new_size),
        }
    };
    if resized.is_null() && new_size > 0 {
        alloc::handle_alloc_error(layout(new_size));
    }
    shared.used_bytes.set(used);
    resized.cast()
}
