//! Batches on their way from the threads that append to the one that writes.

use std::collections::VecDeque;

use super::record::HEADER_BYTES;

const MAX_SPARE_BUFFERS: usize = 4;

/// Each buffer becomes one record, and starts with room for its header.
pub struct Queue {
    records: VecDeque<Vec<u8>>,
    spare: Vec<Vec<u8>>,
    capacity: usize,
    /// The writer has something to do besides writing.
    pub nudged: bool,
}

pub fn new_record(capacity: usize, parts: &[&[u8]]) -> Vec<u8> {
    let mut record = Vec::with_capacity(HEADER_BYTES + capacity);
    record.resize(HEADER_BYTES, 0);
    parts.iter().for_each(|part| record.extend_from_slice(part));
    record
}

impl Queue {
    pub fn new(capacity: usize) -> Self {
        Self { records: VecDeque::new(), spare: Vec::new(), capacity, nudged: false }
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// Copies a batch of `length` bytes. No buffer ever grows, so nothing is copied twice.
    #[inline]
    pub fn push(&mut self, parts: &[&[u8]], length: usize) {
        match self.records.back_mut() {
            Some(open) if open.capacity() - open.len() >= length => {
                parts.iter().for_each(|part| open.extend_from_slice(part));
            }
            _ => {
                let fresh = self.spare.pop().unwrap_or_else(|| new_record(self.capacity, &[]));
                self.records.push_back(fresh);
                self.push(parts, length);
            }
        }
    }

    pub fn push_record(&mut self, record: Vec<u8>) {
        self.records.push_back(record);
    }

    /// Hands over the waiting records, and takes back buffers that have been written.
    pub fn exchange(&mut self, waiting: &mut VecDeque<Vec<u8>>, written: &mut Vec<Vec<u8>>) {
        waiting.append(&mut self.records);
        let wanted = MAX_SPARE_BUFFERS.saturating_sub(self.spare.len());
        self.spare.extend(written.drain(written.len().saturating_sub(wanted)..));
        self.nudged = false;
    }

    pub fn clear(&mut self) {
        self.records.clear();
        self.nudged = false;
    }
}
