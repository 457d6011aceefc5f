//! Reading in two stages: a [`Reader`] checksums the file and cuts it into batches of whole
//! keys, which any thread can then decode.

use std::io::{ErrorKind, Read};
use std::sync::Arc;

use crc_fast::Digest;

use super::cursor::{Cursor, Fault, Parsed};
use super::format::{MAGIC_BYTES, NEWEST_REDIS_VERSION, VALKEY_VERSION, new_checksum};
use super::item::{self, Item};
use super::value::{Scratch, Value};
use super::writer::Header;
use crate::error::{Error, Result};

/// Small enough to stay in a core's cache from the read to the decoding.
const BATCH_BYTES: usize = 256 << 10;
const MAX_GROWTH_BYTES: usize = 16 << 20;
const MAX_AUX_FIELDS: usize = 256;
const MAX_AUX_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    pub key: &'a [u8],
    pub value: Value<'a>,
    /// Unix time. It may have passed: the reader never drops a key.
    pub expires_at_ms: Option<i64>,
}

/// Whole keys from a file. Reuse one for many reads.
#[derive(Default)]
pub struct Batch {
    buffer: Vec<u8>,
    next: usize,
    end: usize,
    file: Arc<str>,
    file_position: u64,
    version: u16,
    key_scratch: Vec<u8>,
    value_scratch: Scratch,
}

impl Batch {
    #[inline]
    pub fn next_entry(&mut self) -> Result<Option<Entry<'_>>> {
        while self.next < self.end {
            let position = self.file_position + self.next as u64;
            let locate = |fault| locate(fault, &self.file, position);
            let mut cursor = Cursor(&self.buffer[self.next..self.end]);
            let item = item::parse(&mut cursor, self.version, 0).map_err(locate)?;
            self.next = self.end - cursor.0.len();
            if let Item::Entry { key, value, expires_at_ms } = item {
                let key = key.unpack(&mut self.key_scratch).map_err(locate)?;
                let value = value.unpack(&mut self.value_scratch).map_err(locate)?;
                return Ok(Some(Entry { key, value, expires_at_ms }));
            }
        }
        Ok(None)
    }
}

