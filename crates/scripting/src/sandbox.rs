//! A VM with everything that scripts may use, in which one run leaves no trace for the next.

use std::cell::{Cell, RefCell};

use mortise_resp::{Protocol, Replies};

use crate::host::Deadline;
use crate::read_only::{self, push_proxy};
use crate::registration::Registration;
use crate::vm::{Handle, Index, Lua, Raise, Result, Return, Value, Vm};
use crate::{Failure, Host, Invocation, Stop};
use crate::{api, bit, cjson, cmsgpack, stdlib, structs, to_resp};

/// A run may leave this much garbage, beyond the size of the live heap, for later ones to collect.
const GARBAGE_BYTES: usize = 1 << 20;

/// What natives share.
#[derive(Default)]
pub struct RunState {
    /// The form in which commands reply to the script.
    pub protocol: Cell<Protocol>,
    pub json: Cell<cjson::Settings>,
    /// The generator behind `math.random`, once it is seeded.
    pub random: Cell<Option<u64>>,
    /// The script changed an environment or the collector.
    pub disturbed: Cell<bool>,
    error_position: Cell<Option<String>>,
    pub command: RefCell<api::CommandBuffers>,
    /// A reply that is being built, and may yet be given up.
    pub draft: RefCell<Replies>,
    /// Present while a library loads.
    pub registration: RefCell<Option<Registration>>,
    /// A table from each proxy to the table behind it.
    pub proxy_targets: Cell<Handle>,
}

/// How a function receives its keys and arguments.
#[derive(Clone, Copy, PartialEq)]
pub enum Passing {
    Globals,
    Parameters,
}

#[derive(Clone, Copy)]
pub struct Handles {
    /// The table behind `_G`.
    pub globals: Handle,
    /// `_G`.
    pub environment: Handle,
    error_handler: Handle,
}

pub struct Sandbox {
    pub vm: Vm,
    pub handles: Handles,
    /// The size of the heap after its last full collection.
    live_bytes: usize,
}

impl Sandbox {
    pub fn new() -> Self {
        let mut vm = Vm::new();
        let handles =
            vm.enter(&mut Deadline::never(), usize::MAX, furnish).expect("no limit applies");
        vm.collect_garbage();
        Self { live_bytes: vm.used_bytes(), vm, handles }
    }

    /// Runs `function` and writes its result to `out`. Errors call it `name`.
    #[inline]
    pub fn run(
        &mut self,
        (function, name, passing): (Handle, &str, Passing),
        invocation: Invocation<'_>,
        host: &mut dyn Host,
        limit_bytes: usize,
        out: &mut Replies,
    ) -> std::result::Result<(), Failure> {
        let handles = self.handles;
        let outcome = self.vm.enter(host, limit_bytes, |lua| {
            let run = lua.run();
            run.protocol.take();
            run.json.take();
            run.random.take();
            let outcome = call(lua, handles, function, passing, invocation)
                .and_then(|result| to_resp::reply(lua, result, out))
                .unwrap_or_else(|raise| Err(locate(lua, &raise, name)));
            // It can fail only for want of memory, and then the VM is not used again.
            let _ = tidy(lua, handles, function, passing);
            outcome
        });
        if self.vm.used_bytes() > 2 * self.live_bytes + GARBAGE_BYTES {
            self.vm.collect_garbage();
            self.live_bytes = self.vm.used_bytes();
        }
        outcome
    }
}

fn furnish(lua: &mut Lua<'_>) -> Result<Handles> {
    let globals = lua.push_globals()?;
    read_only::open(lua, globals)?;
    stdlib::open(lua, globals)?;
    lua.set_field(globals, "bit", |lua| lua.push_library(bit::NATIVES))?;
    lua.set_field(globals, "cjson", cjson::push_library)?;
    lua.set_field(globals, "cmsgpack", |lua| lua.push_library(cmsgpack::NATIVES))?;
    lua.set_field(globals, "struct", |lua| lua.push_library(structs::NATIVES))?;
    lua.set_field(globals, "redis", api::push_library)?;

    // Whatever the globals hold is shared, so each table among them goes behind a proxy.
    let mut tables = Vec::new();
    lua.for_each(globals, |lua, key| {
        if let (Value::Bytes(name), Value::Table) = (lua.get(key), lua.get(key + 1)) {
            tables.push(String::from_utf8_lossy(name).into_owned());
        }
        Ok(true)
    })?;
    for name in tables {
        let table = lua.push_field(globals, &name)?;
        lua.set_field(globals, &name, |lua| push_proxy(lua, table))?;
        lua.pop();
    }
    lua.set_field(globals, "server", |lua| lua.push_field(globals, "redis"))?;
    let (any_string, methods) = (lua.push_bytes(b"")?, lua.push_field(globals, "string")?);
    read_only::disguise_metatable(lua, any_string, methods)?;
    let environment = lua.push_field(globals, "_G")?;
    read_only::disguise_metatable(lua, environment, environment)?;
    read_only::forbid_missing(lua, globals)?;
    lua.push_copy(environment)?;
    lua.set_globals();

    let error_handler = lua.push_native(note_position, 0)?;
    Ok(Handles {
        globals: lua.keep(globals)?,
        environment: lua.keep(environment)?,
        error_handler: lua.keep(error_handler)?,
    })
}

