//! Random lives of a node, ended by crashes, power losses and failing disks.

use std::io::Write;

use fastrand::Rng;
use mortise_persistence::disk::SimDisk;
use mortise_persistence::rdb::Header;
use mortise_persistence::{Error, Fsync, OFFSET_AUX, Options, Result, Snapshot, Storage};

use crate::common::*;

const POLICIES: [Fsync; 3] = [Fsync::Always, Fsync::EverySecond, Fsync::No];

struct World {
    rng: Rng,
    disk: SimDisk,
    /// Everything appended, and the offsets between its batches.
    stream: Vec<u8>,
    boundaries: Vec<usize>,
    /// A peer's data that was being installed, and so may be what the next start finds.
    incoming: Option<Vec<u8>>,
    survives_crash: usize,
    survives_power_loss: usize,
    /// What must be there if the directory claims to have lost no tail.
    ever_written: usize,
    /// The offset from which batches were appended under `always`.
    always_from: Option<u64>,
}

impl World {
    fn new(seed: u64) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            disk: SimDisk::new(seed),
            stream: Vec::new(),
            boundaries: vec![0],
            incoming: None,
            survives_crash: 0,
            survives_power_loss: 0,
            ever_written: 0,
            always_from: None,
        }
    }

    fn become_durably(&mut self, data: Vec<u8>) {
        if !self.stream.starts_with(&data) {
            self.boundaries.clear();
        }
        self.boundaries.retain(|&boundary| boundary < data.len());
        self.boundaries.push(data.len());
        (self.survives_crash, self.survives_power_loss) = (data.len(), data.len());
        (self.ever_written, self.stream, self.incoming) = (data.len(), data, None);
        self.always_from = None;
    }

    fn start(&mut self) -> Result<Storage> {
        let (recovery, data) = load(self.disk.clone()).expect("a crash never prevents a start");
        assert_eq!(recovery.offset(), data.len() as u64);
        let is_incoming = self.incoming.as_ref() == Some(&data);
        if !is_incoming {
            assert!(self.stream.starts_with(&data), "loaded what was never appended");
            assert!(self.boundaries.contains(&data.len()), "loaded part of a batch");
            assert!(data.len() >= self.survives_crash, "lost an acknowledged batch");
        }
        let fsync = POLICIES[self.rng.usize(..3)];
        let options = Options { appendonly: self.rng.u8(..8) > 0, ..options(fsync) };
        let storage = recovery.finish(&options, |_| {})?;
        assert!(
            is_incoming || storage.status().tail_may_be_lost || data.len() >= self.ever_written
        );
        assert!(names(&self.disk).iter().all(|name| !name.ends_with(".tmp")));
        self.become_durably(data);
        self.always_from = (fsync == Fsync::Always).then_some(storage.log().appended());
        Ok(storage)
    }

    fn note_promises(&mut self, storage: &Storage) {
        let log = storage.log();
        if log.is_on() && !storage.status().needs_snapshot && self.incoming.is_none() {
            if self.always_from.is_some_and(|from| log.committed() > from) {
                self.promise(log.committed() as usize);
            }
            self.promise(log.synced() as usize);
            self.survives_crash = self.survives_crash.max(log.committed() as usize);
            self.ever_written = log.written() as usize;
        }
    }

    fn promise(&mut self, offset: usize) {
        self.survives_power_loss = self.survives_power_loss.max(offset);
        self.survives_crash = self.survives_crash.max(offset);
    }

    fn append(&mut self, storage: &Storage) {
        let longest = [20, 20, 300, 2500][self.rng.usize(..4)];
        let length = self.rng.usize(1..longest);
        let batch = random_bytes(&mut self.rng, length);
        self.stream.extend_from_slice(&batch);
        self.boundaries.push(self.stream.len());
        assert_eq!(storage.log().append(&batch), self.stream.len() as u64);
    }

    fn recent_boundary(&mut self) -> usize {
        let count = self.boundaries.len();
        self.boundaries[self.rng.usize(count.saturating_sub(4)..count)]
    }

    fn advance_snapshot(
        &mut self,
        storage: &Storage,
        running: &mut Option<(Snapshot, usize)>,
    ) -> Result<()> {
        if let Some((mut snapshot, offset)) = running.take() {
            snapshot.write(&entry(&self.stream[..offset.min(self.stream.len())]))?;
            snapshot.commit()?;
            self.promise(offset);
        } else {
            let file = storage.begin_snapshot()?;
            let offset = self.recent_boundary();
            *running = Some((file.start(offset as u64, Header::default())?, offset));
        }
        Ok(())
    }

    fn install(&mut self, storage: &Storage) -> Result<()> {
        let length = self.rng.usize(20..3000);
        let data = random_bytes(&mut self.rng, length);
        let mut file = storage.begin_snapshot()?;
        // A failed write must surface again in `install`.
        let _ =
            file.write_all(&rdb_file(&Header::default().with(OFFSET_AUX, length), &entry(&data)));
        self.note_promises(storage);
        self.incoming = Some(data.clone());
        file.install(length as u64)?;
        self.become_durably(data);
        Ok(())
    }

    fn truncate(&mut self, storage: &Storage) -> Result<()> {
        let offset = self.recent_boundary();
        let outcome = storage.truncate_log(offset as u64);
        if outcome.is_ok() {
            self.stream.truncate(offset);
            self.boundaries.retain(|&boundary| boundary <= offset);
        }
        if !matches!(outcome, Err(Error::OffsetOutOfRange { .. })) {
            self.always_from = None;
            for promised in
                [&mut self.survives_crash, &mut self.survives_power_loss, &mut self.ever_written]
            {
                *promised = offset.min(*promised);
            }
        }
        outcome
    }

    fn act(&mut self, storage: &Storage, snapshot: &mut Option<(Snapshot, usize)>) -> Result<()> {
        let log = storage.log();
        match self.rng.u8(..100) {
            0..50 => self.append(storage),
            50..72 => storage.step(),
            72..76 => storage.tick(),
            76..78 => _ = log.request_sync(),
            78..81 => {
                let fsync = POLICIES[self.rng.usize(..3)];
                log.set_fsync(fsync);
                self.always_from = (fsync == Fsync::Always).then_some(log.appended());
            }
            81..91 => self.advance_snapshot(storage, snapshot)?,
            91..94 => storage.set_appendonly(self.rng.u8(..3) > 0)?,
            94..96 if log.is_on() => self.truncate(storage)?,
            96..97 => self.install(storage)?,
            _ => storage.confirm_tail()?,
        }
        Ok(())
    }

    /// Runs until the disk fails or the steps are used up.
    fn live(&mut self, steps: usize) {
        let Ok(storage) = self.start() else { return };
        let mut snapshot = None;
        for _ in 0..steps {
            match self.act(&storage, &mut snapshot) {
                Ok(()) => self.note_promises(&storage),
                Err(
                    Error::SnapshotInProgress
                    | Error::SnapshotSuperseded
                    | Error::OffsetOutOfRange { .. },
                ) => {}
                Err(Error::Io { .. }) => break,
                Err(error) => panic!("{error}"),
            }
        }
        let is_logged = storage.log().is_on() && !storage.status().needs_snapshot;
        if self.rng.u8(..4) == 0 && storage.close().is_ok() && is_logged {
            self.promise(self.stream.len());
        }
        self.disk.kill();
    }

    fn reboot(&mut self, power_loss: bool) {
        self.disk.set_capacity(usize::MAX);
        if power_loss {
            self.disk.power_cycle();
            self.survives_crash = self.survives_power_loss;
        } else {
            self.disk.restart();
        }
    }
}

