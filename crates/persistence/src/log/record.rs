//! The header before each run of stream bytes.

use crc_fast::crc32_iscsi;

use crate::disk::SECTOR_BYTES;
use crate::sealed;

pub const HEADER_BYTES: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecordHeader {
    /// The stream offset of the payload's first byte.
    pub offset: u64,
    /// How far the stream had been synced before this record was written. It lets recovery tell
    /// damage from a tail that never reached the disk.
    pub synced: u64,
    pub length: u64,
    pub payload_crc: u32,
}

/// Where the record after `position` starts. No header crosses a sector, so one can be rewritten
/// atomically.
pub fn align(position: u64) -> u64 {
    let next_sector = position.next_multiple_of(SECTOR_BYTES);
    if next_sector - position < HEADER_BYTES as u64 { next_sector } else { position }
}

impl RecordHeader {
    pub fn new(offset: u64, synced: u64, payload: &[u8]) -> Self {
        Self { offset, synced, length: payload.len() as u64, payload_crc: crc32_iscsi(payload) }
    }

    pub fn end(&self) -> u64 {
        self.offset + self.length
    }

    /// A header is valid only with its segment's secret salt and at its own position, so nothing
    /// in a payload can pass for one, not even a copy of the segment.
    pub fn encode(&self, salt: u64, position: u64) -> [u8; HEADER_BYTES] {
        let mut bytes = [0; 8 + HEADER_BYTES];
        let fields =
            [position, salt, self.offset, self.synced, self.length, self.payload_crc.into()];
        bytes.as_chunks_mut().0.copy_from_slice(&fields.map(u64::to_le_bytes));
        let (covered, crc) = bytes.split_at_mut(8 + HEADER_BYTES - 4);
        crc.copy_from_slice(&crc32_iscsi(covered).to_le_bytes());
        std::array::from_fn(|index| bytes[8 + index])
    }

    pub fn decode(bytes: &[u8], salt: u64, position: u64) -> Option<Self> {
        let [_salt, offset, synced, length, checksums] = sealed::numbers(bytes)?;
        let header = Self { offset, synced, length, payload_crc: checksums as u32 };
        bytes.starts_with(&header.encode(salt, position)).then_some(header)
    }
}
