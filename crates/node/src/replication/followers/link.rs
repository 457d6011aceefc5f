//! What one follower is sent: a snapshot, then the stream for as long as it can be translated.

use std::convert::Infallible;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use mortise_commands::replication::LinkState;
use mortise_commands::{Duty, Error, Journal, Verdict};
use mortise_replication::ReplicationId;
use mortise_resp::Replies;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::Follower;
use super::snapshot::{PASSING, Snapshot};
use crate::data::Tap;
use crate::replication::{Replicator, TICK};

/// A follower gives up on a master that is silent for a minute, and likewise.
const PATIENCE: Duration = Duration::from_secs(60);
const NEWLINE_PERIOD: Duration = Duration::from_secs(1);
/// A follower that is refused asks again at once, and each attempt costs a snapshot.
const REFUSAL_DELAY: Duration = Duration::from_millis(900);
const PING_PERIOD: Duration = Duration::from_secs(10);
const PING: &[u8] = b"*1\r\n$4\r\nPING\r\n";
/// How often a link that has nothing to do checks that it should go on.
const CHECK_PERIOD: Duration = Duration::from_millis(250);
/// Commits gather for this long, so that a follower costs the writers few wake-ups.
const GATHER_TIME: Duration = Duration::from_millis(1);
const PIECE_BYTES: usize = 256 << 10;

struct Link {
    replicator: Arc<Replicator>,
    follower: Arc<Follower>,
    pieces: mpsc::Sender<Bytes>,
    /// The link lasts no longer than this.
    duty: Arc<Duty>,
    tap: Option<Tap>,
}

pub(super) async fn run(
    replicator: Arc<Replicator>,
    follower: Arc<Follower>,
    pieces: mpsc::Sender<Bytes>,
) {
    let client = follower.client.clone();
    let preparing = async {
        let duty = replicator.duty_to_follower(follower.introduction).await?;
        let mut link = Link { replicator, follower, pieces: pieces.clone(), duty, tap: None };
        let error = match link.make_snapshot().await {
            Ok(snapshot) => return Ok((link, snapshot)),
            Err(error) => error,
        };
        drop(link);
        tracing::warn!(follower = %client.address, %error, "cannot sync a follower");
        sleep(REFUSAL_DELAY).await;
        let code = if error.kind() == PASSING { "NOMASTERLINK" } else { "ERR" };
        Err(Error::new(format!("{code} cannot sync: {error}")))
    };
    let prepared = tokio::select! {
        prepared = preparing => prepared,
        () = keep_alive(&pieces) => return,
    };
    match prepared {
        Ok((mut link, snapshot)) => {
            if let Err(error) = link.send_all(snapshot).await {
                tracing::warn!(follower = %client.address, %error, "ended the link to a follower");
                client.disconnect();
            }
        }
        Err(refusal) => {
            let mut reply = Replies::default();
            reply.error(refusal.message());
            let reply = reply.chunks().collect::<Vec<_>>().concat();
            timeout(PATIENCE, pieces.send(reply.into())).await.ok();
        }
    }
}

impl Link {
    /// Returns once all that the snapshot shows is committed.
    async fn make_snapshot(&mut self) -> io::Result<Snapshot> {
        let (replicator, introduction) = (self.replicator.clone(), self.follower.introduction);
        let (data, duty) = (replicator.data.clone(), self.duty.clone());
        let turn = data.snapshot_turn.clone().lock_owned().await;
        if !introduction.is_snapshot_only {
            self.tap = Some(data.tap(duty.gate.clone()).await);
        }
        let pieces = self.pieces.clone();
        let write = move || {
            let _turn = turn;
            replicator.write_for_follower(introduction, &duty, || !pieces.is_closed())
        };
        let snapshot = data.machine.blocking(write).await?;
        data.stream.flush();
        let deadline = self.replicator.deadline_for_failover();
        let why = loop {
            match self.duty.gate.judge(snapshot.offset, || self.replicator.now()) {
                Verdict::Release => return Ok(snapshot),
                Verdict::Never => break "the node is no longer a master",
                _ if self.replicator.now() > deadline => break "the node cannot commit its writes",
                Verdict::AwaitCommit | Verdict::AwaitLease => sleep(TICK).await,
            }
        };
        Err(io::Error::new(PASSING, why))
    }

