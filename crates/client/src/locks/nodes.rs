//! The nodes that a client knows, and its idle connections to them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use mortise_slot_map::NodeId;

use crate::{Address, Connection, Error, Health, Member};

const REFRESH_INTERVAL: Duration = Duration::from_secs(10);
const MAX_IDLE_PER_NODE: usize = 64;

#[derive(Default)]
pub(super) struct Nodes {
    /// Never forgotten: a name may outlive every address behind it.
    seeds: Vec<Address>,
    /// In the order in which to try them.
    addresses: Vec<Address>,
    ids: Vec<NodeId>,
    learned_at: Option<Instant>,
    idle: BTreeMap<Address, Vec<Connection>>,
}

impl Nodes {
    pub fn new(seeds: Vec<Address>) -> Self {
        Self { addresses: seeds.clone(), seeds, ..Self::default() }
    }

    pub fn addresses(&self) -> &[Address] {
        &self.addresses
    }

    pub fn has_seen_cluster(&self) -> bool {
        self.learned_at.is_some()
    }

    pub fn is_stale(&self) -> bool {
        self.learned_at.is_none_or(|time| time.elapsed() > REFRESH_INTERVAL)
    }

    /// Takes the view of the node at `from`, unless that is no longer one of the cluster's.
    pub fn learn(&mut self, from: &Address, mut members: Vec<Member>) -> Result<(), Error> {
        let is_alone = members.len() == 1;
        let is_familiar = members.iter().any(|member| self.ids.contains(&member.id));
        // A seed may lead to a new cluster. But a member that lost its disk can come back as a
        // cluster of one, in which every lock is free.
        let is_successor = self.seeds.contains(from) && !(is_alone && self.ids.len() > 1);
        let has_slots = members.iter().any(|member| !member.slots.is_empty());
        if !(is_familiar || is_successor) || is_alone && !has_slots {
            return Err(Error::Outsider(from.clone()));
        }
        members.sort_by_key(|member| member.health != Health::Alive);
        self.ids = members.iter().map(|member| member.id).collect();
        let reach = |member: Member| if member.myself { from.clone() } else { member.address };
        let learned = members.into_iter().map(reach);
        let current: Vec<_> = learned.chain(self.seeds.clone()).collect();
        self.addresses.retain(|address| current.contains(address));
        self.idle.retain(|address, _| current.contains(address));
        for address in current {
            if !self.addresses.contains(&address) {
                self.addresses.push(address);
            }
        }
        self.learned_at = Some(Instant::now());
        Ok(())
    }

    /// Tries this node first from now on.
    pub fn prefer(&mut self, address: &Address) {
        self.addresses.sort_by_key(|other| other != address);
    }

    /// Tries this node last from now on.
    pub fn avoid(&mut self, address: &Address) {
        self.addresses.sort_by_key(|other| other == address);
        self.idle.remove(address);
    }

    pub fn take_idle(&mut self, address: &Address) -> Option<Connection> {
        self.idle.get_mut(address)?.pop()
    }

    pub fn keep_idle(&mut self, address: &Address, connection: Connection) {
        let idle = self.idle.entry(address.clone()).or_default();
        if idle.len() < MAX_IDLE_PER_NODE {
            idle.push(connection);
        }
    }
}
