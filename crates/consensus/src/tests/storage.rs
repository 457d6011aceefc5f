use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use futures_util::stream;
use openraft::entry::RaftEntry;
use openraft::storage::{RaftLogStorage, RaftLogStorageExt, RaftStateMachine};
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::{EntryPayload, RaftLogReader, RaftSnapshotBuilder, StorageError};
use tempfile::TempDir;

use super::{add_slot, first_map, seat};
use crate::log::Log;
use crate::machine::Machine;
use crate::snapshot::Contents;
use crate::types::{Command, Entry, LogId, Runtime, Types, Vote};
use crate::{Disk, FileDisk, MemoryDisk};

struct OnFiles;

impl StoreBuilder<Types, Log, Machine, TempDir> for OnFiles {
    async fn build(&self) -> Result<(TempDir, Log, Machine), StorageError<Types>> {
        let dir = TempDir::new().unwrap();
        let disk = Arc::new(FileDisk::open(dir.path(), "cluster").unwrap());
        Log::create(&*disk, "log").await.unwrap();
        let log = Log::open(disk.clone(), "log".into()).await.unwrap();
        Ok((dir, log, Machine::open(disk, "snapshot".into()).await.unwrap()))
    }
}

#[tokio::test]
async fn the_files_pass_openrafts_storage_suite() {
    Runtime::scope(0, Box::pin(Suite::test_all(OnFiles))).await.unwrap();
}

fn log_id(term: u64, index: u64) -> LogId {
    openraft::testing::log_id::<Types>(term, 0, index)
}

fn entry(term: u64, index: u64) -> Entry {
    Entry::new_normal(log_id(term, index), Command::Change(add_slot(index as u16)))
}

async fn open(disk: &MemoryDisk) -> io::Result<Log> {
    Log::open(Arc::new(disk.clone()), "log".into()).await
}

async fn new_log() -> (MemoryDisk, Log) {
    let disk = MemoryDisk::default();
    Log::create(&disk, "log").await.unwrap();
    let log = open(&disk).await.unwrap();
    (disk, log)
}

async fn holding(file: &[u8]) -> MemoryDisk {
    let disk = MemoryDisk::default();
    disk.replace("log", file.to_vec()).await.unwrap();
    disk
}

async fn file(disk: &MemoryDisk) -> Vec<u8> {
    disk.read("log").await.unwrap().unwrap()
}

/// The vote, the purge point and the entries.
async fn contents(log: &mut Log) -> (Option<Vote>, Option<LogId>, Vec<LogId>) {
    let mut reader = log.get_log_reader().await;
    let entries = reader.try_get_log_entries(..).await.unwrap();
    let purged = log.get_log_state().await.unwrap().last_purged_log_id;
    (reader.read_vote().await.unwrap(), purged, entries.iter().map(|e| e.log_id).collect())
}

#[tokio::test]
async fn a_reopened_log_has_every_finished_write_and_none_of_a_torn_one() {
    for seed in 0..100 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (disk, mut log) = new_log().await;
        disk.cut_power_after(rng.usize(..30));
        let mut durable = contents(&mut log).await;
        for term in 1.. {
            let next = durable.2.last().or(durable.1.as_ref()).map_or(0, |last| last.index + 1);
            let is_written = match (rng.u8(..5), rng.choice(&durable.2)) {
                (0, _) => log.save_vote(&Vote::new(term, 0)).await.is_ok(),
                (1, Some(&at)) => log.truncate_after(Some(at)).await.is_ok(),
                (2, Some(&at)) => log.purge(at).await.is_ok(),
                _ => log.blocking_append([entry(term, next), entry(term, next + 1)]).await.is_ok(),
            };
            if !is_written {
                break;
            }
            durable = contents(&mut log).await;
        }
        let disk = disk.reboot();
        let mut log = open(&disk).await.unwrap();
        assert_eq!(contents(&mut log).await, durable, "seed {seed}");

        durable.0 = Some(Vote::new(99, 0));
        log.save_vote(&Vote::new(99, 0)).await.unwrap();
        assert_eq!(contents(&mut open(&disk).await.unwrap()).await, durable, "seed {seed}");
    }
}

