//! The `redis` table, which is also called `server`.

use mortise_resp::{OwnedRequest, Protocol, Replies, format_double};

use crate::sandbox::c_text;
use crate::vm::{Index, Lua, Native, Raise, Result, Return, Value};
use crate::{REDIS_VERSION, from_resp};

/// A slow command is not seen to be slow, so every one counts as a fair amount of work.
const COMMAND_WORK: usize = 2000;
/// A request's arguments are found by 32-bit offsets.
const MAX_REQUEST_BYTES: usize = 1 << 31;
const KEPT_REQUEST_BYTES: usize = 64 * 1024;
const MAX_LOGGED_BYTES: usize = 1024;

const NATIVES: &[(&str, Native)] = &[
    ("call", |lua| run_command(lua, true)),
    ("pcall", |lua| run_command(lua, false)),
    ("acl_check_cmd", acl_check_cmd),
    ("error_reply", |lua| make_reply(lua, push_error_reply)),
    ("status_reply", |lua| make_reply(lua, |lua, _| lua.push_tagged("ok", |lua| lua.push_copy(1)))),
    ("setresp", setresp),
    ("set_repl", set_repl),
    ("sha1hex", sha1hex),
    ("replicate_commands", |lua| lua.push_boolean(true).map(|_| Return::Values(1))),
    // What these do in Redis when no debugger is attached.
    ("breakpoint", |lua| lua.push_boolean(false).map(|_| Return::Values(1))),
    ("debug", |_| Ok(Return::Values(0))),
];

/// Reused by every command that a VM's scripts run.
#[derive(Default)]
pub struct CommandBuffers {
    request: OwnedRequest,
    reply: Replies,
}

pub fn push_library(lua: &mut Lua<'_>) -> Result<Index> {
    let table = push_common(lua)?;
    lua.define(table, NATIVES)?;
    let targets = [("NONE", 0), ("AOF", 1), ("SLAVE", 2), ("REPLICA", 2), ("ALL", 3)];
    for (name, mask) in targets {
        lua.set_field(table, &format!("REPL_{name}"), |lua| lua.push_number(mask.into()))?;
    }
    Ok(table)
}

/// The part that a library may also use while it loads.
pub fn push_common(lua: &mut Lua<'_>) -> Result<Index> {
    let table = lua.push_library(&[("log", log)])?;
    for (level, name) in (0..).zip(["LOG_DEBUG", "LOG_VERBOSE", "LOG_NOTICE", "LOG_WARNING"]) {
        lua.set_field(table, name, |lua| lua.push_number(level.into()))?;
    }
    let parts = REDIS_VERSION.split('.').flat_map(str::parse::<f64>);
    let number = parts.fold(0.0, |number, part| number * 256.0 + part);
    lua.set_field(table, "REDIS_VERSION", |lua| lua.push_bytes(REDIS_VERSION.as_bytes()))?;
    lua.set_field(table, "REDIS_VERSION_NUM", |lua| lua.push_number(number))?;
    Ok(table)
}

fn push_error(lua: &mut Lua<'_>, text: &str) -> Result<Index> {
    lua.push_tagged("err", |lua| lua.push_bytes(format!("ERR {text}").as_bytes()))
}

/// Raises `text` as an error table.
#[cold]
pub fn fail(lua: &mut Lua<'_>, text: &str) -> Raise {
    push_error(lua, text).err().unwrap_or(Raise::Top)
}

/// Encodes the arguments as a request.
#[inline]
fn gather(lua: &mut Lua<'_>, request: &mut OwnedRequest) -> Result<()> {
    if lua.arguments() == 0 {
        return Err(fail(lua, "Please specify at least one argument for this redis lib call"));
    }
    request.start(lua.arguments() as usize);
    for index in 1..=lua.arguments() {
        match lua.arg(index) {
            Value::Bytes(bytes) => {
                let size = request.args().encoded().len() + bytes.len();
                lua.require(if size < MAX_REQUEST_BYTES { size } else { usize::MAX })?;
                request.push(bytes);
            }
            // Adding zero turns -0 into 0, which commands take as an integer.
            Value::Number(number) => request.push(&format_double(number + 0.0)),
            _ => return Err(fail(lua, "Command arguments must be strings or integers")),
        }
    }
    Ok(())
}

