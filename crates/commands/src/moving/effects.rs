//! The effects that only moves have, and telling which slot any effect is for.

use std::ops::Range;

use mortise_resp::{Args, Batch, Limits, RequestParser, encode_command, parse_integer};
use mortise_slot_map::{SLOT_COUNT, key_slot};

use crate::table;

/// `slot records`: adds keys, encoded as in an RDB file, to the slot.
pub const LOAD_EFFECT: &[u8] = b"MORTISE.LOAD";
/// `slot`: empties it.
pub const CLEAR_EFFECT: &[u8] = b"MORTISE.CLEAR";

const PARSED_AT_ONCE: usize = 256;

pub fn log_load(effects: &mut Vec<u8>, slot: u16, records: &[u8]) {
    encode_command(effects, &[LOAD_EFFECT, itoa::Buffer::new().format(slot).as_bytes(), records]);
}

pub fn log_clear(effects: &mut Vec<u8>, slot: u16) {
    encode_command(effects, &[CLEAR_EFFECT, itoa::Buffer::new().format(slot).as_bytes()]);
}

/// The slot of a [`LOAD_EFFECT`] or [`CLEAR_EFFECT`], and its records if it has any.
pub(crate) fn parse(args: Args<'_>) -> Option<(u16, Option<&[u8]>)> {
    let slot = u16::try_from(parse_integer(args.get(1)?)?).ok();
    let slot = slot.filter(|&slot| usize::from(slot) < SLOT_COUNT)?;
    match (args.get(0)?, args.len()) {
        (LOAD_EFFECT, 3) => Some((slot, args.get(2))),
        (CLEAR_EFFECT, 2) => Some((slot, None)),
        _ => None,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Slot(u16),
    EverySlot,
}

/// Visits those of this node's own `effects` that change keys, each with its place among them.
pub fn for_each_effect(effects: &[u8], mut visit: impl FnMut(Subject, Range<usize>)) {
    let (mut batch, mut start) = (Batch::default(), 0);
    let limits = Limits { bulk_bytes: usize::MAX, arguments: usize::MAX };
    while start < effects.len() {
        let input = &effects[start..];
        let parsed = RequestParser::default().parse(input, &limits, PARSED_AT_ONCE, &mut batch);
        assert!(parsed.is_ok() && !batch.is_empty(), "the stream holds whole commands");
        for place in 0..batch.len() {
            if let Some(subject) = subject(batch.args(place, input)) {
                visit(subject, start + batch.input_len(place)..start + batch.input_len(place + 1));
            }
        }
        start += batch.input_len(batch.len());
    }
}

fn subject(args: Args) -> Option<Subject> {
    let Ok(command) = table::resolve(args) else {
        return parse(args).map(|(slot, _)| Subject::Slot(slot));
    };
    match command.keys_of(args).next() {
        Some(key) => Some(Subject::Slot(key_slot(key))),
        None => (command.name == "flushall").then_some(Subject::EverySlot),
    }
}
