//! Why a node could not start, or had to stop.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use crate::cluster::ClusterError;

#[derive(Debug, thiserror::Error)]
pub enum NodeError {
    #[error("port {} is already in use on {}; choose another with --port", .0.port(), .0.ip())]
    PortInUse(SocketAddr),
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("the data directory {0:?} is in use by another node; choose another with --dir")]
    DirectoryInUse(PathBuf),
    #[error("cannot use the data directory {path:?}: {cause}")]
    Directory { path: PathBuf, cause: io::Error },
    #[error("{0}")]
    Settings(&'static str),
    #[error(transparent)]
    Tls(#[from] mortise_client::TlsError),
    #[error(transparent)]
    Unguarded(#[from] crate::config::Unguarded),
    #[error("cannot start")]
    System(#[from] io::Error),
    #[error("cannot load the data")]
    Load(#[from] crate::data::LoadError),
    #[error("the data files have failed, so the node stops rather than lose writes: {0}")]
    FilesFailed(mortise_persistence::Error),
    #[error(transparent)]
    Files(#[from] mortise_persistence::Error),
    #[error(transparent)]
    Cluster(#[from] ClusterError),
}
