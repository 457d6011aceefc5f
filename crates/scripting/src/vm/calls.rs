//! Control passing from Lua to Rust and back.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::{mem, ptr};

use mlua_sys as ffi;

use super::{Index, Lua, Shared, Value};

/// Instructions between calls of the hook. Few, because one may copy or compare a huge string.
pub(super) const HOOK_PERIOD: c_int = 200;

/// A Lua function written in Rust.
pub type Native = fn(&mut Lua<'_>) -> Result<Return>;

pub type Result<T> = std::result::Result<T, Raise>;

pub enum Return {
    /// This many values on top are the results.
    Values(Index),
    /// The stock function in the first upvalue takes over, with this many values on top as arguments.
    Stock(Index),
}

/// A Lua error on its way up through Rust.
#[derive(Debug)]
pub enum Raise {
    /// The error is the value on top.
    Top,
    /// The script is over, for the reason in [`Lua::stop`].
    Stopped,
    /// Text to follow the caller's position.
    Message(Box<str>),
    Bare(&'static str),
    /// What is wrong with this argument.
    Argument(Index, Box<str>),
}

impl Raise {
    #[cold]
    pub fn message(text: impl Into<Box<str>>) -> Self {
        Self::Message(text.into())
    }

    #[cold]
    pub fn argument(index: Index, text: impl Into<Box<str>>) -> Self {
        Self::Argument(index, text.into())
    }
}

/// The caller ensures that `state` belongs to a [`super::Vm`] that outlives `'f`.
#[inline]
unsafe fn shared_of<'f>(state: *mut ffi::lua_State) -> &'f Shared {
    let mut shared = ptr::null_mut();
    // SAFETY: the allocator's user data is the VM's `Shared`.
    unsafe {
        ffi::lua_getallocf(state, &mut shared);
        &*shared.cast()
    }
}

unsafe extern "C-unwind" fn trampoline(state: *mut ffi::lua_State) -> c_int {
    // SAFETY: Lua calls this only as a closure made by `push_native`, whose first upvalue is a
    // `Native`. By the time that anything here can jump, this frame owns nothing.
    unsafe {
        let native = ffi::lua_touserdata(state, ffi::lua_upvalueindex(1));
        let native = mem::transmute::<*mut c_void, Native>(native);
        let shared = shared_of(state);
        shared.in_lua.set(false);
        let mut lua = Lua::new(state, shared, ffi::lua_gettop(state));
        let outcome = native(&mut lua).map_err(|raise| push_error(state, raise));
        shared.in_lua.set(true);
        match outcome {
            Ok(Return::Values(count) | Return::Stock(count)) if count > lua.top() => {
                unreachable!("more results than values")
            }
            Ok(Return::Values(count)) => count,
            Ok(Return::Stock(count)) => {
                (count..lua.top()).for_each(|_| ffi::lua_remove(state, 1));
                let stock = ffi::lua_tocfunction(state, ffi::lua_upvalueindex(2));
                stock.expect("a stock function")(state)
            }
            Err(Some(index)) => ffi::luaL_argerror(state, index, ffi::lua_tostring(state, -1)),
            Err(None) => ffi::lua_error(state),
        }
    }
}

/// Leaves the error on top, and returns the argument that it is about. The caller ensures that a
/// native has just returned it, and that the allocator refuses nothing.
#[cold]
unsafe fn push_error(state: *mut ffi::lua_State, raise: Raise) -> Option<Index> {
    // SAFETY: an emptied frame has room, and nothing borrows from it any more.
    unsafe {
        if !matches!(raise, Raise::Top) {
            ffi::lua_settop(state, 0);
        }
        let push = |text: &str| ffi::lua_pushlstring_(state, text.as_ptr().cast(), text.len());
        match raise {
            Raise::Top => {}
            Raise::Stopped => ffi::lua_pushnil(state),
            Raise::Bare(text) => push(text),
            Raise::Message(text) => {
                ffi::luaL_where(state, 1);
                push(&text);
                ffi::lua_concat(state, 2);
            }
            Raise::Argument(index, text) => {
                push(&text);
                return Some(index);
            }
        }
    }
    None
}

pub(super) unsafe extern "C-unwind" fn hook(state: *mut ffi::lua_State, _: *mut ffi::lua_Debug) {
    // SAFETY: Lua gives a hook room to push, and lets it raise. This frame owns nothing by then.
    unsafe {
        let lua = Lua::new(state, shared_of(state), 0);
        if lua.spend_hook_period().is_err() {
            ffi::lua_pushnil(state);
            ffi::lua_error(state);
        }
    }
}

/// `a < b`, in the form of a stock function.
unsafe extern "C-unwind" fn less_than(state: *mut ffi::lua_State) -> c_int {
    // SAFETY: Lua gives a C function room to push. This frame owns nothing.
    unsafe { ffi::lua_pushboolean(state, ffi::lua_lessthan(state, 1, 2)) };
    1
}

/// `table[key]`, in the form of a stock function.
unsafe extern "C-unwind" fn indexer(state: *mut ffi::lua_State) -> c_int {
    // SAFETY: the frame is made to hold two values. It owns nothing.
    unsafe {
        ffi::lua_settop(state, 2);
        ffi::lua_gettable_(state, 1);
    }
    1
}

struct Source<'a> {
    lua: &'a Lua<'a>,
    rest: &'a [u8],
}

/// Feeds the parser in pieces, and ends the text early if the script is stopped.
unsafe extern "C-unwind" fn read_piece(
    _: *mut ffi::lua_State,
    source: *mut c_void,
    size: *mut usize,
) -> *const c_char {
    // SAFETY: `compile` passes a `Source`, and Lua a place for the size.
    let (source, size) = unsafe { (&mut *source.cast::<Source<'_>>(), &mut *size) };
    let (piece, rest) = source.rest.split_at(source.rest.len().min(1024));
    let go_on = source.lua.spend(piece.len() * 4).is_ok();
    (source.rest, *size) = if go_on { (rest, piece.len()) } else { (&rest[..0], 0) };
    piece.as_ptr().cast()
}

impl Lua<'_> {
    pub fn spend_hook_period(&self) -> Result<()> {
        self.check_running()?;
        // An instruction may take time in proportion to the heap.
        self.spend(HOOK_PERIOD as usize * (1 + (self.used_bytes() >> 16)))
    }

    /// Replaces the top `upvalues` values with a function that holds them.
    pub fn push_native(&mut self, native: Native, upvalues: Index) -> Result<Index> {
        // SAFETY: there is room.
        self.pushing(|state| unsafe { ffi::lua_pushlightuserdata(state, native as *mut c_void) })?;
        self.sink_to(self.top() - upvalues);
        self.popping(upvalues + 1);
        // SAFETY: the values are there, with the native first.
        self.pushing(|state| unsafe { ffi::lua_pushcclosure(state, trampoline, upvalues + 1) })
    }

    pub fn push_less_than(&self) -> Result<Index> {
        // SAFETY: there is room.
        self.pushing(|state| unsafe { ffi::lua_pushcfunction(state, less_than) })
    }

    pub fn push_indexer(&self) -> Result<Index> {
        // SAFETY: there is room.
        self.pushing(|state| unsafe { ffi::lua_pushcfunction(state, indexer) })
    }

    /// Pushes an upvalue of the running native, counted from 1.
    #[inline]
    pub fn push_upvalue(&self, number: u8) -> Result<Index> {
        assert!(self.shared.depth.get() > 0);
        let index = ffi::lua_upvalueindex(c_int::from(number) + 1);
        // SAFETY: there is room, and a native is running. An upvalue that it lacks reads as nil.
        self.pushing(|state| unsafe { ffi::lua_pushvalue(state, index) })
    }

    /// Calls the function at `function` with the values above it, and replaces them all with its
    /// results. After an error, the error is on top in their place. `handler` sees it first.
    #[inline]
    pub fn call(
        &mut self,
        function: Index,
        results: Option<u8>,
        handler: Option<Index>,
    ) -> Result<()> {
        let handler = handler.unwrap_or(0);
        assert!((0..function).contains(&handler) && function <= self.top());
        self.make_room(results.unwrap_or(0).into())?;
        let (arguments, depth) = (self.top() - function, self.shared.depth.get());
        self.popping(arguments + 1);
        let results = results.map_or(ffi::LUA_MULTRET, c_int::from);
        self.shared.in_lua.set(true);
        self.shared.depth.set(depth + 1);
        // SAFETY: the call is protected, its values are there, and its results have room.
        let status = unsafe {
            let status = ffi::lua_pcall(self.state, arguments, results, handler);
            self.top.set(ffi::lua_gettop(self.state));
            status
        };
        self.shared.depth.set(depth);
        self.shared.in_lua.set(false);
        self.check_running()?;
        if status == ffi::LUA_OK { Ok(()) } else { Err(Raise::Top) }
    }

    /// Pushes the function that `source` is the text of, or a syntax error.
    pub fn compile(&self, source: &[u8], name: &CStr) -> Result<Index> {
        // Bytecode is not verified, so it could do anything.
        if source.starts_with(&ffi::LUA_SIGNATURE[..1]) {
            self.push_bytes(b"bytecode cannot be loaded")?;
            return Err(Raise::Top);
        }
        // The parser counts in `int`s.
        if source.len() > 1 << 30 {
            self.require(usize::MAX)?;
        }
        let mut source = Source { lua: self, rest: source };
        let mut status = ffi::LUA_OK;
        // SAFETY: there is room, and loading is protected. The collector is stopped because the
        // parser leaves the chunk's name unanchored (CVE-2025-49844).
        let function = self.pushing(|state| unsafe {
            ffi::lua_gc(state, ffi::LUA_GCSTOP, 0);
            self.shared.in_lua.set(true);
            status = ffi::lua_load(state, read_piece, (&raw mut source).cast(), name.as_ptr());
            self.shared.in_lua.set(false);
            ffi::lua_gc(state, ffi::LUA_GCRESTART, 0);
        })?;
        self.check_running()?;
        if status == ffi::LUA_OK { Ok(function) } else { Err(Raise::Top) }
    }

    /// For an error handler: the chunk and line of the function that failed, or of its caller if it
    /// is not written in Lua.
    pub fn error_position(&self) -> Option<String> {
        let frame = |level| {
            // SAFETY: the record is plain data that Lua fills, and `source` is a C string that
            // lives as long as the frame.
            unsafe {
                let mut info: ffi::lua_Debug = mem::zeroed();
                (ffi::lua_getstack(self.state, level, &mut info) != 0).then(|| {
                    ffi::lua_getinfo(self.state, c"Sl".as_ptr(), &mut info);
                    let source = crate::host::excerpt(CStr::from_ptr(info.source).to_bytes());
                    (CStr::from_ptr(info.what) == c"C", format!("{source}:{}", info.currentline))
                })
            }
        };
        match frame(1)? {
            (true, _) => frame(2).map(|(_, position)| position),
            (false, position) => Some(position),
        }
    }

    /// Pops a table, and makes it the environment of `function`.
    pub fn set_environment(&mut self, function: Index) {
        assert!(self.get(function) == Value::Function && self.get(self.top()) == Value::Table);
        self.popping(1);
        // SAFETY: both have the right type.
        unsafe { ffi::lua_setfenv(self.state, function) };
    }

    /// Undoes what a script may have told `collectgarbage`.
    pub fn reset_collector(&self) {
        for (setting, value) in
            [(ffi::LUA_GCSETPAUSE, 200), (ffi::LUA_GCSETSTEPMUL, 200), (ffi::LUA_GCRESTART, 0)]
        {
            // SAFETY: these only store numbers.
            unsafe { ffi::lua_gc(self.state, setting, value) };
        }
    }
}
