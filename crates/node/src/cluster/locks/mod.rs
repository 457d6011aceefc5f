//! Brings this node's lock requests to the Raft leader, and their outcomes back.
//!
//! All that arrive while one batch is in flight form the next, which is one frame and one entry.
//! A batch is sent again until a leader confirms it, and the keyspace runs each request once.

mod desk;
mod route;
mod vigil;

use std::sync::Arc;
use std::time::Duration;

use mortise_commands::lock::{Departure, LockFailure};
use mortise_consensus::{LockAnswer, LockAsk};
use mortise_gossip::Health;
use mortise_locks::{Caller, Op, Outcome, Query, Report};
use mortise_slot_map::NodeId;
use tokio::time::{Instant, sleep, timeout};

pub use self::desk::Desk;
use self::desk::PATIENCE;
use self::vigil::Vigil;
use super::leader::RETRY_PAUSE;
use super::session::Session;
use crate::clients::HeldBells;

/// After this long without an answer from the leader, a batch waits until there is known to be a
/// quorum. If there is none, its requests are then certainly not done.
const TRUST_TIME: Duration = Duration::from_millis(250);
const EXPIRY_ROUND: Duration = Duration::from_millis(50);

/// Sends the desk's requests.
pub async fn forward(session: Arc<Session>) {
    let (desk, mut trusted, mut vigil) = (&session.desk, None, Vigil::default());
    let expire = async || loop {
        desk.book().expire();
        sleep(EXPIRY_ROUND).await;
    };
    loop {
        desk.gather().await;
        let attempt = async {
            let leader = match trusted {
                Some((leader, until)) if Instant::now() < until => Some(leader),
                _ => session.find_leader().await,
            };
            if let Some(leader) = leader
                && vigil.keep(&*session.world, send_batch(&session, leader)).await.is_some()
            {
                return Some((leader, Instant::now() + TRUST_TIME));
            }
            sleep(RETRY_PAUSE).await;
            None
        };
        trusted = tokio::select! {
            biased;
            never = expire() => never,
            trusted = attempt => trusted,
        };
    }
}

async fn send_batch(session: &Session, leader: NodeId) -> Option<()> {
    let (desk, origin) = (&session.desk, session.seat.number);
    if desk.book().caller.is_none() {
        let answer = session.ask_for_locks(leader, LockAsk::Open { origin }).await?;
        let LockAnswer::Opened { life } = answer else { return None };
        desk.book().caller = Some(Caller { origin, life, heard: 0 });
    }
    let Some(batch) = desk.book().next_batch() else { return Some(()) };
    let (life, last) = (batch.caller.life, batch.ops.last()?.0);
    let answer = session.ask_for_locks(leader, LockAsk::Run(batch.into())).await?;
    let (_bells, mut book) = (HeldBells::begin(), desk.book());
    match answer {
        LockAnswer::Mail(mail) => {
            book.confirm(last, mail.notices.len());
            book.deliver(life, mail);
        }
        LockAnswer::Superseded => book.end_life(),
        _ => return None,
    }
    if book.listener().is_some() {
        desk.has_waiters.notify_one();
    }
    Some(())
}

/// While this node has waiters, keeps a call open on which the leader can wake them.
pub async fn listen(session: Arc<Session>) {
    let desk = &session.desk;
    loop {
        let Some(caller) = desk.book().listener() else {
            desk.has_waiters.notified().await;
            continue;
        };
        let answer = timeout(PATIENCE, session.ask_any_leader(LockAsk::Listen(caller))).await;
        let mut book = desk.book();
        match answer {
            Ok(LockAnswer::Mail(mail)) => book.deliver(caller.life, mail),
            _ if book.caller.is_none_or(|now| now.life != caller.life) => {}
            Ok(LockAnswer::Superseded) => book.end_life(),
            _ => {
                book.abandon_waiters();
                desk.has_work.notify_one();
            }
        }
    }
}

pub async fn keep_time(session: Arc<Session>) {
    let has_failed = |origin| {
        let map = session.map();
        let node = map.nodes().iter().find(|(_, node)| node.seat_number == origin);
        node.is_none_or(|(&id, _)| session.detector.health(id) == Health::Failed)
    };
    session.consensus.locks().keep_time(|| session.world.unix_ms(), has_failed).await;
}

impl Session {
    /// May be polled on any thread.
    pub async fn change_lock(
        self: Arc<Self>,
        op: Op,
        departure: Departure,
    ) -> Result<Outcome, LockFailure> {
        self.check_in_cluster()?;
        self.desk.run(op, departure).await
    }

    pub async fn read_locks(self: Arc<Self>, query: Query) -> Result<Report, LockFailure> {
        self.check_in_cluster()?;
        let read = async {
            let _turn = self.desk.reads.acquire().await;
            self.ask_any_leader(LockAsk::Read(query)).await
        };
        match timeout(PATIENCE, read).await {
            Ok(LockAnswer::Report(report)) => Ok(report),
            _ => Err(LockFailure::NotDone),
        }
    }

    /// A node that was wiped or reset is a cluster of its own, at an address where clients expect
    /// another. Its locks would exclude nobody.
    fn check_in_cluster(&self) -> Result<(), LockFailure> {
        let map = &self.stored.borrow().map;
        let is_blank = map.is_lone() && map.shards().values().all(|shard| shard.slots.is_empty());
        if is_blank && self.consensus.locks().last_token().is_none() {
            return Err(LockFailure::NoCluster);
        }
        Ok(())
    }
}
