//! A data directory, or else one of the control plane's files. The first byte says which.
//!
//! A directory is its manifest and its segments, between marks. Their checksums are repaired as
//! `docs/file-formats.md` describes them, but for a record whose own is zero.

use crc_fast::crc32_iscsi;
use mortise_commands::Replayer;
use mortise_commands::testing::TestClient;
use mortise_node::fuzzing;
use mortise_persistence::disk::SimDisk;
use mortise_persistence::{Fsync, Limits, Options, Recovery, Result, Storage};

use crate::{Target, mutation};

pub const TARGET: Target =
    Target { name: "log", run, seeds, mutation: mutation::binary, allowed_megabytes: 16 };

const MARK: &[u8] = b"FILE";
const SEAL_BYTES: usize = 16;
const SEGMENT_HEADER_BYTES: usize = 32;
const RECORD_HEADER_BYTES: usize = 40;
const SECTOR_BYTES: usize = 512;

thread_local!(static REPLICA: TestClient = TestClient::new());

fn run(input: &[u8]) {
    match input {
        [0, files @ ..] => load(files),
        [_, file @ ..] => fuzzing::start_from_file(file),
        [] => {}
    }
}

fn load(mut files: &[u8]) {
    let disk = SimDisk::new(1);
    for number in 0..4 {
        let end = files.windows(MARK.len()).position(|at| at == MARK).unwrap_or(files.len());
        let mut file = files[..end].to_vec();
        files = files.get(end + MARK.len()..).unwrap_or_default();
        if number == 0 {
            seal(&mut file);
            disk.put("log.manifest", &file);
        } else if let Some(header) = file.get_mut(..SEGMENT_HEADER_BYTES) {
            seal(header);
            repair_records(&mut file);
            disk.put(&format!("log.{:08}.aof", u64_at(&file, SEAL_BYTES)), &file);
        }
    }
    mortise_persistence::check(disk.clone()).ok();
    if let Ok(storage) = open(&disk) {
        storage.log().append(b"PING\n");
        storage.step();
        storage.close().ok();
    }
}

fn open(disk: &SimDisk) -> Result<Storage> {
    let mut recovery = Recovery::open(disk.clone())?;
    recovery.snapshot()?;
    while let Some(chunk) = recovery.next_chunk()? {
        REPLICA.with(|node| Replayer::default().run_serving(&node.server, &chunk.bytes, 0).ok());
    }
    let limits = Limits {
        segment: 300,
        headroom: 50,
        reserve_min: 100,
        reserve_max: 200,
        ..Limits::default()
    };
    let options = Options { appendonly: true, fsync: Fsync::Always, threads: false, limits };
    recovery.finish(&options, |_| {})
}

fn u64_at(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(*bytes[at..].first_chunk().unwrap())
}

fn seal(block: &mut [u8]) {
    if let Some((head, fields)) = block.split_at_mut_checked(SEAL_BYTES) {
        head[12..].copy_from_slice(&crc32_iscsi(fields).to_le_bytes());
    }
}

fn repair_records(segment: &mut [u8]) {
    let mut at = SEGMENT_HEADER_BYTES;
    loop {
        if at.next_multiple_of(SECTOR_BYTES) - at < RECORD_HEADER_BYTES {
            at = at.next_multiple_of(SECTOR_BYTES);
        }
        let record = segment.get_mut(at..).and_then(<[u8]>::split_first_chunk_mut);
        let Some((header, rest)): Option<(&mut [u8; RECORD_HEADER_BYTES], _)> = record else {
            return;
        };
        if header.ends_with(&[0; 4]) {
            return;
        }
        let payload = &rest[..rest.len().min(u64_at(header, 24) as usize)];
        header[32..36].copy_from_slice(&crc32_iscsi(payload).to_le_bytes());
        let covered = [&(at as u64).to_le_bytes(), &header[..36]].concat();
        header[36..].copy_from_slice(&crc32_iscsi(&covered).to_le_bytes());
        at += RECORD_HEADER_BYTES + payload.len();
    }
}

fn seeds() -> Vec<Vec<u8>> {
    let (disk, mut client, mut seeds) = (SimDisk::new(1), TestClient::new(), Vec::new());
    let directory = || {
        let mut files = disk.files();
        let manifest = files.remove("log.manifest").unwrap();
        [vec![0], [manifest].into_iter().chain(files.into_values()).collect::<Vec<_>>().join(MARK)]
            .concat()
    };
    let storage = open(&disk).unwrap();
    for commands in [
        "SET k v EX 9",
        "MULTI\nDEL k\nXADD k * a b\nXGROUP CREATE k g 0\nEXEC",
        "FUNCTION LOAD \"#!lua name=l\\nredis.register_function('f', function() end)\"",
    ] {
        client.send(commands);
        storage.log().append(&std::mem::take(&mut *client.journal.bytes.lock()));
        storage.step();
        seeds.push(directory());
    }
    storage.close().unwrap();
    seeds.push(directory());
    seeds.extend(fuzzing::sample_files().into_iter().map(|file| [vec![1], file].concat()));
    seeds
}
