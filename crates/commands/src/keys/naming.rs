//! Deleting, replacing, copying and renaming keys.

use mortise_resp::Args;
use mortise_store::Entry;

use crate::Error;
use crate::args::{database, keyword};
use crate::call::SlotCall;
use crate::error::Outcome;
use crate::outbox::Class;

/// Returns whether `key` existed.
#[inline]
pub fn delete(call: &mut SlotCall, key: &[u8]) -> bool {
    call.db.remove(key).inspect(|_| call.notify(Class::GENERIC, "del", key)).is_some()
}

/// Makes `key` hold a command's result, or deletes it if there is none. Returns whether that changed
/// anything, as it does if a cached miss goes.
pub fn store_result(
    call: &mut SlotCall,
    key: &[u8],
    result: Option<Entry>,
    class: Class,
    event: &'static str,
) -> bool {
    let writes_before = call.db.activity().writes;
    if let Some(result) = result {
        call.db.insert(result);
        call.notify(class, event, key);
    } else {
        delete(call, key);
    }
    call.db.activity().writes > writes_before
}

pub fn del(call: &mut SlotCall, args: Args) -> Outcome {
    let removed = args.from(1).filter(|key| delete(call, key)).count();
    call.out.integer(removed as i64);
    Ok(())
}

pub fn copy(call: &mut SlotCall, args: Args) -> Outcome {
    let (source, target, mut replace, mut options) = (&args[1], &args[2], false, args.from(3));
    while let Some(option) = options.next() {
        match &*keyword(option) {
            b"REPLACE" => replace = true,
            b"DB" if database(options.next().ok_or(Error::SYNTAX)?)? == 0 => {}
            b"DB" => return Err(Error::fixed("ERR DB index is out of range")),
            _ => return Err(Error::SYNTAX),
        }
    }
    if source == target {
        return Err(Error::fixed("ERR source and destination objects are the same"));
    }
    let allowed = replace || call.db.peek(target).is_none();
    let source = call.db.read(source).filter(|_| allowed);
    let copy = source.map(|entry| entry.copy_as(target, entry.expiry()));
    call.out.integer(copy.is_some().into());
    if let Some(copy) = copy {
        call.db.insert(copy);
        call.notify(Class::GENERIC, "copy_to", target);
    }
    Ok(())
}

pub fn rename(call: &mut SlotCall, args: Args) -> Outcome {
    rename_key(call, &args[1], &args[2], true)?;
    call.out.ok();
    Ok(())
}

pub fn renamenx(call: &mut SlotCall, args: Args) -> Outcome {
    let moved = rename_key(call, &args[1], &args[2], false)?;
    call.out.integer(moved.into());
    Ok(())
}

/// Returns whether the value moved.
fn rename_key(call: &mut SlotCall, old: &[u8], new: &[u8], replace: bool) -> Result<bool, Error> {
    let db = &mut call.db;
    db.peek(old).ok_or(Error::NO_SUCH_KEY)?;
    let moves = old != new && (replace || db.peek(new).is_none());
    if moves && let Some(entry) = db.remove(old) {
        db.insert(entry.copy_as(new, entry.expiry()));
        call.notify(Class::GENERIC, "rename_from", old);
        call.notify(Class::GENERIC, "rename_to", new);
    }
    Ok(moves)
}

pub fn move_to_database(_: &mut SlotCall, _: Args) -> Outcome {
    Err(Error::fixed("ERR MOVE is not allowed in cluster mode"))
}
