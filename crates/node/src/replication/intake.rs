//! The replica's end of a link: it logs what comes, applies what is committed, and acknowledges.

use std::convert::Infallible;
use std::io::{self, Write};
use std::pin::pin;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use mortise_commands::replication::{FailoverMode, LinkState};
use mortise_commands::{Admission, Journal, Replayer};
use mortise_replication::{Ack, LEASE_PROMISE, Order, PING_PERIOD};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc;
use tokio::task::yield_now;
use tokio::time::{sleep, timeout};

use super::spool::Spool;
use super::{Replicator, TICK, frames};
use crate::cluster::{Connection, wire};

type Orders = mpsc::Receiver<(Order, Vec<u8>)>;

#[derive(Clone, Copy, Default)]
struct Heard {
    leased_from: Option<Duration>,
    sync_through: u64,
    /// Set once the replica has a copy of the master's data: a log that reaches this offset has every
    /// write that was committed without this link.
    complete_at: Option<u64>,
}

struct Intake<'a> {
    replicator: &'a Replicator,
    heard: Mutex<Heard>,
}

impl Replicator {
    /// Follows a link from where the master's stream ended when it opened, or from a snapshot if that is
    /// `None`. Returns the epoch from which the master yields, if it does.
    pub(super) async fn take_in(
        &self,
        link: Connection,
        master_end: Option<u64>,
    ) -> io::Result<u64> {
        let intake = Intake {
            replicator: self,
            heard: Mutex::new(Heard { complete_at: master_end, ..Heard::default() }),
        };
        let ((mut reader, mut writer), (sender, mut orders)) =
            (tokio::io::split(link), mpsc::channel(4));
        let receiving = async move |intake: &Intake| {
            let Err(error) = intake.receive(&mut reader, sender).await;
            tracing::info!(%error, "lost the link to the master");
            // What has arrived is still to be dealt with.
            std::future::pending::<Infallible>().await
        };
        tokio::select! {
            biased;
            never = receiving(&intake) => match never {},
            Err(error) = intake.acknowledge(&mut writer) => Err(error),
            ended = intake.obey(&mut orders, master_end.is_none()) => ended,
        }
    }
}

fn unexpected() -> io::Error {
    io::Error::other("the link has ended, or broke the protocol")
}

