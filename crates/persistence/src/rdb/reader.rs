//! Reading in two stages: a [`Reader`] checksums the file and cuts it into batches of whole
//! keys, which any thread can then decode. A key too large for a batch is decoded as it is read.

use std::io::{ErrorKind, Read};
use std::mem;
use std::sync::Arc;

use crc_fast::Digest;
use mortise_store::Entry;

use super::cursor::{Cursor, Fault, Packed, Parsed};
use super::format::{
    MAGIC_BYTES, NEWEST_REDIS_VERSION, VALKEY_VERSION, WRITTEN_VERSION, new_checksum,
};
use super::input::{Input, Scratch, Source};
use super::item::{self, Item};
use super::libraries::LIBRARY_NOTE;
use super::writer::{Header, SLOT_MEMO};
use crate::error::{Error, Result};

/// Small enough to stay in a core's cache from the read to the decoding.
const BATCH_BYTES: usize = 256 << 10;
const MAX_BATCH_BYTES: usize = 8 << 20;
const MAX_AUX_FIELDS: usize = 256;
const MAX_AUX_BYTES: usize = 64 << 10;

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
    /// A key that was too large for the buffer.
    decoded: Option<Entry>,
}

impl Batch {
    /// Its expiry may have passed.
    #[inline]
    pub fn next_entry(&mut self) -> Result<Option<Entry>> {
        while self.next < self.end {
            let position = self.file_position + self.next as u64;
            let locate = |fault| locate(fault, &self.file, position);
            let mut cursor = Cursor(&self.buffer[self.next..self.end]);
            let item = item::parse(&mut cursor, self.version, 0).map_err(locate)?;
            let mut entry = None;
            if let Item::Key { name, head } = item {
                let key = name.unpack(&mut self.key_scratch).map_err(locate)?;
                let mut input = Input::new(&mut cursor, &mut self.value_scratch, self.version);
                entry = head.read(key, &mut input).map_err(locate)?;
            }
            self.next = self.end - cursor.0.len();
            if entry.is_some() {
                return Ok(entry);
            }
        }
        Ok(self.decoded.take())
    }
}

/// Decodes what [`encode_entry`](super::encode_entry) has made of some keys.
pub fn decode_entries(records: &[u8]) -> Result<Vec<Entry>> {
    let (buffer, file) = (records.into(), "the keys of a slot".into());
    let mut batch =
        Batch { buffer, end: records.len(), file, version: WRITTEN_VERSION, ..Batch::default() };
    std::iter::from_fn(|| batch.next_entry().transpose()).collect()
}

#[cold]
fn locate(fault: Fault, file: &str, position: u64) -> Error {
    let unsupported = |what| Error::Unsupported { file: file.to_owned(), position, what };
    match fault {
        Fault::Short => Error::damaged(file, position, "the file ends too early"),
        Fault::Malformed(problem) => Error::damaged(file, position, problem),
        Fault::Unsupported(what) => unsupported(what.into()),
        Fault::UnknownType => unsupported("a value of an unknown type".into()),
        Fault::ExpandsTooFar => unsupported("a value that expands too far".into()),
        Fault::Io(cause) => Error::io("read", file, cause),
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
    /// How many of them the value that is being decoded has used.
    taken: usize,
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
            taken: 0,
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
        (batch.next, batch.end, batch.decoded) = (0, 0, None);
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
        buffer.shrink_to(MAX_BATCH_BYTES);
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
            let mut cursor = Cursor(&buffer[..filled]);
            if filled >= MAX_BATCH_BYTES
                && let Ok(Item::Key { name, head }) = item::parse(&mut cursor, self.version, 0)
            {
                let (start, version) = (self.position, self.version);
                let key = name.to_vec().map_err(|fault| locate(fault, &self.file, start))?;
                self.taken = filled - cursor.0.len();
                self.carried = mem::take(buffer);
                let entry =
                    head.read(&key, &mut Input::new(self, &mut Scratch::default(), version));
                batch.decoded = entry.map_err(|fault| locate(fault, &self.file, start))?;
                self.drop_taken();
                self.carried.shrink_to_fit();
                return Ok(());
            }
            // One key is larger than the buffer. Grow by what has arrived, not by what it claims.
            buffer.resize(filled + filled.min(MAX_BATCH_BYTES), 0);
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

    fn drop_taken(&mut self) {
        self.checksum.update(&self.carried[..self.taken]);
        self.position += self.taken as u64;
        self.carried.drain(..mem::take(&mut self.taken));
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
                Ok(Item::Key { name, head }) if self.stage == Stage::Keys => {
                    match head.skip(name, &mut cursor, self.version) {
                        Ok(()) => {}
                        Err(Fault::Short) => break None,
                        Err(fault) => break Some(fault),
                    }
                }
                Ok(Item::Key { .. } | Item::End { .. }) if self.stage == Stage::Header => {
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
            Item::Library(code) if in_header => self.header.libraries.push(code.to_vec()?),
            Item::Library(_) => return Err(Fault::Malformed("a function library follows a key")),
            Item::Aux { name: Packed::Plain(LIBRARY_NOTE), value } if in_header => {
                self.header.library_notes.push(value.to_vec()?);
            }
            Item::Aux { name: Packed::Plain(SLOT_MEMO), value } if in_header => {
                self.header.slot_memos.push(value.to_vec()?);
            }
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

impl<R: Read> Source for Reader<R> {
    fn unread(&self) -> &[u8] {
        &self.carried[self.taken..]
    }

    fn advance(&mut self, count: usize) -> &[u8] {
        self.taken += count;
        &self.carried[self.taken - count..self.taken]
    }

    fn fetch(&mut self) -> Parsed<()> {
        self.drop_taken();
        let mut next = (&mut self.source).take(BATCH_BYTES as u64);
        match next.read_to_end(&mut self.carried).map_err(Fault::Io)? {
            0 => Err(Fault::Short),
            _ => Ok(()),
        }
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
