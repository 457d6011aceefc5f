//! One node's part in its cluster's Raft group.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use mortise_slot_map::{Change, ClusterId, NodeId, Refusal, Seat, Topology};
use openraft::async_runtime::WatchReceiver;
use openraft::errors::{ClientWriteError, Fatal, RaftError};
use openraft::{ChangeMembers, Config, Instant, ReadPolicy, ServerState, SnapshotPolicy};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::log::Log;
use crate::machine::{ENTRIES_PER_SNAPSHOT, Machine};
use crate::network::{Inbox, Network, Rpc, RpcReply, Transport};
use crate::snapshot::Contents;
use crate::steering::{Roster, Step};
use crate::types::{Applied, Command, Raft, Runtime};
use crate::{Disk, LockService};

const FILE_PREFIX: &str = "raft-";
/// A node that has not answered the leader for this long is not counted on for a new majority.
const READY_WITHIN: Duration = Duration::from_millis(500);
/// A handover stops commits, and on a slow machine its election may well return the same leader.
/// The pause before the next try lets the group work.
const HANDOVER_PAUSE: Duration = Duration::from_secs(5);

/// The group gave no decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unavailable {
    /// Nothing was done. Ask the leader, if it is known.
    #[error("this node does not lead")]
    NotLeader(Option<NodeId>),
    /// A proposed change may yet be made.
    #[error("the outcome is unknown")]
    Unknown,
}

/// Every node has one. It stays idle until it founds a group or a leader adds it to one.
///
/// Calls that need a quorum wait for it: give them a deadline.
pub struct Consensus {
    raft: Raft,
    seat: Seat,
    inbox: Inbox,
    locks: LockService,
    applied: watch::Receiver<Option<Arc<Topology>>>,
    handed_over_at: Mutex<Option<tokio::time::Instant>>,
}

fn file_name(cluster: ClusterId, seat: Seat, kind: &str) -> String {
    format!("{FILE_PREFIX}{cluster}-{}.{kind}", seat.number)
}

fn config() -> Config {
    Config {
        heartbeat_interval: 75,
        // Followers wait out the leader's lease, which equals the maximum, and then a timeout. So
        // an election starts after 650 to 800 ms of silence, before gossip condemns a master.
        election_timeout_min: 250,
        election_timeout_max: 400,
        enable_pre_vote: Some(true),
        // A leader that can send but not receive falls silent, so that another can be elected.
        quorum_loss_probe_interval: Some(1000),
        backoff: Some("25ms 50ms ...200ms".into()),
        install_snapshot_timeout: 60_000,
        snapshot_policy: SnapshotPolicy::LogsSinceLast(ENTRIES_PER_SNAPSHOT),
        max_in_snapshot_log_to_keep: ENTRIES_PER_SNAPSHOT / 4,
        ..Config::default()
    }
}

impl Consensus {
    /// Creates the empty log of a seat that has never been taken.
    pub async fn create_files(disk: &dyn Disk, cluster: ClusterId, seat: Seat) -> io::Result<()> {
        Log::create(disk, &file_name(cluster, seat, "log")).await
    }

    /// Reads the seat's files as a start would, without changing them.
    pub async fn check_files(disk: &dyn Disk, cluster: ClusterId, seat: Seat) -> io::Result<()> {
        Log::check(disk, &file_name(cluster, seat, "log")).await?;
        Contents::read(disk, &file_name(cluster, seat, "snapshot")).await.map(drop)
    }

    /// Deletes the files of every seat but this one.
    pub async fn remove_other_files(
        disk: &dyn Disk,
        cluster: ClusterId,
        seat: Seat,
    ) -> io::Result<()> {
        let own = file_name(cluster, seat, "");
        for name in disk.list().await? {
            if name.starts_with(FILE_PREFIX) && !name.starts_with(&own) {
                disk.remove(&name).await?;
            }
        }
        Ok(())
    }

    /// Resumes from the seat's files, which must exist.
    pub async fn start(
        disk: Arc<dyn Disk>,
        transport: Arc<dyn Transport>,
        cluster: ClusterId,
        seat: Seat,
        seed: u64,
    ) -> io::Result<Self> {
        let log = Log::open(disk.clone(), file_name(cluster, seat, "log")).await?;
        let machine = Machine::open(disk.clone(), file_name(cluster, seat, "snapshot")).await?;
        let (applied, keyspace) = (machine.subscribe(), machine.keyspace());
        let config = Arc::new(config().validate().map_err(io::Error::other)?);
        let network = Network { transport, disk: disk.clone(), log: log.reader() };
        let inbox = Inbox::new(seat, disk, log.reader());
        let raft = Raft::new(seat.number, config, network, log, machine);
        let raft = Runtime::scope(seed, Box::pin(raft)).await.map_err(io::Error::other)?;
        let locks = LockService::new(raft.clone(), keyspace);
        Ok(Self { raft, seat, inbox, locks, applied, handed_over_at: Mutex::default() })
    }

    pub fn locks(&self) -> &LockService {
        &self.locks
    }

