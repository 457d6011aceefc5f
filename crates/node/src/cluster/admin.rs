//! Carries out the commands that change the cluster, one at a time.

use std::sync::Arc;
use std::time::Duration;

use mortise_commands::cluster::{Failure, LocalMap, Request};
use mortise_gossip::Health;
use mortise_slot_map::{Change, Newcomer, NodeId, Refusal, SlotSet, Topology};
use tokio::sync::MutexGuard;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::bus::Bus;
use super::control::Control;
use super::gathering::MEETING_TIME;
use super::leader::{ANSWER_TIME, RETRY_PAUSE, Undecided, propose_abroad};
use super::session::Session;
use super::stored::{Intent, Stored};
use super::upkeep::SLOW_RETRY;
use super::wire::{Body, Decision, Question};

/// How long a command waits for a quorum: enough for a few elections.
pub const COMMAND_TIME: Duration = Duration::from_secs(5);

/// The right to change this node's place in the cluster, until a deadline.
pub struct Turn<'a> {
    control: &'a Control,
    deadline: Instant,
    _held: MutexGuard<'a, ()>,
}

impl Control {
    pub async fn take_turn(&self, patience: Duration) -> Result<Turn<'_>, Failure> {
        let deadline = Instant::now() + patience;
        let held = timeout_at(deadline, self.turn.lock()).await.or(Err(Failure::NoQuorum))?;
        Ok(Turn { control: self, deadline, _held: held })
    }

    pub async fn catch_up(&self) -> Result<LocalMap, Failure> {
        Ok(self.take_turn(COMMAND_TIME).await?.catch_up().await?.local_map())
    }

    pub async fn submit(&self, request: Request) -> Result<(), Failure> {
        let turn = self.take_turn(COMMAND_TIME);
        match request {
            Request::Meet { bus } => self.meet(bus).await,
            Request::MeetByName { host, client_port, bus_port } => {
                let ip = self.find(&host).await.ok_or(Failure::Unresolved(host, client_port))?;
                self.meet((ip, bus_port).into()).await
            }
            Request::AddSlots { slots, seen } => turn.await?.add_slots(slots, &seen).await,
            Request::RemoveSlots(slots) => turn.await?.remove_slots(slots).await,
            Request::SetConfigEpoch(epoch) => turn.await?.set_config_epoch(epoch).await,
            Request::Forget(node) => turn.await?.forget(node).await,
            Request::Reset { keeps_id } => turn.await?.reset(keeps_id).await,
            Request::Replicate { master, has_keys } => self.replicate(master, has_keys).await,
            Request::Recover => self.recover().await,
        }
    }

    /// Tools send this right after `CLUSTER MEET`, and only once, so it waits for the meeting.
    async fn replicate(&self, master: NodeId, has_keys: bool) -> Result<(), Failure> {
        let deadline = Instant::now() + MEETING_TIME;
        loop {
            let is_meeting = self.gathering.lock().is_under_way() && Instant::now() < deadline;
            let outcome = self.take_turn(COMMAND_TIME).await?.replicate(master, has_keys).await;
            match outcome {
                Err(Failure::Refused(Refusal::UnknownNode(_))) if is_meeting => {}
                Err(Failure::Refused(Refusal::Stale)) => {}
                outcome => return outcome,
            }
            sleep(RETRY_PAUSE).await;
        }
    }
}

/// Finishes what a command, a crash or another node's `CLUSTER FORGET` left this node to do.
pub async fn finish_duties(control: Arc<Control>) {
    loop {
        control.wait_until(Stored::is_unsettled).await;
        if let Ok(turn) = control.take_turn(ANSWER_TIME).await
            && let Err(why) = turn.do_duty().await
        {
            drop(turn);
            tracing::warn!(%why, "a change to this node's place in the cluster is unfinished");
            sleep(SLOW_RETRY).await;
        }
    }
}

