//! Copying a filter in parts of bounded size.

use mortise_resp::Args;
use mortise_store::values::bloom::Bloom;
use mortise_store::{Entry, View};

use super::reading::NOT_FOUND;
use crate::Error;
use crate::args::count;
use crate::call::SlotCall;
use crate::error::Outcome;

const BAD_DATA: Error = Error::fixed("ERR received bad data");

pub fn scan_dump(call: &mut SlotCall, args: Args) -> Outcome {
    let number = count(&args[2])? as u64 + 1;
    let filter = call.db.view::<Bloom>(&args[1])?.and_then(View::filter).ok_or(NOT_FOUND)?;
    let chunk = filter.chunk(number);
    call.out.array(2);
    call.out.integer(if chunk.is_some() { number.cast_signed() } else { 0 });
    call.out.bulk(&chunk.unwrap_or_default());
    Ok(())
}

pub fn load_chunk(call: &mut SlotCall, args: Args) -> Outcome {
    let (key, number, chunk) = (&args[1], count(&args[2])? as u64, &args[3]);
    if number == Bloom::SHAPE_CHUNK {
        if call.db.view::<Bloom>(key)?.is_some() {
            return Err(Error::fixed("ERR item exists"));
        }
        let filter = Bloom::of_shape(chunk, call.largest_value_bytes()).ok_or(BAD_DATA)?;
        call.db.insert(Entry::build(key, None, |editor| editor.set_large(filter)));
    } else if !call.db.edit(key, |filter| filter.load_chunk(number, chunk))?.ok_or(NOT_FOUND)? {
        return Err(BAD_DATA);
    }
    call.out.ok();
    Ok(())
}
