//! `manifest.json`, which is written last and makes a directory a backup.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use mortise_slot_map::SlotSet;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::layout::check_partition;

pub const FILE_NAME: &str = "manifest.json";
const FORMAT: u32 = 1;
const MAX_BYTES: u64 = 16 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    format: u32,
    pub taken_at_ms: u64,
    /// No fencing token was higher when the last file had been written.
    pub token_counter: u64,
    pub shards: Vec<Part>,
    /// Of this manifest as compact JSON, with this field empty.
    sha256: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub file: String,
    /// Inclusive ranges.
    pub slots: Vec<(u16, u16)>,
    pub bytes: u64,
    pub sha256: String,
}

pub fn part_name(place: usize) -> String {
    format!("shard-{place}.rdb")
}

impl Manifest {
    pub fn new(taken_at_ms: u64, token_counter: u64, shards: Vec<Part>) -> Result<Self> {
        let unsealed =
            Self { format: FORMAT, taken_at_ms, token_counter, shards, sha256: "".into() };
        Ok(Self { sha256: hex::encode(Sha256::digest(serde_json::to_vec(&unsealed)?)), ..unsealed })
    }

    /// Also checks every file's size and checksum.
    pub fn read(dir: &Path) -> Result<Self> {
        let (path, mut text) = (dir.join(FILE_NAME), Vec::new());
        match File::open(&path).and_then(|file| file.take(MAX_BYTES).read_to_end(&mut text)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                bail!(
                    "{dir:?} has no {FILE_NAME}: it is not a backup, or one that was not finished"
                )
            }
            read => read.with_context(|| format!("cannot read {path:?}"))?,
        };
        let manifest = Self::parse(&text).with_context(|| format!("cannot use {path:?}"))?;
        for part in &manifest.shards {
            let path = dir.join(&part.file);
            part.check(&path).with_context(|| format!("cannot use {path:?}"))?;
        }
        Ok(manifest)
    }

    fn parse(text: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let Versioned { format } = serde_json::from_slice(text).context("it is damaged")?;
        ensure!(format == FORMAT, "it has format {format}, and this release reads {FORMAT}");
        let found: Self = serde_json::from_slice(text).context("it is damaged")?;
        let sound = Self::new(found.taken_at_ms, found.token_counter, found.shards.clone())?;
        ensure!(found == sound, "it is damaged: its checksum does not match");
        for (place, part) in found.shards.iter().enumerate() {
            ensure!(part.file == part_name(place), "it names the file {:?}", part.file);
        }
        check_partition(found.shards.iter().map(|part| SlotSet::from(part.slots.clone())))?;
        Ok(found)
    }
}

impl Part {
    fn check(&self, path: &Path) -> Result<()> {
        let (mut file, mut digest) = (File::open(path)?, Sha256::new());
        let bytes = file.metadata()?.len();
        ensure!(bytes == self.bytes, "it is damaged: it has {bytes} bytes, not {}", self.bytes);
        io::copy(&mut file, &mut digest)?;
        let is_sound = hex::encode(digest.finalize()) == self.sha256;
        ensure!(is_sound, "it is damaged: its checksum does not match");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT_1: &str = r#"{"format":1,"taken_at_ms":5,"token_counter":7,"shards":[{"file":"shard-0.rdb","slots":[[0,16383]],"bytes":9,"sha256":"ab"}],"sha256":"9d5f1af8e5120b58a5fa3814b737f2f8a55ea4dff3668c1f03345fd51452f381"}"#;

    fn manifest(file: &str, last_slot: u16) -> String {
        let part =
            Part { file: file.into(), slots: vec![(0, last_slot)], bytes: 9, sha256: "ab".into() };
        serde_json::to_string(&Manifest::new(5, 7, vec![part]).unwrap()).unwrap()
    }

    #[test]
    fn format_1_keeps_its_bytes_and_no_change_to_them_passes() {
        assert_eq!(manifest("shard-0.rdb", 16383), FORMAT_1);
        assert_eq!(Manifest::parse(FORMAT_1.as_bytes()).unwrap().token_counter, 7);
        for at in 0..FORMAT_1.len() {
            let mut damaged = FORMAT_1.as_bytes().to_vec();
            damaged[at] ^= 1;
            assert!(Manifest::parse(&damaged).is_err(), "{at}");
        }
    }

    #[test]
    fn a_sound_checksum_excuses_neither_a_path_nor_a_hole() {
        let refusal = |text: String| Manifest::parse(text.as_bytes()).unwrap_err().to_string();
        assert_eq!(refusal(manifest("../x.rdb", 16383)), "it names the file \"../x.rdb\"");
        assert_eq!(refusal(manifest("shard-0.rdb", 9)), "slot 10 is in no shard");
    }
}