    /// Starts a group with this node, whose log must be empty, as its only voter.
    pub async fn found(&self, first: &Topology) -> io::Result<()> {
        let members = BTreeMap::from([(self.seat.number, self.seat.node)]);
        self.raft.initialize(members).await.map_err(io::Error::other)?;
        loop {
            let waiting = self.raft.wait(None);
            waiting.state(ServerState::Leader, "founding").await.map_err(io::Error::other)?;
            match self.raft.client_write(Command::Found(Box::new(first.clone()))).await {
                Ok(_) => return Ok(()),
                Err(RaftError::Fatal(fatal)) => return Err(io::Error::other(fatal)),
                Err(RaftError::APIError(_)) => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    }

    /// Answers another node's [`Transport::call`]. `None` if it was not meant for this seat, or
    /// Raft has stopped.
    pub async fn handle(&self, rpc: Rpc) -> Option<RpcReply> {
        self.inbox.answer(&self.raft, rpc).await
    }

    /// Commits `change`, and returns its outcome with a map from that moment or later.
    pub async fn propose(
        &self,
        change: Change,
    ) -> Result<(Result<(), Refusal>, Arc<Topology>), Unavailable> {
        match self.raft.client_write(Command::Change(change)).await {
            Ok(written) => match written.data {
                Applied::Change(outcome) => Ok((outcome, self.topology()?)),
                Applied::Lock(_) => Err(Unavailable::Unknown),
            },
            Err(error) => Err(match error.into_api_error() {
                Some(ClientWriteError::ForwardToLeader(to)) => {
                    Unavailable::NotLeader(to.leader_node)
                }
                _ => Unavailable::Unknown,
            }),
        }
    }

    /// A map with every change that was committed before this call. It trusts no clock.
    pub async fn read(&self) -> Result<Arc<Topology>, Unavailable> {
        match self.raft.ensure_linearizable(ReadPolicy::ReadIndex).await {
            Ok(_) => self.topology(),
            Err(_) => Err(Unavailable::NotLeader(self.leader())),
        }
    }

    /// The map as this node's own log has it, which outside the group is old or absent.
    pub fn applied(&self) -> watch::Receiver<Option<Arc<Topology>>> {
        self.applied.clone()
    }

    /// The leader that this node last followed. It may be long gone.
    pub fn leader(&self) -> Option<NodeId> {
        let metrics = self.raft.server_metrics();
        let metrics = metrics.borrow_watched();
        metrics.membership_config.get_node(&metrics.current_leader?).copied()
    }

    /// On the leader, takes one step towards the `wanted` voters, led by one of `better_leaders`
    /// if there are any. Returns whether there is nothing left for this node to do.
    pub async fn steer(&self, wanted: &BTreeSet<Seat>, better_leaders: &BTreeSet<Seat>) -> bool {
        let Some(roster) = self.roster() else { return true };
        let numbers = |seats: BTreeSet<Seat>| seats.iter().map(|seat| seat.number).collect();
        let is_recent = self.handed_over_at.lock().is_some_and(|at| at.elapsed() < HANDOVER_PAUSE);
        let step = match roster.next_step(wanted, better_leaders) {
            // A leader that is losing its vote cannot put it off.
            Step::HandOver(_) if is_recent && wanted.contains(&self.seat) => Step::Wait,
            step => step,
        };
        if !matches!(step, Step::Done | Step::Wait) {
            tracing::info!("changing the Raft group: {step}");
        }
        let change = match step {
            Step::Done => return true,
            Step::Wait => return false,
            Step::HandOver(to) => {
                *self.handed_over_at.lock() = Some(tokio::time::Instant::now());
                return self.raft.trigger().transfer_leader(to.number).await.is_err();
            }
            Step::AddLearners(seats) => {
                ChangeMembers::AddNodes(seats.iter().map(|seat| (seat.number, seat.node)).collect())
            }
            Step::SetVoters(seats) => ChangeMembers::ReplaceAllVoters(numbers(seats)),
            Step::RemoveLearners(seats) => ChangeMembers::RemoveNodes(numbers(seats)),
        };
        if let Err(error) = self.raft.change_membership(change, true).await {
            tracing::debug!(%error, "the Raft group did not change");
        }
        false
    }

    /// Waits until Raft stops by itself, as it does when its disk fails, and says why. Each
    /// append wakes the caller, so call it on Raft's thread.
    pub async fn failure(&self) -> String {
        let mut server = self.raft.server_metrics();
        server.wait_until(|server| server.state == ServerState::Shutdown).await.ok();
        let waiting = self.raft.wait(None);
        waiting.metrics(|metrics| metrics.running_state.is_err(), "failure").await.ok();
        let state = self.raft.metrics().borrow_watched().running_state.clone();
        match state {
            Ok(()) | Err(Fatal::Stopped) => std::future::pending().await,
            Err(fatal) => fatal.to_string(),
        }
    }

    pub async fn stop(&self) {
        if let Err(error) = self.raft.shutdown().await {
            tracing::warn!(%error, "Raft did not stop cleanly");
        }
    }

    fn topology(&self) -> Result<Arc<Topology>, Unavailable> {
        self.applied.borrow().clone().ok_or(Unavailable::Unknown)
    }

    fn roster(&self) -> Option<Roster> {
        let metrics = self.raft.metrics().borrow_watched().clone();
        metrics.running_state.ok()?;
        let (matched, heard) = (metrics.replication?, metrics.heartbeat?);
        let group = &metrics.membership_config;
        let all: BTreeSet<_> =
            group.nodes().map(|(&number, &node)| Seat { number, node }).collect();
        let voters = group.get_joint_config().last()?;
        let is_ready = |seat: &Seat| {
            let heard_at = heard.get(&seat.number).and_then(Option::as_ref);
            let is_current = matched.get(&seat.number).is_some_and(|at| at >= group.log_id());
            *seat == self.seat
                || is_current && heard_at.is_some_and(|at| at.elapsed() < READY_WITHIN)
        };
        Some(Roster {
            leader: self.seat,
            voters: all.iter().copied().filter(|seat| voters.contains(&seat.number)).collect(),
            is_joint: group.get_joint_config().len() > 1,
            ready: all.iter().copied().filter(is_ready).collect(),
            all,
        })
    }
}
