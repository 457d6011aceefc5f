//! Who joins whom after `CLUSTER MEET`.
//!
//! Formed clusters never merge, so lone nodes that meet in pairs must not pair off. They pass on
//! the lowest id that they have heard of, and once that has stood for a while they all join it.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Duration;

use mortise_commands::cluster::Failure;
use mortise_slot_map::{MAX_NODES, NodeId, Refusal, Topology};
use tokio::time::Instant;

use super::users::may_join;
use super::wire::{Card, Contact};

/// Lone nodes whose meetings all start within this time end up in one cluster.
const QUIET_TIME: Duration = Duration::from_millis(500);
/// How long a meeting is tried, as when the other node has yet to start.
pub const MEETING_TIME: Duration = Duration::from_secs(10);

/// What another node is to this one.
#[derive(Debug, PartialEq, Eq)]
pub enum Relation {
    /// They are in one cluster already.
    Fellow,
    /// One of them is entering or leaving the other's cluster, and a map has yet to show it.
    InFlux,
    BothLone,
    /// This node is alone, and joins the other's cluster.
    Host,
    /// The other node is alone, and joins this one's cluster.
    Guest,
}

pub fn relation(me: NodeId, own: &Topology, card: &Card) -> Result<Relation, Failure> {
    let (other, theirs) = (card.from.node, &*card.map);
    if own.cluster() == theirs.cluster() {
        let newest = if theirs.supersedes(own) { theirs } else { own };
        let is_member = |id| newest.members().any(|(member, _)| member == id);
        return Ok(if is_member(me) && is_member(other) {
            Relation::Fellow
        } else {
            Relation::InFlux
        });
    }
    let (could_join, could_host) = (may_join(own, theirs), may_join(theirs, own));
    let (relation, keeps_users) = match (own.is_lone(), theirs.is_lone()) {
        (false, false) => return Err(Failure::BothFormed),
        (true, true) if could_join == could_host => (Relation::BothLone, could_join),
        // The one whose users must be kept takes the other in.
        (true, true) => (if could_join { Relation::Host } else { Relation::Guest }, true),
        (true, false) => (Relation::Host, could_join),
        (false, true) => (Relation::Guest, could_host),
    };
    if own.is_single_shard() != theirs.is_single_shard() {
        return Err(Failure::MixedKinds);
    }
    if let Some(listed) = own.nodes().get(&other) {
        // A card can be overtaken by its sender's join.
        let has_joined = theirs.shards().contains_key(&listed.shard);
        return Ok(if has_joined { Relation::Fellow } else { Relation::InFlux });
    }
    if theirs.seat(me).is_some() {
        return Ok(Relation::InFlux);
    }
    match own.assigned().intersection(&theirs.assigned()).first() {
        Some(slot) => Err(Refusal::SlotBusy(slot).into()),
        None if keeps_users => Ok(relation),
        None => Err(Failure::UsersDiffer),
    }
}

/// The meetings that this node has yet to complete.
#[derive(Default)]
pub struct Gathering(Option<Party>);

struct Party {
    /// The bus addresses to greet.
    addresses: BTreeSet<SocketAddr>,
    lowest: Contact,
    quiet_since: Instant,
    ends_at: Instant,
}

impl Gathering {
    pub fn clear(&mut self) {
        self.0 = None;
    }

    /// Starts greeting `address`, for at least `patience`. Returns whether that is new.
    pub fn add(
        &mut self,
        me: Contact,
        address: SocketAddr,
        patience: Duration,
        now: Instant,
    ) -> bool {
        let fresh =
            Party { addresses: BTreeSet::new(), lowest: me, quiet_since: now, ends_at: now };
        let party = self.0.get_or_insert(fresh);
        party.ends_at = party.ends_at.max(now + patience.min(MEETING_TIME));
        party.addresses.len() < MAX_NODES && party.addresses.insert(address)
    }

    pub fn remove(&mut self, address: SocketAddr) {
        self.0.take_if(|party| party.addresses.remove(&address) && party.addresses.is_empty());
    }

    pub fn is_under_way(&self) -> bool {
        self.0.is_some()
    }

    pub fn includes(&self, address: SocketAddr) -> bool {
        self.0.as_ref().is_some_and(|party| party.addresses.contains(&address))
    }

    /// Notes another lone node's lowest id. Returns whether it is news.
    pub fn hear(&mut self, lowest: Contact, now: Instant) -> bool {
        let Some(party) = self.0.as_mut().filter(|party| lowest.node < party.lowest.node) else {
            return false;
        };
        (party.lowest, party.quiet_since) = (lowest, now);
        party.addresses.insert(lowest.bus);
        true
    }

    /// The addresses still to greet.
    pub fn addresses(&mut self, now: Instant) -> Vec<SocketAddr> {
        if let Some(Party { addresses, .. }) = self.0.take_if(|party| party.ends_at <= now) {
            tracing::warn!(?addresses, "CLUSTER MEET gave up on these bus addresses");
        }
        self.0.iter().flat_map(|party| &party.addresses).copied().collect()
    }

    /// The lowest id known, and how much longer the meetings will be tried.
    pub fn outlook(&self, me: Contact, now: Instant) -> (Contact, Duration) {
        self.0.as_ref().map_or((me, Duration::ZERO), |party| (party.lowest, party.ends_at - now))
    }

    /// Whether it is time to join the lone node that sent `card`.
    pub fn has_chosen(&self, card: &Card, now: Instant) -> bool {
        self.0.as_ref().is_some_and(|party| {
            let is_agreed =
                party.lowest.node == card.from.node && card.lowest.node == card.from.node;
            is_agreed && now - party.quiet_since >= QUIET_TIME
        })
    }
}

#[cfg(test)]
mod tests {
    use mortise_slot_map::{Address, Change, ClusterId, ShardId};

    use super::*;

    /// Node `n` in its `life`th cluster of one, claiming slot `n`.
    fn lone(n: u8, life: u8) -> Card {
        let from = Contact { node: NodeId([n; 20]), bus: ([127, 0, 0, 1], n.into()).into() };
        let (address, tag) = (Address { client: from.bus, bus: from.bus }, n + 10 * life);
        let slots = (n.into()..=n.into()).into();
        let map =
            Topology::found(ClusterId([tag; 16]), from.node, address, ShardId([tag; 20]), slots);
        Card { from, map: map.into(), lowest: from, patience: MEETING_TIME }
    }

    #[test]
    fn a_map_or_card_that_lags_is_no_reason_to_give_up() {
        let (mut host, guest, after_reset) = (lone(1, 0), lone(2, 0), lone(2, 1));
        let newcomer = guest.map.newcomer(guest.from.node).unwrap();
        let join = Change::Join { newcomer, seen_epoch: 0 };
        std::sync::Arc::make_mut(&mut host.map).apply(&join).unwrap();

        let seen_by = |own: &Card, other| relation(own.from.node, &own.map, other);
        assert_eq!(seen_by(&host, &guest), Ok(Relation::Fellow));
        assert_eq!(seen_by(&guest, &host), Ok(Relation::InFlux));
        assert_eq!(seen_by(&host, &after_reset), Ok(Relation::InFlux));
        assert_eq!(seen_by(&after_reset, &host), Ok(Relation::InFlux));
    }
}
