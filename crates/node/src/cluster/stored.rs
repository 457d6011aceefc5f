//! The node file: who this node is, the newest map that it has acted on, and what it was doing.

use std::io;
use std::sync::Arc;

use mortise_consensus::Disk;
use mortise_consensus::records::{Format, in_file};
use mortise_slot_map::{Seat, SlotSet, Topology};
use serde::{Deserialize, Serialize};

const NAME: &str = "node";
const FORMAT: Format = Format(b"MRTSNOD", 1);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stored {
    pub seat: Seat,
    pub map: Arc<Topology>,
    pub intent: Option<Intent>,
}

/// A change that may be committed without this node hearing of it. It is stored before it is
/// proposed, and pursued across restarts until its outcome is known. Add variants at the end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Intent {
    /// Enter the cluster that had this map. Meanwhile the node admits nobody to its own.
    Join(Arc<Topology>),
    /// Give up these slots. They are not served meanwhile, as another node may own them already.
    Release(SlotSet),
    /// Leave the cluster and start alone. Nothing is served meanwhile.
    Leave { keeps_id: bool },
}

impl Stored {
    pub async fn load(disk: &dyn Disk) -> io::Result<Option<Self>> {
        disk.read(NAME).await?.map(|file| FORMAT.decode(&file)).transpose().map_err(in_file(NAME))
    }

    pub async fn save(&self, disk: &dyn Disk) -> io::Result<()> {
        disk.replace(NAME, FORMAT.encode(self)).await
    }

    /// The stored intent; a node that has been forgotten leaves without needing one.
    pub fn duty(&self) -> Option<Intent> {
        let node = self.map.nodes().get(&self.seat.node);
        let seat = self.new_seat().unwrap_or(self.seat);
        let is_member = node.is_some_and(|node| node.seat_number == seat.number && !node.leaving);
        match &self.intent {
            Some(Intent::Leave { .. }) => self.intent.clone(),
            _ if !is_member => Some(Intent::Leave { keeps_id: true }),
            intent => intent.clone(),
        }
    }

    /// The seat that a recovery has given this node, until it has taken it.
    pub fn new_seat(&self) -> Option<Seat> {
        self.map.seat(self.seat.node).filter(|_| self.seat.number < self.map.founded_at())
    }

    pub fn is_unsettled(&self) -> bool {
        self.duty().is_some() || self.new_seat().is_some()
    }

    /// The slots not to serve even if the map says that they are this node's.
    pub fn withheld(&self) -> SlotSet {
        match self.duty() {
            Some(Intent::Release(slots)) => slots,
            Some(Intent::Leave { .. }) => SlotSet::all(),
            Some(Intent::Join(_)) | None => SlotSet::default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use mortise_consensus::codec::{decode, encode};
    use mortise_slot_map::{
        Address, Change, ClusterId, EndpointType, Listing, Move, MoveId, NodeId, ShardId, TlsPort,
    };

    use super::*;

    #[test]
    fn version_1_keeps_its_bytes() {
        let golden = hex::decode(include_str!("node-v1.hex").replace('\n', "")).unwrap();
        let (node, at) = (NodeId([1; 20]), |port| ([127, 0, 0, 1], port).into());
        let address = Address { client: at(7000), bus: at(17000) };
        let map =
            Topology::found(ClusterId([0xcc; 16]), node, address, ShardId([2; 20]), SlotSet::all());
        let intent = Some(Intent::Release((5..=9).into()));
        let stored = Stored { seat: Seat { number: 0, node }, map: map.into(), intent };
        assert_eq!(hex::encode(FORMAT.encode(&stored)), hex::encode(&golden));
        assert_eq!(FORMAT.decode::<Stored>(&golden).unwrap(), stored);
    }

    #[test]
    fn additions_to_the_map_and_their_changes_keep_their_bytes() {
        let lone = |n: u8, slots: SlotSet| {
            let at = ([127, 0, 0, n], 7).into();
            Topology::found(
                ClusterId([n; 16]),
                NodeId([n; 20]),
                Address { client: at, bus: at },
                ShardId([n; 20]),
                slots,
            )
        };
        let (mut single, mut map) = (lone(3, SlotSet::all()), lone(1, SlotSet::all()));
        let (source, target, id) = (NodeId([1; 20]), NodeId([2; 20]), MoveId([4; 20]));
        let listing = Listing {
            hostname: Some("name".into()),
            bus_name: Some("bus".into()),
            tls_port: TlsPort::Beside(8),
            prefers: EndpointType::Hostname,
        };
        let changes = vec![
            Change::Join {
                newcomer: lone(2, SlotSet::default()).newcomer(target).unwrap(),
                seen_epoch: 0,
            },
            Change::BeginMove {
                id,
                planned: Move { source, target, slots: (5..=9).into() },
                seen_epoch: 1,
            },
            Change::SetListing { seat: map.seat(source).unwrap(), listing },
            Change::OpenSlot {
                slot: 20,
                source: ShardId([1; 20]),
                target: ShardId([2; 20]),
                seen_epoch: 3,
            },
            Change::TurnSlot { slot: 20, turned_at: 4 },
            Change::CloseSlot { slot: 20, turned_at: 5 },
            Change::FinishMove(id),
            Change::AbortMove(id),
            Change::SetSingleShard(true),
        ];
        changes[..5].iter().for_each(|change| map.apply(change).unwrap());
        single.apply(&changes[8]).unwrap();
        let (all, golden) =
            ((changes, map, single), include_str!("additions-v1.hex").replace('\n', ""));
        assert_eq!(hex::encode(encode(&all)), golden);
        assert_eq!(decode(&hex::decode(golden).unwrap()).ok(), Some(all));
    }
}