impl Intake<'_> {
    /// Grants leases itself, so that they do not wait behind the disk.
    async fn receive(
        &self,
        reader: &mut (impl AsyncRead + Unpin),
        orders: mpsc::Sender<(Order, Vec<u8>)>,
    ) -> io::Result<Infallible> {
        let replicator = self.replicator;
        loop {
            let patience = replicator.link_patience();
            let order = frames::receive(reader, patience).await?;
            let length = match order {
                Order::Stream { length, .. } | Order::Snapshot { length } => length,
                Order::Ping { sent_at, sync_through, .. } => {
                    *replicator.promised_until.lock() = replicator.now() + LEASE_PROMISE;
                    let mut heard = self.heard.lock();
                    (heard.leased_from, heard.sync_through) = (Some(sent_at), sync_through);
                    replicator.data.stream.progress.send_replace(());
                    0
                }
                _ => 0,
            };
            let payload = frames::receive_payload(reader, length, patience).await?;
            replicator.received_bytes.fetch_add(length, Relaxed);
            orders.send((order, payload)).await.map_err(|_| unexpected())?;
        }
    }

    async fn acknowledge(&self, writer: &mut (impl AsyncWrite + Unpin)) -> io::Result<Infallible> {
        let (mut progress, mut last) = (self.replicator.data.stream.progress.subscribe(), None);
        loop {
            progress.mark_unchanged();
            let ack = self.ack();
            if last.replace(ack) != Some(ack) {
                wire::send(writer, &ack).await?;
            }
            if timeout(PING_PERIOD * 2, progress.changed()).await.is_err() {
                last = None;
            }
        }
    }

    fn ack(&self) -> Ack {
        let (data, heard) = (&self.replicator.data, *self.heard.lock());
        let Some(complete_at) = heard.complete_at else {
            return Ack { leased_from: heard.leased_from, ..Ack::default() };
        };
        let log = data.stream.log();
        let (logged, fsynced) = (log.committed(), data.fsynced().unwrap_or(0));
        if logged >= complete_at && !data.is_intact() {
            data.confirm_intact();
        }
        if log.is_on() && fsynced < heard.sync_through {
            log.request_sync();
        }
        Ack {
            logged,
            fsynced,
            applied: data.applied(),
            leased_from: heard.leased_from,
            intact: data.is_intact(),
            wants_handover: self.replicator.wish() == Some(FailoverMode::Planned),
        }
    }

    async fn obey(&self, orders: &mut Orders, needs_copy: bool) -> io::Result<u64> {
        let mut replayer = Replayer::default();
        if needs_copy {
            *self.replicator.link_state.lock() = LinkState::Syncing;
            self.copy(orders, &mut replayer).await?;
        }
        *self.replicator.link_state.lock() = LinkState::Online;
        loop {
            match orders.recv().await.ok_or_else(unexpected)? {
                (Order::Stream { committed, .. }, batches) => {
                    self.append(&batches).await;
                    self.apply(&mut replayer, committed).await;
                }
                (Order::Ping { committed, .. }, _) => {
                    self.apply(&mut replayer, committed).await;
                    self.replicator.data.stream.progress.send_replace(());
                }
                (Order::Yield { epoch }, _) => return Ok(epoch),
                _ => return Err(unexpected()),
            }
        }
    }

    /// A replica whose disk is slow or full falls behind, and its master goes on without it.
    async fn append(&self, batches: &[u8]) {
        let stream = &self.replicator.data.stream;
        while stream.admit_from_master(batches.len()) != Admission::Open {
            stream.next_change().await;
        }
        stream.append(batches);
        stream.flush();
    }

    async fn apply(&self, replayer: &mut Replayer, committed: u64) {
        let (replicator, data) = (self.replicator, &self.replicator.data);
        while data.apply(replayer, committed) {
            yield_now().await;
        }
        if data.applied() <= committed && !replicator.readable.swap(true, SeqCst) {
            data.admit_readers();
        }
    }

    /// Takes a full copy. The old data stays until the new is whole.
    async fn copy(&self, orders: &mut Orders, replayer: &mut Replayer) -> io::Result<()> {
        let (replicator, data) = (self.replicator, &self.replicator.data);
        let mut spooled = Spooled { spool: Spool::create(&*replicator.disk)?, committed: 0 };
        let Order::SnapshotStart { offset, .. } = spooled.next(orders).await?.0 else {
            return Err(unexpected());
        };
        let turn = data.claim_snapshot_turn().await;
        let opener = data.clone();
        let mut file = data
            .machine
            .blocking(move || opener.storage().begin_snapshot())
            .await
            .map_err(io::Error::other)?;
        loop {
            file = match spooled.next(orders).await? {
                (Order::Snapshot { .. }, piece) => {
                    data.machine.blocking(move || file.write_all(&piece).map(|()| file)).await?
                }
                (Order::SnapshotEnd, _) => break,
                _ => return Err(unexpected()),
            };
        }
        replicator.readable.store(false, SeqCst);
        let mut installing = pin!(data.install(file, offset, turn));
        loop {
            tokio::select! {
                biased;
                installed = &mut installing => break installed.map_err(io::Error::other)?,
                // It only ends if the link does, and the snapshot is worth having even then.
                _ = spooled.next(orders) => sleep(TICK).await,
            }
        }
        tracing::info!(
            offset,
            keys = data.keyspace.key_count(),
            "loaded a full copy from the master"
        );
        self.heard.lock().complete_at = Some(offset);
        while let Some(batches) = spooled.spool.pop()? {
            self.append(&batches).await;
            self.apply(replayer, spooled.committed).await;
            yield_now().await;
        }
        Ok(())
    }
}

struct Spooled {
    spool: Spool,
    committed: u64,
}

impl Spooled {
    /// Sets the stream aside, and returns the next order about anything else. Safe to cancel.
    async fn next(&mut self, orders: &mut Orders) -> io::Result<(Order, Vec<u8>)> {
        loop {
            match orders.recv().await.ok_or_else(unexpected)? {
                (Order::Stream { committed, .. }, batches) => {
                    // What is spooled stays whole, and the link ends.
                    self.spool.push(&batches).inspect_err(|_| orders.close())?;
                    self.committed = committed;
                }
                (Order::Ping { committed, .. }, _) => self.committed = committed,
                other => return Ok(other),
            }
        }
    }
}
