//! Keys as the items of a file.

use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use mortise_store::Entry;

use super::format::{
    LENGTH_14_BITS, LENGTH_32_BITS, LENGTH_64_BITS, OP_AUX, OP_EXPIRY_MS, TYPE_VALKEY_HASH_EXPIRIES,
};
use super::output::{Outlet, Output};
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
    /// Its result is the last piece.
    task: Option<Pin<Box<dyn Future<Output = Vec<u8>> + Send>>>,
    outlet: Outlet,
}

impl Pieces {
    pub fn new(entries: Vec<Entry>) -> Self {
        Self::in_dialect(entries, false)
    }

    /// Valkey and Redis each have their own form for a hash whose fields have expiries.
    pub fn in_dialect(entries: Vec<Entry>, is_for_valkey: bool) -> Self {
        Self::from_task(async move |outlet| {
            let mut bytes = Vec::new();
            for entry in entries {
                if is_for_valkey
                    && let Some(hash) = entry.view().filter(|_| entry.has_field_expiries())
                {
                    put_head_as(&mut bytes, &entry, TYPE_VALKEY_HASH_EXPIRIES);
                    let out = &mut Output::new(&mut bytes, Some(&outlet));
                    types::hash::write_for_valkey(hash, out).await;
                    continue;
                }
                put_head(&mut bytes, &entry);
                types::write(&entry, &mut Output::new(&mut bytes, Some(&outlet))).await;
            }
            bytes
        })
    }

    pub(crate) fn from_task<F>(task: impl FnOnce(Outlet) -> F) -> Self
    where
        F: Future<Output = Vec<u8>> + Send + 'static,
    {
        let outlet = Outlet::default();
        Self { task: Some(Box::pin(task(outlet.clone()))), outlet }
    }
}

impl Iterator for Pieces {
    type Item = Vec<u8>;

    fn next(&mut self) -> Option<Vec<u8>> {
        let Poll::Ready(last) = advance(self.task.as_mut()?.as_mut()) else {
            return Some(self.outlet.take());
        };
        self.task = None;
        Some(last)
    }
}

/// Runs a codec until it pauses or ends.
fn advance<F: Future + ?Sized>(task: Pin<&mut F>) -> Poll<F::Output> {
    task.poll(&mut Context::from_waker(Waker::noop()))
}

#[inline]
fn put_head(out: &mut Vec<u8>, entry: &Entry) {
    put_head_as(out, entry, types::code(entry));
}

#[inline]
fn put_head_as(out: &mut Vec<u8>, entry: &Entry, code: u8) {
    notes::write(out, entry);
    let start = out.len();
    if let Some(time) = entry.expiry() {
        out.push(OP_EXPIRY_MS);
        out.extend_from_slice(&time.to_le_bytes());
    }
    out.push(code);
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
    let is_whole = advance(pin!(types::write(entry, &mut Output::new(out, None)))).is_ready();
    assert!(is_whole, "a codec pauses only for an outlet");
}

pub(super) fn put_aux(out: &mut Vec<u8>, name: &[u8], value: &[u8]) {
    out.push(OP_AUX);
    put_string(out, name);
    put_string(out, value);
}

#[inline]
pub(super) fn put_string(out: &mut Vec<u8>, bytes: &[u8]) {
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