impl Turn<'_> {
    /// Returns the session once it has nothing left to do and holds the latest map.
    pub async fn catch_up(&self) -> Result<Arc<Session>, Failure> {
        loop {
            match self.do_duty().await {
                // That refusal concerns an earlier command.
                Ok(()) | Err(Failure::Refused(_)) => {}
                Err(Failure::Unconfirmed) => return Err(Failure::NoQuorum),
                Err(failure) => return Err(failure),
            }
            let session = self.control.session();
            match session.decide(Question::Read, self.deadline).await {
                Ok(_) | Err(Undecided::Deserted) if session.stored.borrow().is_unsettled() => {}
                Ok(_) => return Ok(session),
                Err(Undecided::Disk(error)) => return Err(error.into()),
                Err(_) => return Err(Failure::NoQuorum),
            }
        }
    }

    pub async fn propose(&self, change: Change) -> Result<Decision, Undecided> {
        if let Change::Forget { seat } | Change::Replicate { seat, .. } = change {
            self.announce_departure(seat.node).await;
        }
        self.control.session().decide(Question::Propose(change), self.deadline).await
    }

    /// Has the master of an in-sync replica fsync what only that replica may have made safe. A
    /// master that does not answer is no reason to refuse, or a lost shard could not be forgotten.
    async fn announce_departure(&self, node: NodeId) {
        let session = self.control.session();
        let map = session.map();
        let Some(shard) = map.shard_of(node).filter(|it| it.in_sync.contains(&node)) else {
            return;
        };
        let telling = async {
            if shard.master == session.seat.node {
                self.control.departures.ask(node).await;
            } else if session.detector.health(shard.master) != Health::Failed {
                session.bus.call(shard.master, Body::Departure(node)).await.ok();
            }
        };
        timeout(self.deadline.saturating_duration_since(Instant::now()) / 2, telling).await.ok();
    }

    async fn add_slots(&self, slots: SlotSet, seen: &Topology) -> Result<(), Failure> {
        let session = self.catch_up().await?;
        if session.map().cluster() != seen.cluster() {
            return Err(Refusal::Stale.into());
        }
        let change = Change::AddSlots { node: session.seat.node, slots, seen_epoch: seen.epoch() };
        Ok(self.propose(change).await?.outcome?)
    }

    async fn remove_slots(&self, slots: SlotSet) -> Result<(), Failure> {
        self.catch_up().await?.set_intent(Some(Intent::Release(slots))).await?;
        self.do_duty().await
    }

    async fn set_config_epoch(&self, epoch: u64) -> Result<(), Failure> {
        let session = self.catch_up().await?;
        let (node, map) = (session.seat.node, session.map());
        // The change itself accepts a repeat, and the command does not.
        if map.is_lone() && map.shard_of(node).is_some_and(|shard| shard.epoch != 0) {
            return Err(Refusal::EpochAlreadySet.into());
        }
        Ok(self.propose(Change::SetConfigEpoch { node, epoch }).await?.outcome?)
    }

    async fn replicate(&self, master: NodeId, has_keys: bool) -> Result<(), Failure> {
        let session = self.catch_up().await?;
        let (seat, map) = (session.seat, session.map());
        let found = map.members().find(|&(id, _)| id == master);
        let shard = found.ok_or(Refusal::UnknownNode(master))?.1.shard;
        if !map.is_master(master) {
            return Err(Failure::ReplicaOfReplica);
        }
        if has_keys && map.is_master(seat.node) {
            return Err(Refusal::NotEmpty.into());
        }
        if map.nodes().get(&seat.node).is_some_and(|own| own.shard == shard) {
            return Ok(());
        }
        let change = Change::Replicate { seat, shard, seen_epoch: map.epoch() };
        Ok(self.propose(change).await?.outcome?)
    }

    async fn forget(&self, node: NodeId) -> Result<(), Failure> {
        self.control.gathering.lock().clear();
        let session = self.catch_up().await?;
        let map = session.map();
        let Some(seat) = map.seat(node) else {
            // Tools send the same FORGET to every node.
            return Ok(map.was_forgotten(node).then_some(()).ok_or(Refusal::UnknownNode(node))?);
        };
        self.propose(Change::Forget { seat }).await?.outcome?;
        // The operator may stop that node next, so it must have handed over its vote.
        let departure = self.control.wait_until(|now| now.map.seat(node) != Some(seat));
        timeout_at(self.deadline, departure).await.map(drop).or(Err(Failure::Unconfirmed))
    }

    async fn reset(&self, keeps_id: bool) -> Result<(), Failure> {
        let leave = async {
            let session = self.catch_up().await?;
            // Its locks would be forgotten while their holders still count on them.
            if session.map().is_lone() && session.consensus.locks().is_in_use() {
                return Err(Failure::HoldsLocks);
            }
            session.set_intent(Some(Intent::Leave { keeps_id })).await?;
            self.do_duty().await
        };
        match leave.await {
            Err(Failure::HoldsLocks) => Err(Failure::HoldsLocks),
            // Under a new id, the node is to its old cluster just one that has failed for good.
            Err(_) if !keeps_id => Ok(self.control.start_alone(false).await?),
            Err(Failure::NoQuorum) => Err(Failure::NoQuorumToLeave),
            left => left,
        }
    }

    /// Makes this lone node join the cluster that has the map `target`.
    pub async fn join(&self, target: Arc<Topology>) -> Result<(), Failure> {
        let session = self.catch_up().await?;
        if session.map().cluster() == target.cluster() {
            return Ok(());
        }
        session.set_intent(Some(Intent::Join(target))).await?;
        self.do_duty().await
    }

    /// On [`Failure::Unconfirmed`] or a disk error, the duty remains.
    async fn do_duty(&self) -> Result<(), Failure> {
        let stored = self.control.session().stored.borrow().clone();
        if let Some(seat) = stored.new_seat() {
            self.control.switch(Stored { seat, ..stored }).await?;
        }
        let session = self.control.session();
        let duty = session.stored.borrow().duty();
        let refusal = match duty {
            None => return Ok(()),
            Some(Intent::Leave { keeps_id }) => return self.leave(&session, keeps_id).await,
            Some(Intent::Release(slots)) => self.release(&session, slots).await?,
            Some(Intent::Join(target)) => match self.enter(&session, target).await? {
                Ok(stored) => return Ok(self.control.switch(stored).await?),
                Err(refusal) => Err(refusal),
            },
        };
        session.set_intent(None).await?;
        Ok(refusal?)
    }

    async fn release(
        &self,
        session: &Session,
        slots: SlotSet,
    ) -> Result<Result<(), Refusal>, Undecided> {
        loop {
            let (node, seen_epoch) = (session.seat.node, session.map().epoch());
            let change = Change::RemoveSlots { node, slots: slots.clone(), seen_epoch };
            match self.propose(change).await?.outcome {
                Err(Refusal::Stale) => {}
                outcome => return Ok(outcome),
            }
        }
    }

    async fn leave(&self, session: &Session, keeps_id: bool) -> Result<(), Failure> {
        let seat = session.seat;
        let is_free = |now: &Stored| now.map.seat(seat.node) != Some(seat) || now.map.is_lone();
        loop {
            match self.propose(Change::Forget { seat }).await {
                Ok(Decision { outcome: Err(refusal @ Refusal::HasReplicas(_)), .. }) => {
                    session.set_intent(None).await?;
                    return Err(refusal.into());
                }
                // The last member is refused, and must outstay those that are still leaving.
                Ok(_) => {}
                Err(Undecided::Deserted) => break,
                Err(undecided) => return Err(undecided.into()),
            }
            if timeout(SLOW_RETRY, self.control.wait_until(is_free)).await.is_ok() {
                break;
            }
            if Instant::now() >= self.deadline {
                return Err(Failure::Unconfirmed);
            }
        }
        Ok(self.control.start_alone(keeps_id).await?)
    }

    /// Asks the other cluster for a seat, and returns what to store once it has given one.
    async fn enter(
        &self,
        session: &Session,
        target: Arc<Topology>,
    ) -> Result<Result<Stored, Refusal>, Undecided> {
        // The intent stops new admissions, and this write follows any that were under way.
        let (seat, address) = (session.seat, self.control.settings.address());
        let own = self.propose(Change::SetAddress { seat, address }).await?.map;
        let Some(newcomer @ Newcomer { node, .. }) =
            own.newcomer(seat.node).filter(|_| own.is_lone())
        else {
            return Ok(Err(Refusal::Stale));
        };
        if session.consensus.locks().last_token().is_some() {
            return Ok(Err(Refusal::HasGrantedLocks));
        }
        let change = Change::Join { newcomer, seen_epoch: target.epoch() };
        let bus = Bus::new(self.control.world.clone(), session.contact(), target);
        match propose_abroad(&bus, node, change, self.deadline).await {
            Ok(Decision { outcome, map }) => Ok(outcome.and_then(|()| {
                let seat = map.seat(node).ok_or(Refusal::Stale)?;
                Ok(Stored { seat, map, intent: None })
            })),
            Err(Undecided::Deserted) => Ok(Err(Refusal::Stale)),
            Err(undecided) => Err(undecided),
        }
    }
}
