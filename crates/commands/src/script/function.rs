//! FUNCTION: changing and listing the libraries.

use std::sync::Arc;
use std::time::Duration;

use mortise_persistence::rdb;
use mortise_resp::{Args, Replies, Value};
use mortise_scripting::{
    Catalog, Conflict, DEFAULT_MEMORY_LIMIT, Library, MAX_LIBRARY_BYTES, Policy, Revision, Stamp,
};

use super::shelf::{Shelved, pages};
use crate::args::keyword;
use crate::call::NodeCall;
use crate::error::Outcome;
use crate::{Error, glob};

/// How long a library may take to load, as in Redis.
const LOAD_TIME: Duration = Duration::from_millis(500);

pub fn load(call: &mut NodeCall, args: Args) -> Outcome {
    let mut options = args.from(2).take(args.len() - 3);
    if let Some(unknown) = options.find(|option| &*keyword(option) != b"REPLACE") {
        return Err(Error::quoting("ERR Unknown option given: ", unknown, ""));
    }
    let policy = if args.len() > 3 { Policy::Replace } else { Policy::Append };
    let library = compile(call, &args[args.len() - 1])?;
    let name = Value::bulk(&*library.name);
    revise(call, name, |catalog, now| {
        catalog.add(&[library], policy, now).map_err(|conflict| refusal(conflict, "'"))
    })
}

pub fn restore(call: &mut NodeCall, args: Args) -> Outcome {
    let policy = match args.get(3).map(keyword).as_deref() {
        _ if args.len() > 4 => return Err(Error::subcommand_syntax("FUNCTION", &args[1])),
        None | Some(b"APPEND") => Policy::Append,
        Some(b"REPLACE") => Policy::Replace,
        Some(b"FLUSH") => Policy::Flush,
        Some(_) => {
            return Err(Error::fixed(
                "ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.",
            ));
        }
    };
    let explain = |error| Error::new(format!("ERR {error}"));
    let codes = rdb::restore_libraries(&args[2]).map_err(explain)?;
    let libraries = codes.map(|code| compile(call, &code.map_err(explain)?));
    let libraries = libraries.collect::<Result<Vec<_>, _>>()?;
    revise(call, Value::ok(), |catalog, now| {
        catalog.add(&libraries, policy, now).map_err(|conflict| refusal(conflict, ""))
    })
}

pub fn delete(call: &mut NodeCall, args: Args) -> Outcome {
    revise(call, Value::ok(), |catalog, now| {
        catalog.delete(&args[2], now).ok_or(Error::fixed("ERR Library not found"))
    })
}

pub fn flush(call: &mut NodeCall, args: Args) -> Outcome {
    if args.len() > 3 {
        return Err(Error::subcommand_syntax("FUNCTION", &args[1]));
    }
    if !super::is_flush_mode(args) {
        return Err(Error::fixed("ERR FUNCTION FLUSH only supports SYNC|ASYNC option"));
    }
    revise(call, Value::ok(), |catalog, now| {
        catalog.add(&[], Policy::Flush, now).map_err(|conflict| refusal(conflict, ""))
    })
}

fn refusal(conflict: Conflict, quote: &str) -> Error {
    Error::new(match conflict {
        Conflict::Library(name) => format!("ERR Library {quote}{name}{quote} already exists"),
        Conflict::Function(name) => format!("ERR Function {name} already exists"),
    })
}

fn compile(call: &NodeCall, code: &[u8]) -> Result<Arc<Library>, Error> {
    if code.len() > MAX_LIBRARY_BYTES {
        return Err(Error::new(format!(
            "ERR A library may have at most {MAX_LIBRARY_BYTES} bytes"
        )));
    }
    // Other nodes load it under the default limit, whatever their own.
    let limit_bytes = call.server.limits.script_bytes().min(DEFAULT_MEMORY_LIMIT);
    Ok(Library::new(code.into(), LOAD_TIME, limit_bytes)?.into())
}

/// Replies once the other masters that can be reached have the change too. A transaction cannot wait
/// for that.
fn revise(
    call: &mut NodeCall,
    reply: Value,
    decide: impl FnOnce(&Catalog, Stamp) -> Result<Vec<Arc<Revision>>, Error>,
) -> Outcome {
    let map = call.server.cluster.map();
    let now =
        Stamp { unix_ms: call.now.unix_ms, author: map.me.0, cluster: map.topology.cluster().0 };
    let (server, is_nested) = (call.server, call.locks.is_nested);
    let revise = || server.revise_libraries(|catalog| decide(catalog, now));
    let holds_a_slot = call.locks.all_held().next().is_some();
    let revisions = if holds_a_slot { revise() } else { call.locks.visit(0, |_| revise())? }?;
    call.locks.may_retry = false;
    let is_news = !revisions.is_empty() && map.topology.shards().len() > 1;
    match is_news.then(|| server.cluster.announce_libraries(pages(revisions.iter()).collect())) {
        Some(announced) if !is_nested => call.defer(async {
            announced.await?;
            Ok(reply)
        }),
        _ => call.out.value(&reply),
    }
    Ok(())
}

/// The libraries, for a reply that will show them.
pub fn observe(call: &mut NodeCall) -> Arc<Shelved> {
    let shelved = call.server.libraries.load().clone();
    call.session.depend_on(shelved.last_write);
    shelved
}

pub fn dump(call: &mut NodeCall, _: Args) -> Outcome {
    let payload = rdb::dump_libraries(observe(call).catalog.codes());
    call.out.bulk(&payload);
    Ok(())
}

pub fn list(call: &mut NodeCall, args: Args) -> Outcome {
    let (mut words, mut with_code, mut pattern) = (args.from(2), false, None);
    while let Some(word) = words.next() {
        match &*keyword(word) {
            b"WITHCODE" if !with_code => with_code = true,
            b"LIBRARYNAME" if pattern.is_none() => {
                let missing = Error::fixed("ERR library name argument was not given");
                pattern = Some(words.next().ok_or(missing)?.to_ascii_lowercase());
            }
            _ => return Err(Error::quoting("ERR Unknown argument ", word, "")),
        }
    }
    let is_wanted = |library: &&Arc<Library>| {
        let name = library.name.to_ascii_lowercase();
        pattern.as_ref().is_none_or(|pattern| glob::matches(pattern, name.as_bytes()))
    };
    let shelved = observe(call);
    let libraries: Vec<_> = shelved.catalog.libraries().filter(is_wanted).collect();
    call.out.array(libraries.len());
    libraries.iter().for_each(|library| describe(library, with_code, call.out));
    Ok(())
}

fn describe(library: &Library, with_code: bool, out: &mut Replies) {
    let functions = library.functions.iter().map(|function| {
        let flags = function.flags.names().map(|flag| Value::Simple(flag.into()));
        Value::fields([
            ("name", Value::bulk(&*function.name)),
            ("description", function.description.clone().map_or(Value::Null, Value::Bulk)),
            ("flags", Value::Set(flags.collect())),
        ])
    });
    let fields = [
        ("library_name", Value::bulk(&*library.name)),
        ("engine", Value::bulk("LUA")),
        ("functions", Value::Array(functions.collect())),
    ];
    let code = with_code.then(|| ("library_code", Value::Bulk(library.code.to_vec())));
    out.value(&Value::fields(fields.into_iter().chain(code)));
}