    async fn send_all(&mut self, snapshot: Snapshot) -> io::Result<()> {
        let Snapshot { file, offset, .. } = &snapshot;
        let machine = self.replicator.data.machine.clone();
        if let Some(tap) = &mut self.tap {
            while tap.position() < *offset {
                tap.read(*offset)?;
            }
        }
        self.follower.progress.lock().position = *offset;
        self.follower.progress.lock().state = LinkState::Syncing;
        if self.follower.introduction.counts_offsets {
            let id = ReplicationId(machine.random_id());
            self.send(format!("+FULLRESYNC {id} 0\r\n").into()).await?;
        }
        self.send(format!("${}\r\n", file.length).into()).await?;
        let mut position = 0;
        while position < file.length {
            let file = file.clone();
            let piece = machine.blocking(move || file.piece_at(position)).await?;
            position += piece.len() as u64;
            self.send(piece).await?;
        }
        if self.follower.introduction.is_snapshot_only {
            return Ok(());
        }
        let Err(error) = self.send_stream(snapshot).await;
        Err(error)
    }

    async fn send_stream(&mut self, snapshot: Snapshot) -> io::Result<Infallible> {
        let Snapshot { file, slots, mut translator, .. } = snapshot;
        let data = self.replicator.data.clone();
        data.machine.run_blocking(Box::new(move || drop(file)));
        let (mut progress, mut sent_at) = (data.stream.progress.subscribe(), self.replicator.now());
        loop {
            progress.mark_unchanged();
            let effects = self.read(self.duty.gate.committed())?;
            if self.replicator.owned_slots() != slots || self.pieces.is_closed() {
                let why =
                    if self.pieces.is_closed() { "it left" } else { "the slots have changed" };
                return Err(io::Error::other(why));
            }
            let (length, is_idle) = (effects.len() as u64, effects.is_empty());
            let mut commands = Bytes::new();
            if !is_idle {
                let translate = move || (translator.translate(&effects), translator);
                let translated;
                (translated, translator) = data.machine.blocking(translate).await;
                commands = translated.map_err(io::Error::other)?.into();
            }
            if commands.is_empty() && self.replicator.now() >= sent_at + PING_PERIOD {
                commands = PING.into();
            }
            {
                let mut progress = self.follower.progress.lock();
                progress.position += length;
                progress.sent += commands.len() as u64;
            }
            while !commands.is_empty() {
                self.send(commands.split_to(commands.len().min(PIECE_BYTES))).await?;
                sent_at = self.replicator.now();
            }
            if is_idle {
                timeout(CHECK_PERIOD, progress.changed()).await.ok();
                sleep(GATHER_TIME).await;
            }
        }
    }

    /// Fails if the term has ended, or the follower is too far behind.
    fn read(&mut self, limit: u64) -> io::Result<Bytes> {
        self.tap.as_mut().map_or(Ok(Bytes::new()), |tap| tap.read(limit))
    }

    async fn send(&mut self, piece: Bytes) -> io::Result<()> {
        let (pieces, since) = (self.pieces.clone(), self.replicator.now());
        self.replicator.sent_bytes.fetch_add(piece.len() as u64, Relaxed);
        let mut sending = pin!(pieces.send(piece));
        loop {
            if let Ok(sent) = timeout(CHECK_PERIOD, &mut sending).await {
                return sent.map_err(|_| io::Error::other("it left"));
            }
            self.read(0)?;
            let heard_at = self.follower.progress.lock().heard_at;
            if self.replicator.now() > since.max(heard_at) + PATIENCE {
                return Err(io::Error::other("it has stopped reading"));
            }
        }
    }
}

/// Sends the empty lines that a follower skips while it waits. Returns when it has left.
async fn keep_alive(pieces: &mpsc::Sender<Bytes>) {
    while timeout(NEWLINE_PERIOD, pieces.closed()).await.is_err() {
        pieces.try_send(Bytes::from_static(b"\n")).ok();
    }
}
