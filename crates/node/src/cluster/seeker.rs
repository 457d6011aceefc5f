//! Looks for silent nodes under their names, and asks the seeds where they are.
//!
//! One answer is enough: each node passes on the addresses that it has heard of, and Raft commits
//! them once a quorum has found each other.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use mortise_gossip::Health;
use mortise_slot_map::ClusterId;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::bus::exchange;
use super::leader::ANSWER_TIME;
use super::session::Session;
use super::stored::Stored;
use super::wire::{self, Contact, Frame, Response};

const ROUND: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// Of those that one name has.
const ADDRESSES_TRIED: usize = 16;

/// A host and a bus port.
type Place = (String, u16);

pub async fn run(session: Arc<Session>) {
    let has_leads = |now: &Stored| {
        let has_name = |(id, _)| now.map.listing(id).name_for_peers().is_some();
        !now.map.is_lone()
            && (!session.settings.seeds.is_empty() || now.map.members().any(has_name))
    };
    let (mut stored, mut searches) = (session.stored.subscribe(), BTreeMap::new());
    while stored.wait_for(has_leads).await.is_ok() {
        let places = places(&session);
        searches.retain(|place, _| places.contains(place));
        for place in places {
            // Dropping a set ends its task.
            searches.entry(place).or_insert_with_key(|place| {
                let mut task = JoinSet::new();
                task.spawn(keep_asking(session.clone(), place.clone()));
                task
            });
        }
        sleep(ROUND).await;
    }
}

fn places(session: &Session) -> BTreeSet<Place> {
    let (map, mut places) = (session.map(), BTreeSet::new());
    let mut silent =
        map.members().filter(|&(id, _)| session.detector.health(id) != Health::Healthy).peekable();
    if silent.peek().is_some() {
        let seeds = session.settings.seeds.iter();
        places.extend(seeds.map(|seed| (seed.address.host.clone(), seed.bus_port)));
    }
    places.extend(silent.filter_map(|(id, node)| {
        Some((map.listing(id).name_for_peers()?.to_owned(), node.address.bus.port()))
    }));
    places
}

async fn keep_asking(session: Arc<Session>, (host, port): Place) {
    let mut pause = ROUND;
    while !session.map().is_lone() {
        match session.world.resolve(&host).await {
            Ok(found) => {
                let addresses = found.into_iter().take(ADDRESSES_TRIED).map(|ip| (ip, port).into());
                join_all(addresses.map(|address| timeout(ANSWER_TIME, ask(&session, address))))
                    .await;
            }
            Err(error) => tracing::debug!(host, %error, "cannot resolve a node's name"),
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(2 * pause);
    }
}

impl Session {
    pub fn answer_seeker(&self, cluster: ClusterId, seeker: Contact) -> Response {
        if cluster != self.map().cluster() {
            return Response::Stranger;
        }
        self.bus.heard_from(seeker);
        Response::Found { from: self.contact(), map: self.bus.map(), moved: self.bus.moved() }
    }
}

async fn ask(session: &Session, address: SocketAddr) -> std::io::Result<()> {
    let (cluster, me) = (session.map().cluster(), session.contact());
    let frame = wire::encode(&Frame::Seek { cluster, from: me });
    let response = exchange(&mut session.world.connect(address).await?, &frame).await?;
    if let Response::Found { from, map, moved } = response {
        session.bus.learn_second_hand(&map, moved);
        session.bus.heard_from(from);
    }
    Ok(())
}
