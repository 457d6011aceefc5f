//! The master's end of a link: the stream, a snapshot if need be, and pings out; acknowledgements in.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use bytes::Bytes;
use mortise_commands::Journal;
use mortise_persistence::OFFSET_AUX;
use mortise_persistence::rdb::Writer;
use mortise_replication::{Answer, Order, PING_PERIOD, Standing};
use mortise_slot_map::NodeId;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::master::{Link, Term};
use super::{Replicator, TICK, frames};
use crate::cluster::{Caller, wire};
use crate::data::Dataset;

/// How soon a replica hears of a commit when there is no more stream to carry the news.
const COMMIT_NEWS_DELAY: Duration = Duration::from_millis(5);

const VEC_TAKES_ALL: &str = "a Vec takes every write";

/// Keeps a link in its term's list for as long as it lives.
struct Feed {
    node: NodeId,
    number: u64,
    term: Arc<Term>,
    replicator: Arc<Replicator>,
}

/// What a sender has told its replica.
#[derive(Default)]
struct Told {
    committed: u64,
    sync_through: u64,
    pinged_at: Option<Duration>,
}

type SnapshotOrders = mpsc::Receiver<(Order, Bytes)>;

impl Replicator {
    pub(super) async fn feed(self: Arc<Self>, term: Arc<Term>, caller: Caller, number: u64) {
        let node = caller.node;
        term.links.lock().insert(node, Link { number, heard_at: self.now(), ..Link::default() });
        term.quorum.lock().link_opened(node);
        let feed = Arc::new(Feed { node, number, term, replicator: self });
        let Err(error) = feed.run(caller).await;
        tracing::info!(replica = %node, %error, "lost the link to a replica");
    }
}

impl Feed {
    async fn run(self: &Arc<Self>, mut caller: Caller) -> io::Result<Infallible> {
        let answer = self.answer(&caller.psync.standing);
        let snapshot = matches!(answer, Answer::FullSync).then(|| self.start_snapshot());
        caller.answer(answer).await?;
        let (mut reader, mut writer) = tokio::io::split(caller.connection);
        tokio::select! {
            biased;
            ended = self.receive(&mut reader) => ended,
            ended = self.send(&mut writer, snapshot) => ended,
        }
    }

    fn answer(&self, standing: &Standing) -> Answer {
        let (replicator, lineage) = (&self.replicator, self.replicator.data.lineage());
        let backlog = replicator.data.stream.backlog();
        let range = backlog.as_ref().map_or(0..0, |backlog| backlog.range());
        if let Some(offset) = standing.resume_point(&lineage, range.clone()) {
            self.edit_link(|link| link.sent = Some(offset));
            replicator.partial_syncs.fetch_add(1, Relaxed);
            tracing::info!(replica = %self.node, behind = range.end - offset, "a replica resumes");
            return Answer::Continue { offset, end: range.end, lineage };
        }
        let has_history =
            lineage.common_prefix(range.end, &standing.lineage, standing.end).is_some();
        replicator.refused_partial_syncs.fetch_add(has_history.into(), Relaxed);
        replicator.full_syncs.fetch_add(1, Relaxed);
        tracing::info!(replica = %self.node, has_history, "a replica needs a full copy");
        Answer::FullSync
    }

    /// Returns `None` if a newer link has taken this one's place.
    fn edit_link<T>(&self, edit: impl FnOnce(&mut Link) -> T) -> Option<T> {
        let mut links = self.term.links.lock();
        let edited = edit(links.get_mut(&self.node).filter(|link| link.number == self.number)?);
        self.keep_needed(links.values());
        Some(edited)
    }

