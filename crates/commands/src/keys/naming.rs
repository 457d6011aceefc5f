//! Deleting, copying and renaming keys.

use mortise_resp::Args;
use mortise_store::Db;

use crate::Error;
use crate::args::{database, keyword};
use crate::call::SlotCall;
use crate::error::Outcome;

pub fn del(call: &mut SlotCall, args: Args) -> Outcome {
    let removed = args.from(1).filter_map(|key| call.db.remove(key)).count();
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
    call.out.integer(copy.map(|entry| call.db.insert(entry)).is_some().into());
    Ok(())
}

pub fn rename(call: &mut SlotCall, args: Args) -> Outcome {
    rename_key(&mut call.db, &args[1], &args[2], true)?;
    call.out.ok();
    Ok(())
}

pub fn renamenx(call: &mut SlotCall, args: Args) -> Outcome {
    call.out.integer(rename_key(&mut call.db, &args[1], &args[2], false)?.into());
    Ok(())
}

/// Returns whether the value moved.
fn rename_key(db: &mut Db, old: &[u8], new: &[u8], replace: bool) -> Result<bool, Error> {
    db.peek(old).ok_or(Error::NO_SUCH_KEY)?;
    let moves = old != new && (replace || db.peek(new).is_none());
    if moves && let Some(entry) = db.remove(old) {
        db.insert(entry.copy_as(new, entry.expiry()));
    }
    Ok(moves)
}

pub fn move_to_database(_: &mut SlotCall, _: Args) -> Outcome {
    Err(Error::fixed("ERR MOVE is not allowed in cluster mode"))
}
