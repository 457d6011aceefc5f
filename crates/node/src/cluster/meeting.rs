//! Exchanges greetings after `CLUSTER MEET`, and acts on them as [`super::gathering`] decides.

use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use mortise_commands::cluster::Failure;
use mortise_slot_map::Refusal;
use tokio::time::{Instant, timeout};

use super::admin::COMMAND_TIME;
use super::bus::exchange;
use super::control::Control;
use super::gathering::{MEETING_TIME, Relation, relation};
use super::stored::Stored;
use super::wire::{self, Card, Frame, Response};

const GREETING_TIME: Duration = Duration::from_secs(1);
const ROUND: Duration = Duration::from_millis(50);

/// Greets the nodes that are still to be met, for as long as there are any.
pub async fn run(control: Arc<Control>) {
    loop {
        let addresses = control.gathering.lock().addresses(Instant::now());
        if addresses.is_empty() {
            control.gathering_changed.notified().await;
            continue;
        }
        let responses = join_all(addresses.iter().map(|&address| control.greet(address))).await;
        // A lower id anywhere in this round must be known before any node is chosen.
        responses.iter().flatten().flatten().for_each(|response| control.note_lowest(response));
        for (address, response) in addresses.into_iter().zip(responses) {
            if let Err(why) = control.follow_up(address, response).await {
                tracing::warn!(%address, %why, "CLUSTER MEET failed");
            }
        }
        timeout(ROUND, control.gathering_changed.notified()).await.ok();
    }
}

/// Stops greeting each node the moment that it is a fellow member. Were it forgotten or reset
/// before the next round, that round would bring it back.
pub async fn note_arrivals(control: Arc<Control>) {
    let mut known = control.session().map();
    loop {
        let is_new =
            |now: &Stored| now.map.supersedes(&known) || now.map.cluster() != known.cluster();
        let map = control.wait_until(is_new).await.map;
        for (_, node) in map.members().filter(|&(id, _)| known.seat(id) != map.seat(id)) {
            control.gathering.lock().remove(node.address.bus);
        }
        known = map;
    }
}

impl Control {
    /// Returns once the two are in one cluster, or the rest is left to [`run`]: the other node
    /// does not answer yet, or both are alone.
    pub async fn meet(&self, address: SocketAddr) -> Result<(), Failure> {
        if self.settings.bootstrap {
            return Err(Failure::Bootstrapped);
        }
        if self.settings.address().bus.ip().is_loopback() && !address.ip().is_loopback() {
            return Err(Failure::BeyondLoopback);
        }
        let session = self.session();
        self.gathering.lock().add(session.contact(), address, MEETING_TIME, Instant::now());
        let response = self.greet(address).await;
        let guest = match &response {
            Ok(Some(Response::Card(card))) if card.map.is_lone() => Some(card.from.node),
            _ => None,
        };
        self.gathering_changed.notify_one();
        self.follow_up(address, response).await?;
        if let Some(guest) = guest.filter(|_| !session.map().is_lone()) {
            timeout(COMMAND_TIME, self.wait_until(|now| now.map.seat(guest).is_some())).await.ok();
        }
        Ok(())
    }

    /// An address of `host`, of this node's own family if it has one.
    pub async fn find(&self, host: &str) -> Option<IpAddr> {
        let found = timeout(COMMAND_TIME, self.world.resolve(host)).await.ok()?.ok()?;
        let is_ipv4 = self.settings.address().bus.is_ipv4();
        found.into_iter().min_by_key(|ip| ip.is_ipv4() != is_ipv4)
    }

    pub fn answer_greeting(&self, card: Card) -> Response {
        if self.settings.bootstrap {
            return Response::Closed;
        }
        let (me, now) = (self.session().contact(), Instant::now());
        let relation = self.relation(&card);
        if let Ok(Relation::BothLone | Relation::Host) = relation {
            let mut gathering = self.gathering.lock();
            let is_new = gathering.add(me, card.from.bus, card.patience, now);
            if (relation == Ok(Relation::BothLone) && gathering.hear(card.lowest, now)) || is_new {
                self.gathering_changed.notify_one();
            }
        }
        self.card().map_or(Response::Busy, Response::Card)
    }

    /// `None` while this node is between clusters.
    fn card(&self) -> Option<Card> {
        let session = self.session();
        let (from, stored) = (session.contact(), session.stored.borrow());
        let (lowest, patience) = self.gathering.lock().outlook(from, Instant::now());
        stored.duty().is_none().then(|| Card { from, map: stored.map.clone(), lowest, patience })
    }

    fn relation(&self, card: &Card) -> Result<Relation, Failure> {
        let session = self.session();
        relation(session.seat.node, &session.map(), card)
    }

    /// Fails only if trying again would be of no use.
    async fn greet(&self, address: SocketAddr) -> Result<Option<Response>, Failure> {
        let Some(card) = self.card() else { return Ok(None) };
        let frame = wire::encode(&Frame::Greeting(card));
        let greeting = async { exchange(&mut self.world.connect(address).await?, &frame).await };
        match timeout(GREETING_TIME, greeting).await {
            Ok(Err(error)) if error.kind() == ErrorKind::PermissionDenied => {
                Err(Failure::Unauthenticated(error.to_string()))
            }
            outcome => Ok(outcome.ok().and_then(Result::ok)),
        }
    }

    fn note_lowest(&self, response: &Response) {
        if let Response::Card(card) = response
            && self.relation(card) == Ok(Relation::BothLone)
            && self.gathering.lock().hear(card.lowest, Instant::now())
        {
            self.gathering_changed.notify_one();
        }
    }

    /// Acts on the response from `address`, and stops greeting it if there is no more to do.
    async fn follow_up(
        &self,
        address: SocketAddr,
        response: Result<Option<Response>, Failure>,
    ) -> Result<(), Failure> {
        let is_over = match response {
            Ok(Some(Response::Card(card))) => self.act_on(address, card).await,
            Ok(Some(Response::Closed)) => Err(Failure::OtherBootstrapped),
            unanswered => unanswered.map(|_| false),
        };
        if is_over != Ok(false) {
            self.gathering.lock().remove(address);
        }
        is_over.map(drop)
    }

    async fn act_on(&self, address: SocketAddr, card: Card) -> Result<bool, Failure> {
        let should_join = || {
            let (relation, gathering) = (self.relation(&card), self.gathering.lock());
            match relation {
                Ok(Relation::Host) => gathering.includes(address),
                Ok(Relation::BothLone) => gathering.has_chosen(&card, Instant::now()),
                _ => false,
            }
        };
        if should_join() {
            let turn = self.take_turn(COMMAND_TIME).await?;
            // Much can happen while it waits for its turn.
            if should_join() {
                return match turn.join(card.map.clone()).await {
                    Err(Failure::Refused(Refusal::Stale)) => Ok(false),
                    joined => joined.map(|()| true),
                };
            }
        }
        // A guest has noted the greeting, and does the joining.
        Ok(matches!(self.relation(&card)?, Relation::Fellow | Relation::Guest))
    }
}