fn note_position(lua: &mut Lua<'_>) -> Result<Return> {
    lua.run().error_position.set(lua.error_position());
    Ok(Return::Values(lua.arguments()))
}

/// Returns the place of the function's result.
#[inline]
fn call(
    lua: &mut Lua<'_>,
    handles: Handles,
    function: Handle,
    passing: Passing,
    Invocation { request, first_key, keys }: Invocation<'_>,
) -> Result<Index> {
    let globals = lua.push_kept(handles.globals)?;
    let handler = lua.push_kept(handles.error_handler)?;
    let function = lua.push_kept(function)?;
    let first_argument = first_key + keys;
    for (name, words) in
        [("KEYS", first_key..first_argument), ("ARGV", first_argument..request.len())]
    {
        let push_words = |lua: &mut Lua<'_>| {
            let table = lua.push_table(words.len())?;
            for (position, index) in (1..).zip(words) {
                lua.push_bytes(&request[index])?;
                lua.set_item(table, position)?;
            }
            Ok(table)
        };
        match passing {
            Passing::Globals => lua.set_field(globals, name, push_words)?,
            Passing::Parameters => push_words(lua).map(drop)?,
        }
    }
    lua.call(function, Some(1), Some(handler))?;
    Ok(function)
}

#[inline]
fn tidy(lua: &mut Lua<'_>, handles: Handles, function: Handle, passing: Passing) -> Result<()> {
    let is_large = lua.used_bytes() > GARBAGE_BYTES;
    if !is_large && !lua.run().disturbed.get() {
        return Ok(());
    }
    lua.truncate(0);
    if passing == Passing::Globals {
        // The next run replaces them in any case, but they may hold on to much.
        let globals = lua.push_kept(handles.globals)?;
        lua.set_field(globals, "KEYS", |lua| lua.push_boolean(false))?;
        lua.set_field(globals, "ARGV", |lua| lua.push_boolean(false))?;
    }
    if lua.run().disturbed.take() {
        lua.reset_collector();
        let function = lua.push_kept(function)?;
        lua.push_kept(handles.environment)?;
        lua.set_environment(function);
        lua.push_kept(handles.environment)?;
        lua.set_globals();
    }
    Ok(())
}

#[cold]
fn locate(lua: &mut Lua<'_>, raise: &Raise, name: &str) -> Failure {
    let Failure(mut text) = describe(lua, raise);
    if let Some(position) = lua.run().error_position.take() {
        text.extend(format!(" script: {name}, on {position}.").bytes());
    }
    Failure(text)
}

/// The reply for an error that nothing caught.
#[cold]
pub fn describe(lua: &mut Lua<'_>, raise: &Raise) -> Failure {
    if let Some(Stop(text)) = lua.stop() {
        return Failure(text.into());
    }
    let error = lua.top();
    match (raise, lua.get(error)) {
        (Raise::Message(text) | Raise::Argument(_, text), _) => Failure::new(text),
        (Raise::Bare(text), _) => Failure::new(text),
        (_, Value::Table) => {
            let text = lua.push_field(error, "err").ok().and_then(|field| lua.text(field));
            text.map_or_else(|| Failure::new("unknown error"), |text| Failure(c_text(text).into()))
        }
        (_, Value::Boolean(value)) => Failure::new(value),
        (_, other) => {
            let name = other.type_name().as_bytes();
            Failure([&b"ERR "[..], lua.text(error).map_or(name, c_text)].concat())
        }
    }
}

/// Like [`describe`], as the end of a sentence.
pub fn describe_after(lua: &mut Lua<'_>, raise: &Raise, start: &str) -> Failure {
    let Failure(text) = describe(lua, raise);
    Failure([b"ERR ", start.as_bytes(), text.strip_prefix(b"ERR ").unwrap_or(&text)].concat())
}

/// The text up to its first zero byte, which is all of it that Redis reads in many places.
pub fn c_text(text: &[u8]) -> &[u8] {
    &text[..memchr::memchr(0, text).unwrap_or(text.len())]
}
