//! The block that a manifest and a segment's header share: magic, version, checksum, numbers.

use crc_fast::crc32_iscsi;

use crate::disk::File;
use crate::error::{Error, Result};

const FORMAT_VERSION: u32 = 1;
const PREFIX_BYTES: usize = 16;

pub const fn size(fields: usize) -> u64 {
    (PREFIX_BYTES + 8 * fields) as u64
}

pub fn encode(magic: &[u8; 8], fields: &[u64]) -> Vec<u8> {
    let body: Vec<u8> = fields.iter().flat_map(|field| field.to_le_bytes()).collect();
    [&magic[..], &FORMAT_VERSION.to_le_bytes(), &crc32_iscsi(&body).to_le_bytes(), &body].concat()
}

pub fn read<const N: usize>(file: &File, magic: &[u8; 8]) -> Result<[u64; N]> {
    let bytes = file.read_at(0, size(N))?;
    let Some(version) = bytes.strip_prefix(magic).and_then(<[u8]>::first_chunk) else {
        return Err(Error::damaged(&file.path, 0, "it does not start like a Mortise file"));
    };
    Error::check_version(&file.path, u32::from_le_bytes(*version).into(), FORMAT_VERSION.into())?;
    bytes
        .get(PREFIX_BYTES..)
        .and_then(numbers)
        .filter(|fields| encode(magic, fields) == bytes)
        .ok_or_else(|| Error::damaged(&file.path, 0, "its header fails its checksum"))
}

/// The first `N` little-endian numbers, if there are that many.
pub fn numbers<const N: usize>(bytes: &[u8]) -> Option<[u64; N]> {
    Some(bytes.as_chunks().0.first_chunk()?.map(u64::from_le_bytes))
}
