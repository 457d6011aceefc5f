//! `CLUSTER RECOVER`: an operator's way back from the permanent loss of a Raft majority.
//!
//! One survivor founds a new group. The other nodes, including any lost ones that return, meet its
//! map through gossip and take the seats that it gives them.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use mortise_commands::cluster::Failure;
use mortise_slot_map::{NodeId, Refusal};
use tokio::time::{Instant, timeout};

use super::admin::COMMAND_TIME;
use super::control::Control;
use super::leader::{ANSWER_TIME, Undecided};
use super::session::Session;
use super::stored::Stored;
use super::wire::{Body, Question, Response};

/// Several elections fit in it.
const SEARCH_TIME: Duration = Duration::from_secs(3);
/// More tokens than the old group is likely to have granted unseen, if this node voted in it.
const TOKEN_LEAP: u64 = 1 << 32;
const NODES_ASKED_AT_ONCE: usize = 128;

impl Control {
    pub async fn recover(&self) -> Result<(), Failure> {
        // An unfinished duty holds the turn for a whole attempt at a time.
        let _turn = self.take_turn(2 * COMMAND_TIME).await?;
        let session = self.session();
        let founded_at = session.map().founded_at();
        match session.decide(Question::Read, Instant::now() + SEARCH_TIME).await {
            Ok(_) => return Err(Failure::HasQuorum),
            Err(Undecided::Disk(error)) => return Err(error.into()),
            Err(Undecided::NoLeader | Undecided::Deserted) => {}
        }
        let survivors = call_the_roll(&session).await;
        let (me, newest) = (session.seat.node, session.bus.map());
        let council = newest.council();
        // While the voters change, a majority of them all need not be a quorum.
        let may_elect = !council.joint
            && council.voters.intersection(&survivors).count() > council.voters.len() / 2;
        if may_elect || newest.founded_at() != founded_at {
            return Err(Failure::HasQuorum);
        }
        // New tokens start at this time in microseconds, which a slow wall clock must not lower.
        let past_tokens =
            session.consensus.locks().last_token().map_or(0, |last| last + TOKEN_LEAP);
        let map = newest.recovered(me, &survivors, self.world.unix_ms().max(past_tokens / 1000));
        let seat = map.seat(me).ok_or(Refusal::UnknownNode(me))?;
        let (survivors, nodes) = (survivors.len(), map.nodes().len());
        tracing::warn!(survivors, nodes, "founding a new Raft group on an operator's order");
        let intent = session.stored.borrow().intent.clone();
        Ok(self.switch(Stored { seat, map: map.into(), intent }).await?)
    }
}

/// Returns the nodes that answer, and leaves the newest of their maps with the bus.
async fn call_the_roll(session: &Session) -> BTreeSet<NodeId> {
    let nodes: Vec<_> = session.bus.map().nodes().keys().copied().collect();
    let mut answers = stream::iter(nodes)
        .map(|node| async move {
            (node, timeout(ANSWER_TIME, session.bus.call(node, Body::FetchMap)).await)
        })
        .buffer_unordered(NODES_ASKED_AT_ONCE);
    let mut survivors = BTreeSet::from([session.seat.node]);
    while let Some((node, answer)) = answers.next().await {
        if let Ok(Ok(Response::Map(map))) = answer {
            session.bus.learn(&map);
            survivors.insert(node);
        }
    }
    survivors
}
