//! Reading and writing parts of a string.

use mortise_resp::Args;

use crate::args::integer;
use crate::call::SlotCall;
use crate::error::Outcome;
use crate::outbox::Class;
use crate::{Error, types};

pub fn strlen(call: &mut SlotCall, args: Args) -> Outcome {
    call.out.integer(types::string(call.db.read(&args[1]))?.unwrap_or_default().len() as i64);
    Ok(())
}

pub fn getrange(call: &mut SlotCall, args: Args) -> Outcome {
    let (start, end) = (integer(&args[2])?, integer(&args[3])?);
    let string = types::string(call.db.read(&args[1]))?.unwrap_or_default();
    let len = string.len() as i64;
    // An index before the start means the first byte, even as the end of the range.
    let place = |index: i64| if index < 0 { (index + len).max(0) } else { index.min(len) } as usize;
    let backwards = start < 0 && end < start;
    let part = string.get(place(start)..(place(end) + 1).min(string.len())).filter(|_| !backwards);
    call.out.bulk(part.unwrap_or_default());
    Ok(())
}

pub fn append(call: &mut SlotCall, args: Args) -> Outcome {
    let len = types::string(call.db.peek(&args[1]))?.unwrap_or_default().len();
    write(call, "append", &args[1], len as u64, &args[2])
}

pub fn setrange(call: &mut SlotCall, args: Args) -> Outcome {
    let offset =
        integer(&args[2])?.try_into().map_err(|_| Error::fixed("ERR offset is out of range"))?;
    let len = types::string(call.db.peek(&args[1]))?.unwrap_or_default().len();
    if !args[3].is_empty() {
        return write(call, "setrange", &args[1], offset, &args[3]);
    }
    call.out.integer(len as i64);
    Ok(())
}

fn write(
    call: &mut SlotCall,
    event: &'static str,
    key: &[u8],
    offset: u64,
    bytes: &[u8],
) -> Outcome {
    if offset + bytes.len() as u64 > call.limits.bulk_bytes() as u64 {
        return Err(Error::TOO_LONG);
    }
    call.out.integer(call.db.write_string(key, offset as usize, bytes) as i64);
    call.notify(Class::STRING, event, key);
    Ok(())
}
