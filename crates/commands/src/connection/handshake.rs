//! Starting a connection, and starting it over.

use std::sync::atomic::Ordering::Relaxed;

use mortise_resp::{Args, Protocol, Value, parse_integer};

use super::own::{client_name, set_no_touch};
use crate::Error;
use crate::acl::DEFAULT_USER;
use crate::args::keyword;
use crate::call::NodeCall;
use crate::error::Outcome;
use crate::replication::is_replica;
use crate::session::ReplyMode;

/// redis-py refuses to cache for a server that gives a lower one.
const HELLO_VERSION: &str = "7.4.0";

pub fn protocol_number(protocol: Protocol) -> i64 {
    if protocol == Protocol::Resp2 { 2 } else { 3 }
}

fn set_protocol(call: &mut NodeCall, protocol: Protocol) {
    call.out.protocol = protocol;
    call.session.client.profile.lock().protocol = protocol;
}

fn authenticate(call: &mut NodeCall, user: &[u8], password: &[u8]) -> Outcome {
    call.session.sign_in(&call.server.acl, user, password, call.now.unix_ms)
}

pub fn hello(call: &mut NodeCall, args: Args) -> Outcome {
    let protocol = match args.get(1).map(parse_integer) {
        None => call.out.protocol,
        Some(Some(2)) => Protocol::Resp2,
        Some(Some(3)) => Protocol::Resp3,
        Some(Some(_)) => return Err(Error::fixed("NOPROTO unsupported protocol version")),
        Some(None) => {
            return Err(Error::fixed("ERR Protocol version is not an integer or out of range"));
        }
    };
    let (mut credentials, mut name, mut options) = (None, None, args.from(2));
    while let Some(option) = options.next() {
        match (&*keyword(option), options.next()) {
            (b"AUTH", Some(given)) if let Some(password) = options.next() => {
                credentials = Some((given, password))
            }
            (b"SETNAME", Some(given)) => name = Some(client_name(given)?),
            _ => return Err(Error::quoting("ERR Syntax error in HELLO option '", option, "'")),
        }
    }
    credentials.map_or(Ok(()), |(user, password)| authenticate(call, user, password))?;
    if !call.session.rights.is_signed_in() {
        return Err(Error::fixed(
            "NOAUTH HELLO must be called with the client already authenticated, otherwise the \
             HELLO <proto> AUTH <user> <pass> option can be used to authenticate the client and \
             select the RESP protocol version at the same time",
        ));
    }
    if let Some(name) = name {
        call.session.client.profile.lock().name = name;
    }
    set_protocol(call, protocol);
    call.out.value(&Value::fields([
        ("server", Value::bulk("redis")),
        ("version", Value::bulk(HELLO_VERSION)),
        ("proto", Value::Integer(protocol_number(protocol))),
        ("id", Value::Integer(call.session.client.id as i64)),
        ("mode", Value::bulk(call.server.mode())),
        ("role", Value::bulk(if is_replica(call.server) { "replica" } else { "master" })),
        ("modules", Value::Array(Vec::new())),
    ]));
    Ok(())
}

pub fn auth(call: &mut NodeCall, args: Args) -> Outcome {
    let default = call.server.acl.find(DEFAULT_USER);
    match args.len() {
        2 if default.is_some_and(|default| default.user.passwords.is_none()) => Err(Error::fixed(
            "ERR AUTH <password> called without any password configured for the default user. \
             Are you sure your configuration is correct?",
        )),
        2 => authenticate(call, DEFAULT_USER, &args[1]).map(|()| call.out.ok()),
        3 => authenticate(call, &args[1], &args[2]).map(|()| call.out.ok()),
        _ => Err(Error::SYNTAX),
    }
}

/// The library's name and version stay: it is still the same library.
pub fn reset(call: &mut NodeCall, _: Args) -> Outcome {
    set_protocol(call, Protocol::Resp2);
    set_no_touch(call.session, false);
    call.session.is_importing = false;
    call.session.discard_transaction();
    call.session.stop_listening(&call.server.hub);
    call.session.set_readonly(false);
    call.session.reply_mode = ReplyMode::On;
    call.session.client.no_evict.store(false, Relaxed);
    call.session.client.profile.lock().name.clear();
    call.session.sign_out(&call.server.acl);
    call.out.simple("RESET");
    Ok(())
}
