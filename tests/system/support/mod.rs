//! Starts processes, talks to them and cleans up after them.

mod cluster;
mod connection;
mod dataset;
mod http;
mod moves;
mod node;
mod ports;
mod process;
mod replicas;
mod streams;
mod transfer;

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

pub use cluster::{Cluster, raft_leader};
pub use connection::{Connection, Reply};
pub use dataset::{Contents, expect_same_contents};
pub use http::MetricsPort;
pub use mortise_resp::Value;
pub use node::Node;
pub use ports::Ports;
pub use process::{Finished, Process, mortise, run};
pub use replicas::{
    heed_silence, is_caught_up_and_equal, kill_at_once, leave_uncommitted,
    master_replica_and_witness, shard_tag, tolerate_silence, wait_until_equal, wait_until_in_sync,
};
pub use rustix::process::Signal;
pub use streams::work_on_stream;
pub use transfer::{expect_same_data, run_at_owner, transfer, write_sample};

/// How long anything may take. Only a failing test waits it out, so it suits a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Raises a flag when dropped, so that a failing test does not wait for ever on its scoped threads.
pub struct StopOnDrop<'a>(pub &'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

/// The root of the repository.
pub fn repository() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
}

/// Polls until `probe` has a value.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(Instant::now() < deadline, "timed out waiting for: {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}
