//! What clients and operators ask of replication.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use mortise_commands::replication::{
    Copies, Eventually, FailoverMode, Feed, Introduction, LinkState, MasterLink, ReplicaLink,
    Replication, ReplicationStatus, Wanted,
};
use mortise_commands::{Client, Error, Journal, Role};
use mortise_replication::ReplicationId;
use tokio::time::{sleep, timeout};

use super::master::{Link, Term};
use super::{Replicator, TICK};

/// How long a failover that an operator asked for is pursued.
const WISH_TIME: Duration = Duration::from_secs(5);
/// A master that has handed over stays up until it has had no client to redirect for this long.
const REDIRECT_TIME: Duration = Duration::from_millis(500);
/// Some clients follow each redirect without ever changing their map.
const MOST_REDIRECT_TIME: Duration = Duration::from_secs(3);

const NO_COPIES: Copies = Copies { fsynced_locally: false, replicas: 0 };

fn is_enough(copies: Copies, wanted: Wanted) -> bool {
    match wanted {
        Wanted::Applied { replicas } => copies.replicas >= replicas,
        Wanted::Fsynced { locally, replicas } => {
            copies.replicas >= replicas && (copies.fsynced_locally || !locally)
        }
    }
}

pub struct Requests(pub Arc<Replicator>);

impl Replication for Requests {
    fn status(&self) -> ReplicationStatus {
        let Self(this) = self;
        let (stream, offset) = (&this.data.stream, this.data.stream.end());
        let lineage = this.data.lineage().through(offset);
        let master = this
            .peers
            .post()
            .filter(|post| post.master != post.me)
            .and_then(|post| Some((post.master, this.peers.client_address(post.master)?)));
        let links =
            this.term.lock().as_ref().map(|term| term.links.lock().clone()).unwrap_or_default();
        let describe = |(node, Link { ack, heard_at, .. })| {
            let state = if ack.logged > 0 { LinkState::Online } else { LinkState::Syncing };
            let (address, lag) =
                (this.peers.client_address(node)?, this.now().saturating_sub(heard_at));
            Some(ReplicaLink { node, address, state, offset: ack.logged, lag })
        };
        let backlog = stream.backlog().as_ref().map(|backlog| backlog.range());
        let state = *this.link_state.lock();
        ReplicationStatus {
            id: lineage
                .reigns()
                .last()
                .map_or(ReplicationId::default(), |reign| reign.id)
                .to_string(),
            previous_id: lineage
                .reigns()
                .last_chunk()
                .map(|[previous, last]| (previous.id.to_string(), last.start)),
            offset,
            backlog,
            backlog_size: stream.backlog_size(),
            master_link: master.map(|(node, master)| MasterLink {
                node,
                master,
                state,
                applied: this.data.applied(),
            }),
            replicas: links.into_iter().filter_map(describe).collect(),
            followers: this.describe_followers(),
            full_syncs: this.full_syncs.load(Relaxed),
            partial_syncs: this.partial_syncs.load(Relaxed),
            refused_partial_syncs: this.refused_partial_syncs.load(Relaxed),
            received_bytes: this.received_bytes.load(Relaxed),
            sent_bytes: this.sent_bytes.load(Relaxed),
        }
    }

    fn led_until_ms(&self) -> Option<u64> {
        *self.0.led_until_ms.lock()
    }

    fn feed(&self, said: Introduction, client: &Arc<Client>) -> Result<Box<dyn Feed>, Error> {
        self.0.add_follower(said, client)
    }

    fn wait(&self, offset: u64, wanted: Wanted, limit: Option<Duration>) -> Eventually<Copies> {
        let this = self.0.clone();
        // A handover may be over before the future is first polled.
        let (mut term, is_master) = (this.term.lock().clone(), this.is_named_master());
        Box::pin(async move {
            if !is_master {
                return Err(Error::fixed("ERR WAIT cannot be used with replica instances."));
            }
            if matches!(wanted, Wanted::Fsynced { locally: true, .. })
                && !this.data.stream.log().is_on()
            {
                return Err(Error::fixed(
                    "ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.",
                ));
            }
            let waiting = async {
                // A master that has just restarted, or been promoted, has no links yet.
                while term.is_none() && this.is_named_master() && !is_enough(NO_COPIES, wanted) {
                    sleep(TICK).await;
                    term = this.term.lock().clone();
                }
                if let Some(term) = &term {
                    this.await_copies(term, offset, wanted).await;
                }
            };
            timeout(limit.unwrap_or(Duration::MAX), waiting).await.ok();
            Ok(term.map_or(NO_COPIES, |term| this.count_copies(&term, offset, wanted)))
        })
    }

