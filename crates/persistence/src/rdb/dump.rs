//! The payloads of `DUMP` and `RESTORE`: a type, a value, a version and a checksum.

use mortise_store::Entry;

use super::cursor::{Cursor, Fault};
use super::encode::put_value;
use super::format::{
    NEWEST_REDIS_VERSION, VALKEY_VERSION, describe_type, new_checksum, type_name, written_version,
};
use super::input::{Input, Scratch};
use super::notes::{self, Notes};
use super::types;

/// Each message is the reply that follows `ERR `.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RestoreError {
    #[error("DUMP payload version or checksum are wrong")]
    VersionOrChecksum,
    #[error("Bad data format")]
    BadFormat,
    #[error("Bad data format: this release cannot store {0}")]
    Unsupported(String),
    #[error("string exceeds maximum allowed size (proto-max-bulk-len)")]
    ExpandsTooFar,
}

fn checksum(bytes: &[u8]) -> [u8; 8] {
    let mut digest = new_checksum();
    digest.update(bytes);
    digest.finalize().to_le_bytes()
}

/// The reply of `DUMP`.
pub fn dump(entry: &Entry) -> Vec<u8> {
    let mut out = vec![types::code(entry)];
    put_value(&mut out, entry);
    notes::write(&mut out, entry);
    seal(out, written_version(entry.has_field_expiries()))
}

pub(super) fn seal(mut out: Vec<u8>, version: u16) -> Vec<u8> {
    out.extend_from_slice(&version.to_le_bytes());
    out.extend_from_slice(&checksum(&out));
    out
}

/// Decodes what `DUMP` returned here, in Redis or in Valkey. Its compressed strings together may
/// expand to `max_expanded_bytes`.
pub fn restore(
    key: &[u8],
    expiry: Option<u64>,
    payload: &[u8],
    max_expanded_bytes: usize,
) -> Result<Entry, RestoreError> {
    let (body, version) = unwrap(payload).ok_or(RestoreError::VersionOrChecksum)?;
    let (&code, rest) = body.split_first().ok_or(RestoreError::BadFormat)?;
    let explain = |fault| match fault {
        Fault::UnknownType if type_name(code, version).is_some() => {
            RestoreError::Unsupported(format!("a value of type {}", describe_type(code, version)))
        }
        Fault::Unsupported(what) => RestoreError::Unsupported(what.into()),
        Fault::ExpandsTooFar => RestoreError::ExpandsTooFar,
        _ => RestoreError::BadFormat,
    };
    let (mut cursor, mut scratch) = (Cursor(rest), Scratch::default());
    let mut input = Input::new(&mut cursor, &mut scratch, version);
    input.expansion_left = max_expanded_bytes;
    let entry = types::read(code, &mut input, key, expiry).map_err(explain)?;
    let entry = entry.ok_or(RestoreError::BadFormat)?;
    // Like Redis, ignore any other bytes between the value and the version.
    Notes::read(&mut cursor).and_then(|notes| notes.apply(entry)).map_err(explain)
}

pub(super) fn unwrap(payload: &[u8]) -> Option<(&[u8], u16)> {
    let (covered, stored) = payload.split_last_chunk()?;
    let (body, version) = covered.split_last_chunk()?;
    let version = u16::from_le_bytes(*version);
    let known = version <= NEWEST_REDIS_VERSION || version == VALKEY_VERSION;
    (known && checksum(covered) == *stored).then_some((body, version))
}
