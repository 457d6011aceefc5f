//! What a client may say about its own connection.

use std::sync::atomic::Ordering::Relaxed;

use mortise_resp::Args;

use crate::args::{integer, keyword};
use crate::call::NodeCall;
use crate::error::Outcome;
use crate::session::ReplyMode;
use crate::{Error, Session};

/// Labels outlive their request, so no buffer limit covers them.
const MAX_LABEL_BYTES: usize = 4096;

/// Text that can stand as one field of `CLIENT LIST`.
fn label(subject: &str, word: &[u8]) -> Result<String, Error> {
    if !word.iter().all(u8::is_ascii_graphic) {
        let problem = "cannot contain spaces, newlines or special characters.";
        return Err(Error::new(format!("ERR {subject} {problem}")));
    }
    if word.len() > MAX_LABEL_BYTES {
        return Err(Error::new(format!("ERR {subject} cannot exceed {MAX_LABEL_BYTES} bytes.")));
    }
    Ok(String::from_utf8_lossy(word).into())
}

pub fn client_name(word: &[u8]) -> Result<String, Error> {
    label("Client names", word)
}

fn on_or_off(word: &[u8]) -> Result<bool, Error> {
    match &*keyword(word) {
        b"ON" => Ok(true),
        b"OFF" => Ok(false),
        _ => Err(Error::SYNTAX),
    }
}

pub fn id(call: &mut NodeCall, _: Args) -> Outcome {
    call.out.integer(call.session.client.id as i64);
    Ok(())
}

pub fn get_name(call: &mut NodeCall, _: Args) -> Outcome {
    match call.session.client.profile.lock().name.as_bytes() {
        [] => call.out.null(),
        name => call.out.bulk(name),
    }
    Ok(())
}

pub fn set_name(call: &mut NodeCall, args: Args) -> Outcome {
    call.session.client.profile.lock().name = client_name(&args[2])?;
    call.out.ok();
    Ok(())
}

pub fn set_info(call: &mut NodeCall, args: Args) -> Outcome {
    let mut profile = call.session.client.profile.lock();
    let field = match &*keyword(&args[2]) {
        b"LIB-NAME" => &mut profile.library_name,
        b"LIB-VER" => &mut profile.library_version,
        _ => return Err(Error::quoting("ERR Unrecognized option '", &args[2], "'")),
    };
    *field = label(&String::from_utf8_lossy(&args[2]), &args[3])?;
    call.out.ok();
    Ok(())
}

pub fn reply(call: &mut NodeCall, args: Args) -> Outcome {
    call.session.reply_mode = match (&*keyword(&args[2]), call.session.reply_mode) {
        (b"OFF", _) | (b"SKIP", ReplyMode::Off) => ReplyMode::Off,
        (b"SKIP", _) => ReplyMode::SkipNext,
        (b"ON", _) => {
            call.out.ok();
            ReplyMode::On
        }
        _ => return Err(Error::SYNTAX),
    };
    Ok(())
}

pub fn no_evict(call: &mut NodeCall, args: Args) -> Outcome {
    call.session.client.no_evict.store(on_or_off(&args[2])?, Relaxed);
    call.out.ok();
    Ok(())
}

pub fn no_touch(call: &mut NodeCall, args: Args) -> Outcome {
    set_no_touch(call.session, on_or_off(&args[2])?);
    call.out.ok();
    Ok(())
}

pub fn set_no_touch(session: &mut Session, on: bool) {
    session.no_touch = on;
    session.client.profile.lock().no_touch = on;
}

/// An import repeats this while it runs, so one that dies holds nothing up for long.
pub fn import(call: &mut NodeCall, args: Args) -> Outcome {
    const LONGEST_MS: i64 = 600_000;
    let duration_ms = integer(&args[2])?;
    if !(0..=LONGEST_MS).contains(&duration_ms) {
        return Err(Error::new(format!("ERR the time must be from 0 to {LONGEST_MS} ms")));
    }
    call.session.is_importing = duration_ms > 0;
    call.server.limits.hold_expiry_until(call.now.unix_ms + duration_ms as u64);
    call.out.ok();
    Ok(())
}
