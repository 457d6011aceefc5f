//! The part of the control plane that outlives any one cluster.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use futures_util::FutureExt;
use mortise_consensus::Consensus;
use mortise_slot_map::{
    Address, ClusterId, Finding, Inquiry, Listing, MAX_MOVES, MAX_NODES, MoveId, NodeId, Routes,
    Seat, ShardId, SlotSet, Topology, Users,
};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;

use super::gathering::Gathering;
use super::handover::{Handover, Questions};
use super::libraries::LibraryAsk;
use super::moves::Offer;
use super::peers::Caller;
use super::session::Session;
use super::stored::Stored;
use super::users::Enforcer;
use super::world::{Connection, World};
use super::{ClusterError, admin, libraries, meeting, server, transfers};
use crate::config::Seed;

/// Any more are hung up on, and call again.
const QUEUED_CALLERS: usize = 16;

pub struct Settings {
    pub address: watch::Sender<Address>,
    pub listing: Listing,
    pub seeds: Vec<Seed>,
    /// A new node owns every slot, and no node joins or admits another.
    pub bootstrap: bool,
    /// What a lone node's cluster is to be.
    pub single_shard: bool,
    pub node_timeout: Mutex<Duration>,
    /// Where the data path looks up each slot.
    pub routes: Arc<ArcSwap<Routes>>,
    /// Signals that the map or the routes may have changed.
    pub map_changes: watch::Sender<()>,
    /// This node's slot moves that cannot finish before it has taken them out of here.
    pub copying: Mutex<BTreeSet<MoveId>>,
    pub enforcer: Enforcer,
}

impl Settings {
    pub fn address(&self) -> Address {
        *self.address.borrow()
    }
}

pub struct Control {
    pub world: Arc<dyn World>,
    pub settings: Arc<Settings>,
    sessions: watch::Sender<Arc<Session>>,
    /// Held by whoever sets an intent, pursues one or replaces the session.
    pub turn: tokio::sync::Mutex<()>,
    /// The last map of the previous cluster, for nodes that left it too but have not heard so.
    pub former_map: Mutex<Option<Arc<Topology>>>,
    pub gathering: Mutex<Gathering>,
    pub gathering_changed: Notify,
    /// Connections on their way to replication.
    pub callers: Handover<Caller>,
    /// Connections on their way to pub/sub.
    pub publishers: Handover<(NodeId, Connection)>,
    /// Connections on their way to slot moves.
    pub offers: Handover<Offer>,
    pub inquiries: Questions<Inquiry, Finding>,
    /// Replicas that are about to leave this master.
    pub departures: Questions<NodeId, ()>,
    pub library_asks: Questions<LibraryAsk, Vec<u8>>,
    tasks: Mutex<JoinSet<()>>,
}

/// A new cluster of one, under a new id unless one is given.
fn alone(
    world: &dyn World,
    settings: &Settings,
    id: Option<NodeId>,
    slots: SlotSet,
    users: Users,
    is_single_shard: bool,
) -> io::Result<Stored> {
    let node = id.unwrap_or(NodeId(world.random()?));
    let (cluster, shard) = (ClusterId(world.random()?), ShardId(world.random()?));
    let map = Topology::found(cluster, node, settings.address(), shard, slots).with_users(users);
    let map =
        Arc::new(map.with_listing(node, &settings.listing).with_single_shard(is_single_shard));
    Ok(Stored { seat: Seat { number: 0, node }, map, intent: None })
}

