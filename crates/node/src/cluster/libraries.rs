//! Carries function libraries between masters.
//!
//! A master offers each change to all the others at once. Whatever that misses, a master gets by
//! comparing its libraries with another's every second, which costs the same in any size of cluster.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use mortise_commands::{Role, Server};
use mortise_gossip::Health;
use mortise_slot_map::NodeId;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout};

use super::Cluster;
use super::control::Control;
use super::wire::{Body, Response};

const COMPARE_PERIOD: Duration = Duration::from_secs(1);
/// How soon a node notices that it has joined a cluster, or has become a master.
const TICK: Duration = Duration::from_millis(50);
const CALL_TIME: Duration = Duration::from_secs(1);
const CALLS_AT_ONCE: usize = 64;
/// Any more are told that the node is busy.
pub const QUEUED_ASKS: usize = 16;

/// A page holds revisions as the stream does.
#[derive(Debug, Serialize, Deserialize)]
pub enum LibraryAsk {
    Offer {
        page: Vec<u8>,
    },
    /// Asks for the page of names after `after`, unless the receiver has this digest too.
    Fetch {
        digest: [u8; 20],
        after: Vec<u8>,
    },
}

impl Control {
    fn other_masters(&self) -> Vec<NodeId> {
        let (session, map) = (self.session(), self.session().map());
        let masters = map.shards().values().map(|shard| shard.master);
        let is_up = |&node: &NodeId| session.detector.health(node) != Health::Failed;
        masters.filter(|&node| node != session.seat.node).filter(is_up).collect()
    }

    async fn ask_about_libraries(&self, node: NodeId, ask: LibraryAsk) -> Option<Vec<u8>> {
        let bus = self.session().bus.clone();
        match timeout(CALL_TIME, bus.call(node, Body::Libraries(ask))).await {
            Ok(Ok(Response::Libraries(page))) => Some(page),
            _ => None,
        }
    }

    pub(super) async fn announce_libraries(&self, pages: &[Vec<u8>]) {
        let offer = async |node| {
            for page in pages.iter().cloned() {
                if self.ask_about_libraries(node, LibraryAsk::Offer { page }).await.is_none() {
                    break;
                }
            }
        };
        stream::iter(self.other_masters()).for_each_concurrent(CALLS_AT_ONCE, offer).await;
    }
}

impl Cluster {
    pub async fn share_libraries(&self, server: &Arc<Server>) -> Infallible {
        tokio::join!(self.answer_about_libraries(server), self.compare_libraries(server)).0
    }

    async fn answer_about_libraries(&self, server: &Arc<Server>) -> Infallible {
        loop {
            let (ask, answer) = self.control.library_asks.next().await;
            let page = match ask {
                LibraryAsk::Offer { page } => merge(server, page).await.map(|_| Vec::new()),
                LibraryAsk::Fetch { digest, .. } if digest == server.library_digest() => {
                    Some(Vec::new())
                }
                LibraryAsk::Fetch { after, .. } => Some(server.library_page(&after)),
            };
            page.map(|page| answer.send(page));
        }
    }

    async fn compare_libraries(&self, server: &Arc<Server>) -> Infallible {
        let mut last = None;
        loop {
            sleep(TICK).await;
            let cluster = self.control.session().map().cluster();
            let is_due =
                |(was_in, at): (_, Instant)| was_in != cluster || at.elapsed() >= COMPARE_PERIOD;
            if server.duty.load().role != Role::Master {
                last = None;
            } else if last.is_none_or(is_due) {
                last = Some((cluster, Instant::now()));
                if let Some(node) = fastrand::choice(self.control.other_masters()) {
                    self.fetch_libraries(server, node).await;
                }
            }
        }
    }

    /// Ends when there are no more pages, or at the first failure.
    async fn fetch_libraries(&self, server: &Arc<Server>, node: NodeId) -> Option<Infallible> {
        let mut after = Vec::new();
        loop {
            let control = self.control.clone();
            let ask = LibraryAsk::Fetch { digest: server.library_digest(), after };
            // Bus connections belong to the control thread.
            let page =
                self.runtime.spawn(async move { control.ask_about_libraries(node, ask).await });
            let page = page.await.ok()?.filter(|page| !page.is_empty())?;
            after = merge(server, page).await?;
        }
    }
}

async fn merge(server: &Arc<Server>, page: Vec<u8>) -> Option<Vec<u8>> {
    let server = server.clone();
    spawn_blocking(move || server.merge_libraries(&page).ok()).await.ok()?
}
