//! Runs a library's code, which declares its functions with `redis.register_function`.

use std::collections::HashSet;
use std::time::Duration;

use crate::api::{self, fail};
use crate::host::Deadline;
use crate::read_only::{forbid_missing, push_proxy};
use crate::sandbox::{Sandbox, describe_after};
use crate::vm::{Handle, Index, Lua, Result, Return, Value};
use crate::{Failure, Function, ScriptFlags, Stop, shebang};

/// What a library has declared so far.
#[derive(Default)]
pub struct Registration {
    functions: Vec<(Function, Handle)>,
    lower_case_names: HashSet<String>,
    /// Of the text that is copied here, outside Lua's heap.
    bytes: usize,
}

/// A VM that can load libraries.
pub struct Loader {
    pub sandbox: Sandbox,
    /// The only globals while a library loads.
    loading_globals: Handle,
}

impl Loader {
    pub fn new() -> Self {
        let mut sandbox = Sandbox::new();
        let loading_globals = sandbox.vm.enter(&mut Deadline::never(), usize::MAX, |lua| {
            let api = api::push_common(lua)?;
            lua.define(api, &[("register_function", register_function)])?;
            forbid_missing(lua, api)?;
            let globals = lua.push_tagged("redis", |lua| push_proxy(lua, api))?;
            lua.set_field(globals, "server", |lua| lua.push_field(globals, "redis"))?;
            forbid_missing(lua, globals)?;
            lua.keep(globals)
        });
        Self { sandbox, loading_globals: loading_globals.expect("no limit applies") }
    }

    /// Returns the functions in the order of their declaration. After a failure the VM may hold
    /// anything, and must be dropped.
    pub fn load(
        &mut self,
        code: &[u8],
        time: Duration,
        limit_bytes: usize,
    ) -> std::result::Result<Vec<(Function, Handle)>, Failure> {
        let (handles, loading_globals) = (self.sandbox.handles, self.loading_globals);
        let mut host = Deadline::after(time, Stop("ERR FUNCTION LOAD timeout"));
        self.sandbox.vm.enter(&mut host, limit_bytes, |lua| {
            let chunk = lua.compile(shebang::code_of(code), c"@user_function");
            let chunk =
                chunk.map_err(|raise| describe_after(lua, &raise, "Error compiling function: "))?;
            lua.run().registration.replace(Some(Registration::default()));
            show_globals(lua, handles.environment, loading_globals)
                .and_then(|()| lua.call(chunk, Some(0), None))
                .and_then(|()| show_globals(lua, handles.environment, handles.globals))
                .map_err(|raise| {
                    describe_after(lua, &raise, "Error registering functions: ERR ")
                })?;
            Ok(lua.run().registration.take().unwrap_or_default().functions)
        })
    }
}

/// Functions keep the environment that they were made in, so it is what lies behind it that changes.
fn show_globals(lua: &mut Lua<'_>, environment: Handle, globals: Handle) -> Result<()> {
    let proxy = lua.push_kept(environment)?;
    let metatable = lua.push_metatable(proxy)?.expect("a proxy's metatable");
    lua.set_field(metatable, "__index", |lua| lua.push_kept(globals))?;
    lua.truncate(proxy - 1);
    Ok(())
}

/// The arguments of `register_function`, or what is wrong with them.
type Declared<T> = Result<std::result::Result<T, &'static str>>;

#[derive(Default)]
struct Declaration {
    name: Option<Vec<u8>>,
    description: Option<Vec<u8>>,
    callback: Option<Handle>,
    flags: Option<ScriptFlags>,
}

fn register_function(lua: &mut Lua<'_>) -> Result<Return> {
    let mut registration = lua.run().registration.borrow_mut();
    let Some(registration) = &mut *registration else {
        return Err(fail(
            lua,
            "server.register_function can only be called on FUNCTION LOAD command",
        ));
    };
    let added = read_declaration(lua)?.and_then(|declaration| registration.add(declaration));
    added.map_err(|complaint| fail(lua, complaint))?;
    lua.require(registration.bytes).map(|()| Return::Values(0))
}