#[tokio::test]
async fn a_real_log_goes_on_where_its_records_end() {
    let dir = TempDir::new().unwrap();
    let disk = || Arc::new(FileDisk::open(dir.path(), "cluster").unwrap());
    Log::create(&*disk(), "log").await.unwrap();
    for start in [0, 20, 40] {
        let mut log = Log::open(disk(), "log".into()).await.unwrap();
        let expected: Vec<_> = (start.max(15) - 15..start).map(|at| log_id(1, at)).collect();
        assert_eq!(contents(&mut log).await.2, expected);
        for at in start..start + 20 {
            log.blocking_append([entry(1, at)]).await.unwrap();
            if at == start + 10 {
                log.purge(log_id(1, start + 4)).await.unwrap();
            }
        }
    }
}

#[tokio::test]
async fn only_the_last_record_may_be_damaged() {
    let (disk, mut log) = new_log().await;
    log.blocking_append([entry(1, 0)]).await.unwrap();
    let intact_bytes = file(&disk).await.len();
    log.blocking_append([entry(1, 1)]).await.unwrap();
    let whole = file(&disk).await;

    for at in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 0x10;
        if at < intact_bytes {
            let error = open(&holding(&flipped).await).await.err().expect("damage goes unnoticed");
            assert!(error.to_string().starts_with("log: it "), "{error}");
            continue;
        }
        let zeroed = [&whole[..at], &[0xee], &[0; 40]].concat();
        for torn in [&flipped[..], &whole[..at], &zeroed] {
            let mut log = open(&holding(torn).await).await.unwrap();
            assert_eq!(contents(&mut log).await.2, [log_id(1, 0)], "byte {at}");
        }
    }
}

#[tokio::test]
async fn a_missing_or_newer_log_is_refused() {
    let missing = open(&MemoryDisk::default()).await.err().unwrap();
    assert_eq!(missing.to_string(), "log: it is missing");
    let newer = open(&holding(b"MRTSLOG\x02").await).await.err().unwrap();
    assert_eq!(newer.to_string(), "log: it has format version 2, and this release reads version 1");
}

#[tokio::test]
async fn a_message_of_large_entries_is_cut_short() {
    let (_, mut log) = new_log().await;
    let slots = (0..8192).map(|slot| slot * 2..=slot * 2).collect();
    let change = mortise_slot_map::Change::AddSlots { node: seat(0).node, slots, seen_epoch: 0 };
    let large = |index| Entry::new_normal(log_id(1, index), Command::Change(change.clone()));
    log.blocking_append((0..20).map(large)).await.unwrap();
    let batch = log.get_log_reader().await.limited_get_log_entries(0, 20).await.unwrap();
    assert_eq!(batch.len(), 11);
}

fn founding_entries() -> [Entry; 4] {
    let members = BTreeMap::from([(0, seat(0).node)]).into();
    [
        Entry { log_id: log_id(0, 0), payload: EntryPayload::Membership(members) },
        Entry::new_blank(log_id(1, 1)),
        Entry::new_normal(log_id(1, 2), Command::Found(Box::new(first_map()))),
        entry(1, 3),
    ]
}

#[tokio::test]
async fn version_1_of_the_log_keeps_its_bytes() {
    let golden = hex::decode(include_str!("log-v1.hex").replace('\n', "")).unwrap();
    let (disk, mut log) = new_log().await;
    log.save_vote(&Vote::new_committed(1, 0)).await.unwrap();
    log.blocking_append(founding_entries()).await.unwrap();
    log.purge(log_id(0, 0)).await.unwrap();
    log.save_committed(Some(log_id(1, 2))).await.unwrap();
    log.truncate_after(Some(log_id(1, 2))).await.unwrap();
    assert_eq!(hex::encode(file(&disk).await), hex::encode(&golden));

    let mut reopened = open(&holding(&golden).await).await.unwrap();
    assert_eq!(contents(&mut reopened).await, contents(&mut log).await);
    assert_eq!(reopened.read_committed().await.unwrap(), Some(log_id(1, 2)));
}

async fn machine_after(entries: impl IntoIterator<Item = Entry>) -> (Machine, Arc<MemoryDisk>) {
    let disk = Arc::new(MemoryDisk::default());
    let mut machine = Machine::open(disk.clone(), "snapshot".into()).await.unwrap();
    let entries: Vec<_> = entries.into_iter().map(|entry| Ok((entry, None))).collect();
    machine.apply(stream::iter(entries)).await.unwrap();
    (machine, disk)
}

