//! The payloads of `DUMP` and `RESTORE`: a type, a value, a version and a checksum.

use super::cursor::Cursor;
use super::format::{
    NEWEST_REDIS_VERSION, VALKEY_VERSION, WRITTEN_VERSION, new_checksum, type_name,
};
use super::value::{PackedValue, Scratch, Value, describe_type};

/// Each message is the reply that follows `ERR `.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RestoreError {
    #[error("DUMP payload version or checksum are wrong")]
    VersionOrChecksum,
    #[error("Bad data format")]
    BadFormat,
    #[error("Bad data format: this release cannot store a value of type {0}")]
    UnsupportedType(String),
}

fn checksum(bytes: &[u8]) -> [u8; 8] {
    let mut digest = new_checksum();
    digest.update(bytes);
    digest.finalize().to_le_bytes()
}

/// Appends the reply of `DUMP`.
pub fn dump(out: &mut Vec<u8>, value: Value) {
    let start = out.len();
    out.push(value.type_code());
    value.encode(out);
    out.extend_from_slice(&WRITTEN_VERSION.to_le_bytes());
    let checksum = checksum(&out[start..]);
    out.extend_from_slice(&checksum);
}

/// Decodes what `DUMP` returned here, in Redis or in Valkey.
pub fn restore<'a>(payload: &'a [u8], scratch: &'a mut Scratch) -> Result<Value<'a>, RestoreError> {
    let (body, version) = unwrap(payload).ok_or(RestoreError::VersionOrChecksum)?;
    let (&code, rest) = body.split_first().ok_or(RestoreError::BadFormat)?;
    // Like Redis, ignore any bytes between the value and the version.
    match PackedValue::parse(code, &mut Cursor(rest)) {
        Ok(Some(value)) => value.unpack(scratch).map_err(|_| RestoreError::BadFormat),
        Ok(None) if type_name(code, version).is_some() => {
            Err(RestoreError::UnsupportedType(describe_type(code, version)))
        }
        _ => Err(RestoreError::BadFormat),
    }
}

fn unwrap(payload: &[u8]) -> Option<(&[u8], u16)> {
    let (covered, stored) = payload.split_last_chunk()?;
    let (body, version) = covered.split_last_chunk()?;
    let version = u16::from_le_bytes(*version);
    let known = version <= NEWEST_REDIS_VERSION || version == VALKEY_VERSION;
    (known && checksum(covered) == *stored).then_some((body, version))
}
