use super::format::{LENGTH_14_BITS, LENGTH_32_BITS, LENGTH_64_BITS, OP_EXPIRY_MS, TYPE_STRING};
use super::value::Value;

/// Appends one key to a chunk for [`Writer::write`](super::Writer::write). `expires_at_ms` is
/// Unix time.
#[inline]
pub fn encode_entry(out: &mut Vec<u8>, key: &[u8], value: Value, expires_at_ms: Option<i64>) {
    put_key(out, value.type_code(), key, expires_at_ms);
    value.encode(out);
}

/// Appends all of a string key but the value's bytes, so that a huge value need not be copied.
/// Exactly `value_bytes` bytes must be written next, in any number of pieces.
pub fn encode_string_head(
    out: &mut Vec<u8>,
    key: &[u8],
    value_bytes: usize,
    expires_at_ms: Option<i64>,
) {
    put_key(out, TYPE_STRING, key, expires_at_ms);
    put_length(out, value_bytes as u64);
}

#[inline]
fn put_key(out: &mut Vec<u8>, type_code: u8, key: &[u8], expires_at_ms: Option<i64>) {
    if let Some(time) = expires_at_ms {
        out.push(OP_EXPIRY_MS);
        out.extend_from_slice(&time.to_le_bytes());
    }
    out.push(type_code);
    put_string(out, key);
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