impl Registration {
    fn add(&mut self, declaration: Declaration) -> std::result::Result<(), &'static str> {
        let Declaration { name, description, callback, flags } = declaration;
        let name = name.ok_or("server.register_function must get a function name argument")?;
        let callback = callback.ok_or("server.register_function must get a callback argument")?;
        let name = shebang::check_name(&name)?;
        if !self.lower_case_names.insert(name.to_ascii_lowercase()) {
            return Err("Function already exists in the library");
        }
        self.bytes +=
            size_of::<Function>() + 2 * name.len() + description.as_ref().map_or(0, Vec::len);
        let flags = flags.unwrap_or(ScriptFlags::empty());
        self.functions.push((Function { name, description, flags }, callback));
        Ok(())
    }
}

fn read_declaration(lua: &mut Lua<'_>) -> Declared<Declaration> {
    Ok(Err(match (lua.arguments(), lua.text(1), lua.arg(2)) {
        (1, ..) if lua.arg(1) == Value::Table => return read_named(lua),
        (1, ..) => {
            "calling server.register_function with a single argument is only applicable to Lua \
             table (representing named arguments)."
        }
        (2, Some(name), Value::Function) => {
            let (name, callback) = (Some(name.to_vec()), Some(lua.keep(2)?));
            return Ok(Ok(Declaration { name, callback, ..Declaration::default() }));
        }
        (2, None, _) => "first argument to server.register_function must be a string",
        (2, ..) => "second argument to server.register_function must be a function",
        _ => "wrong number of arguments to server.register_function",
    }))
}

fn read_named(lua: &mut Lua<'_>) -> Declared<Declaration> {
    let (mut declaration, mut outcome) = (Declaration::default(), Ok(()));
    lua.for_each(1, |lua, key| {
        outcome = read_entry(lua, key, &mut declaration)?;
        Ok(outcome.is_ok())
    })?;
    Ok(outcome.map(|()| declaration))
}

fn read_entry(lua: &mut Lua<'_>, key: Index, into: &mut Declaration) -> Declared<()> {
    let name = match lua.get(key) {
        Value::Bytes(name) => name.to_ascii_lowercase(),
        Value::Number(_) => Vec::new(),
        _ => {
            return Ok(Err("named argument key given to server.register_function is not a string"));
        }
    };
    let value = key + 1;
    let (is_given, complaint) = match &name[..] {
        b"function_name" => {
            into.name = lua.text(value).map(Vec::from);
            let complaint =
                "function_name argument given to server.register_function must be a string";
            (into.name.is_some(), complaint)
        }
        b"description" => {
            into.description = lua.text(value).map(Vec::from);
            let complaint =
                "description argument given to server.register_function must be a string";
            (into.description.is_some(), complaint)
        }
        b"callback" if lua.get(value) == Value::Function => {
            into.callback = Some(lua.keep(value)?);
            return Ok(Ok(()));
        }
        b"callback" => {
            (false, "callback argument given to server.register_function must be a function")
        }
        b"flags" if lua.get(value) == Value::Table => {
            into.flags = read_flags(lua, value)?;
            (into.flags.is_some(), "unknown flag given")
        }
        b"flags" => (
            false,
            "flags argument to server.register_function must be a table representing function flags",
        ),
        _ => (false, "unknown argument given to server.register_function"),
    };
    Ok(if is_given { Ok(()) } else { Err(complaint) })
}

fn read_flags(lua: &mut Lua<'_>, table: Index) -> Result<Option<ScriptFlags>> {
    let mut flags = ScriptFlags::empty();
    for position in 1..=lua.len(table) as i32 {
        lua.spend(16)?;
        let name = lua.text(lua.push_item(table, position)?);
        match name.and_then(|name| ScriptFlags::named(&name.to_ascii_lowercase())) {
            Some(flag) => flags |= flag,
            None => return Ok(None),
        }
        lua.pop();
    }
    Ok(Some(flags))
}
