//! The one place that turns control-plane values into bytes, for files and for the bus.
//!
//! The encoding is positional: enum variants are only ever added at the end, and any other change
//! to a stored or sent type needs a new format version.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Bincode counts decoded bytes against this, up to eight for each one read.
const DECODE_LIMIT_BYTES: usize = 1 << 30;

pub fn encode_into(out: &mut Vec<u8>, value: &impl Serialize) {
    bincode::serde::encode_into_std_write(value, out, bincode::config::standard())
        .expect("our types have known lengths, and a Vec accepts every write");
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_into(&mut bytes, value);
    bytes
}

/// Decodes all of `bytes`. Sequences grow as their elements are read, and borrowed bytes must be
/// there, but a `String` would be allocated from its claimed length, so our types borrow a
/// `str` instead.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    let config = bincode::config::standard().with_limit::<DECODE_LIMIT_BYTES>();
    match bincode::serde::borrow_decode_from_slice(bytes, config) {
        Ok((value, used)) if used == bytes.len() => Ok(value),
        Ok(_) => Err(invalid("bytes follow the end of the value")),
        Err(error) => Err(invalid(error)),
    }
}

/// The error for bytes that are not what they should be.
pub fn invalid(why: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.to_string())
}
