//! The open end of the log: one segment, and the space reserved in it.

use std::collections::VecDeque;
use std::mem;

use super::record::{HEADER_BYTES, RecordHeader, align};
use super::segment::{FIRST_POSITION, Segment};
use crate::disk::File;
use crate::error::Result;
use crate::options::Limits;

/// Syncing a block for the first time also commits the file's metadata, which doubles the cost
/// of a small sync. Writing zeros ahead pays that once for many syncs.
static ZEROS: [u8; 256 << 10] = [0; 256 << 10];
const PRIME_BELOW_BYTES: usize = 32 << 10;

pub struct Writer {
    segment: Segment,
    /// Where the last record ends.
    pub position: u64,
    primed: u64,
    /// The stream offset of the next record.
    pub offset: u64,
    first_offset: u64,
    /// The highest `synced` that a header holds.
    marked: u64,
    limits: Limits,
    /// Records that have left the queue. They stay here only while the disk is full.
    pub waiting: VecDeque<Vec<u8>>,
    /// Buffers to be used again.
    pub written: Vec<Vec<u8>>,
    /// A reservation has just failed, so ask for no more than is needed.
    pub tight: bool,
}

impl Writer {
    pub fn new(segment: Segment, position: u64, offset: u64, limits: Limits) -> Self {
        Self {
            segment,
            position,
            primed: position,
            offset,
            first_offset: offset,
            marked: offset,
            limits,
            waiting: VecDeque::new(),
            written: Vec::new(),
            tight: false,
        }
    }

    pub fn file(&self) -> &File {
        &self.segment.file
    }

    /// Reserved bytes that are still unused.
    pub fn free_bytes(&self) -> u64 {
        self.segment.size.saturating_sub(align(self.position))
    }

    /// Makes sure of `needed` free bytes, and reserves well ahead of that where it can.
    pub fn reserve(&mut self, needed: u64) -> Result<()> {
        let logged = self.offset - self.first_offset;
        let ahead = (logged / 2).clamp(self.limits.reserve_min, self.limits.reserve_max);
        if !self.tight && self.free_bytes() < needed.saturating_add(ahead / 2) {
            match self.grow(needed.saturating_add(ahead)) {
                Err(error) if error.is_disk_full() => self.tight = true,
                outcome => return outcome,
            }
        }
        if self.free_bytes() < needed { self.grow(needed) } else { Ok(()) }
    }

    fn grow(&mut self, free_bytes: u64) -> Result<()> {
        let Segment { file, size, .. } = &mut self.segment;
        let target = align(self.position).saturating_add(free_bytes);
        match file.reserve(*size, target) {
            Ok(()) => *size = target,
            // A reservation that fails keeps what it got: all the free space there was.
            Err(error) if error.is_disk_full() => return file.truncate(*size).and(Err(error)),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Writes a record into reserved space. Any error is fatal.
    pub fn write(&mut self, record: &mut [u8], synced: u64, will_sync: bool) -> Result<()> {
        let position = align(self.position);
        let (room, payload) = record.split_at_mut(HEADER_BYTES);
        let header = RecordHeader::new(self.offset, synced, payload);
        room.copy_from_slice(&header.encode(self.segment.salt, position));
        self.segment.file.write_at(record, position)?;
        self.position = position + record.len() as u64;
        (self.offset, self.marked) = (header.end(), synced);
        if will_sync && record.len() < PRIME_BELOW_BYTES && self.position >= self.primed {
            let count = (self.segment.size - self.position).min(ZEROS.len() as u64);
            self.segment.file.write_at(&ZEROS[..count as usize], self.position)?;
            self.primed = self.position + count;
        }
        Ok(())
    }

    pub fn recycle(&mut self, mut record: Vec<u8>) {
        if record.capacity() == HEADER_BYTES + self.limits.record {
            record.truncate(HEADER_BYTES);
            self.written.push(record);
        }
    }

    /// Leaves proof of the last sync in an empty record, if no other record has.
    pub fn mark(&mut self, synced: u64) -> Result<()> {
        if synced > self.marked && self.free_bytes() >= HEADER_BYTES as u64 {
            self.write(&mut [0; HEADER_BYTES], synced, false)?;
        }
        Ok(())
    }

    /// Continues in a new segment. Returns the old file, and the position where its records end.
    pub fn switch(&mut self, segment: Segment) -> (File, u64) {
        self.primed = FIRST_POSITION;
        let old = mem::replace(&mut self.segment, segment);
        (old.file, mem::replace(&mut self.position, FIRST_POSITION))
    }
}