#[inline]
fn run_command(lua: &mut Lua<'_>, raises: bool) -> Result<Return> {
    let CommandBuffers { request, reply } = &mut *lua.run().command.borrow_mut();
    let outcome = gather(lua, request).and_then(|()| {
        lua.spend(COMMAND_WORK)?;
        // The reply is copied once to be parsed, and again into Lua.
        reply.limit_bytes = lua.free_bytes().saturating_sub(request.memory_bytes()) / 3;
        reply.protocol = lua.run().protocol.get();
        lua.with_host(|host| host.call(request.args(), reply))?;
        from_resp::push_reply(lua, reply)
    });
    if request.memory_bytes() > KEPT_REQUEST_BYTES {
        *request = OwnedRequest::default();
    }
    reply.advance(reply.len());
    match outcome {
        Err(Raise::Top) if !raises => Ok(Return::Values(1)),
        outcome => outcome.map(|()| Return::Values(1)),
    }
}

fn acl_check_cmd(lua: &mut Lua<'_>) -> Result<Return> {
    let mut request = OwnedRequest::default();
    gather(lua, &mut request)?;
    match lua.with_host(|host| Ok(host.permits(request.args())))? {
        Some(permitted) => lua.push_boolean(permitted).map(|_| Return::Values(1)),
        None => Err(fail(lua, "Invalid command passed to server.acl_check_cmd()")),
    }
}

fn make_reply(lua: &mut Lua<'_>, push: fn(&mut Lua<'_>, &[u8]) -> Result<Index>) -> Result<Return> {
    match lua.arg(1) {
        Value::Bytes(text) if lua.arguments() == 1 => push(lua, text)?,
        _ => push_error(lua, "wrong number or type of arguments")?,
    };
    Ok(Return::Values(1))
}

/// The first word is the error's code, unless it is the only one.
fn push_error_reply(lua: &mut Lua<'_>, text: &[u8]) -> Result<Index> {
    let text = c_text(text);
    let text = text.strip_prefix(b"-").unwrap_or(text);
    let (code, mut message) = match memchr::memchr(b' ', text) {
        Some(space) => (&text[..space], &text[space + 1..]),
        None => (&b"ERR"[..], text),
    };
    while let [b'\r' | b'\n', rest @ ..] | [rest @ .., b'\r' | b'\n'] = message {
        message = rest;
    }
    let mut error = lua.buffer();
    [code, b" ", message].into_iter().try_for_each(|part| error.put(part))?;
    lua.push_tagged("err", |lua| lua.push_bytes(&error))
}

/// The only argument as an integer, which is 0 if it is no number.
fn sole_integer(lua: &mut Lua<'_>, function: &str) -> Result<i64> {
    if lua.arguments() != 1 {
        return Err(fail(lua, &format!("redis.{function}() requires one argument.")));
    }
    Ok(lua.check_integer(1).unwrap_or(0))
}

fn setresp(lua: &mut Lua<'_>) -> Result<Return> {
    lua.run().protocol.set(match sole_integer(lua, "setresp")? {
        2 => Protocol::Resp2,
        3 => Protocol::Resp3,
        _ => return Err(fail(lua, "RESP version must be 2 or 3.")),
    });
    Ok(Return::Values(0))
}

/// Every write is logged and replicated whatever the flags, or a failover would lose it.
fn set_repl(lua: &mut Lua<'_>) -> Result<Return> {
    if !(0..=3).contains(&sole_integer(lua, "set_repl")?) {
        let text = "Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.";
        return Err(fail(lua, text));
    }
    Ok(Return::Values(0))
}

fn sha1hex(lua: &mut Lua<'_>) -> Result<Return> {
    if lua.arguments() != 1 {
        return Err(fail(lua, "wrong number of arguments"));
    }
    let mut hasher = sha1_smol::Sha1::new();
    for piece in lua.text(1).unwrap_or_default().chunks(1 << 16) {
        lua.spend(piece.len())?;
        hasher.update(piece);
    }
    lua.return_bytes(hasher.digest().to_string().as_bytes())
}

fn log(lua: &mut Lua<'_>) -> Result<Return> {
    if lua.arguments() < 2 {
        return Err(fail(lua, "redis.log() requires two arguments or more."));
    }
    let Ok(level) = lua.check_integer(1) else {
        return Err(fail(lua, "First argument must be a number (log level)."));
    };
    let words = (2..=lua.arguments()).filter_map(|index| lua.text(index));
    let line: Vec<u8> =
        words.flat_map(|word| b" ".iter().chain(word)).take(MAX_LOGGED_BYTES).copied().collect();
    // Quoted, so that it cannot pass for another line of the log or steer a terminal.
    let line = String::from_utf8_lossy(line.get(1..).unwrap_or_default());
    match level {
        0 | 1 => tracing::debug!("a script says {line:?}"),
        2 => tracing::info!("a script says {line:?}"),
        3 => tracing::warn!("a script says {line:?}"),
        _ => return Err(fail(lua, "Invalid debug level.")),
    }
    lua.spend(COMMAND_WORK).map(|()| Return::Values(0))
}
