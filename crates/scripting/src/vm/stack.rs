//! Values on Lua's stack, and raw access to tables.

use std::cell::Cell;
use std::{ptr, slice};

use mlua_sys as ffi;

use super::{Raise, Result, Shared};
use crate::sandbox::RunState;

/// A place on the stack, counted from 1. A native's arguments come first.
pub type Index = i32;

/// A value kept in the registry, where no script can reach it.
#[derive(Clone, Copy, Default)]
pub struct Handle(i32);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// Past the top of the stack.
    Absent,
    Nil,
    Boolean(bool),
    Number(f64),
    Bytes(&'a [u8]),
    /// `cjson.null`, the only userdata.
    Null,
    Table,
    Function,
    Thread,
}

impl Value<'_> {
    pub fn is_nil(self) -> bool {
        matches!(self, Self::Nil | Self::Absent)
    }

    pub fn type_name(self) -> &'static str {
        match self {
            Self::Absent => "no value",
            Self::Nil => "nil",
            Self::Boolean(_) => "boolean",
            Self::Number(_) => "number",
            Self::Bytes(_) => "string",
            Self::Null => "userdata",
            Self::Table => "table",
            Self::Function => "function",
            Self::Thread => "thread",
        }
    }
}

/// One frame of the stack.
///
/// A string is alive while it is on the stack. Whatever removes or replaces values takes `&mut self`
/// and leaves the arguments alone, so a borrowed string cannot be collected.
pub struct Lua<'f> {
    pub(super) state: *mut ffi::lua_State,
    pub(super) shared: &'f Shared,
    arguments: Index,
    /// Values up to here cannot be removed.
    floor: Index,
    pub(super) top: Cell<Index>,
    /// The stack is known to have room up to here.
    room: Cell<Index>,
}

impl<'f> Lua<'f> {
    #[inline]
    pub(super) fn new(state: *mut ffi::lua_State, shared: &'f Shared, arguments: Index) -> Self {
        let (top, room) = (arguments.into(), (arguments + ffi::LUA_MINSTACK).into());
        Self { state, shared, arguments, floor: arguments, top, room }
    }

