//! A master's answers to inquiries about an open slot. What it affirms no failover can undo.

use std::sync::Arc;

use mortise_slot_map::{Change, Finding, Inquiry, NodeId, Refusal, ShardId, SlotSet, Topic};

use super::step::{Held, Mark, has_frozen, holds, step};
use super::{Later, Ticket};
use crate::cluster::{Failure, LocalMap, stale_keys};
use crate::{Error, Role, Server};

type Found = Result<Finding, Error>;

/// Asks `node`, which may be this one.
pub fn inquire(server: &Arc<Server>, node: NodeId, inquiry: Inquiry) -> Later<'static, Finding> {
    match server.transfers.carrier() {
        Ok(carrier) if node != server.cluster.map().me => carrier.inquire(node, inquiry),
        _ => Box::pin(answer(server.clone(), inquiry)),
    }
}

pub async fn answer(server: Arc<Server>, Inquiry { slot, epoch, topic }: Inquiry) -> Finding {
    if usize::from(slot) >= mortise_slot_map::SLOT_COUNT {
        return Finding::Unknown;
    }
    let found = Subject { server: &server, slot, epoch }.answer(topic).await;
    found.unwrap_or_else(|error| match server.duty.load().role {
        Role::Master => Finding::Failed(error.message().into()),
        _ => Finding::Unknown,
    })
}

#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub server: &'a Arc<Server>,
    pub slot: u16,
    pub epoch: u64,
}

const SOURCE: bool = true;
const TARGET: bool = false;

