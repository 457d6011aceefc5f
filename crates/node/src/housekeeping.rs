//! Work that no request triggers.

use std::convert::Infallible;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use mortise_commands::sentinel::Announcer;
use mortise_commands::{Expirer, Server};
use tokio::task::yield_now;
use tokio::time::sleep;

use crate::clock::unix_ms;
use crate::cluster::Peers;
use crate::config::Config;

const EXPIRY_PERIOD: Duration = Duration::from_millis(100);
/// While expired keys are waiting, sweeping works and rests in these turns: a quarter of one core.
const EXPIRY_BUDGET: Duration = Duration::from_millis(1);
const EXPIRY_REST: Duration = Duration::from_millis(3);

pub async fn remove_expired_keys(server: &Server) -> Infallible {
    let mut expirer = Expirer::default();
    loop {
        let started = Instant::now();
        let has_time = || started.elapsed() < EXPIRY_BUDGET;
        let unfinished =
            expirer.run(server, unix_ms(), has_time) | server.hub.tracker.tidy(has_time);
        server.clients.statistics.note_latency("expire-cycle", started.elapsed(), unix_ms());
        server.journal.flush();
        sleep(if unfinished { EXPIRY_REST } else { EXPIRY_PERIOD }).await;
    }
}

pub async fn tend_blocked_clients(server: &Server) -> Infallible {
    loop {
        sleep(Duration::from_millis(25)).await;
        server.reroute_blocked();
        while server.pass_on_lapsed_leases(unix_ms()) {
            yield_now().await;
        }
        server.journal.flush();
    }
}

pub async fn announce_to_sentinel_clients(server: &Server, peers: Peers) -> Infallible {
    let (mut announcer, mut changes) = (Announcer::default(), peers.map_changes());
    while server.is_single_shard() {
        announcer.update(server);
        changes.changed().await.expect("the peers keep the sender");
    }
    std::future::pending().await
}

pub async fn close_idle_clients(server: &Server, config: &ArcSwap<Config>) -> Infallible {
    loop {
        sleep(Duration::from_secs(1)).await;
        let timeout_ms = config.load().timeout.as_millis() as u64;
        if timeout_ms > 0 {
            let idle_before = unix_ms().saturating_sub(timeout_ms);
            let clients = server.clients.list().into_iter();
            clients
                .filter(|client| !client.is_waiting.load(Relaxed) && !client.is_audience())
                .filter(|client| client.active_at_ms.load(Relaxed) < idle_before)
                .for_each(|client| client.disconnect());
        }
    }
}
