//! One stay of this node in one cluster.

use std::io;
use std::sync::{Arc, Weak};

use mortise_commands::cluster::{ClusterView, LocalMap};
use mortise_consensus::Consensus;
use mortise_gossip::Health;
use mortise_slot_map::{NodeId, Routes, Seat, Topology};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;

use super::bus::Bus;
use super::control::Settings;
use super::detector::Detector;
use super::locks::Desk;
use super::stored::{Intent, Stored};
use super::wire::Contact;
use super::world::World;
use super::{detector, locks, seeker, upkeep};

pub struct Session {
    pub seat: Seat,
    pub settings: Arc<Settings>,
    pub bus: Arc<Bus>,
    pub consensus: Consensus,
    pub detector: Detector,
    pub desk: Desk,
    /// Always what the node file holds: the node acts on nothing that a restart would take back.
    pub stored: watch::Sender<Stored>,
    /// True from the start of a write of the node file until one has succeeded.
    pub is_saving: watch::Sender<bool>,
    /// Lets replication end [`Self::stranding`].
    pub stranded: Notify,
    pub world: Arc<dyn World>,
    /// Held while the node file is written. False once it belongs to the next session.
    owns_file: tokio::sync::Mutex<bool>,
    tasks: Mutex<JoinSet<()>>,
    this: Weak<Self>,
}

impl Session {
    /// Opens the seat's Raft files. The session affects nothing else until [`Self::begin`].
    pub async fn open(
        world: Arc<dyn World>,
        settings: Arc<Settings>,
        stored: Stored,
    ) -> io::Result<Arc<Self>> {
        let (seat, seed) = (stored.seat, u64::from_le_bytes(world.random()?));
        let me = Contact { node: seat.node, bus: settings.address().bus };
        let bus = Arc::new(Bus::new(world.clone(), me, stored.map.clone()));
        let consensus =
            Consensus::start(world.disk(), bus.clone(), stored.map.cluster(), seat, seed).await?;
        Ok(Arc::new_cyclic(|this| Self {
            seat,
            settings,
            bus,
            consensus,
            detector: Detector::new(world.clone(), seat.node, seed),
            desk: Desk::default(),
            stored: watch::Sender::new(stored),
            is_saving: watch::Sender::new(false),
            stranded: Notify::new(),
            world,
            owns_file: true.into(),
            tasks: Mutex::default(),
            this: this.clone(),
        }))
    }

    /// Takes a seat for the first time, and makes it the one that the node file names, in place of
    /// `previous`. A crash or an error leaves the file naming one of the two, with its log whole.
    pub async fn create(
        world: Arc<dyn World>,
        settings: Arc<Settings>,
        stored: Stored,
        previous: Option<&Self>,
    ) -> io::Result<Arc<Self>> {
        let disk = world.disk();
        Consensus::create_files(&*disk, stored.map.cluster(), stored.seat).await?;
        let session = Self::open(world, settings, stored.clone()).await?;
        let commit = async {
            if stored.seat.number == stored.map.founded_at() {
                session.consensus.found(&stored.map).await?;
            }
            let Some(previous) = previous else { return stored.save(&*disk).await };
            let mut owns_file = previous.owns_file.lock().await;
            stored.save(&*disk).await?;
            *owns_file = false;
            Ok(())
        };
        if let Err(error) = commit.await {
            session.end().await;
            return Err(error);
        }
        Ok(session)
    }

    /// Starts routing by this session's map, and keeping it up to date.
    pub fn begin(self: &Arc<Self>) {
        let stored = self.stored.borrow().clone();
        self.act_on(stored);
        let mut tasks = self.tasks.lock();
        tasks.spawn(detector::run(self.clone()));
        tasks.spawn(upkeep::follow_log(self.clone()));
        tasks.spawn(upkeep::steer_voters(self.clone()));
        tasks.spawn(upkeep::announce_address(self.clone()));
        tasks.spawn(seeker::run(self.clone()));
        tasks.spawn(locks::forward(self.clone()));
        tasks.spawn(locks::listen(self.clone()));
        tasks.spawn(locks::keep_time(self.clone()));
    }

    pub async fn end(&self) {
        *self.tasks.lock() = JoinSet::new();
        self.desk.close();
        self.consensus.stop().await;
    }

    pub fn contact(&self) -> Contact {
        Contact { node: self.seat.node, bus: self.settings.address().bus }
    }

    pub fn map(&self) -> Arc<Topology> {
        self.stored.borrow().map.clone()
    }

    pub fn local_map(&self) -> LocalMap {
        LocalMap { me: self.seat.node, topology: self.map() }
    }

    pub fn view(&self) -> ClusterView {
        let map = self.local_map();
        let voters_are_settled =
            map.topology.voters_are_settled(|node| self.is_unfit_to_vote(&map.topology, node));
        ClusterView { map, peers: self.detector.statuses(), voters_are_settled }
    }

    /// A voter keeps its vote through a short failure, but only a healthy node is given one.
    pub fn is_unfit_to_vote(&self, map: &Topology, node: NodeId) -> bool {
        if map.council().voters.contains(&node) {
            return self.detector.is_gone(node);
        }
        self.detector.health(node) != Health::Healthy
    }

    /// Stores `map` and routes by it, if it is newer than the one held.
    pub async fn adopt(&self, map: Arc<Topology>) -> io::Result<()> {
        self.update(|stored| {
            if map.supersedes(&stored.map) {
                stored.map = map;
            }
        })
        .await
    }

    pub async fn set_intent(&self, intent: Option<Intent>) -> io::Result<()> {
        self.update(|stored| stored.intent = intent).await
    }

    async fn update(&self, edit: impl FnOnce(&mut Stored) + Send + 'static) -> io::Result<()> {
        let this = self.this.upgrade().expect("a session is only ever reached through its Arc");
        // A task of its own, so that a caller who gives up does not leave a write running unlocked.
        let task = tokio::spawn(async move {
            let owns_file = this.owns_file.lock().await;
            let mut stored = this.stored.borrow().clone();
            edit(&mut stored);
            if *owns_file && stored != *this.stored.borrow() {
                this.is_saving.send_if_modified(|it| !std::mem::replace(it, true));
                stored.save(&*this.world.disk()).await?;
                this.is_saving.send_replace(false);
                this.act_on(stored);
            }
            Ok(())
        });
        task.await?
    }

    fn act_on(&self, stored: Stored) {
        self.settings.enforcer.learn(&stored.map);
        self.bus.learn(&stored.map);
        self.detector.set_map(&stored.map);
        let routes = self.routes_by(&stored);
        // No thread may see one without the other: which keys are stale is judged by both.
        self.stored.send_modify(|held| {
            *held = stored;
            self.store_routes(&routes);
        });
        self.settings.map_changes.send_replace(());
    }

    pub fn publish_routes(&self) {
        self.store_routes(&self.routes_by(&self.stored.borrow()));
        self.settings.map_changes.send_replace(());
    }

    fn routes_by(&self, stored: &Stored) -> Routes {
        let has_failed = |node| self.detector.health(node) == Health::Failed;
        let routes = stored.map.routes(self.seat.node, &stored.withheld(), has_failed);
        routes.pausing(&self.paused_slots(&stored.map))
    }

    fn store_routes(&self, routes: &Routes) {
        // An equal table would only cost the I/O threads their cached copy.
        self.settings.routes.rcu(|old| match routes.guarding(old.guarded().clone()) {
            new if new == **old => old.clone(),
            new => Arc::new(new),
        });
    }
}
