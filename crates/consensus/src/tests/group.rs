//! Whole groups in memory, on tokio's paused clock.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use mortise_locks::{Batch, Caller, Claim, Mode, Op, Outcome};
use mortise_slot_map::{NodeId, Seat};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::{CLUSTER, add_slot, first_map, seat, seats};
use crate::{
    Consensus, Disk, LockAnswer, LockAsk, MemoryDisk, Rpc, RpcReply, Transport, Unavailable, codec,
};

#[derive(Default)]
struct Group {
    running: Mutex<BTreeMap<NodeId, Arc<Consensus>>>,
    disks: Mutex<BTreeMap<Seat, MemoryDisk>>,
    calls: Mutex<BTreeMap<NodeId, usize>>,
    far_away: Mutex<Option<NodeId>>,
}

impl Transport for Group {
    fn call(&self, to: NodeId, rpc: Rpc) -> BoxFuture<'_, io::Result<RpcReply>> {
        async move {
            *self.calls.lock().entry(to).or_default() += 1;
            let is_far = *self.far_away.lock() == Some(to);
            sleep(Duration::from_millis(if is_far { 2 } else { 1 })).await;
            let node = self.running.lock().get(&to).cloned().ok_or(io::ErrorKind::NotConnected)?;
            let reply = node.handle(codec::decode(&codec::encode(&rpc))?).await;
            codec::decode(&codec::encode(&reply.ok_or(io::ErrorKind::NotConnected)?))
        }
        .boxed()
    }
}

impl Group {
    /// Node 0 leads, and the others have been started but not added.
    async fn found(nodes: u8, seed: u64) -> Arc<Self> {
        let group = Arc::new(Self::default());
        for n in 0..nodes {
            group.start(seat(n), seed * 10 + u64::from(n)).await;
        }
        group.node(0).found(&first_map()).await.unwrap();
        group
    }

    async fn start(self: &Arc<Self>, seat: Seat, seed: u64) {
        let old = self.disks.lock().get(&seat).map(MemoryDisk::reboot);
        let disk = old.clone().unwrap_or_default();
        if old.is_none() {
            Consensus::create_files(&disk, CLUSTER, seat).await.unwrap();
        }
        self.disks.lock().insert(seat, disk.clone());
        let node = Consensus::start(Arc::new(disk), self.clone(), CLUSTER, seat, seed).await;
        self.running.lock().insert(seat.node, Arc::new(node.unwrap()));
    }

    async fn kill(&self, n: u8) {
        let node = self.running.lock().remove(&seat(n).node).unwrap();
        node.stop().await;
    }

    fn node(&self, n: u8) -> Arc<Consensus> {
        self.running.lock()[&seat(n).node].clone()
    }

    /// Tries `attempt` on each node in turn until it succeeds on one.
    async fn on_any<T>(&self, attempt: impl AsyncFn(&Consensus) -> Option<T>) -> T {
        for _ in 0..1000 {
            let nodes: Vec<_> = self.running.lock().values().cloned().collect();
            for node in nodes {
                if let Ok(Some(done)) = timeout(Duration::from_millis(100), attempt(&node)).await {
                    return done;
                }
            }
            sleep(Duration::from_millis(10)).await;
        }
        panic!("the group made no progress");
    }

    async fn set_voters(&self, wanted: &[u8]) {
        let wanted = seats(wanted);
        self.on_any(async |node| {
            let is_done = node.steer(&wanted, &seats(&[])).await;
            let council = node.read().await.ok()?.council().clone();
            let sit = council.voters == wanted.iter().map(|seat| seat.node).collect();
            (is_done && sit && council.learners.is_empty()).then_some(())
        })
        .await;
    }