impl Control {
    pub async fn start(world: Arc<dyn World>, settings: Settings) -> io::Result<Arc<Self>> {
        let settings = Arc::new(settings);
        let session = match Stored::load(&*world.disk()).await? {
            Some(stored) => Session::open(world.clone(), settings.clone(), stored).await?,
            None => {
                let slots = if settings.bootstrap { SlotSet::all() } else { SlotSet::default() };
                let stored = alone(
                    &*world,
                    &settings,
                    None,
                    slots,
                    Users::default(),
                    settings.single_shard,
                )?;
                Session::create(world.clone(), settings.clone(), stored, None).await?
            }
        };
        session.begin();
        let control = Arc::new(Self {
            callers: Handover::new(QUEUED_CALLERS),
            publishers: Handover::new(MAX_NODES),
            offers: Handover::new(MAX_MOVES),
            world,
            settings,
            sessions: watch::Sender::new(session),
            turn: ().into(),
            former_map: Mutex::default(),
            gathering: Mutex::default(),
            gathering_changed: Notify::new(),
            inquiries: Handover::new(transfers::INQUIRIES_AT_ONCE),
            departures: Handover::new(QUEUED_CALLERS),
            library_asks: Handover::new(libraries::QUEUED_ASKS),
            tasks: Mutex::default(),
        });
        control.settle_in().await;
        control.choose_single_shard().await?;
        let mut tasks = control.tasks.lock();
        tasks.spawn(server::run(control.clone()));
        tasks.spawn(meeting::run(control.clone()));
        tasks.spawn(meeting::note_arrivals(control.clone()));
        tasks.spawn(admin::finish_duties(control.clone()));
        drop(tasks);
        Ok(control)
    }

    pub async fn stop(&self) {
        *self.tasks.lock() = JoinSet::new();
        self.session().end().await;
    }

    pub fn session(&self) -> Arc<Session> {
        self.sessions.borrow().clone()
    }

    /// Waits until what is stored meets `condition`, in this session or a later one.
    pub async fn wait_until(&self, condition: impl Fn(&Stored) -> bool) -> Stored {
        let mut sessions = self.sessions.subscribe();
        loop {
            let mut stored = sessions.borrow_and_update().stored.subscribe();
            tokio::select! {
                biased;
                _ = sessions.changed() => {}
                Ok(met) = stored.wait_for(&condition) => return met.clone(),
            }
        }
    }

    /// Waits until Raft stops by itself, or the node is stranded.
    pub async fn failure(&self) -> ClusterError {
        let mut sessions = self.sessions.subscribe();
        loop {
            let session = sessions.borrow_and_update().clone();
            tokio::select! {
                biased;
                _ = sessions.changed() => {}
                why = session.consensus.failure() => return ClusterError::Raft(why),
                () = session.stranding() => return ClusterError::Stranded,
            }
        }
    }

    /// Becomes a lone node without slots. It keeps its users, and so stays as closed as it was.
    pub async fn start_alone(&self, keeps_id: bool) -> io::Result<()> {
        self.gathering.lock().clear();
        let id = keeps_id.then(|| self.session().seat.node);
        // Its keys stay where they are until it restarts.
        let (map, slots) = (self.session().map(), SlotSet::default());
        let (users, is_single_shard) = (map.users().clone(), map.is_single_shard());
        self.switch(alone(&*self.world, &self.settings, id, slots, users, is_single_shard)?).await
    }

    /// Replaces the session. The caller holds the turn, and does not drop this future.
    pub async fn switch(&self, stored: Stored) -> io::Result<()> {
        let (world, settings, old) = (self.world.clone(), self.settings.clone(), self.session());
        let new = Session::create(world, settings, stored, Some(&old)).boxed().await?;
        old.end().await;
        *self.former_map.lock() = Some(old.map());
        new.begin();
        self.sessions.send_replace(new);
        self.settings.map_changes.send_replace(());
        self.settle_in().await;
        Ok(())
    }

    async fn settle_in(&self) {
        let session = self.session();
        let (seat, map) = (session.seat, session.map());
        let (cluster, nodes) = (map.cluster(), map.nodes().len());
        tracing::info!(node = %seat.node, %cluster, nodes, "in a cluster");
        if let Err(error) = Consensus::remove_other_files(&*self.world.disk(), cluster, seat).await
        {
            tracing::warn!(%error, "cannot remove the Raft files of an earlier cluster");
        }
    }
}