    pub fn run(&self) -> &'f RunState {
        &self.shared.run
    }

    pub fn arguments(&self) -> Index {
        self.arguments
    }

    #[inline]
    pub fn top(&self) -> Index {
        self.top.get()
    }

    #[inline]
    pub fn get(&self, index: Index) -> Value<'_> {
        // SAFETY: the value stays while `self` is borrowed.
        unsafe { self.read(index, self.top()) }
    }

    #[inline]
    pub fn arg(&self, index: Index) -> Value<'f> {
        // SAFETY: arguments stay until the native returns.
        unsafe { self.read(index, self.arguments) }
    }

    /// The caller ensures that the values up to `last` stay on the stack for `'a`.
    #[inline]
    unsafe fn read<'a>(&self, index: Index, last: Index) -> Value<'a> {
        if !(1..=last).contains(&index) {
            return Value::Absent;
        }
        // SAFETY: the index is in use, and each conversion is given its own type.
        unsafe {
            match ffi::lua_type(self.state, index) {
                ffi::LUA_TSTRING => {
                    let mut len = 0;
                    let start = ffi::lua_tolstring(self.state, index, &mut len);
                    Value::Bytes(slice::from_raw_parts(start.cast(), len))
                }
                ffi::LUA_TNUMBER => Value::Number(ffi::lua_tonumber(self.state, index)),
                ffi::LUA_TNIL => Value::Nil,
                ffi::LUA_TBOOLEAN => Value::Boolean(ffi::lua_toboolean(self.state, index) != 0),
                ffi::LUA_TTABLE => Value::Table,
                ffi::LUA_TFUNCTION => Value::Function,
                ffi::LUA_TTHREAD => Value::Thread,
                _ => Value::Null,
            }
        }
    }

    /// A string, or a number, which is changed to a string in place.
    #[inline]
    pub fn text(&self, index: Index) -> Option<&[u8]> {
        match self.get(index) {
            Value::Bytes(bytes) => Some(bytes),
            Value::Number(_) => {
                // Anything else below the floor is a key that `for_each` still needs.
                assert!(index <= self.arguments || index > self.floor);
                // SAFETY: the index is in use, and nothing borrows from a number.
                unsafe { ffi::lua_tostring(self.state, index) };
                self.text(index)
            }
            _ => None,
        }
    }

    /// A number, or a string that spells one.
    #[inline]
    pub fn number(&self, index: Index) -> Option<f64> {
        match self.get(index) {
            Value::Number(number) => Some(number),
            // SAFETY: the index is in use.
            Value::Bytes(_) => unsafe {
                (ffi::lua_isnumber(self.state, index) != 0)
                    .then(|| ffi::lua_tonumber(self.state, index))
            },
            _ => None,
        }
    }

    /// Makes room for `count` more values.
    #[inline]
    pub(super) fn make_room(&self, count: Index) -> Result<()> {
        if self.top() + count > self.room.get() {
            // SAFETY: it reports failure and does not raise.
            if unsafe { ffi::lua_checkstack(self.state, count) } == 0 {
                return Err(Raise::message("stack overflow"));
            }
            self.room.set(self.top() + count);
        }
        Ok(())
    }

    /// Runs an API call that pushes one value, and returns where that is.
    #[inline]
    pub(super) fn pushing(&self, push: impl FnOnce(*mut ffi::lua_State)) -> Result<Index> {
        self.make_room(1)?;
        push(self.state);
        self.top.set(self.top() + 1);
        Ok(self.top())
    }

    /// Notes that an API call is about to take the top `count` values.
    #[inline]
    pub(super) fn popping(&mut self, count: Index) {
        assert!(count >= 0 && self.top() - count >= self.floor);
        self.top.set(self.top() - count);
    }

    #[inline]
    pub fn push_nil(&self) -> Result<Index> {
        // SAFETY: there is room.
        self.pushing(|state| unsafe { ffi::lua_pushnil(state) })
    }

    #[inline]
    pub fn push_boolean(&self, value: bool) -> Result<Index> {
        // SAFETY: there is room.
        self.pushing(|state| unsafe { ffi::lua_pushboolean(state, value.into()) })
    }

    #[inline]
    pub fn push_number(&self, number: f64) -> Result<Index> {
        // SAFETY: there is room.
        self.pushing(|state| unsafe { ffi::lua_pushnumber(state, number) })
    }

    pub fn push_null(&self) -> Result<Index> {
        // SAFETY: there is room.
        self.pushing(|state| unsafe { ffi::lua_pushlightuserdata(state, ptr::null_mut()) })
    }

    #[inline]
    pub fn push_bytes(&self, bytes: &[u8]) -> Result<Index> {
        self.require(bytes.len())?;
        // SAFETY: there is room, and Lua copies the bytes.
        self.pushing(|state| unsafe {
            ffi::lua_pushlstring_(state, bytes.as_ptr().cast(), bytes.len())
        })
    }

    /// A new table with room for `items` in sequence.
    #[inline]
    pub fn push_table(&self, items: usize) -> Result<Index> {
        self.require(items.saturating_mul(16))?;
        let items = items.min(1 << 26) as i32;
        // SAFETY: there is room, and the size is at most Lua's largest.
        self.pushing(|state| unsafe { ffi::lua_createtable(state, items, 0) })
    }

    #[inline]
    pub fn push_copy(&self, index: Index) -> Result<Index> {
        assert!((1..=self.top()).contains(&index));
        // SAFETY: there is room, and the index is in use.
        self.pushing(|state| unsafe { ffi::lua_pushvalue(state, index) })
    }

    pub fn push_globals(&self) -> Result<Index> {
        // SAFETY: there is room.
        self.pushing(|state| unsafe { ffi::lua_pushvalue(state, ffi::LUA_GLOBALSINDEX) })
    }

    #[inline]
    pub fn push_kept(&self, handle: Handle) -> Result<Index> {
        // SAFETY: there is room, and the registry is a table.
        self.pushing(|state| unsafe { ffi::lua_rawgeti_(state, ffi::LUA_REGISTRYINDEX, handle.0) })
    }

    pub fn keep(&self, index: Index) -> Result<Handle> {
        self.make_room(2)?;
        self.push_copy(index)?;
        self.top.set(self.top() - 1);
        // SAFETY: it takes the copy, and has a spare place to work in.
        Ok(Handle(unsafe { ffi::luaL_ref(self.state, ffi::LUA_REGISTRYINDEX) }))
    }

    pub fn release(&self, handle: Handle) -> Result<()> {
        self.make_room(1)?;
        // SAFETY: it has a spare place to work in.
        unsafe { ffi::luaL_unref(self.state, ffi::LUA_REGISTRYINDEX, handle.0) };
        Ok(())
    }

    /// Removes the values above `top`.
    #[inline]
    pub fn truncate(&mut self, top: Index) {
        self.popping(self.top() - top);
        // SAFETY: the stack only shrinks, and not below the floor.
        unsafe { ffi::lua_settop(self.state, top) }
    }

    #[inline]
    pub fn pop(&mut self) {
        self.truncate(self.top() - 1);
    }

    /// Moves the top value down to `index`, and those from there on up by one.
    pub fn sink_to(&mut self, index: Index) {
        assert!((self.floor + 1..=self.top()).contains(&index));
        // SAFETY: the index is in use, and above the floor.
        unsafe { ffi::lua_insert(self.state, index) }
    }
}

