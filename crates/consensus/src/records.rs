//! The layout of every control-plane file: a header, then checksummed records.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::codec::{self, invalid};

/// The payload's length, its checksum, and a checksum of those eight bytes.
const RECORD_HEADER_BYTES: usize = 12;

/// A kind of file and its version, which are the bytes that it starts with.
#[derive(Clone, Copy, Debug)]
pub struct Format(pub &'static [u8; 7], pub u8);

impl Format {
    /// A file that holds one record.
    pub fn encode(self, value: &impl Serialize) -> Vec<u8> {
        let mut file = [&self.0[..], &[self.1]].concat();
        push_record(&mut file, value);
        file
    }

    /// Reads a file that is only ever replaced whole.
    pub fn decode<T: DeserializeOwned>(self, file: &[u8]) -> io::Result<T> {
        match split_record(self.body(file)?) {
            Some((payload, [])) => codec::decode(payload),
            _ => Err(invalid("its checksum does not match")),
        }
    }

    /// Reads a file that was created with one record, and had each later one synced before the
    /// next was written. Only the last can be torn, then: it is left out.
    pub(crate) fn decode_appended<T: DeserializeOwned>(self, file: &[u8]) -> io::Result<Vec<T>> {
        let (mut rest, mut values) = (self.body(file)?, Vec::new());
        while let Some((payload, after)) = split_record(rest) {
            values.push(codec::decode(payload)?);
            rest = after;
        }
        // No record starts among the zeros at the end.
        let written = rest.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        // A torn record holds clients' bytes, which may look like a record too.
        let torn =
            payload_length(rest).map_or(1, |length| RECORD_HEADER_BYTES.saturating_add(length));
        if values.is_empty() || (torn..written).any(|at| split_record(&rest[at..]).is_some()) {
            return Err(invalid(format!("it is damaged at byte {}", file.len() - rest.len())));
        }
        Ok(values)
    }

    fn body(self, file: &[u8]) -> io::Result<&[u8]> {
        match file.strip_prefix(self.0) {
            Some([version, body @ ..]) if *version == self.1 => Ok(body),
            Some([version, ..]) => Err(invalid(format!(
                "it has format version {version}, and this release reads version {}",
                self.1
            ))),
            _ => Err(invalid("it does not start with the expected header")),
        }
    }
}

pub(crate) fn record(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    push_record(&mut bytes, value);
    bytes
}

fn push_record(out: &mut Vec<u8>, value: &impl Serialize) {
    let start = out.len();
    out.extend([0; RECORD_HEADER_BYTES]);
    codec::encode_into(out, value);
    let (header, payload) = out[start..].split_at_mut(RECORD_HEADER_BYTES);
    let length = u32::try_from(payload.len()).expect("limits keep the state far below 4 GiB");
    header[..4].copy_from_slice(&length.to_le_bytes());
    header[4..8].copy_from_slice(&checksum(payload));
    let seal = checksum(&header[..8]);
    header[8..].copy_from_slice(&seal);
}

/// By the intact header that starts `bytes`.
fn payload_length(bytes: &[u8]) -> Option<usize> {
    let header = bytes.first_chunk::<RECORD_HEADER_BYTES>()?;
    let length = u32::from_le_bytes(*header.first_chunk()?);
    (checksum(&header[..8]) == header[8..]).then_some(length as usize)
}

/// The payload of the intact record that starts `bytes`, and what follows it.
fn split_record(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let length = payload_length(bytes)?;
    let split = bytes[RECORD_HEADER_BYTES..].split_at_checked(length);
    split.filter(|(payload, _)| checksum(payload) == bytes[4..8])
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc_fast::crc32_iscsi(bytes).to_le_bytes()
}

/// Adds the file's name to an error about its contents.
pub fn in_file(name: &str) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{name}: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_inside_a_torn_one_is_no_sign_of_damage() {
        let (format, name) = (Format(b"EXAMPLE", 1), [record(&7u8), vec![1; 9]].concat());
        let file = [format.encode(&vec![0u8]), record(&name)].concat();
        assert_eq!(format.decode_appended::<Vec<u8>>(&file[..file.len() - 1]).unwrap(), [[0]]);
    }
}
