//! SCRIPT: the scripts that a node knows by their SHA-1.

use mortise_resp::Args;
use mortise_scripting::NO_SCRIPT;

use super::run::EVALUATOR;
use crate::args::keyword;
use crate::call::NodeCall;
use crate::error::Outcome;
use crate::{Error, InfoFields};

pub fn load(call: &mut NodeCall, args: Args) -> Outcome {
    let (scripts, limit_bytes) = (&call.server.scripts, call.server.limits.script_bytes());
    let compiled =
        EVALUATOR.with_borrow_mut(|evaluator| evaluator.by_body(scripts, &args[2], limit_bytes))?;
    scripts.pin(&compiled.script);
    call.out.bulk(compiled.script.sha.as_bytes());
    Ok(())
}

pub fn exists(call: &mut NodeCall, args: Args) -> Outcome {
    call.out.array(args.len() - 2);
    args.from(2).for_each(|sha| call.out.integer(call.server.scripts.get(sha).is_some().into()));
    Ok(())
}

pub fn show(call: &mut NodeCall, args: Args) -> Outcome {
    let script = call.server.scripts.get(&args[2]).ok_or(Error::fixed(NO_SCRIPT))?;
    call.out.bulk(&script.body);
    Ok(())
}

pub fn flush(call: &mut NodeCall, args: Args) -> Outcome {
    if !super::is_flush_mode(args) {
        return Err(Error::fixed("ERR SCRIPT FLUSH only support SYNC|ASYNC option"));
    }
    call.server.scripts.flush();
    call.out.ok();
    Ok(())
}

pub fn debug(call: &mut NodeCall, args: Args) -> Outcome {
    match &*keyword(&args[2]) {
        b"NO" => call.out.ok(),
        b"YES" | b"SYNC" => return Err(Error::fixed("ERR Mortise has no Lua debugger")),
        _ => return Err(Error::fixed("ERR Use SCRIPT DEBUG YES/SYNC/NO")),
    }
    Ok(())
}

/// For the Memory section of INFO.
pub fn memory_info(call: &NodeCall, fields: &mut InfoFields) {
    let (cache, shelved) = (call.server.scripts.stats(), call.server.libraries.load());
    fields.set_size("used_memory_lua", cache.vm_bytes);
    fields.set("used_memory_scripts_eval", cache.body_bytes);
    fields.set("number_of_cached_scripts", cache.scripts);
    fields.set("number_of_functions", shelved.catalog.function_count());
    fields.set("number_of_libraries", shelved.catalog.libraries().count());
}
