//! Follows one shard of the source: its snapshot, then its stream, over any number of connections.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use mortise_client::{Address, Stream};
use mortise_persistence::rdb::Header;
use mortise_resp::{Batch, Limits, RequestParser, parse_integer};
use mortise_slot_map::{SlotSet, key_slot};
use tokio::io::WriteHalf;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::Shared;
use super::applier::Applier;
use super::ledger::Ledger;
use crate::keys::{Arriving, Keys};
use crate::layout::Shard;
use crate::psync::{Body, Feed, Position, Start, say};
use crate::router::{PATIENCE, RETRY_PAUSE, Router, is_refusal};
use crate::wire::{LONG_SILENCE, Wire};

const ACK_PERIOD: Duration = Duration::from_millis(250);
const ROUND_COMMANDS: usize = 16_384;
/// A source that drops a slow follower would do so every time.
const MAX_COPIES_IN_A_ROW: u32 = 3;

/// Marks a failure of the source that another connection may cure.
#[derive(Debug)]
pub struct Broken;

impl fmt::Display for Broken {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("the link to the source broke")
    }
}

pub struct Link {
    pub slots: SlotSet,
    pub master: watch::Sender<Address>,
    /// How far the target has the stream, but for stale keys. `None` until it has the snapshot.
    position: RefCell<Option<Position>>,
    /// The last position at which no key was stale.
    settled: RefCell<Option<Position>>,
    copied: Cell<u64>,
    /// How many snapshots it has begun since it was last caught up.
    copies: Cell<u32>,
    failing_since: Cell<Option<Instant>>,
}

pub fn keys_copied(links: &[Link]) -> u64 {
    links.iter().map(|link| link.copied.get()).sum()
}

impl Link {
    pub fn new(Shard { master, slots }: &Shard) -> Self {
        let (position, settled, copied, copies, failing_since) = Default::default();
        let (slots, master) = (slots.clone(), watch::Sender::new(master.clone()));
        Self { slots, master, position, settled, copied, copies, failing_since }
    }

    pub fn is_copying(&self) -> bool {
        self.position.borrow().is_none()
    }

    /// How many bytes of the stream up to `end` the target lacks, if that is known.
    pub fn lag(&self, end: &Position) -> Option<u64> {
        let settled = self.settled.borrow();
        let lag = end.offset.saturating_sub(settled.as_ref().filter(|it| it.id == end.id)?.offset);
        if lag == 0 {
            self.copies.set(0);
        }
        Some(lag)
    }

