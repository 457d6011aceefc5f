//! What a session does without being asked.

use std::sync::Arc;
use std::time::Duration;

use mortise_slot_map::Change;
use tokio::time::{Instant, sleep, timeout};

use super::leader::{ANSWER_TIME, RETRY_PAUSE};
use super::session::Session;
use super::wire::Question;

/// Between attempts at something that needs a quorum or a working disk.
pub const SLOW_RETRY: Duration = Duration::from_millis(500);
/// A leader that has become a master stays on for this long: other failovers may need it now.
const CALM_AFTER_PROMOTION: Duration = Duration::from_secs(2);

/// Adopts each map that this node's own Raft log arrives at.
pub async fn follow_log(session: Arc<Session>) {
    let mut applied = session.consensus.applied();
    loop {
        let map = applied.borrow_and_update().clone();
        if let Some(map) = map
            && let Err(error) = session.adopt(map).await
        {
            tracing::error!(%error, "cannot store the slot map");
            sleep(SLOW_RETRY).await;
        } else if applied.changed().await.is_err() {
            return;
        }
    }
}

/// While this node leads, keeps the voters and the leader the wanted ones.
pub async fn steer_voters(session: Arc<Session>) {
    let mut applied = session.consensus.applied();
    let mut replica_until = None;
    loop {
        let map = applied.borrow_and_update().clone();
        let mut pause = SLOW_RETRY;
        if map.as_ref().is_some_and(|map| !map.is_master(session.seat.node)) {
            replica_until = Some(Instant::now());
        }
        if let Some(map) = map.filter(|map| map.council().leader == session.seat.node) {
            let is_unfit = |node| session.is_unfit_to_vote(&map, node);
            let (wanted, mut better) = (map.wanted_voters(is_unfit), map.better_leaders(is_unfit));
            if replica_until.is_some_and(|until| until.elapsed() < CALM_AFTER_PROMOTION) {
                better.clear();
            }
            if timeout(ANSWER_TIME, session.consensus.steer(&wanted, &better)).await != Ok(true) {
                pause = RETRY_PAUSE;
            }
        }
        if let Ok(Err(_)) = timeout(pause, applied.changed()).await {
            return;
        }
    }
}

/// Commits this node's address and listing whenever the map has others, as after a restart on a
/// new port.
pub async fn announce_address(session: Arc<Session>) {
    let (seat, listing) = (session.seat, &session.settings.listing);
    let (mut stored, mut own) = (session.stored.subscribe(), session.settings.address.subscribe());
    loop {
        let (map, address) = (stored.borrow_and_update().map.clone(), *own.borrow_and_update());
        session.bus.move_to(address.bus);
        let change = match map.nodes().get(&seat.node) {
            Some(node) if node.address != address => Change::SetAddress { seat, address },
            Some(_) if map.listing(seat.node) != listing => {
                Change::SetListing { seat, listing: listing.clone() }
            }
            _ => {
                tokio::select! {
                    biased;
                    _ = stored.changed() => continue,
                    _ = own.changed() => continue,
                }
            }
        };
        if let Err(why) =
            session.decide(Question::Propose(change), Instant::now() + ANSWER_TIME).await
        {
            tracing::warn!(?why, "this node's new address is not in the slot map yet");
        }
        sleep(SLOW_RETRY).await;
    }
}
