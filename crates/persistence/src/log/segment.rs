//! One file of the log. Segments are numbered rather than named by offset, so that the next can
//! be made ready while writes continue.

use memchr::memmem;

use super::record::{HEADER_BYTES, RecordHeader};
use crate::disk::{Access, Dir, File};
use crate::error::{Error, Result};
use crate::sealed;

const MAGIC: &[u8; 8] = b"MORTSEGM";
const WINDOW_BYTES: u64 = 1 << 20;
pub const FIRST_POSITION: u64 = sealed::size(2);

pub fn name(number: u64) -> String {
    format!("log.{number:08}.aof")
}

pub fn number_of(file_name: &str) -> Option<u64> {
    let number = file_name.strip_prefix("log.")?.strip_suffix(".aof")?.parse().ok()?;
    (name(number) == file_name).then_some(number)
}

pub struct Segment {
    pub number: u64,
    pub salt: u64,
    pub file: File,
    /// The file's size: records, then zeros.
    pub size: u64,
}

impl Segment {
    /// Makes an empty, synced segment. Its name is not durable yet.
    pub fn create(dir: &Dir, number: u64, reserve_bytes: u64) -> Result<Self> {
        let (salt, size) = (dir.random()?, FIRST_POSITION + reserve_bytes);
        let fill = |file: File| {
            file.reserve(0, size)?;
            file.write_at(&sealed::encode(MAGIC, &[number, salt]), 0)?;
            file.sync()?;
            Ok(Self { number, salt, file, size })
        };
        fill(dir.create(&name(number))?).inspect_err(|_| dir.discard(&name(number)))
    }

    pub fn open(dir: &Dir, number: u64, access: Access) -> Result<Self> {
        let file = dir.open(&name(number), access)?;
        let [found, salt] = sealed::read(&file, MAGIC)?;
        if found != number {
            return Err(Error::damaged(&file.path, 0, format!("it is segment {found}, renamed")));
        }
        Ok(Self { number, salt, size: file.size()?, file })
    }

    pub fn is_blank_from(&self, position: u64) -> Result<bool> {
        for start in (position..self.size).step_by(WINDOW_BYTES as usize) {
            if self.file.read_at(start, WINDOW_BYTES)?.iter().fold(0, |all, byte| all | byte) != 0 {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether a valid header anywhere from `position` on satisfies `wanted`.
    pub fn has_header_from(
        &self,
        position: u64,
        wanted: impl Fn(u64, RecordHeader) -> bool,
    ) -> Result<bool> {
        for start in (position..self.size).step_by(WINDOW_BYTES as usize) {
            let window = self.file.read_at(start, WINDOW_BYTES + HEADER_BYTES as u64)?;
            let is_wanted = |index: usize| {
                let position = start + index as u64;
                RecordHeader::decode(&window[index..], self.salt, position)
                    .is_some_and(|header| wanted(position, header))
            };
            if memmem::find_iter(&window, &self.salt.to_le_bytes()).any(is_wanted) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Writes the bytes back over themselves. After a failed sync Linux keeps them readable but
    /// no longer dirty, and only this makes the next sync store them.
    pub fn rewrite(&self, from: u64, to: u64) -> Result<()> {
        (from..to).step_by(WINDOW_BYTES as usize).try_for_each(|start| {
            self.file.write_at(&self.file.read_at(start, WINDOW_BYTES.min(to - start))?, start)
        })
    }

    /// Durably drops everything from `position` on.
    pub fn cut(&mut self, position: u64) -> Result<()> {
        self.size = position;
        self.file.truncate(position)?;
        self.file.sync()
    }
}
