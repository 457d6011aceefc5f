//! Keys as the items of a file.

use std::mem;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Waker};

use mortise_store::Entry;
use parking_lot::Mutex;

use super::format::{LENGTH_14_BITS, LENGTH_32_BITS, LENGTH_64_BITS, OP_AUX, OP_EXPIRY_MS};
use super::output::Output;
use super::{notes, types};

/// Appends one key to a chunk for [`Writer::write`](super::Writer::write).
#[inline]
pub fn encode_entry(out: &mut Vec<u8>, entry: &Entry) {
    put_head(out, entry);
    put_value(out, entry);
}

/// Appends all of a string key but the value's bytes, so that a huge value need not be copied.
/// Those must be written next, in any number of pieces.
pub fn encode_string_head(out: &mut Vec<u8>, entry: &Entry) {
    put_head(out, entry);
    put_length(out, entry.as_string().expect("the value is a string").len() as u64);
}

/// Keys of any size, encoded about [`PIECE_BYTES`](super::PIECE_BYTES) at a time. Nothing else may
/// be written between the pieces.
pub struct Pieces {
    task: Option<Pin<Box<dyn Future<Output = ()> + Send>>>,
    piece: Arc<Mutex<Vec<u8>>>,
}

impl Pieces {
    pub fn new(entries: Vec<Entry>) -> Self {
        let piece = Arc::new(Mutex::default());
        let outlet = piece.clone();
        let task = async move {
            let mut bytes = Vec::new();
            for entry in entries {
                put_head(&mut bytes, &entry);
                types::write(&entry, &mut Output::new(&mut bytes, Some(&outlet))).await;
            }
            *outlet.lock() = bytes;
        };
        Self { task: Some(Box::pin(task)), piece }
    }
}

impl Iterator for Pieces {
    type Item = Vec<u8>;

    fn next(&mut self) -> Option<Vec<u8>> {
        if finishes(self.task.as_mut()?.as_mut()) {
            self.task = None;
        }
        Some(mem::take(&mut self.piece.lock()))
    }
}

/// Runs a codec until it pauses or ends.
fn finishes(task: Pin<&mut (impl Future + ?Sized)>) -> bool {
    task.poll(&mut Context::from_waker(Waker::noop())).is_ready()
}

#[inline]
fn put_head(out: &mut Vec<u8>, entry: &Entry) {
    notes::write(out, entry);
    let start = out.len();
    if let Some(time) = entry.expiry() {
        out.push(OP_EXPIRY_MS);
        out.extend_from_slice(&time.to_le_bytes());
    }
    out.push(types::code(entry));
    put_string(out, entry.key());
    if types::own::is_own(entry) {
        types::own::wrap(out, start, entry);
    }
}

#[inline]
pub(super) fn put_value(out: &mut Vec<u8>, entry: &Entry) {
    if let Some(string) = entry.as_string() {
        return put_string(out, string);
    }
    let is_whole = finishes(pin!(types::write(entry, &mut Output::new(out, None))));
    assert!(is_whole, "a codec pauses only for an outlet");
}

pub(super) fn put_aux(out: &mut Vec<u8>, name: &[u8], value: &[u8]) {
    out.push(OP_AUX);
    put_string(out, name);
    put_string(out, value);
}

#[inline]
fn put_string(out: &mut Vec<u8>, bytes: &[u8]) {
    put_length(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

#[inline]
pub(super) fn put_length(out: &mut Vec<u8>, length: u64) {
    match length {
        0..0x40 => out.push(length as u8),
        0x40..0x4000 => {
            out.extend_from_slice(&[LENGTH_14_BITS | (length >> 8) as u8, length as u8])
        }
        0x4000..=0xffff_ffff => {
            out.push(LENGTH_32_BITS);
            out.extend_from_slice(&(length as u32).to_be_bytes());
        }
        _ => {
            out.push(LENGTH_64_BITS);
            out.extend_from_slice(&length.to_be_bytes());
        }
    }
}