    async fn add_slot(&self, slot: u16) {
        let (outcome, map) =
            self.on_any(async |node| node.propose(add_slot(slot)).await.ok()).await;
        assert_eq!((outcome, map.assigned()), (Ok(()), (0..=slot).into()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_dead_leader_is_replaced_well_within_the_failover_budget() {
    for seed in 0..20 {
        let group = Group::found(3, seed).await;
        group.set_voters(&[0, 1, 2]).await;
        group.add_slot(0).await;
        let elsewhere = Err(Unavailable::NotLeader(Some(seat(0).node)));
        assert_eq!(group.node(1).propose(add_slot(9)).await, elsewhere);

        let killed_at = Instant::now();
        group.kill(0).await;
        group.add_slot(1).await;
        assert!(killed_at.elapsed() < Duration::from_millis(1300), "seed {seed}");
        let map = group.on_any(async |node| node.read().await.ok()).await;
        assert_ne!(map.council().leader, seat(0).node);
        group.kill(1).await;
        group.kill(2).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_spare_follower_gets_fewer_messages_and_stands_in_at_once() {
    let group = Group::found(3, 0).await;
    group.set_voters(&[0, 1, 2]).await;
    let leader = group.node(0);
    let commit = async |slot| {
        let began = Instant::now();
        assert_eq!(leader.propose(add_slot(slot)).await.unwrap().0, Ok(()));
        began.elapsed().as_millis()
    };
    *group.far_away.lock() = Some(seat(2).node);
    sleep(Duration::from_millis(20)).await;
    group.calls.lock().clear();
    for slot in 0..60 {
        assert_eq!(commit(slot).await, 1);
    }
    assert!(group.calls.lock()[&seat(2).node] < 15, "{:?}", group.calls.lock());

    group.kill(1).await;
    assert!(commit(60).await <= 8);
    for slot in 61..70 {
        assert_eq!(commit(slot).await, 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_bounds_the_log_and_brings_newcomers_up_to_date() {
    let group = Group::found(4, 0).await;
    for slot in 0..300 {
        group.add_slot(slot).await;
    }
    let disk = group.disks.lock()[&seat(0)].clone();
    let log = disk.read(&format!("raft-{CLUSTER}-0.log")).await.unwrap().unwrap();
    assert!(log.len() < 3000, "the log has {} bytes", log.len());

    group.set_voters(&[1, 2, 3]).await;
    for n in 0..4 {
        group.kill(n).await;
    }
    for n in [1, 3] {
        group.start(seat(n), n.into()).await;
    }
    group.add_slot(300).await;
}

#[tokio::test(start_paused = true)]
async fn locks_and_their_mail_reach_newcomers_in_a_snapshot() {
    let group = Group::found(4, 0).await;
    let ask = async |ask: LockAsk| {
        let answer = async |node: &Consensus| {
            node.locks().take_clock(|| 0).await?;
            node.locks().answer(ask.clone()).await
        };
        group.on_any(answer).await
    };
    let LockAnswer::Opened { life } = ask(LockAsk::Open { origin: 0 }).await else { panic!() };
    // Each takes or renews one of 50 locks, and confirms the mail before it.
    let run = async |ticket: u64| {
        let (name, owner) = (vec![(ticket % 50) as u8; 200].into(), [1].into());
        let claim = Claim { owner, hold: [].into(), mode: Mode::Exclusive, ttl_ms: 600_000 };
        let ops = vec![(ticket, Op::Acquire { name, claim, wait_ms: 0 })];
        let caller = Caller { origin: 0, life, heard: ticket };
        let LockAnswer::Mail(mail) = ask(LockAsk::Run(Batch { caller, ops }.into())).await else {
            panic!("ticket {ticket} got no mail")
        };
        assert_eq!(mail.notices, [(ticket, Outcome::Granted(ticket % 50 + 1))]);
    };
    for ticket in 0..1500 {
        run(ticket).await;
    }
    let disk = group.disks.lock()[&seat(0)].clone();
    let log = disk.read(&format!("raft-{CLUSTER}-0.log")).await.unwrap().unwrap();
    assert!(log.len() < 120_000, "the log has {} bytes", log.len());

    group.set_voters(&[1, 2, 3]).await;
    for n in 0..4 {
        group.kill(n).await;
    }
    for n in [1, 3] {
        group.start(seat(n), n.into()).await;
    }
    run(1499).await;
    run(1500).await;
}

#[tokio::test(start_paused = true)]
async fn a_voter_that_returns_empty_in_a_new_seat_makes_no_majority() {
    let group = Group::found(3, 0).await;
    group.set_voters(&[0, 1, 2]).await;
    group.kill(1).await;
    group.kill(2).await;
    group.start(Seat { number: 7, ..seat(1) }, 0).await;

    let leader = group.node(0);
    let proposed = timeout(Duration::from_secs(10), leader.propose(add_slot(0))).await;
    assert!(!matches!(proposed, Ok(Ok(_))));
    assert!(!matches!(timeout(Duration::from_secs(10), leader.read()).await, Ok(Ok(_))));
    group.start(seat(2), 0).await;
    group.add_slot(0).await;
}

#[tokio::test(start_paused = true)]
async fn a_failed_disk_is_reported() {
    let group = Group::found(1, 0).await;
    group.disks.lock()[&seat(0)].cut_power_after(0);
    let node = group.node(0);
    let both = async { tokio::join!(node.failure(), node.propose(add_slot(0))) };
    let (why, proposed) = timeout(Duration::from_secs(10), both).await.unwrap();
    assert!(why.contains("no power") && proposed.is_err(), "{why}");
}