    fn fail_over(&self, mode: FailoverMode) -> Eventually<()> {
        let this = self.0.clone();
        Box::pin(async move {
            this.check_failover(mode)?;
            *this.wish.lock() = Some((mode, this.now() + WISH_TIME));
            this.data.stream.progress.send_replace(());
            // A takeover is a last resort, whose user needs to know if it failed.
            while mode == FailoverMode::Takeover && this.term.lock().is_none() {
                if this.wish().is_none() && !this.is_named_master() {
                    return Err(Error::fixed("CLUSTERDOWN No Raft quorum confirmed the takeover"));
                }
                if this.wish().is_none() {
                    break;
                }
                sleep(TICK).await;
            }
            Ok(())
        })
    }
}

impl Replicator {
    fn is_named_master(&self) -> bool {
        self.peers.post().is_some_and(|post| post.master == post.me)
    }

    fn check_failover(&self, mode: FailoverMode) -> Result<(), Error> {
        let post = self.peers.post().filter(|post| {
            post.master != post.me || mode == FailoverMode::Takeover && self.term.lock().is_none()
        });
        let post = post.ok_or(Error::fixed("ERR You should send CLUSTER FAILOVER to a replica"))?;
        let is_linked =
            *self.link_state.lock() == LinkState::Online && !self.peers.has_failed(post.master);
        match mode {
            FailoverMode::Takeover => Ok(()),
            FailoverMode::Planned if !is_linked => {
                Err(Error::fixed("ERR Master is down or failed, please use CLUSTER FAILOVER FORCE"))
            }
            _ if post.in_sync.contains(&post.me) && self.data.is_intact() => Ok(()),
            _ => Err(Error::fixed(
                "ERR This replica is not in sync, so it may lack acknowledged writes; CLUSTER FAILOVER TAKEOVER gives them up",
            )),
        }
    }

    fn count_copies(&self, term: &Term, offset: u64, wanted: Wanted) -> Copies {
        let reach = |link: &Link| match wanted {
            Wanted::Applied { .. } => link.ack.applied,
            Wanted::Fsynced { .. } => link.ack.fsynced,
        };
        let open_links = term.links.lock();
        let links = term.last_links.get().unwrap_or(&open_links).values();
        let replicas = links.filter(|link| reach(link) >= offset.max(1)).count();
        drop(open_links);
        Copies { fsynced_locally: self.data.fsynced() >= Some(offset), replicas }
    }

    async fn await_copies(&self, term: &Term, offset: u64, wanted: Wanted) {
        let stream = &self.data.stream;
        let (locally, through) = match wanted {
            Wanted::Applied { .. } => (false, &term.apply_through),
            Wanted::Fsynced { locally, .. } => (locally, &term.sync_through),
        };
        if locally {
            stream.log().request_sync();
        }
        loop {
            let (change, copies) = (stream.next_change(), self.count_copies(term, offset, wanted));
            if is_enough(copies, wanted) || term.gate.is_closed() {
                return;
            }
            through.fetch_max(offset, SeqCst);
            stream.news.send_replace(());
            change.await;
        }
    }

    /// Before the node stops: hands the shard to an in-sync replica, if it is the master and has one.
    pub async fn retire(&self) {
        self.retiring.store(true, SeqCst);
        let Some(term) = self.term.lock().clone() else { return };
        let is_replica = || matches!(self.data.duty.load().role, Role::Replica { .. });
        let has_heir = || {
            let in_sync = self.peers.post().map(|post| post.in_sync).unwrap_or_default();
            let heir = *term.heir.lock();
            match heir {
                _ if term.gate.is_closed() => !self.is_named_master(),
                Some((heir, _)) => self.peers.is_healthy(heir),
                None => term.links.lock().keys().any(|node| in_sync.contains(node)),
            }
        };
        let deadline = self.now() + self.peers.node_timeout().min(WISH_TIME) * 2;
        while !is_replica() && has_heir() && self.now() < deadline {
            sleep(TICK).await;
        }
        if let Some(server) = self.data.server().filter(|_| is_replica()) {
            let deadline = self.now() + MOST_REDIRECT_TIME;
            server.is_seeing_clients_off();
            sleep(REDIRECT_TIME).await;
            while server.is_seeing_clients_off() && self.now() < deadline {
                sleep(REDIRECT_TIME).await;
            }
        }
    }

    /// The node is not stopping after all.
    pub fn resume(&self) {
        self.retiring.store(false, SeqCst);
    }
}
