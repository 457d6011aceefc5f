//! Reading the log back, and judging the place where it stops.

use std::collections::VecDeque;
use std::io::{BufReader, ErrorKind, Read};
use std::ops::Range;

use super::record::{HEADER_BYTES, RecordHeader, align};
use super::segment::{self, FIRST_POSITION, Segment};
use crate::disk::{Access, Dir, FileReader, SECTOR_BYTES};
use crate::error::{Error, Result};

const CHUNK_BYTES: usize = 1 << 20;
const READ_AHEAD_BYTES: usize = 64 << 10;

/// One or more whole batches.
#[derive(Debug, PartialEq, Eq)]
pub struct Chunk {
    /// The stream offset of the first byte.
    pub offset: u64,
    pub bytes: Vec<u8>,
}

/// A byte in a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub segment: u64,
    pub position: u64,
}

/// A segment, and the stream offset at which it starts.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub number: u64,
    pub start: u64,
}

/// Follows the records for as long as each is valid and continues the stream.
pub struct Scanner {
    dir: Dir,
    numbers: Range<u64>,
    segment: Segment,
    input: BufReader<FileReader>,
    /// Where the last valid record of `segment` ends.
    position: u64,
    /// The offset that the next record must have.
    pub offset: u64,
    /// Where the last valid record ends.
    pub end: Place,
    /// The segments so far, each with the position at which its records end.
    pub spans: Vec<(Span, u64)>,
    synced: u64,
    /// The offsets and places of the records that nothing proves to be on disk.
    unproven: VecDeque<(u64, Place)>,
}

fn input_of(segment: &Segment) -> BufReader<FileReader> {
    BufReader::with_capacity(READ_AHEAD_BYTES, segment.file.reader(FIRST_POSITION))
}

impl Scanner {
    /// Starts at `first` and stops before segment `end`. The log must reach `synced`.
    pub fn new(dir: &Dir, first: Span, end: u64, synced: u64) -> Result<Self> {
        let segment = Segment::open(dir, first.number, Access::Read)?;
        Ok(Self {
            dir: dir.clone(),
            numbers: first.number + 1..end,
            input: input_of(&segment),
            segment,
            position: FIRST_POSITION,
            offset: first.start,
            end: Place { segment: first.number, position: FIRST_POSITION },
            spans: vec![(first, FIRST_POSITION)],
            synced,
            unproven: VecDeque::new(),
        })
    }

    /// Gathers the next bytes of `range`. Gives `None` at its end, or where the log stops; in
    /// that case it must not be called again.
    pub fn next_chunk(&mut self, range: &mut Range<u64>) -> Result<Option<Chunk>> {
        let mut bytes = Vec::new();
        while bytes.len() < CHUNK_BYTES && self.offset < range.end {
            let Some((header, _)) = self.next_record(&mut bytes)? else {
                range.end = 0;
                break;
            };
            bytes.drain(..range.start.saturating_sub(header.offset).min(header.length) as usize);
        }
        let offset = range.start;
        range.start += bytes.len() as u64;
        Ok((!bytes.is_empty()).then_some(Chunk { offset, bytes }))
    }

    /// Appends the next payload to `out`.
    pub fn next_record(&mut self, out: &mut Vec<u8>) -> Result<Option<(RecordHeader, Place)>> {
        loop {
            let place = Place { segment: self.segment.number, position: align(self.position) };
            let kept = out.len();
            match self.read_record(place.position, out) {
                Ok(Some(header)) => {
                    self.accept(header, place);
                    return Ok(Some((header, place)));
                }
                Err(cause) if cause.kind() != ErrorKind::UnexpectedEof => {
                    return Err(Error::io("read", &self.segment.file.path, cause));
                }
                _ => out.truncate(kept),
            }
            if self.numbers.is_empty() || !self.segment.is_blank_from(self.position)? {
                return Ok(None);
            }
            self.segment = Segment::open(&self.dir, self.numbers.start, Access::Read)?;
            self.numbers.start += 1;
            (self.input, self.position) = (input_of(&self.segment), FIRST_POSITION);
            let span = Span { number: self.segment.number, start: self.offset };
            self.spans.push((span, FIRST_POSITION));
        }
    }