    pub async fn run(&self, shared: &Shared<'_>) -> Result<Infallible> {
        let (mut applier, mut masters) = (Applier::new(shared, self), self.master.subscribe());
        let mut has_written = false;
        loop {
            let master = masters.borrow_and_update().clone();
            let Err(failure) = self.follow(&master, shared, &mut applier, &mut has_written).await;
            let since = self.failing_since.get();
            let is_passing = failure.is::<Broken>() && !is_refusal(&failure);
            if !is_passing || since.is_some_and(|since| since.elapsed() > PATIENCE) {
                return Err(failure.context(format!("cannot follow {master}")));
            }
            if since.is_none() {
                self.failing_since.set(Some(Instant::now()));
                shared.progress.note(format!("Reconnecting to {master}: {failure:#}"));
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    async fn follow(
        &self,
        master: &Address,
        shared: &Shared<'_>,
        applier: &mut Applier<'_>,
        has_written: &mut bool,
    ) -> Result<Infallible> {
        let after = self.position.borrow().clone();
        let connect = async {
            Feed::follow(Wire::open(master, &shared.options).await?, after.as_ref()).await
        };
        let (mut feed, writer, start) = connect.await.context(Broken)?;
        let follow = async {
            let position = match (start, after) {
                (Start::Continue(id), Some(mut position)) => {
                    if let Some(id) = id.filter(|id| *id != position.id) {
                        position.id = id;
                        applier.ledger.doubt_fetched();
                    }
                    shared.progress.note(format!("Resumed from {master} without a gap."));
                    position
                }
                (Start::Snapshot(position), _) => {
                    self.start_over(master, shared, applier, has_written).await?;
                    let body = feed.body().await.context(Broken)?;
                    let header = self.copy(&mut feed, body, master, &mut applier.target).await?;
                    applier.database =
                        header.get("repl-stream-db").and_then(parse_integer).unwrap_or(0);
                    shared.libraries_changed.set(true);
                    position
                }
                (Start::Continue(_), None) => unreachable!("only a position can be continued"),
            };
            self.stream(feed, position, master, shared, applier).await
        };
        tokio::select! {
            failure = follow => failure,
            never = self.acknowledge(writer) => match never {},
        }
    }

    async fn start_over(
        &self,
        master: &Address,
        shared: &Shared<'_>,
        applier: &mut Applier<'_>,
        has_written: &mut bool,
    ) -> Result<()> {
        self.position.take();
        self.settled.take();
        self.failing_since.set(None);
        self.copied.set(0);
        self.copies.update(|copies| copies + 1);
        ensure!(
            self.copies.get() <= MAX_COPIES_IN_A_ROW,
            "it was copied {MAX_COPIES_IN_A_ROW} times without catching up; raise its \
             client-output-buffer-limit for replicas and its repl-backlog-size"
        );
        if std::mem::replace(has_written, true) {
            shared.progress.note(format!("{master} cannot resume, so its keys are copied again."));
            shared.writes.update(|count| count + 1);
            applier.clear("must be copied again").await?;
        }
        applier.ledger = Ledger::default();
        Ok(())
    }

    pub async fn copy(
        &self,
        feed: &mut Feed,
        mut body: Body,
        master: &Address,
        target: &mut Router,
    ) -> Result<Header> {
        let (pieces, arriving) = Arriving::new();
        let mut keys = Keys::read(arriving, format!("the snapshot of {master}"));
        let receive = async move {
            while let Some(piece) = feed.piece(&mut body).await?
                && pieces.send(piece).await.is_ok()
            {}
            anyhow::Ok(())
        };
        // A write that is under way must end, so a broken link is reported only after it.
        let store = async {
            while let Some(mut entries) = keys.next().await {
                entries.retain(|entry| self.slots.contains(key_slot(entry.key())));
                target.put(&entries).await?;
                self.copied.update(|copied| copied + entries.len() as u64);
            }
            anyhow::Ok(())
        };
        let (received, ()) = tokio::try_join!(async { Ok(receive.await) }, store)?;
        received.context(Broken)?;
        keys.finish().await
    }

    async fn stream(
        &self,
        mut feed: Feed,
        mut position: Position,
        master: &Address,
        shared: &Shared<'_>,
        applier: &mut Applier<'_>,
    ) -> Result<Infallible> {
        let (mut parser, mut batch) = (RequestParser::default(), Batch::default());
        let (mut source, mut masters) = (Source::new(master, shared), self.master.subscribe());
        loop {
            self.position.replace(Some(position.clone()));
            if applier.ledger.has_stale_keys() {
                applier.fetch_stale(source.wire().await?, &position.id).await?;
            }
            applier.ledger.reach(position.offset);
            self.settled.replace(Some(position.clone()));
            self.failing_since.set(None);
            parser
                .parse(&feed.input, &Limits::NONE, ROUND_COMMANDS, &mut batch)
                .context("its stream is not RESP")?;
            if batch.is_empty() {
                tokio::select! {
                    biased;
                    _ = masters.wait_for(|now| now != master) => Err(anyhow!("the shard has a new master")),
                    read = feed.read_more() => read,
                }
                .context(Broken)?;
                continue;
            }
            let end_of = |count| position.offset + batch.input_len(count) as u64;
            let command = |place| (batch.args(place, &feed.input), end_of(place + 1));
            let commands: Vec<_> = (0..batch.len()).map(command).collect();
            let count = applier.apply(&commands, &mut source).await?;
            position.offset = end_of(count);
            if count < batch.len() {
                self.position.replace(Some(position));
                return Err(anyhow!("it did not answer").context(Broken));
            }
            feed.input.drain(..batch.input_len(count));
        }
    }

    /// After a snapshot without a length, the stream starts only once this has acknowledged it.
    async fn acknowledge(&self, mut writer: WriteHalf<Stream>) -> Infallible {
        loop {
            let offset = self.position.borrow().as_ref().map(|it| it.offset.to_string());
            // Reading finds a broken link, at a moment when no write is under way.
            match offset {
                Some(offset) => say(&mut writer, &["REPLCONF", "ACK", &offset]).await.ok(),
                None => say(&mut writer, &[]).await.ok(),
            };
            sleep(ACK_PERIOD).await;
        }
    }
}

/// A second connection to a link's master, for questions.
pub struct Source<'a> {
    master: &'a Address,
    options: &'a mortise_client::Options,
    last: Option<(Wire, Instant)>,
}

impl<'a> Source<'a> {
    fn new(master: &'a Address, shared: &'a Shared) -> Self {
        Self { master, options: &shared.options, last: None }
    }

    /// One that has been idle is replaced, since the server may have closed it.
    pub async fn wire(&mut self) -> Result<&mut Wire> {
        let mut wire = match self.last.take() {
            Some((wire, used_at)) if used_at.elapsed() < Duration::from_secs(1) => wire,
            _ => Wire::open(self.master, self.options).await.context(Broken)?,
        };
        wire.silence = LONG_SILENCE;
        Ok(&mut self.last.insert((wire, Instant::now())).0)
    }
}