/// Tables. No metamethod runs.
impl Lua<'_> {
    #[inline]
    fn assert_table(&self, table: Index) {
        assert!((1..=self.top()).contains(&table));
        // SAFETY: the index is in use.
        assert!(unsafe { ffi::lua_type(self.state, table) } == ffi::LUA_TTABLE);
    }

    pub fn len(&self, table: Index) -> usize {
        self.assert_table(table);
        // SAFETY: the index is in use.
        unsafe { ffi::lua_objlen(self.state, table) }
    }

    /// Replaces the key on top with its value.
    #[inline]
    pub fn look_up(&mut self, table: Index) -> Index {
        self.assert_table(table);
        assert!(self.top() > self.floor);
        // SAFETY: it is a table, and the key is above the floor.
        unsafe { ffi::lua_rawget_(self.state, table) };
        self.top()
    }

    #[inline]
    pub fn push_item(&self, table: Index, position: i32) -> Result<Index> {
        self.assert_table(table);
        // SAFETY: there is room, and it is a table.
        self.pushing(|state| unsafe { ffi::lua_rawgeti_(state, table, position) })
    }

    /// Pops a value and the key below it into `table`.
    #[inline]
    pub fn set(&mut self, table: Index) -> Result<()> {
        self.assert_table(table);
        match self.get(self.top() - 1) {
            Value::Nil => return Err(Raise::Bare("table index is nil")),
            Value::Number(key) if key.is_nan() => return Err(Raise::Bare("table index is NaN")),
            _ => {}
        }
        self.require_table_room()?;
        self.popping(2);
        // SAFETY: it is a table, and the key is one that a table takes.
        unsafe { ffi::lua_rawset(self.state, table) };
        Ok(())
    }

    /// Pops a value into `table`.
    #[inline]
    pub fn set_item(&mut self, table: Index, position: i32) -> Result<()> {
        self.assert_table(table);
        self.require_table_room()?;
        self.popping(1);
        // SAFETY: it is a table, and the value is there.
        unsafe { ffi::lua_rawseti_(self.state, table, position) };
        Ok(())
    }

    /// Lua raises when a table outgrows 2^26 entries of 40 bytes, which a smaller heap cannot hold.
    #[inline]
    fn require_table_room(&self) -> Result<()> {
        if self.used_bytes() < 40 << 26 { self.require(0) } else { self.require(usize::MAX) }
    }

    /// Calls `visit` with the place of each key, whose value is just above, until it returns false.
    /// It must not change the table.
    pub fn for_each(
        &mut self,
        table: Index,
        mut visit: impl FnMut(&mut Self, Index) -> Result<bool>,
    ) -> Result<()> {
        self.assert_table(table);
        self.make_room(3)?;
        let (key, floor) = (self.push_nil()?, self.floor);
        // SAFETY: there is room, and the floor keeps the last key, which is still in the table.
        while unsafe { ffi::lua_next(self.state, table) } != 0 {
            self.top.set(key + 1);
            self.floor = key;
            let go_on = self.spend(4).and_then(|()| visit(self, key));
            self.floor = floor;
            if !go_on? {
                self.truncate(key - 1);
                return Ok(());
            }
            self.truncate(key);
        }
        self.top.set(key - 1);
        Ok(())
    }

    /// Pushes the metatable of a value, if it has one.
    #[inline]
    pub fn push_metatable(&self, index: Index) -> Result<Option<Index>> {
        self.make_room(1)?;
        // SAFETY: there is room, and the index is in use.
        let found = (1..=self.top()).contains(&index)
            && unsafe { ffi::lua_getmetatable(self.state, index) } != 0;
        self.top.set(self.top() + Index::from(found));
        Ok(found.then(|| self.top()))
    }

    /// Pops a table, and makes it the metatable of `table`.
    pub fn set_metatable(&mut self, table: Index) {
        self.assert_table(table);
        self.assert_table(self.top());
        self.popping(1);
        // SAFETY: both are tables.
        unsafe { ffi::lua_setmetatable(self.state, table) };
    }

    /// Pops a table, and makes it the globals of functions that are compiled from now on.
    pub fn set_globals(&mut self) {
        self.assert_table(self.top());
        self.popping(1);
        // SAFETY: it is a table.
        unsafe { ffi::lua_replace(self.state, ffi::LUA_GLOBALSINDEX) }
    }
}
