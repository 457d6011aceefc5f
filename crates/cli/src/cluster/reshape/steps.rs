//! Takes the steps of a plan. Each looks at the cluster as it is by then, so it can be tried again
//! and outlives a failover.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use mortise_client::{Address, Connection, Member};
use mortise_slot_map::{NodeId, SlotSet};
use tokio::time::sleep;

use super::inspect::Account;
use super::migration::{self, Export};
use super::plan::{Shape, Step};
use super::progress::{Progress, heading};
use crate::access::connect;
use crate::cluster::{POLL_INTERVAL, REPLY_TIMEOUT, change, eventually};

/// How often a move is begun before its failure is taken to be lasting.
const MOVE_ATTEMPTS: u32 = 5;
/// Enough for the failover that most failed moves are due to.
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// Lets clients read the map after a master's earlier moves, before its last takes it off the map.
const PAUSE_BEFORE_LAST_MOVE: Duration = Duration::from_millis(500);

pub struct Worker<'a> {
    /// As it was before the first step.
    shape: Shape,
    steps: &'a [Step],
    grace: Duration,
    progress: Progress,
    /// The master that was last told to move slots, until that move has ended.
    source: Option<NodeId>,
    views: Cell<usize>,
}

impl<'a> Worker<'a> {
    pub fn new(shape: Shape, steps: &'a [Step], grace: Duration) -> Self {
        Self { shape, steps, grace, progress: Progress::new(steps), source: None, views: 0.into() }
    }

    pub async fn run(&mut self) -> Result<()> {
        for (index, step) in self.steps.iter().enumerate() {
            let heading = heading(&self.shape, self.steps, index);
            self.progress.begin(step, &heading);
            let outcome = match *step {
                Step::Join(node) => self.join(node).await,
                Step::Promote(node) => self.promote(node).await,
                Step::Follow { node, master } => self.follow(node, master).await,
                Step::Move { ref slots, from, to } => {
                    let feeds =
                        |step: &Step| matches!(step, Step::Move { to: it, .. } if *it == to);
                    let is_new = self.shape.0[&self.shape.head(to)].slots.is_empty()
                        && !self.steps[..index].iter().any(feeds);
                    self.hand_over(slots, from, to, is_new).await
                }
                Step::Remove(node) => {
                    let is_live_leaver = |step: &Step| matches!(step, Step::Remove(id) if self.shape.0[id].is_reachable);
                    if self.steps.iter().position(is_live_leaver) == Some(index) {
                        self.wait_for_clients().await;
                    }
                    self.remove(node).await
                }
            };
            outcome.with_context(|| {
                format!("step {} failed; the same command resumes there", index + 1)
            })?;
        }
        Ok(())
    }

    /// Returns once the move under way has been rolled back, or was too far on for that.
    pub async fn cancel(&mut self) -> Result<()> {
        let Some(source) = self.source else { return Ok(()) };
        self.progress.say("Cancelling the move under way.");
        eventually("the move was not cancelled", async || {
            let mut connection = self.connect(source).await?;
            if migration::exports(&mut connection).await?.iter().any(Export::is_under_way) {
                connection.call(&["CLUSTER", "CANCELSLOTMIGRATIONS"]).await?;
                bail!("it is still under way");
            }
            Ok(())
        })
        .await
    }

    /// The nodes that the plan leaves in the cluster.
    pub fn into_members(mut self) -> Vec<Address> {
        self.steps.iter().for_each(|step| self.shape.apply(step));
        self.shape.0.into_values().map(|node| node.address).collect()
    }

    async fn join(&self, node: NodeId) -> Result<()> {
        let meet = eventually("no member answered", async || {
            let (mut host, members) = self.view().await?;
            let me = members.iter().find(|member| member.myself).context("its host has left")?;
            let bus = host.bus_address(me).await?;
            Ok(format!("MEET {} {} {}", bus.ip(), me.address.port, bus.port()))
        });
        let meet = meet.await?;
        change(&mut self.connect(node).await?, &meet).await?;
        eventually("it did not join", async || {
            let (_, members) = self.view().await?;
            let has_joined = members.iter().any(|member| member.id == node)
                && self.connect(node).await?.members().await?.len() > 1;
            ensure!(has_joined, "see its log");
            Ok(())
        })
        .await
    }

    async fn promote(&mut self, node: NodeId) -> Result<()> {
        self.await_sync(node).await?;
        eventually("the failover did not finish", async || {
            let mut connection = self.connect(node).await?;
            if connection.info("replication").await?.get("role") != Some("master") {
                change(&mut connection, "FAILOVER").await?;
                bail!("it is still a replica; see its log");
            }
            Ok(())
        })
        .await
    }

    async fn follow(&mut self, node: NodeId, master: NodeId) -> Result<()> {
        eventually("it did not change shards", async || {
            let mut connection = self.connect(node).await?;
            let members = connection.members().await?;
            let master = head(&members, master)?.id;
            if head(&members, node)?.id != master {
                change(&mut connection, &format!("REPLICATE {master}")).await?;
            }
            Ok(())
        })
        .await?;
        self.await_sync(node).await
    }

    /// A copy may take any time, for as long as the node and its master answer.
    async fn await_sync(&mut self, node: NodeId) -> Result<()> {
        loop {
            let info = eventually("it or its master did not answer", async || {
                let mut connection = self.connect(node).await?;
                Account::of(&head(&connection.members().await?, node)?.address).await?;
                Ok(connection.info("replication").await?)
            });
            let info = info.await?;
            if info.get("role") == Some("master") || info.get("in_sync") == Some("1") {
                return Ok(());
            }
            self.progress.status("waiting for it to be in sync".into());
            sleep(POLL_INTERVAL).await;
        }
    }

