//! Writing a file: its header, its keys and its checksum.

use std::io::{self, Write};

use crc_fast::Digest;

use super::encode::{put_aux, put_length};
use super::format::{
    OP_END, OP_KEY_COUNTS, OP_SELECT, VALKEY_VERSION, new_checksum, written_version,
};
use super::libraries::{LIBRARY_NOTE, put_library};

pub(super) const SLOT_MEMO: &[u8] = b"mortise-slot-memo";

/// What a file says before its first key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Header {
    /// Named fields, which Redis and Valkey skip if they do not know them.
    pub aux: Vec<(Vec<u8>, Vec<u8>)>,
    /// The code of each function library.
    pub libraries: Vec<Vec<u8>>,
    /// What only Mortise knows about libraries. Redis and Valkey skip these too.
    pub library_notes: Vec<Vec<u8>>,
    /// The memos of open slots, which they also skip.
    pub slot_memos: Vec<Vec<u8>>,
    /// A hint for sizing tables. In a file that was read it is only a claim: bound it by the
    /// file's size before allocating.
    pub key_counts: Option<KeyCounts>,
    /// For a writer: the file needs the version in which a hash's field may have an expiry.
    pub has_field_expiries: bool,
    /// For a writer: such hashes are in Valkey's form, which takes Valkey's own version.
    pub is_for_valkey: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyCounts {
    pub total: u64,
    pub expiring: u64,
}

impl Header {
    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.aux.push((name.into(), value.to_string().into()));
        self
    }

    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.aux.iter().find(|(found, _)| found == name.as_bytes()).map(|(_, value)| &value[..])
    }
}

/// Writes an RDB file. It does not buffer: give it large chunks.
pub struct Writer<W> {
    sink: W,
    checksum: Digest,
}

impl<W: Write> Writer<W> {
    pub fn new(sink: W, header: &Header) -> io::Result<Self> {
        let version = written_version(header.has_field_expiries);
        let mut bytes = match header.has_field_expiries && header.is_for_valkey {
            true => format!("VALKEY{VALKEY_VERSION:03}").into_bytes(),
            false => format!("REDIS{version:04}").into_bytes(),
        };
        header.aux.iter().for_each(|(name, value)| put_aux(&mut bytes, name, value));
        header.library_notes.iter().for_each(|note| put_aux(&mut bytes, LIBRARY_NOTE, note));
        header.slot_memos.iter().for_each(|memo| put_aux(&mut bytes, SLOT_MEMO, memo));
        header.libraries.iter().for_each(|code| put_library(&mut bytes, code));
        bytes.extend_from_slice(&[OP_SELECT, 0]);
        if let Some(counts) = header.key_counts {
            bytes.push(OP_KEY_COUNTS);
            put_length(&mut bytes, counts.total);
            put_length(&mut bytes, counts.expiring);
        }
        let mut writer = Self { sink, checksum: new_checksum() };
        writer.write(&bytes)?;
        Ok(writer)
    }

    /// Writes keys from [`encode_entry`](super::encode_entry), in any order.
    pub fn write(&mut self, chunk: &[u8]) -> io::Result<()> {
        self.checksum.update(chunk);
        self.sink.write_all(chunk)
    }

    pub fn sink_mut(&mut self) -> &mut W {
        &mut self.sink
    }

    pub fn finish(mut self) -> io::Result<W> {
        self.write(&[OP_END])?;
        self.sink.write_all(&self.checksum.finalize().to_le_bytes())?;
        self.sink.flush()?;
        Ok(self.sink)
    }
}
