//! A stand-in for the node. Its data is the stream itself, so a snapshot at an offset holds the
//! stream up to there, and any gap, repeat or stale replay shows in what is loaded.

use mortise_persistence::disk::{Disk, SimDisk};
use mortise_persistence::rdb::{self, Batch, Header};
use mortise_persistence::{Fsync, Limits, Options, Recovery, Result, Storage};
use mortise_store::Entry;

pub const MANIFEST: &str = "log.manifest";
pub const SNAPSHOT: &str = "dump.rdb";

pub fn segment(number: u64) -> String {
    format!("log.{number:08}.aof")
}

pub fn options(fsync: Fsync) -> Options {
    let limits = Limits {
        segment: 4000,
        backlog: 6000,
        unsynced: 20_000,
        record: 1200,
        headroom: 200,
        reserve_min: 1000,
        reserve_max: 3000,
        snapshot_step: 4096,
    };
    Options { appendonly: true, fsync, threads: false, limits }
}

pub fn without_log() -> Options {
    Options { appendonly: false, ..options(Fsync::Always) }
}

pub fn load(disk: impl Disk + 'static) -> Result<(Recovery, Vec<u8>)> {
    let (mut recovery, mut data) = (Recovery::open(disk)?, Vec::new());
    if let Some(mut reader) = recovery.snapshot()? {
        let mut batch = Batch::default();
        while reader.read_batch(&mut batch)? {
            while let Some(entry) = batch.next_entry()? {
                data.extend_from_slice(entry.as_string().unwrap());
            }
        }
    }
    let mut offset = recovery.offset();
    while let Some(chunk) = recovery.next_chunk()? {
        assert_eq!(chunk.offset, offset);
        offset += chunk.bytes.len() as u64;
        data.extend_from_slice(&chunk.bytes);
    }
    assert_eq!(recovery.offset(), offset);
    Ok((recovery, data))
}

pub fn open(disk: &SimDisk, options: &Options) -> Result<(Storage, Vec<u8>)> {
    let (recovery, data) = load(disk.clone())?;
    Ok((recovery.finish(options, |_| {})?, data))
}

pub fn start(fsync: Fsync) -> (SimDisk, Storage) {
    let disk = SimDisk::new(1);
    let (storage, _) = open(&disk, &options(fsync)).unwrap();
    (disk, storage)
}

pub fn stored(disk: &SimDisk) -> Vec<u8> {
    load(disk.clone()).unwrap().1
}

/// The message with which a start is refused. Checks that the refusal changed nothing.
pub fn refusal(disk: &SimDisk) -> String {
    let before = disk.files();
    let message = open(disk, &options(Fsync::Always)).err().expect("a refusal").to_string();
    assert_eq!(mortise_persistence::check(disk.clone()).unwrap_err().to_string(), message);
    assert!(disk.files() == before, "a refused start changed the directory");
    message
}

pub fn write(storage: &Storage, batch: &[u8]) -> u64 {
    let end = storage.log().append(batch);
    storage.step();
    end
}

pub fn entry(data: &[u8]) -> Vec<u8> {
    let mut chunk = Vec::new();
    rdb::encode_entry(&mut chunk, &Entry::string(b"data", data, None));
    chunk
}

pub fn save(storage: &Storage, data: &[u8]) -> Result<()> {
    let mut snapshot = storage.begin_snapshot()?.start(data.len() as u64, Header::default())?;
    snapshot.write(&entry(data))?;
    snapshot.commit()
}

pub fn rdb_file(header: &Header, body: &[u8]) -> Vec<u8> {
    let mut writer = rdb::Writer::new(Vec::new(), header).unwrap();
    writer.write(body).unwrap();
    writer.finish().unwrap()
}

pub fn names(disk: &SimDisk) -> Vec<String> {
    disk.files().into_keys().collect()
}

pub fn edit(disk: &SimDisk, name: &str, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = disk.files().remove(name).unwrap();
    change(&mut bytes);
    disk.put(name, &bytes);
}

pub fn find(disk: &SimDisk, name: &str, needle: &[u8]) -> usize {
    memchr::memmem::find(&disk.files()[name], needle).unwrap()
}

pub fn random_bytes(rng: &mut fastrand::Rng, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    rng.fill(&mut bytes);
    bytes
}
