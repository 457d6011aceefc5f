//! A safe face on Lua's C API, and the crate's only unsafe code.
//!
//! Lua raises errors with `longjmp`. The invariant is that **no jump crosses a Rust frame that owns
//! anything**:
//!
//! - While Rust has control, no API call can raise. The allocator refuses nothing, and Rust checks
//!   the limit itself. Tables are accessed raw. Scripts cannot make userdata, so the collector has
//!   no finalizers to run. Lua code is entered only by a protected call.
//! - A [`Native`] returns its error, and the trampoline raises it once all else is dropped.

mod budget;
mod calls;
mod heap;
mod stack;

use std::cell::Cell;
use std::ptr::{self, NonNull};

use mlua_sys as ffi;

pub use budget::{Buffer, OUT_OF_MEMORY};
pub use calls::{Native, Raise, Result, Return};
pub use stack::{Handle, Index, Lua, Value};

use crate::sandbox::RunState;
use crate::{Host, Stop};

/// What a VM's callbacks can reach. Its address is the allocator's user data.
#[derive(Default)]
struct Shared {
    used_bytes: Cell<usize>,
    limit_bytes: Cell<usize>,
    /// Lua has control, so the allocator may refuse.
    in_lua: Cell<bool>,
    /// Calls into Lua that are under way. Rust that runs inside one is a native.
    depth: Cell<u32>,
    /// Work done since the last tick.
    spent: Cell<usize>,
    stop: Cell<Option<Stop>>,
    /// Set inside [`Vm::enter`], except while the host is in use.
    host: Cell<Option<NonNull<dyn Host>>>,
    spares: heap::Spares,
    run: RunState,
}

/// One Lua state, with the stock base, table, string and math libraries.
pub struct Vm {
    state: *mut ffi::lua_State,
    shared: std::rc::Rc<Shared>,
}

impl Vm {
    pub fn new() -> Self {
        let shared = std::rc::Rc::new(Shared::default());
        // SAFETY: `shared` outlives the state. The allocator refuses nothing yet, so none of this
        // can fail, and a new stack has room for it.
        let state = unsafe {
            let state = ffi::lua_newstate(heap::allocate, ptr::from_ref(&*shared) as *mut _);
            for open in
                [ffi::luaopen_base, ffi::luaopen_table, ffi::luaopen_string, ffi::luaopen_math]
            {
                ffi::lua_pushcfunction(state, open);
                ffi::lua_call(state, 0, 0);
            }
            // Lua makes these outside any protected call, where it must not need memory.
            for message in [c"C stack overflow", c"error in error handling"] {
                ffi::lua_pushliteral(state, message);
                ffi::luaL_ref(state, ffi::LUA_REGISTRYINDEX);
            }
            ffi::lua_pushnil(state);
            ffi::lua_setglobal(state, c"newproxy".as_ptr());
            ffi::lua_sethook(state, Some(calls::hook), ffi::LUA_MASKCOUNT, calls::HOOK_PERIOD);
            state
        };
        Self { state, shared }
    }

    /// Gives `work` an empty stack. The VM may hold `limit_bytes` in all.
    #[inline]
    pub fn enter<R>(
        &mut self,
        host: &mut dyn Host,
        limit_bytes: usize,
        work: impl FnOnce(&mut Lua<'_>) -> R,
    ) -> R {
        let shared = &*self.shared;
        // SAFETY: only the lifetime changes, and the pointer is cleared before the borrow ends.
        let host = unsafe { std::mem::transmute::<&mut dyn Host, NonNull<dyn Host>>(host) };
        shared.host.set(Some(host));
        shared.limit_bytes.set(limit_bytes);
        shared.spent.set(0);
        shared.stop.set(None);
        let mut lua = Lua::new(self.state, shared, 0);
        let result = work(&mut lua);
        lua.truncate(0);
        shared.host.set(None);
        result
    }

    /// Includes garbage that has not been collected.
    pub fn used_bytes(&self) -> usize {
        self.shared.used_bytes.get()
    }

    /// Whether the last work ran out of memory, which may leave a table half resized.
    pub fn is_exhausted(&self) -> bool {
        self.shared.stop.get() == Some(OUT_OF_MEMORY)
    }

    pub fn collect_garbage(&mut self) {
        // SAFETY: Rust has control, so this cannot raise.
        unsafe { ffi::lua_gc(self.state, ffi::LUA_GCCOLLECT, 0) };
    }
}

impl Drop for Vm {
    fn drop(&mut self) {
        // SAFETY: nothing borrows the state, and `shared` is dropped afterwards.
        unsafe { ffi::lua_close(self.state) }
    }
}

impl Lua<'_> {
    /// Lends the host to `work`. If that says stop, the script is over.
    #[inline]
    pub fn with_host<R>(
        &self,
        work: impl FnOnce(&mut dyn Host) -> std::result::Result<R, Stop>,
    ) -> Result<R> {
        self.check_running()?;
        let mut host = self.shared.host.take().expect("one use of the host at a time");
        // SAFETY: `Vm::enter` holds the host's borrow, and taking the pointer makes this use unique.
        let result = work(unsafe { host.as_mut() });
        self.shared.host.set(Some(host));
        result.map_err(|stop| self.halt(stop))
    }
}
