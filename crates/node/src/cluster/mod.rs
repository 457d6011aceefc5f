//! The control plane.

use std::sync::Arc;

use arc_swap::ArcSwap;
use mortise_commands::cluster::ClusterControl;
use mortise_slot_map::{Route, Routes};

use crate::config::Config;

#[derive(Debug, thiserror::Error)]
pub enum ClusterError {}

pub struct Cluster;

pub fn start(config: &Config, routes: Arc<ArcSwap<Routes>>) -> Result<Arc<Cluster>, ClusterError> {
    let route = if config.bootstrap { Route::Here } else { Route::Unassigned };
    routes.store(Arc::new(Routes::from_fn(|_| route.clone())));
    Ok(Arc::new(Cluster))
}

impl Cluster {
    pub fn stop(&self) {}
}

impl ClusterControl for Cluster {}
