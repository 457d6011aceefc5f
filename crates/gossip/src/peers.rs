//! The members, as a ring ordered by id.

use std::time::Duration;

use mortise_slot_map::NodeId;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Health {
    #[default]
    Healthy,
    /// `fail?`: this node cannot reach the peer.
    Suspected,
    /// `fail`: nor can the witnesses that it asked.
    Failed,
}

/// This node's view of one peer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PeerStatus {
    pub health: Health,
    /// Unix time of the oldest unanswered ping, or 0, as in `CLUSTER NODES`.
    pub ping_sent_ms: u64,
    /// Unix time of the last answer, or 0. In a large cluster, distant peers are seldom pinged.
    pub pong_received_ms: u64,
    /// How far the peer's wall clock is ahead of ours, give or take half of `round_trip`.
    pub clock_skew_ms: Option<i64>,
    pub round_trip: Option<Duration>,
}

impl PeerStatus {
    /// How far the clocks differ at least, in either direction. `None` unless the peer answers.
    pub fn certain_skew_ms(&self) -> Option<u64> {
        let doubt_ms = self.round_trip?.as_millis().div_ceil(2) as u64;
        let skew_ms = self.clock_skew_ms.filter(|_| self.health == Health::Healthy)?;
        Some(skew_ms.unsigned_abs().saturating_sub(doubt_ms))
    }
}

/// Every member but this node.
pub(crate) struct Peers {
    me: NodeId,
    sorted: Vec<(NodeId, PeerStatus)>,
}

impl Peers {
    pub fn new(me: NodeId) -> Self {
        Self { me, sorted: Vec::new() }
    }

    /// Keeps what is known of those who stay.
    pub fn replace(&mut self, members: impl IntoIterator<Item = NodeId>) {
        let mut ids: Vec<_> = members.into_iter().filter(|id| *id != self.me).collect();
        ids.sort_unstable();
        ids.dedup();
        self.sorted = ids.into_iter().map(|id| (id, self.get(id).unwrap_or_default())).collect();
    }

    pub fn cluster_size(&self) -> usize {
        self.sorted.len() + 1
    }

    fn position(&self, id: NodeId) -> Result<usize, usize> {
        self.sorted.binary_search_by(|(other, _)| other.cmp(&id))
    }

    pub fn get(&self, id: NodeId) -> Option<PeerStatus> {
        self.position(id).ok().map(|index| self.sorted[index].1)
    }

    pub fn get_mut(&mut self, id: NodeId) -> Option<&mut PeerStatus> {
        self.position(id).ok().map(|index| &mut self.sorted[index].1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (NodeId, PeerStatus)> {
        self.sorted.iter().copied()
    }

    fn healthy_from(&self, start: usize) -> impl Iterator<Item = NodeId> {
        let (before, after) = self.sorted.split_at(start);
        let ring = after.iter().chain(before);
        ring.filter(|(_, status)| status.health == Health::Healthy).map(|(id, _)| *id)
    }

    /// The healthy peers that follow this node on the ring.
    pub fn successors(&self) -> impl Iterator<Item = NodeId> + use<'_> {
        let (Ok(start) | Err(start)) = self.position(self.me);
        self.healthy_from(start)
    }

    /// The healthy peers that follow a random point on the ring.
    pub fn sample(&self, rng: &mut fastrand::Rng) -> impl Iterator<Item = NodeId> + use<'_> {
        // Not `Rng::usize`, whose sequence depends on the platform.
        self.healthy_from(rng.u32(..self.sorted.len().max(1) as u32) as usize)
    }
}
