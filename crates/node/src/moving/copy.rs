//! Sends the keys of some slots, and then every later write to them.
//!
//! Each slot has a snapshot of its own, so only the writes to the one that is being walked have to
//! be kept back.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use mortise_commands::Journal;
use mortise_commands::moving::{Job, Subject, for_each_effect, log_load};
use mortise_persistence::rdb::PIECE_BYTES;
use mortise_persistence::rebuild;
use mortise_slot_map::SLOT_COUNT;
use mortise_store::Snapshot;
use tokio::io::WriteHalf;
use tokio::sync::{OwnedMutexGuard, mpsc};
use tokio::task::yield_now;
use tokio::time::{sleep, timeout};

use super::parcel::{Parcel, Pile, Preserved};
use super::{COMMAND_TIME, PATIENCE, Shipment, TICK, failure};
use crate::cluster::{Connection, wire};
use crate::data::{Dataset, Tap};
use crate::replication::frames;

const MAX_KEPT_BACK_BYTES: usize = 256 << 20;
const NOT_CUT: u64 = u64::MAX;

pub struct Copier<'a> {
    data: &'a Dataset,
    job: &'a Job,
    tap: Tap,
    link: WriteHalf<Connection>,
    /// By slot, the offset that its snapshot shows.
    cuts: Vec<u64>,
    /// The slot whose keys are being sent, and the writes to it since its cut.
    walking: Option<u16>,
    kept_back: Pile,
    unsent: Pile,
    snapshot: Option<Snapshot<'a>>,
    snapshot_turn: Option<OwnedMutexGuard<()>>,
}

impl<'a> Copier<'a> {
    pub fn new(data: &'a Dataset, job: &'a Job, tap: Tap, link: WriteHalf<Connection>) -> Self {
        let (walking, kept_back, unsent, snapshot, snapshot_turn) = Default::default();
        let cuts = vec![NOT_CUT; SLOT_COUNT];
        Self { data, job, tap, link, cuts, walking, kept_back, unsent, snapshot, snapshot_turn }
    }

    pub async fn send_keys(&mut self, snapshot_turn: OwnedMutexGuard<()>) -> io::Result<()> {
        self.snapshot_turn = Some(snapshot_turn);
        for slot in self.job.planned.slots.iter() {
            self.walking = Some(slot);
            self.send_slot(slot).await?;
            self.walking = None;
            self.unsent.append(&mut self.kept_back);
        }
        self.snapshot_turn = None;
        Ok(())
    }

    async fn send_slot(&mut self, slot: u16) -> io::Result<()> {
        let (preserved, mut parcel) = (Arc::new(Preserved::default()), Parcel::default());
        while !self.cut(slot, &preserved) {
            sleep(TICK).await;
        }
        while let Some(snapshot) = &mut self.snapshot {
            let Some(has_more) = snapshot.step_within(COMMAND_TIME, |entry| parcel.push(entry))
            else {
                sleep(TICK).await;
                continue;
            };
            preserved.move_to(&mut parcel);
            if !has_more {
                self.snapshot = None;
            }
            if !has_more || parcel.is_full() {
                self.send_parcel(slot, &mut parcel).await?;
            }
        }
        Ok(())
    }

    /// Begins the slot's snapshot, unless a slow command has the slot.
    fn cut(&mut self, slot: u16, preserved: &Arc<Preserved>) -> bool {
        let Some(mut locked) = self.data.keyspace.lock_within(slot, COMMAND_TIME) else {
            return false;
        };
        self.cuts[usize::from(slot)] = self.data.stream.end();
        self.snapshot =
            Some(locked.begin_snapshot(preserved.clone()).expect("snapshots take turns"));
        true
    }

    async fn send_parcel(&mut self, slot: u16, parcel: &mut Parcel) -> io::Result<()> {
        let keys = parcel.take_key_count();
        while let Some(records) = parcel.take_records() {
            log_load(self.unsent.open(), slot, &records);
            self.send_if_full().await?;
        }
        while let Some(entry) = parcel.take_huge() {
            for commands in rebuild(entry) {
                self.unsent.open().extend(commands);
                self.send_if_full().await?;
            }
        }
        self.job.keys_sent.fetch_add(keys, Relaxed);
        Ok(())
    }

    async fn send_if_full(&mut self) -> io::Result<()> {
        if self.unsent.len() >= PIECE_BYTES {
            self.send_writes().await?;
            yield_now().await;
        }
        Ok(())
    }

    /// Sends all that has gathered, and the writes up to now that the target is ready for.
    pub async fn send_writes(&mut self) -> io::Result<()> {
        let end = self.data.stream.end();
        loop {
            self.sort_writes(end)?;
            let is_last = self.tap.position() >= end;
            while let Some(effects) = self.unsent.take(is_last) {
                let shipment = Shipment::Effects { length: effects.len() as u64 };
                timeout(PATIENCE, frames::send(&mut self.link, &shipment, effects.into()))
                    .await??;
            }
            if is_last {
                return Ok(());
            }
        }
    }

    fn sort_writes(&mut self, end: u64) -> io::Result<()> {
        let (start, mut was_flushed) = (self.tap.position(), false);
        let effects = self.tap.read(end)?;
        for_each_effect(&effects, |subject, place| match subject {
            Subject::Slot(slot) if start + place.start as u64 >= self.cuts[usize::from(slot)] => {
                let is_walking = self.walking == Some(slot);
                let pile = if is_walking { &mut self.kept_back } else { &mut self.unsent };
                pile.open().extend_from_slice(&effects[place]);
            }
            Subject::Slot(_) => {}
            Subject::EverySlot => was_flushed = true,
        });
        if was_flushed {
            return Err(failure("the source was flushed"));
        }
        if self.kept_back.len() > MAX_KEPT_BACK_BYTES {
            return Err(failure("a slot is written to faster than it can be copied"));
        }
        Ok(())
    }

    pub async fn send(&mut self, shipment: &Shipment) -> io::Result<()> {
        timeout(PATIENCE, wire::send(&mut self.link, shipment)).await?
    }

    /// Asks a question after the writes so far, and sends later ones until it has its receipt.
    pub async fn round_trip(
        &mut self,
        question: Shipment,
        receipts: &mut mpsc::Receiver<()>,
    ) -> io::Result<()> {
        let mut news = self.data.stream.news.subscribe();
        self.send_writes().await?;
        self.send(&question).await?;
        let waiting = async {
            loop {
                tokio::select! {
                    biased;
                    _ = receipts.recv() => return Ok(()),
                    _ = news.changed() => self.send_writes().await?,
                }
            }
        };
        timeout(PATIENCE * 6, waiting).await?
    }
}

impl Drop for Copier<'_> {
    /// Ending a walk takes its slot, which a script may have.
    fn drop(&mut self) {
        let Some(snapshot) = self.snapshot.take() else { return };
        let (finish, keyspace) = (snapshot.abandon(), self.data.keyspace.clone());
        let turn = self.snapshot_turn.take();
        self.data.machine.run_blocking(Box::new(move || {
            finish(&keyspace);
            drop(turn);
        }));
    }
}
