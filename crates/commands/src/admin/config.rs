//! `CONFIG`.

use mortise_resp::Args;

use crate::args::pairs;
use crate::call::NodeCall;
use crate::error::Outcome;
use crate::{Error, glob};

pub fn get(call: &mut NodeCall, args: Args) -> Outcome {
    let mut found = Vec::new();
    for (name, value) in call.server.host.settings() {
        let Some(pattern) = args.from(2).find(|pattern| glob::matches_name(pattern, name)) else {
            continue;
        };
        // A setting asked for by name comes back as the client spelled it.
        let by_name = pattern.eq_ignore_ascii_case(name.as_bytes());
        found.push((if by_name { pattern } else { name.as_bytes() }, value));
    }
    call.out.map(found.len());
    for (name, value) in found {
        call.out.bulk(name);
        call.out.bulk(value.as_bytes());
    }
    Ok(())
}

pub fn set(call: &mut NodeCall, args: Args) -> Outcome {
    if !args.len().is_multiple_of(2) {
        return Err(Error::SYNTAX);
    }
    let text = |word| String::from_utf8_lossy(word).into_owned();
    let changes: Vec<_> = pairs(args, 2).map(|(name, value)| (text(name), text(value))).collect();
    // It may wait for the disk, or for a script that another connection wants to kill.
    call.server.host.hand_over_connections();
    call.server.host.configure(&changes).map_err(|reason| Error::new(format!("ERR {reason}")))?;
    call.out.ok();
    Ok(())
}

pub fn rewrite(call: &mut NodeCall, _: Args) -> Outcome {
    call.server.host.hand_over_connections();
    call.server.host.rewrite_settings()?;
    call.out.ok();
    Ok(())
}

pub fn reset_statistics(call: &mut NodeCall, _: Args) -> Outcome {
    call.server.clients.reset_statistics();
    call.server.acl.reset_statistics();
    call.out.ok();
    Ok(())
}
