//! Which master wrote each stretch of a stream.
//!
//! Every start as master begins a reign under a new replication id, and says so in the stream. Two
//! streams hold the same bytes for as long as they share a reign.

use std::fmt;

use hex::FromHex;
use mortise_slot_map::ShardId;
use serde::{Deserialize, Serialize};

/// A replica that has missed more reigns than this gets a full copy.
const REIGNS_KEPT: usize = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReplicationId(pub [u8; 20]);

impl fmt::Display for ReplicationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reign {
    pub id: ReplicationId,
    pub shard: ShardId,
    /// The shard's epoch when it began. Raft orders these, so a later reign has a higher one.
    pub epoch: u64,
    pub start: u64,
}

/// How advanced a stream is. Of two streams of a shard, the greater has every committed write that
/// the other has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    epoch: u64,
    end: u64,
}

/// The latest reigns, oldest first. It is empty if the stream does not account for the data, and a
/// replica's may name reigns that its stream has not reached.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lineage(Vec<Reign>);

impl Lineage {
    pub fn reigns(&self) -> &[Reign] {
        &self.0
    }

    /// The reigns that a stream has reached if it ends at `end`.
    pub fn through(&self, end: u64) -> Self {
        Self(self.0.iter().copied().filter(|reign| reign.start < end).collect())
    }

    pub fn begin(&mut self, reign: Reign) {
        *self = self.through(reign.start);
        self.0.push(reign);
        self.0.drain(..self.0.len().saturating_sub(REIGNS_KEPT));
    }

    /// `None`, which is less than any position, if the stream is not one of `shard`.
    pub fn position(&self, shard: ShardId, end: u64) -> Option<Position> {
        let last = self.0.iter().rfind(|reign| reign.start < end)?;
        (last.shard == shard).then_some(Position { epoch: last.epoch, end })
    }

    /// The offset up to which this stream, ending at `end`, is known to equal the other.
    pub fn common_prefix(&self, end: u64, other: &Self, other_end: u64) -> Option<u64> {
        let ends =
            |reign: &Reign| Some(self.end_of(reign, end)?.min(other.end_of(reign, other_end)?));
        self.0.iter().rev().find_map(ends)
    }

    fn end_of(&self, reign: &Reign, end: u64) -> Option<u64> {
        let index = self.0.iter().position(|own| own == reign && own.start < end)?;
        Some(self.0.get(index + 1).map_or(end, |next| next.start.min(end)))
    }

    /// Reads what [`fmt::Display`] wrote.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let reign = |text: &str| {
            let [id, shard, epoch, start] = text.split(':').collect::<Vec<_>>().try_into().ok()?;
            Some(Reign {
                id: ReplicationId(FromHex::from_hex(id).ok()?),
                shard: ShardId(FromHex::from_hex(shard).ok()?),
                epoch: epoch.parse().ok()?,
                start: start.parse().ok()?,
            })
        };
        str::from_utf8(text).ok()?.split_terminator(',').map(reign).collect::<Option<_>>().map(Self)
    }
}

/// The form that logs and snapshots store.
impl fmt::Display for Lineage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|Reign { id, shard, epoch, start }| {
            write!(f, "{id}:{shard}:{epoch}:{start},")
        })
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub const SHARD: ShardId = ShardId([0xab; 20]);

    /// Reigns as (epoch, start); the epoch also makes the id.
    pub fn lineage(reigns: &[(u8, u64)]) -> Lineage {
        let reign = |&(epoch, start)| Reign {
            id: ReplicationId([epoch; 20]),
            shard: SHARD,
            epoch: epoch.into(),
            start,
        };
        Lineage(reigns.iter().map(reign).collect())
    }

    #[test]
    fn the_stored_form_keeps_its_text() {
        let text = format!("{}:{}:1:70,", "01".repeat(20), "ab".repeat(20));
        assert_eq!(lineage(&[(1, 70)]).to_string(), text);
        assert_eq!(Lineage::parse(text.as_bytes()), Some(lineage(&[(1, 70)])));
        assert_eq!(Lineage::parse(b""), Some(Lineage::default()));
        assert_eq!(Lineage::parse(&text.as_bytes()[1..]), None);
    }

    #[test]
    fn a_later_reign_beats_a_longer_stream() {
        let (old, new) = (lineage(&[(1, 0)]), lineage(&[(1, 0), (2, 50)]));
        assert!(new.position(SHARD, 51) > old.position(SHARD, 900));
        assert!(new.position(SHARD, 50) < old.position(SHARD, 900));
        assert_eq!(new.position(ShardId([0; 20]), 51), None);
    }

    #[test]
    fn the_common_prefix_is_exactly_where_two_streams_agree() {
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            // Each byte of a stream is the epoch of the reign that wrote it.
            let mut nodes = vec![(Lineage::default(), Vec::<u8>::new()); 3];
            for epoch in 1..=8 {
                let (mut lineage, mut stream) = nodes[rng.usize(..3)].clone();
                stream.truncate(rng.usize(..=stream.len()));
                lineage.begin(self::lineage(&[(epoch, stream.len() as u64)]).0[0]);
                stream.extend(vec![epoch; rng.usize(1..9)]);
                nodes[rng.usize(..3)] =
                    (lineage.clone(), stream[..rng.usize(..=stream.len())].to_vec());
                nodes[rng.usize(..3)] = (lineage, stream);
                let ((a, a_stream), (b, b_stream)) = (&nodes[0], &nodes[1]);
                let same = a_stream.iter().zip(b_stream).take_while(|(a, b)| a == b).count() as u64;
                let found = a.common_prefix(a_stream.len() as u64, b, b_stream.len() as u64);
                assert_eq!(found.unwrap_or(0), same, "seed {seed}");
            }
        }
    }
}