#[cold]
fn locate(fault: Fault, file: &str, position: u64) -> Error {
    match fault {
        Fault::Short => Error::damaged(file, position, "the file ends too early"),
        Fault::Malformed(problem) => Error::damaged(file, position, problem),
        Fault::Unsupported(what) => {
            Error::Unsupported { file: file.to_owned(), position, what: what.into() }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Header,
    Keys,
    Ended,
}

/// Reads a file of Redis up to 8.8 or Valkey up to 9.1. The checksum comes last, so nothing
/// that was read can be trusted until [`read_batch`](Self::read_batch) has returned `false`.
pub struct Reader<R> {
    source: R,
    file: Arc<str>,
    version: u16,
    header: Header,
    stage: Stage,
    database: u64,
    checksum: Digest,
    /// Bytes that were read but belong to no batch yet. They start at `position`.
    carried: Vec<u8>,
    position: u64,
    failure: Option<Error>,
}

impl<R: Read> Reader<R> {
    /// Reads the header. `source` must end where the file does; `name` is for messages.
    pub fn new(source: R, name: &str) -> Result<Self> {
        let mut reader = Self {
            source,
            file: name.into(),
            version: 0,
            header: Header::default(),
            stage: Stage::Header,
            database: 0,
            checksum: new_checksum(),
            carried: Vec::new(),
            position: MAGIC_BYTES as u64,
            failure: None,
        };
        let mut magic = [0; MAGIC_BYTES];
        reader.fill(&mut magic)?;
        reader.version = parse_magic(&magic, name)?;
        reader.checksum.update(&magic);
        let mut batch = Batch::default();
        while reader.stage == Stage::Header {
            reader.refill(&mut batch)?;
        }
        Ok(reader)
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    /// How many bytes of the file have been handed out.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Replaces the keys in `batch` with the next ones. Returns `false` once the whole file has
    /// been read and its checksum matched. After an error, every call repeats that error.
    pub fn read_batch(&mut self, batch: &mut Batch) -> Result<bool> {
        (batch.next, batch.end) = (0, 0);
        if let Some(error) = &self.failure {
            return Err(error.clone());
        }
        if self.stage == Stage::Ended {
            return Ok(false);
        }
        self.refill(batch).inspect_err(|error| self.failure = Some(error.clone()))?;
        Ok(true)
    }

    /// Decodes the rest of the file, and counts the keys in it.
    pub fn verify(mut self) -> Result<u64> {
        let (mut batch, mut keys) = (Batch::default(), 0);
        while self.read_batch(&mut batch)? {
            while batch.next_entry()?.is_some() {
                keys += 1;
            }
        }
        Ok(keys)
    }

    fn refill(&mut self, batch: &mut Batch) -> Result<()> {
        let buffer = &mut batch.buffer;
        let mut filled = self.carried.len();
        buffer.resize(BATCH_BYTES.max(filled), 0);
        buffer.shrink_to(MAX_GROWTH_BYTES);
        buffer[..filled].copy_from_slice(&self.carried);
        let stage = self.stage;
        let framed = loop {
            filled += self.fill(&mut buffer[filled..])?;
            let framed = self.frame(&buffer[..filled])?;
            if framed > 0 || self.stage != stage {
                break framed;
            }
            if filled < buffer.len() {
                return Err(locate(Fault::Short, &self.file, self.position));
            }
            // One key is larger than the buffer. Grow by what has arrived, not by what it claims.
            buffer.resize(filled + filled.min(MAX_GROWTH_BYTES), 0);
        };
        self.carried.clear();
        self.carried.extend_from_slice(&buffer[framed..filled]);
        (batch.file, batch.version) = (self.file.clone(), self.version);
        (batch.file_position, batch.end) = (self.position, framed);
        self.position += framed as u64;
        // This is what an append-only file with an RDB preamble looks like.
        if self.stage == Stage::Ended && (framed < filled || self.fill(&mut [0])? > 0) {
            return Err(Error::damaged(&self.file, self.position, "data follows the end mark"));
        }
        Ok(())
    }

    /// Stops short of the buffer's end only where the source ends.
    fn fill(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.source.read(&mut buffer[filled..]) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                Err(cause) => return Err(Error::io("read", &self.file, cause)),
            }
        }
        Ok(filled)
    }

    /// Takes in the whole items at the start of `bytes`, and returns their length.
    fn frame(&mut self, bytes: &[u8]) -> Result<usize> {
        let mut framed = 0;
        let fault = loop {
            let mut cursor = Cursor(&bytes[framed..]);
            match item::parse(&mut cursor, self.version, self.database) {
                Ok(Item::Entry { .. }) if self.stage == Stage::Keys => {}
                Ok(Item::Entry { .. } | Item::End { .. }) if self.stage == Stage::Header => {
                    self.stage = Stage::Keys;
                    break None;
                }
                Ok(Item::End { checksum }) => {
                    let end = bytes.len() - cursor.0.len();
                    return self.end(&bytes[..end], checksum).map(|()| end);
                }
                Ok(item) => match self.note(item) {
                    Ok(()) => {}
                    Err(fault) => break Some(fault),
                },
                Err(Fault::Short) => break None,
                Err(fault) => break Some(fault),
            }
            framed = bytes.len() - cursor.0.len();
        };
        if let Some(fault) = fault {
            return Err(locate(fault, &self.file, self.position + framed as u64));
        }
        self.checksum.update(&bytes[..framed]);
        Ok(framed)
    }

    fn note(&mut self, item: Item) -> Parsed<()> {
        let in_header = self.stage == Stage::Header;
        match item {
            Item::Select(database) => self.database = database,
            Item::KeyCounts(counts) if in_header => self.header.key_counts = Some(counts),
            Item::Aux { name, value } if in_header && self.header.aux.len() < MAX_AUX_FIELDS => {
                let (name, value) = (name.to_vec()?, value.to_vec()?);
                if name.len() + value.len() <= MAX_AUX_BYTES {
                    self.header.aux.push((name, value));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn end(&mut self, last_bytes: &[u8], checksum: Option<u64>) -> Result<()> {
        if let Some(stored) = checksum {
            let covered = last_bytes.len() - size_of::<u64>();
            self.checksum.update(&last_bytes[..covered]);
            if self.checksum.finalize() != stored {
                let problem = "the checksum there does not match the bytes before it";
                return Err(Error::damaged(&self.file, self.position + covered as u64, problem));
            }
        }
        self.stage = Stage::Ended;
        Ok(())
    }
}

fn parse_magic(magic: &[u8], file: &str) -> Result<u16> {
    let version_after = |prefix: &[u8], oldest: u16| {
        let version: u16 = str::from_utf8(magic.strip_prefix(prefix)?).ok()?.parse().ok()?;
        (version >= oldest).then_some(version)
    };
    let (version, newest) = (version_after(b"REDIS", 1).zip(Some(NEWEST_REDIS_VERSION)))
        .or(version_after(b"VALKEY", VALKEY_VERSION).zip(Some(VALKEY_VERSION)))
        .ok_or_else(|| Error::damaged(file, 0, "it does not start like an RDB file"))?;
    Error::check_version(file, version.into(), newest.into())?;
    Ok(version)
}
