//! Redis and Valkey servers and tools that follow this node through its client port.
//!
//! They are no part of the shard: nothing waits for them, and they see only what is committed.
//!
//! ```text
//! snapshot   a file without a name, so that a slow reader holds up neither writers nor other snapshots
//! link       sends that file, and then the stream in Redis's own commands
//! ```

mod link;
mod snapshot;

use std::net::SocketAddr;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use mortise_commands::replication::{Feed, FollowerLink, Introduction, LinkState};
use mortise_commands::{Client, Duty, Error, Journal, Role};
use mortise_resp::{Batch, Limits, RequestParser, parse_integer};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::{Replicator, TICK};

/// Each may keep a copy of the data on disk.
const MAX_FOLLOWERS: usize = 8;

#[derive(Default)]
pub(super) struct Followers(Mutex<Vec<Weak<Follower>>>);

struct Follower {
    client: Arc<Client>,
    introduction: Introduction,
    progress: Mutex<Progress>,
}

#[derive(Clone, Copy, Default)]
struct Progress {
    state: LinkState,
    /// How far the node's stream has been translated for it.
    position: u64,
    /// These count the bytes of its own stream.
    sent: u64,
    acknowledged: u64,
    heard_at: Duration,
}

/// The connection's end of a link.
struct Outlet {
    replicator: Arc<Replicator>,
    follower: Arc<Follower>,
    pieces: mpsc::Receiver<Bytes>,
}

impl Replicator {
    pub(super) fn add_follower(
        self: &Arc<Self>,
        introduction: Introduction,
        client: &Arc<Client>,
    ) -> Result<Box<dyn Feed>, Error> {
        let mut followers = self.followers.0.lock();
        followers.retain(|follower| follower.strong_count() > 0);
        if followers.len() >= MAX_FOLLOWERS {
            return Err(Error::new(format!("ERR At most {MAX_FOLLOWERS} followers sync at once")));
        }
        let progress = Progress { heard_at: self.now(), ..Progress::default() }.into();
        let follower = Arc::new(Follower { client: client.clone(), introduction, progress });
        followers.push(Arc::downgrade(&follower));
        self.full_syncs.fetch_add(1, Relaxed);
        // Its buffer holds a piece or two, and it would only come back for another full copy.
        client.no_evict.store(true, SeqCst);
        let (sender, pieces) = mpsc::channel(1);
        tokio::spawn(link::run(self.clone(), follower.clone(), sender));
        Ok(Box::new(Outlet { replicator: self.clone(), follower, pieces }))
    }

    /// A failover, or the dropping of a replica, that has not happened by then is not about to.
    fn deadline_for_failover(&self) -> Duration {
        self.now() + 2 * self.peers.node_timeout()
    }

    /// The duty under which to serve a follower, once a change of role is over.
    async fn duty_to_follower(&self, introduction: Introduction) -> Result<Arc<Duty>, Error> {
        let deadline = self.deadline_for_failover();
        while self.data.duty.load().role == Role::Changing && self.now() < deadline {
            sleep(TICK).await;
        }
        let duty = self.data.duty.load_full();
        match duty.role {
            Role::Master => Ok(duty),
            Role::Replica { .. } if !introduction.is_snapshot_only => {
                Err(Error::fixed("NOMASTERLINK Only a master can be followed"))
            }
            Role::Replica { readable: true } if *self.link_state.lock() == LinkState::Online => {
                Ok(duty)
            }
            _ => Err(Error::fixed("NOMASTERLINK Can't SYNC while not connected with my master")),
        }
    }

    pub(super) fn describe_followers(&self) -> Vec<FollowerLink> {
        let describe = |follower: Arc<Follower>| {
            let Progress { state, position, sent, acknowledged, heard_at } =
                *follower.progress.lock();
            let untranslated = self.data.stream.end().saturating_sub(position);
            FollowerLink {
                address: SocketAddr::new(
                    follower.client.address.ip(),
                    follower.introduction.listening_port,
                ),
                state,
                behind: untranslated + sent.saturating_sub(acknowledged),
                lag: self.now().saturating_sub(heard_at),
            }
        };
        self.followers.0.lock().iter().filter_map(Weak::upgrade).map(describe).collect()
    }
}

impl Feed for Outlet {
    fn poll_piece(&mut self, context: &mut Context<'_>) -> Poll<Option<Bytes>> {
        self.pieces.poll_recv(context)
    }

    /// A follower sends `REPLCONF ACK offset`, or empty lines while it loads.
    fn hear(&mut self, input: &[u8]) -> Option<usize> {
        let (limits, mut batch) = (Limits { bulk_bytes: 64, arguments: 8 }, Batch::default());
        RequestParser::default().parse(input, &limits, usize::MAX, &mut batch).ok()?;
        let mut progress = self.follower.progress.lock();
        progress.heard_at = self.replicator.now();
        for args in (0..batch.len()).map(|place| batch.args(place, input)) {
            if args.get(1).is_some_and(|word| word.eq_ignore_ascii_case(b"ACK")) {
                progress.acknowledged = parse_integer(args.get(2)?)?.try_into().ok()?;
                if progress.state == LinkState::Syncing {
                    progress.state = LinkState::Online;
                }
            }
        }
        Some(batch.input_len(batch.len()))
    }
}