impl Subject<'_> {
    async fn answer(self, topic: Topic) -> Found {
        let mut map = self.server.cluster.map();
        if map.topology.epoch() < self.epoch {
            map = self.server.cluster.catch_up().await?;
        }
        if !map.topology.is_master(map.me) || self.server.duty.load().gate.is_stalled() {
            return Ok(Finding::Unknown);
        }
        match topic {
            Topic::CatchUp => Ok(Finding::Yes),
            Topic::Open { source } => self.open(&map, source).await,
            Topic::OpenIfEmpty { target } => self.open_if_empty(&map, target).await,
            Topic::HandOver => self.hand_over().await,
            Topic::GiveUp => self.give_up().await,
            Topic::Lacks(keys) => self.lacks(&keys).await,
            Topic::Drained => self.note_drained().await,
            Topic::Ticket => self.issue_ticket().await,
            Topic::Revoke { opened_at, ticket } => self.revoke(opened_at, ticket).await,
        }
    }

    /// Runs `work`, and returns the peer too, if this node has the role that the inquirer expects.
    async fn in_role<R>(
        self,
        is_source: bool,
        mut work: impl FnMut(&mut Held) -> Option<R>,
    ) -> Result<Option<(R, NodeId, Mark)>, Error> {
        let (found, mark) = step(self.server, self.slot, |held| {
            let expected = held.opening().filter(|opening| {
                (opening.is_source, opening.turned_at) == (is_source, self.epoch)
            });
            Ok(expected.map(|opening| opening.peer).and_then(|peer| Some((work(held)?, peer))))
        })
        .await?;
        Ok(found.map(|(found, peer)| (found, peer, mark)))
    }

    async fn ask(self, node: NodeId, topic: Topic) -> Finding {
        inquire(self.server, node, Inquiry { slot: self.slot, epoch: self.epoch, topic }).await
    }

    async fn propose(self, change: Change) -> Found {
        match self.server.transfers.carrier()?.propose(change).await {
            Err(Failure::Refused(Refusal::Stale)) => Ok(Finding::Unknown),
            outcome => Ok(outcome.map(|()| Finding::Yes)?),
        }
    }

    /// Makes a change that `peer` must route by too, or the two would send clients back and forth.
    async fn propose_with(self, peer: NodeId, change: Change) -> Found {
        let finding = self.propose(change).await?;
        let epoch = self.server.cluster.map().topology.epoch();
        Self { epoch, ..self }.ask(peer, Topic::CatchUp).await;
        Ok(finding)
    }

    /// Swaps the roles of this node and `peer`.
    pub async fn turn(self, peer: NodeId) -> Found {
        let _turning = self.server.transfers.begin_turn(self.slot);
        self.propose_with(peer, Change::TurnSlot { slot: self.slot, turned_at: self.epoch }).await
    }

    async fn open(self, map: &LocalMap, source: ShardId) -> Found {
        let (slot, Some(own)) = (self.slot, map.topology.nodes().get(&map.me)) else {
            return Ok(Finding::Unknown);
        };
        let stale = SlotSet::from(slot..=slot).without(&map.topology.current_slots(map.me));
        if self.server.keyspace.key_count_in(slot) > 0 {
            stale_keys::clear(self.server, &stale).await?;
        }
        // Stale keys that were deleted just now must not come back either.
        step(self.server, slot, |_| Ok(())).await?.1.durable(self.server).await?;
        self.propose(Change::OpenSlot { slot, source, target: own.shard, seen_epoch: self.epoch })
            .await
    }

    async fn open_if_empty(self, map: &LocalMap, target: ShardId) -> Found {
        let topology = &map.topology;
        match topology.nodes().get(&map.me).zip(topology.shards().get(&target)) {
            _ if self.server.keyspace.key_count_in(self.slot) > 0 => Ok(Finding::No),
            Some((own, to)) => Ok(self.ask(to.master, Topic::Open { source: own.shard }).await),
            None => Ok(Finding::Unknown),
        }
    }

    /// A source gains no key, so one that is empty stays so until the slot is turned or closed.
    async fn hand_over(self) -> Found {
        let look = |held: &mut Held| (!held.is_in_doubt()).then(|| held.is_empty());
        match self.in_role(SOURCE, look).await? {
            Some((true, peer, mark)) => {
                mark.committed(self.server).await?;
                if self.ask(peer, Topic::Drained).await != Finding::Yes {
                    return Ok(Finding::Unknown);
                }
                let close = Change::CloseSlot { slot: self.slot, turned_at: self.epoch };
                self.propose_with(peer, close).await
            }
            Some((false, ..)) => Ok(Finding::No),
            None => Ok(Finding::Unknown),
        }
    }

    /// A target may gain a key at any time, so it first becomes the source.
    async fn give_up(self) -> Found {
        let peer = match self.in_role(TARGET, |held| Some(held.is_empty())).await? {
            Some((true, peer, _)) => peer,
            Some((false, ..)) => return Ok(Finding::No),
            None => return Ok(Finding::Unknown),
        };
        let finding = self.turn(peer).await?;
        let open = self.server.cluster.map().topology.open_slot(self.slot).copied();
        let Some(open) = open.filter(|_| finding == Finding::Yes) else { return Ok(finding) };
        let turned = Self { epoch: open.turned_at, ..self };
        match turned.hand_over().await? {
            Finding::Yes => Ok(Finding::Yes),
            other => turned.turn(peer).await.map(|_| other),
        }
    }

    async fn lacks(self, keys: &[Vec<u8>]) -> Found {
        let look = |held: &mut Held| {
            let mut keys = keys.iter().map(Vec::as_slice);
            let is_frozen = has_frozen(self.server, self.slot, held.opening(), keys.clone());
            (!is_frozen).then(|| !keys.any(|key| holds(held.slot, key)))
        };
        match self.in_role(SOURCE, look).await? {
            Some((lacks, _, mark)) => mark.committed(self.server).await.map(|()| lacks.into()),
            None => Ok(Finding::Unknown),
        }
    }

    async fn note_drained(self) -> Found {
        let note = |held: &mut Held| {
            self.server.transfers.drained.lock().insert(self.slot, self.epoch);
            (!held.is_in_doubt()).then_some(())
        };
        match self.in_role(TARGET, note).await? {
            Some(((), _, mark)) => mark.durable(self.server).await.map(|()| Finding::Yes),
            None => Ok(Finding::Unknown),
        }
    }

    async fn issue_ticket(self) -> Found {
        let number = fastrand::u64(..i64::MAX.cast_unsigned());
        let issue = |held: &mut Held| {
            let ticket = Ticket { number, turned_at: self.epoch, gate: held.gate.clone() };
            (!held.is_in_doubt()).then(|| {
                self.server.transfers.tickets.lock().insert(self.slot, ticket);
                held.memo().is_some()
            })
        };
        let Some((has_receipt, _, mark)) = self.in_role(TARGET, issue).await? else {
            return Ok(Finding::Unknown);
        };
        // The sender is about to overwrite any receipt that a doubt from before a turn would need.
        if !has_receipt {
            mark.durable(self.server).await?;
        }
        Ok(Finding::Ticket(number))
    }

    async fn revoke(self, opened_at: u64, number: u64) -> Found {
        let (arrived, mark) = step(self.server, self.slot, |held| {
            let mut tickets = self.server.transfers.tickets.lock();
            tickets.retain(|&slot, ticket| (slot, ticket.number) != (self.slot, number));
            let is_party = held.opening().is_some_and(|opening| opening.opened_at == opened_at);
            Ok(is_party.then(|| held.memo().is_some_and(|memo| memo.ticket == number)))
        })
        .await?;
        mark.durable(self.server).await?;
        Ok(arrived.map_or(Finding::Unknown, Finding::from))
    }
}