/// `MORTISE_SEEDS` lengthens a run. A failure's output ends with its seed.
fn seeds(default: u64) -> impl Iterator<Item = u64> {
    let count = std::env::var("MORTISE_SEEDS").map_or(default, |count| count.parse().unwrap());
    (0..count).inspect(|seed| println!("seed {seed}"))
}

#[test]
fn acknowledged_batches_survive_a_crash_at_every_step() {
    for seed in seeds(4) {
        for (step, power_loss) in (0..170).flat_map(|step| [(step, false), (step, true)]) {
            let mut world = World::new(seed);
            world.disk.crash_after(step);
            world.live(90);
            world.reboot(power_loss);
            world.start().unwrap();
        }
    }
}

#[test]
fn acknowledged_batches_survive_repeated_faults_during_work_and_recovery() {
    for seed in seeds(300) {
        let mut world = World::new(seed);
        for _ in 0..8 {
            let soon = [12, 100][world.rng.usize(..2)];
            let when = world.rng.u64(..soon);
            match world.rng.u8(..6) {
                0 => world.disk.fail_sync_after(when / 2),
                1 => world.disk.fail_write_after(when / 2),
                2 => {}
                3 => world.disk.set_capacity(world.disk.used_bytes() + 50 * when as usize),
                _ => world.disk.crash_after(when),
            }
            let steps = world.rng.usize(..70);
            world.live(steps);
            let power_loss = world.rng.bool();
            world.reboot(power_loss);
        }
        world.start().unwrap();
    }
}

#[test]
fn a_kill_in_a_compaction_then_a_power_loss_in_the_recovery_loses_nothing() {
    for compaction_step in 0..26 {
        for (seed, recovery_step) in (0..4).flat_map(|seed| (0..14).map(move |step| (seed, step))) {
            let (disk, options) = (SimDisk::new(seed), options(Fsync::Always));
            let (storage, _) = open(&disk, &options).unwrap();
            write(&storage, b"acknowledged");
            disk.crash_after(compaction_step);
            let _ = save(&storage, b"acknowledged");
            disk.restart();
            disk.crash_after(recovery_step);
            let _ = open(&disk, &options);
            disk.power_cycle();
            assert_eq!(stored(&disk), b"acknowledged");
        }
    }
}

#[test]
fn one_seed_gives_one_run() {
    let run = |seed| {
        let mut world = World::new(seed);
        world.live(80);
        world.reboot(true);
        world.disk.files()
    };
    assert!(run(7) == run(7) && run(7) != run(8));
}
