//! A stand-in for the control plane, for unit tests and benchmarks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use mortise_locks::{Op, Outcome, Query, Report};
use mortise_slot_map::{Address, ClusterId, MoveId, NodeId, ShardId, SlotSet, Topology};

use super::{ClusterControl, ClusterView, Failure, LocalMap, Pending, Request};
use crate::acl::{PendingEdits, UserEditor};
use crate::lock::{Departure, LockFailure, LockReply};

/// A control plane whose view never changes, as if it had lost its quorum.
impl ClusterControl for ClusterView {
    fn map(&self) -> LocalMap {
        self.map.clone()
    }

    fn view(&self) -> ClusterView {
        self.clone()
    }

    fn catch_up(&self) -> Pending<LocalMap> {
        Box::pin(async { Err(Failure::NoQuorum) })
    }

    fn submit(&self, _: Request) -> Pending<()> {
        Box::pin(async { Err(Failure::NoQuorum) })
    }

    fn edit_users(&self, _: UserEditor) -> PendingEdits {
        Box::pin(async { Err(Failure::NoQuorum.into()) })
    }

    fn set_node_timeout(&self, _: Duration) {}

    fn new_move_id(&self) -> Result<MoveId, Failure> {
        Err(Failure::NoQuorum)
    }

    fn announce_libraries(&self, _: Vec<Vec<u8>>) -> Pending<()> {
        Box::pin(async { Ok(()) })
    }

    fn change_lock(&self, _: Op, _: Departure) -> LockReply<Outcome> {
        Box::pin(async { Err(LockFailure::NotDone) })
    }

    fn read_locks(&self, _: Query) -> LockReply<Report> {
        Box::pin(async { Err(LockFailure::NotDone) })
    }
}

/// That of a lone node which owns every slot.
#[doc(hidden)]
pub fn standalone() -> Arc<dyn ClusterControl> {
    let (me, at) = (NodeId::default(), |port| ([127, 0, 0, 1], port).into());
    let address = Address { client: at(6379), bus: at(16379) };
    let topology =
        Topology::found(ClusterId([0; 16]), me, address, ShardId([0; 20]), SlotSet::all());
    let map = LocalMap { me, topology: topology.into() };
    Arc::new(ClusterView { map, peers: BTreeMap::new(), voters_are_settled: true })
}