    fn keep_needed<'a>(&self, links: impl Iterator<Item = &'a Link>) {
        // After its term, the backlog is kept for another purpose.
        if !self.term.gate.is_closed() {
            let needed_from = links.filter_map(|link| link.sent).min().unwrap_or(u64::MAX);
            self.replicator.data.stream.set_needed_from(needed_from);
        }
    }

    async fn receive(&self, reader: &mut (impl AsyncRead + Unpin)) -> io::Result<Infallible> {
        let replicator = &self.replicator;
        loop {
            let ack = frames::receive(reader, replicator.link_patience()).await?;
            let (now, end) = (replicator.now(), replicator.data.stream.end());
            self.edit_link(|link| (link.ack, link.heard_at) = (ack, now))
                .ok_or(io::ErrorKind::ConnectionAborted)?;
            self.term.quorum.lock().acknowledge(self.node, &ack, end, now);
            replicator.enforce(&self.term);
        }
    }

    async fn send(
        &self,
        writer: &mut (impl AsyncWrite + Unpin),
        mut snapshot: Option<SnapshotOrders>,
    ) -> io::Result<Infallible> {
        let stream = &self.replicator.data.stream;
        let (mut news, mut told) = (stream.news.subscribe(), Told::default());
        let mut sent = self.edit_link(|link| link.sent).flatten().filter(|_| snapshot.is_none());
        loop {
            news.mark_unchanged();
            let heir = *self.term.heir.lock();
            if let Some((heir, epoch)) = heir {
                if heir == self.node {
                    wire::send(writer, &Order::Yield { epoch }).await?;
                }
                return std::future::pending().await;
            }
            let mut pause = self.time_to_ping(&told, sent);
            if pause.is_zero() {
                wire::send(writer, &self.ping(&mut told)).await?;
                pause = self.time_to_ping(&told, sent);
            }
            if let Some(sent) = &mut sent {
                let bytes = stream.read(*sent);
                let bytes =
                    bytes.ok_or_else(|| io::Error::other("the stream has left the backlog"))?;
                if !bytes.is_empty() {
                    let (length, committed) = (bytes.len() as u64, self.term.gate.committed());
                    self.replicator.sent_bytes.fetch_add(length, Relaxed);
                    frames::send(writer, &Order::Stream { length, committed }, bytes).await?;
                    (*sent, told.committed) = (*sent + length, committed);
                    self.edit_link(|link| link.sent = Some(*sent));
                    news.mark_changed();
                }
            }
            let next_order = async { Some(snapshot.as_mut()?.recv().await) };
            tokio::select! {
                biased;
                Some(next) = next_order => {
                    let (order, payload) = next.ok_or_else(|| io::Error::other("the snapshot was given up"))?;
                    match order {
                        Order::SnapshotStart { offset, .. } => sent = Some(offset),
                        Order::SnapshotEnd => snapshot = None,
                        _ => {}
                    }
                    self.replicator.sent_bytes.fetch_add(payload.len() as u64, Relaxed);
                    frames::send(writer, &order, payload).await?;
                }
                _ = news.changed() => {}
                () = sleep(pause) => {}
            }
        }
    }

    fn time_to_ping(&self, told: &Told, sent: Option<u64>) -> Duration {
        let (term, now) = (&self.term, self.replicator.now());
        let is_awaited = told.committed < term.apply_through.load(SeqCst)
            && told.committed < term.gate.committed();
        let period = if is_awaited || told.sync_through < term.sync_through.load(SeqCst) {
            Duration::ZERO
        } else if sent.is_some_and(|sent| told.committed < sent) {
            COMMIT_NEWS_DELAY
        } else {
            PING_PERIOD
        };
        told.pinged_at.map_or(Duration::ZERO, |at| (at + period).saturating_sub(now))
    }

    fn ping(&self, told: &mut Told) -> Order {
        let (sent_at, committed) = (self.replicator.now(), self.term.gate.committed());
        let sync_through = self.term.sync_through.load(SeqCst);
        *told = Told { committed, sync_through, pinged_at: Some(sent_at) };
        Order::Ping { sent_at, committed, sync_through }
    }

    /// The snapshot has a thread of its own, as its cut and its walk wait for any script in their way.
    fn start_snapshot(self: &Arc<Self>) -> SnapshotOrders {
        let (orders, receiver) = mpsc::channel(2);
        let (feed, data) = (Arc::downgrade(self), self.replicator.data.clone());
        self.replicator.data.machine.spawn_aside(Box::pin(async move {
            let _turn = tokio::select! {
                biased;
                () = orders.closed() => return,
                turn = data.snapshot_turn.lock() => turn,
            };
            let dump = data.dump(|offset| {
                feed.upgrade().and_then(|feed| feed.edit_link(|link| link.sent = Some(offset)));
            });
            let (offset, lineage) = (dump.offset, dump.lineage.clone());
            let header = dump.header(data.machine.unix_ms()).with(OFFSET_AUX, offset);
            let mut outlet = Outlet { orders: Some(orders), data: &data };
            outlet.send(Order::SnapshotStart { offset, lineage }, Bytes::new()).await;
            let mut file = Writer::new(Vec::new(), &header).expect(VEC_TAKES_ALL);
            for piece in dump {
                // A huge value goes in slices, so that pings get through between them.
                for slice in piece.chunks(1 << 20) {
                    if outlet.orders.is_some() {
                        file.write(slice).expect(VEC_TAKES_ALL);
                        outlet.send_piece(std::mem::take(file.sink_mut())).await;
                    }
                }
                tokio::task::yield_now().await;
            }
            outlet.send_piece(file.finish().expect(VEC_TAKES_ALL)).await;
            outlet.send(Order::SnapshotEnd, Bytes::new()).await;
        }));
        receiver
    }
}

/// Where a snapshot's task leaves its orders for the link.
struct Outlet<'a> {
    /// `None` once the snapshot has been given up.
    orders: Option<mpsc::Sender<(Order, Bytes)>>,
    data: &'a Dataset,
}

impl Outlet<'_> {
    /// Gives up if the link has ended, or the turn is wanted: a slow replica must not keep this
    /// node from saving and stopping.
    async fn send(&mut self, order: Order, payload: Bytes) {
        while let Some(orders) = self.orders.as_ref().filter(|_| !self.data.is_turn_wanted()) {
            match timeout(TICK, orders.reserve()).await {
                Ok(Ok(place)) => return place.send((order, payload)),
                Ok(Err(_)) => break,
                Err(_) => {}
            }
        }
        self.orders = None;
    }

    async fn send_piece(&mut self, piece: Vec<u8>) {
        self.send(Order::Snapshot { length: piece.len() as u64 }, piece.into()).await;
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        let mut links = self.term.links.lock();
        links.retain(|_, link| link.number != self.number);
        self.keep_needed(links.values());
    }
}