#[tokio::test(start_paused = true)]
async fn a_light_log_gets_a_snapshot_only_after_a_while() {
    let (mut machine, _) = machine_after(founding_entries()).await;
    assert!(machine.try_create_snapshot_builder(false).await.is_none());
    tokio::time::advance(std::time::Duration::from_secs(10)).await;
    assert!(machine.try_create_snapshot_builder(false).await.is_some());
    assert!(machine.try_create_snapshot_builder(false).await.is_none());
}

/// Every kind of entry and request, which leave holders, waiters and every kind of notice.
fn lock_entries() -> Vec<Entry> {
    use mortise_locks::{Action, Batch, Caller, Claim, Entry as Lock, Mode, Op, Renewal, Stamp};

    let word = |text: &str| mortise_locks::Bytes::from(text.as_bytes());
    let acquire = |name, owner, mode, wait_ms| {
        let claim = Claim { owner: word(owner), hold: word("h"), mode, ttl_ms: 7 };
        Op::Acquire { name: word(name), claim, wait_ms }
    };
    let ops = [
        acquire("a", "ann", Mode::Exclusive, 0),
        acquire("a", "bob", Mode::Shared, 9),
        acquire("a", "ann", Mode::Shared, 0),
        acquire("a", "cat", Mode::Shared, 9),
        Op::Withdraw { ticket: 3 },
        acquire("b", "ann", Mode::Permits(2), 0),
        Op::Extend { name: word("b"), owner: word("ann"), token: 42, ttl_ms: 8 },
        Op::Release { name: word("b"), owner: word("ann"), token: 42, hold: word("") },
        Op::Break { name: word("c"), token: 1 },
    ];
    let caller = Caller { origin: 0, life: 1, heard: 0 };
    let renewals = vec![Renewal { name: word("b"), token: 42, ends_us: 7005 }];
    let actions = [
        Action::Open { origin: 0 },
        Action::Run(Batch { caller, ops: (0..).zip(ops).collect() }.into()),
        Action::Lapse { renewals, silent: vec![6] },
    ];
    let timed = actions.map(|action| Lock::Timed(Stamp { reign: 1, now_us: 5 }, action));
    let all = [Lock::TakeClock { token_floor: 40 }].into_iter().chain(timed);
    (4..).zip(all).map(|(at, it)| Entry::new_normal(log_id(1, at), Command::Lock(it))).collect()
}

#[test]
fn lock_entries_keep_their_bytes() {
    let golden = include_str!("lock-entries.hex").replace('\n', "");
    assert_eq!(hex::encode(crate::codec::encode(&lock_entries())), golden);
}

#[test]
fn advancing_the_token_counter_keeps_its_bytes() {
    let op = mortise_locks::Op::Advance { token: 300, waits: true };
    assert_eq!(hex::encode(crate::codec::encode(&op)), "05fb2c0101");
}

#[test]
fn a_word_that_claims_more_bytes_than_follow_is_refused() {
    let op = mortise_locks::Op::Break { name: [].into(), token: 1 };
    let variant = crate::codec::encode(&op)[0];
    for length in [3, 1 << 29, u64::MAX] {
        let bytes = crate::codec::encode(&(variant, length, 1u8));
        assert!(crate::codec::decode::<mortise_locks::Op>(&bytes).is_err());
    }
}

#[tokio::test]
async fn version_2_of_the_snapshot_keeps_its_bytes() {
    let golden = hex::decode(include_str!("snapshot-v2.hex").replace('\n', "")).unwrap();
    let (mut machine, disk) =
        machine_after([&founding_entries()[..], &lock_entries()].concat()).await;
    let built = machine.get_snapshot_builder().await.build_snapshot().await.unwrap();
    assert_eq!(hex::encode(built.snapshot.encode()), hex::encode(&golden));
    assert_eq!(Contents::decode(&golden).unwrap().into_snapshot().meta, built.meta);

    let reopened = Machine::open(disk, "snapshot".into()).await.unwrap().keyspace();
    assert_eq!(reopened.state().locks, machine.keyspace().state().locks);
    assert_eq!(reopened.state().locks.leases().count(), 2);
}