    fn read_record(
        &mut self,
        position: u64,
        out: &mut Vec<u8>,
    ) -> std::io::Result<Option<RecordHeader>> {
        let mut buffer = [0; 2 * HEADER_BYTES];
        let gap = (position - self.position) as usize;
        self.input.read_exact(&mut buffer[..gap + HEADER_BYTES])?;
        let available = self.segment.size.saturating_sub(position + HEADER_BYTES as u64);
        let Some(header) = RecordHeader::decode(&buffer[gap..], self.segment.salt, position)
            .filter(|header| header.offset == self.offset && header.length <= available)
        else {
            return Ok(None);
        };
        let start = out.len();
        out.resize(start + header.length as usize, 0);
        self.input.read_exact(&mut out[start..])?;
        Ok((RecordHeader::new(header.offset, header.synced, &out[start..]) == header)
            .then_some(header))
    }

    fn accept(&mut self, header: RecordHeader, place: Place) {
        self.offset = header.end();
        self.position = place.position + HEADER_BYTES as u64 + header.length;
        self.end = Place { position: self.position, ..place };
        if let Some((_, end)) = self.spans.last_mut() {
            *end = self.position;
        }
        self.synced = self.synced.max(header.synced);
        self.unproven.push_back((header.offset, place));
        while self.unproven.pop_front_if(|(offset, _)| *offset < self.synced).is_some() {}
    }

    /// Where the part of the log starts that may not be on disk.
    pub fn unproven_from(&self) -> Place {
        self.unproven.front().map_or(self.end, |(_, place)| *place)
    }

    /// Once the log has stopped: fails if it is damaged, and otherwise says whether a torn tail
    /// follows. `no_power_loss` means that only the very last write can have been torn.
    pub fn judge_end(&self, no_power_loss: bool) -> Result<bool> {
        let stop = Place { segment: self.segment.number, position: align(self.position) };
        let later = |place: Place, header: RecordHeader| {
            let is_torn_record = place == stop && header.offset == self.offset;
            header.synced > self.offset || (no_power_loss && !is_torn_record)
        };
        let (mut torn, mut damaged) = (false, self.synced > self.offset);
        let mut from = self.position;
        for number in stop.segment..self.numbers.end {
            let segment = Segment::open(&self.dir, number, Access::Read)?;
            if !segment.is_blank_from(from)? {
                torn = true;
                damaged |= segment.has_header_from(from, |position, header| {
                    later(Place { segment: number, position }, header)
                })?;
            }
            from = FIRST_POSITION;
        }
        if damaged { Err(self.damage()?) } else { Ok(torn) }
    }

    /// The error for a log that stops here although it should not.
    pub fn damage(&self) -> Result<Error> {
        // At the start of a segment, blank space or a valid header puts the fault further back.
        let head = self.segment.file.read_at(align(self.position), SECTOR_BYTES)?;
        let fault_is_earlier = self.segment.is_blank_from(self.position)?
            || RecordHeader::decode(&head, self.segment.salt, align(self.position))
                .is_some_and(|header| header.offset != self.offset);
        let place = match fault_is_earlier {
            true => self.end,
            false => Place { segment: self.segment.number, position: self.position },
        };
        let mut problem = format!(
            "the record at log offset {} is missing or fails its checksum, and it is not a torn \
             last write",
            self.offset
        );
        if place.segment < self.segment.number {
            problem += &format!(" (it may have been in {})", segment::name(place.segment + 1));
        }
        let file = self.dir.path_of(&segment::name(place.segment));
        Ok(Error::damaged(&file, align(place.position), problem))
    }
}
