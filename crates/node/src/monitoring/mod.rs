//! Showing operators what the node does: its log, its metrics, and figures that take watching.

mod http;
mod metrics;
mod readiness;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use mortise_commands::Server;
use mortise_commands::cluster::ClusterView;
use tokio::time::sleep;

use self::http::Response;
use crate::clock::unix_ms;
use crate::config::Config;
use crate::data::Dataset;
use crate::net::Listeners;
use crate::{NodeError, host};

const WATCH_PERIOD: Duration = Duration::from_millis(500);
/// Keys expire early or late by this much after a failover, which is worth a warning.
const NOTABLE_SKEW_MS: u64 = 1000;

/// Opens the metrics port, if one is set.
pub fn listen(config: &Config) -> Result<Listeners, NodeError> {
    Listeners::bind(&config.bind, config.metrics_port)
        .map_err(|(address, cause)| NodeError::Listen { address, cause })
}

pub async fn run(listener: Listeners, server: &Arc<Server>, data: &Dataset) -> Infallible {
    let (registry, node) = (metrics::registry(server.clone()), server.clone());
    let answer = move |path: &str| match path {
        "/metrics" => metrics::page(&registry),
        "/healthz" => Response::text(200, "alive"),
        "/readyz" => match readiness::check(&node) {
            Ok(()) => Response::text(200, "ready"),
            Err(why) => Response::text(503, why),
        },
        _ => Response::text(404, "The pages are /metrics, /healthz and /readyz."),
    };
    tokio::select! {
        never = http::serve(listener, Arc::new(answer)) => never,
        never = watch(server, data) => never,
    }
}

async fn watch(server: &Server, data: &Dataset) -> Infallible {
    let mut is_skewed = false;
    loop {
        let (clients, now_ms) = (&server.clients, unix_ms());
        clients.follow_trends(now_ms);
        host::note_peak_memory();
        if let Some(storage) = data.try_storage() {
            clients.statistics.note_latency("aof-fsync", storage.log().take_slowest_sync(), now_ms);
        }
        is_skewed = report_skew(&server.cluster.view(), is_skewed);
        sleep(WATCH_PERIOD).await;
    }
}

/// Returns whether a warning stands. It is withdrawn only well below the bound, so as not to flap.
fn report_skew(view: &ClusterView, was_skewed: bool) -> bool {
    let skews = view.peers.iter().filter_map(|(node, peer)| Some((peer.certain_skew_ms()?, node)));
    match skews.max() {
        Some((skew_ms @ NOTABLE_SKEW_MS.., node)) if !was_skewed => {
            tracing::warn!(%node, skew_ms, "a node's wall clock differs from this one's");
            true
        }
        Some((skew_ms, _)) if was_skewed && skew_ms < NOTABLE_SKEW_MS / 2 => {
            tracing::info!(skew_ms, "the nodes' wall clocks agree again");
            false
        }
        _ => was_skewed,
    }
}

#[cfg(test)]
mod tests {
    use mortise_gossip::PeerStatus;
    use mortise_slot_map::NodeId;

    use super::*;

    #[test]
    fn only_skew_beyond_doubt_is_warned_of() {
        let (mut view, mut is_skewed) = (mortise_commands::cluster::standalone().view(), false);
        for (skew_ms, round_trip_ms, warns) in
            [(999, 0, false), (-1200, 600, false), (-1200, 2, true), (700, 0, true), (9, 0, false)]
        {
            let round_trip = Some(Duration::from_millis(round_trip_ms));
            let peer =
                PeerStatus { clock_skew_ms: Some(skew_ms), round_trip, ..Default::default() };
            view.peers.insert(NodeId([1; 20]), peer);
            is_skewed = report_skew(&view, is_skewed);
            assert_eq!(is_skewed, warns, "{skew_ms}");
        }
    }
}
