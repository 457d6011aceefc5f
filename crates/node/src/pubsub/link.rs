//! The sending end of a link to one node.

use std::io::{self, IoSlice};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use mortise_slot_map::NodeId;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::IDLE_TIME;
use super::load::{Load, Pressure, Share};
use crate::cluster::{Connection, Peers};

/// How long a link may stay stuck after publishers have stopped waiting for it.
const GRACE: Duration = Duration::from_secs(5);
const RECONNECT_PAUSE: Duration = Duration::from_millis(250);
/// As many as one system call takes.
const ENTRIES_PER_WRITE: usize = 1024;

type Entry = (Bytes, Share);

/// Once it is dropped, what is queued gets one last try.
pub struct Link {
    load: Arc<Load>,
    entries: mpsc::UnboundedSender<Entry>,
}

impl Link {
    pub fn to(node: NodeId, peers: &Peers, pressure: &Arc<Pressure>) -> Self {
        let (load, (entries, queue)) = (Load::new(pressure), mpsc::unbounded_channel());
        let sender =
            Sender { node, peers: peers.clone(), load: load.clone(), queue, batch: vec![] };
        tokio::spawn(sender.run());
        Self { load, entries }
    }

    pub fn send(&self, messages: &Bytes) {
        if let Some(share) = self.load.admit(messages.len()) {
            let sent = self.entries.send((messages.clone(), share));
            assert!(sent.is_ok(), "the sender runs for as long as its link");
        }
    }
}

struct Sender {
    node: NodeId,
    peers: Peers,
    load: Arc<Load>,
    queue: mpsc::UnboundedReceiver<Entry>,
    /// Taken from the queue, and not yet written in full.
    batch: Vec<Entry>,
}

impl Sender {
    async fn run(mut self) {
        let mut is_reported = false;
        while self.queue.recv_many(&mut self.batch, ENTRIES_PER_WRITE).await > 0 {
            let Err(error) = self.connect_and_send(&mut is_reported).await else { continue };
            self.load.set_failing(true);
            if !std::mem::replace(&mut is_reported, true) {
                tracing::warn!(node = %self.node, %error, "dropping published messages for a node");
            }
            let queued = std::iter::from_fn(|| self.queue.try_recv().ok());
            let lost = self.batch.drain(..).chain(queued).map(|(messages, _)| messages.len());
            self.load.count_dropped(lost.sum());
            sleep(RECONNECT_PAUSE).await;
        }
    }

    /// Returns when the link is no longer needed, or was closed with nothing on its way.
    async fn connect_and_send(&mut self, is_reported: &mut bool) -> io::Result<()> {
        let mut connection = self.patiently(self.peers.call_for_messages(self.node)).await?;
        *is_reported = false;
        loop {
            self.write_batch(&mut connection).await?;
            let more = self.queue.recv_many(&mut self.batch, ENTRIES_PER_WRITE);
            tokio::select! {
                biased;
                // The other end sends nothing, so it has gone. It may be back by the next message.
                _ = connection.read_u8() => return Ok(()),
                taken = timeout(IDLE_TIME, more) => if !matches!(taken, Ok(1..)) {
                    return Ok(());
                },
            }
        }
    }

    /// The deadline is for each write, so a message of any size gets through a link that keeps moving.
    async fn write_batch(&mut self, connection: &mut Connection) -> io::Result<()> {
        let mut slices: Vec<_> = self.batch.iter().map(|(bytes, _)| IoSlice::new(bytes)).collect();
        let mut unsent = &mut slices[..];
        while !unsent.is_empty() {
            match self.patiently(connection.write_vectored(unsent)).await? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                written => IoSlice::advance_slices(&mut unsent, written),
            }
        }
        self.patiently(connection.flush()).await?;
        self.batch.clear();
        Ok(())
    }

    async fn patiently<T>(&self, step: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        let mut step = pin!(step);
        let outcome = match timeout(self.peers.node_timeout(), &mut step).await {
            Ok(outcome) => outcome,
            Err(_) => {
                self.load.set_failing(true);
                timeout(GRACE, step).await?
            }
        };
        outcome.inspect(|_| self.load.set_failing(false))
    }
}
