//! The control plane on its caller's runtime, for the simulation of whole nodes.

use std::io;
use std::sync::Arc;

use arc_swap::ArcSwap;
use mortise_slot_map::{NodeId, Routes, Topology};
use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::control::{Control, Settings};
use super::session::Session;
use super::stored::Stored;
use super::{Cluster, World};
use crate::config::Config;

impl Cluster {
    /// With `founding`, the node first takes that id's place in that map, as if it had joined.
    pub async fn embed(
        world: Arc<dyn World>,
        config: &Config,
        routes: Arc<ArcSwap<Routes>>,
        founding: Option<(NodeId, Arc<Topology>)>,
    ) -> io::Result<Arc<Self>> {
        if let Some((node, map)) = founding {
            let stored =
                Stored { seat: map.seat(node).expect("it is in the map"), map, intent: None };
            let settings = Arc::new(Settings::new(config, routes.clone()));
            Session::create(world.clone(), settings, stored, None).await?.end().await;
        }
        let control = Control::start(world, Settings::new(config, routes)).await?;
        Ok(Arc::new(Self { control, runtime: Handle::current(), thread: Mutex::new(None) }))
    }
}
