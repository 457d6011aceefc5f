//! The effects that only moves have, and telling which slot any effect is for.

use std::convert::Infallible;
use std::ops::Range;

use mortise_resp::{Args, encode_command, for_each_request, parse_integer};
use mortise_slot_map::key_slot;

use crate::cluster::slot_number;
use crate::table;

/// `slot records`: adds keys, encoded as in an RDB file, to the slot.
const LOAD_EFFECT: &[u8] = b"MORTISE.LOAD";
/// `slot`: empties it.
pub const CLEAR_EFFECT: &[u8] = b"MORTISE.CLEAR";

pub fn log_load(effects: &mut Vec<u8>, slot: u16, records: &[u8]) {
    encode_command(effects, &[LOAD_EFFECT, itoa::Buffer::new().format(slot).as_bytes(), records]);
}

pub fn log_clear(effects: &mut Vec<u8>, slot: u16) {
    encode_command(effects, &[CLEAR_EFFECT, itoa::Buffer::new().format(slot).as_bytes()]);
}

/// The slot of a [`LOAD_EFFECT`] or [`CLEAR_EFFECT`], and its records if it has any.
pub(crate) fn parse(args: Args<'_>) -> Option<(u16, Option<&[u8]>)> {
    let slot = slot_number(parse_integer(args.get(1)?)?)?;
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
    let Ok(rest) = for_each_request::<Infallible>(effects, |args, place| {
        if let Some(subject) = subject(args) {
            visit(subject, place);
        }
        Ok(())
    });
    assert!(rest.is_empty(), "the stream holds whole commands");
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