    /// Redisson finds a master only once it has a slot, looks every 5 s, and fails the commands that
    /// are redirected there meanwhile. So a new master gets a single slot first.
    async fn hand_over(
        &mut self,
        slots: &SlotSet,
        from: NodeId,
        to: NodeId,
        is_new: bool,
    ) -> Result<()> {
        if let Some(first) = slots.first().filter(|_| is_new && !self.grace.is_zero()) {
            self.move_slots(&(first..=first).into(), from, to).await?;
            self.wait_for_clients().await;
        }
        self.move_slots(slots, from, to).await
    }

    async fn wait_for_clients(&mut self) {
        if !self.grace.is_zero() {
            let time = humantime::format_duration(self.grace);
            self.progress.say(&format!("  Clients have {time} to learn the new map."));
            sleep(self.grace).await;
        }
    }

    async fn move_slots(&mut self, slots: &SlotSet, from: NodeId, to: NodeId) -> Result<()> {
        let mut attempts = 0;
        loop {
            let begun = eventually("the move did not begin", async || {
                self.begin_move(slots, from, to).await
            });
            let Some((connection, name)) = begun.await? else { return Ok(()) };
            let end = self.watch_move(connection, &name).await;
            let error = match end {
                Ok(end) if end.state == "success" => continue,
                Ok(end) if end.state == "cancelled" => bail!("someone cancelled the move"),
                Ok(end) => anyhow!("the move failed: {}", end.message),
                Err(error) => error.context("lost sight of the move"),
            };
            attempts += 1;
            if attempts == MOVE_ATTEMPTS {
                return Err(error);
            }
            self.progress.say(&format!("  {error:#}; trying again"));
            sleep(RETRY_PAUSE * attempts).await;
        }
    }

    /// The source and its name for the move, unless the slots have arrived.
    async fn begin_move(
        &mut self,
        slots: &SlotSet,
        from: NodeId,
        to: NodeId,
    ) -> Result<Option<(Connection, String)>> {
        let source = head(&self.view().await?.1, from)?.id;
        let mut connection = self.connect(source).await?;
        let is_ours = |export: &Export, target| export.is_under_way() && export.target == target;
        let earlier = migration::exports(&mut connection).await?;
        let members = connection.members().await?;
        let owned = |id| head(&members, id).map(|it| it.slots.iter().cloned().collect::<SlotSet>());
        let (target, missing) = (head(&members, to)?.id, slots.without(&owned(to)?));
        if missing.is_empty() {
            self.source = None;
            return Ok(None);
        }
        self.source = Some(source);
        if let Some(export) = earlier.iter().find(|export| is_ours(export, target)) {
            return Ok(Some((connection, export.name.clone())));
        }
        if missing == owned(from)? {
            sleep(PAUSE_BEFORE_LAST_MOVE).await;
        }
        migration::start(&mut connection, &missing, target).await?;
        let mut exports = migration::exports(&mut connection).await?.into_iter();
        let is_new =
            |it: &Export| it.target == target && earlier.iter().all(|old| old.name != it.name);
        let export = exports.find(is_new).context("the source does not list it")?;
        Ok(Some((connection, export.name)))
    }

    async fn watch_move(&mut self, mut source: Connection, name: &str) -> Result<Export> {
        loop {
            let export =
                migration::exports(&mut source).await?.into_iter().find(|it| it.name == name);
            let export = export.context("its source no longer lists it")?;
            self.progress.moving(&export);
            if !export.is_under_way() {
                return Ok(export);
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    /// Either command returns only once the node has handed over its Raft vote.
    async fn remove(&self, node: NodeId) -> Result<()> {
        let is_reachable = self.shape.0[&node].is_reachable;
        eventually("it did not leave", async || {
            if !is_reachable {
                return change(&mut self.view().await?.0, &format!("FORGET {node}")).await;
            }
            let mut connection = self.connect(node).await?;
            let members = connection.members().await?;
            let me = members.iter().find(|member| member.myself && member.id == node);
            // A reset would drop a master's slots, or whatever node has taken the address.
            ensure!(
                me.context("another node has its address")?.slots.is_empty(),
                "it owns slots again"
            );
            // After a failover it may lead a node that was to leave later, and cannot go before it.
            for replica in members.iter().filter(|member| member.master == Some(node)) {
                ensure!(
                    self.steps.contains(&Step::Remove(replica.id)),
                    "it has a replica that stays"
                );
                change(&mut self.connect(replica.id).await?, "RESET SOFT").await?;
            }
            change(&mut connection, "RESET SOFT").await
        })
        .await
    }

    /// A member that stays, and the cluster as it sees it.
    async fn view(&self) -> Result<(Connection, Vec<Member>)> {
        let stays = |id| !self.steps.contains(&Step::Remove(id));
        let hosts = self.shape.0.iter().filter(|(id, it)| it.is_member && stays(**id));
        // Any one of them may be down or hold an old map, so they take turns.
        let turn = self.views.replace(self.views.get() + 1) % self.shape.0.len();
        let (_, host) = hosts.cycle().nth(turn).context("no member stays")?;
        let mut connection = connect(&host.address, REPLY_TIMEOUT).await?;
        let members = connection.members().await?;
        Ok((connection, members))
    }

    async fn connect(&self, node: NodeId) -> Result<Connection> {
        let address =
            &self.shape.0.get(&node).context("another node has joined meanwhile")?.address;
        connect(address, REPLY_TIMEOUT).await.with_context(|| format!("cannot reach {address}"))
    }
}

/// The master of the shard that `node` is in.
fn head(members: &[Member], node: NodeId) -> Result<&Member> {
    let find = |id| members.iter().find(|member| member.id == id);
    let found = find(node).and_then(|member| member.master.map_or(Some(member), find));
    found.with_context(|| format!("node {node} is not in the cluster"))
}
