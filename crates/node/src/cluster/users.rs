//! The users in the slot map: changing them, enforcing them, and what becomes of them in a join.

use std::sync::{Arc, Weak};

use mortise_commands::acl::{self, UserEditor};
use mortise_commands::cluster::Failure;
use mortise_commands::{Error, Server};
use mortise_slot_map::{Change, Refusal, Topology, UserEdits, UsersChange};
use parking_lot::Mutex;

use super::Cluster;
use super::admin::COMMAND_TIME;
use super::control::Control;

/// Hands each map's users to the server before the node acts on anything else in that map.
#[derive(Default)]
pub struct Enforcer(Mutex<(Option<Arc<Topology>>, Weak<Server>)>);

impl Enforcer {
    pub fn learn(&self, map: &Arc<Topology>) {
        let (latest, server) = &mut *self.0.lock();
        *latest = Some(map.clone());
        server.upgrade().inspect(|server| server.adopt_users(map.users()));
    }
}

impl Cluster {
    /// On return, `server` enforces the users of the stored map.
    pub fn enforce_users(&self, server: &Arc<Server>) {
        let (latest, enforcing) = &mut *self.control.settings.enforcer.0.lock();
        *enforcing = Arc::downgrade(server);
        server.adopt_users(latest.as_ref().expect("a session has begun").users());
    }
}

impl Control {
    pub async fn edit_users(&self, editor: UserEditor) -> Result<UserEdits, Error> {
        let turn = self.take_turn(COMMAND_TIME).await?;
        let mut map = turn.catch_up().await?.map();
        loop {
            let (edits, seen_revision) = (editor(map.users())?, map.users().revision());
            if edits.is_empty() {
                return Ok(edits);
            }
            let stamp = u64::from_le_bytes(self.world.random().map_err(Failure::from)?);
            let change = UsersChange { stamp, seen_revision, edits: edits.clone() };
            let decision = turn.propose(Change::SetUsers(change)).await.map_err(Failure::from)?;
            match decision.outcome {
                Ok(()) => return Ok(edits),
                Err(Refusal::Stale) if decision.map.users().remembers_since(seen_revision) => {}
                Err(Refusal::Stale) => return Err(Failure::Unconfirmed.into()),
                Err(refusal) => return Err(Failure::from(refusal).into()),
            }
            map = decision.map;
        }
    }
}

/// A node takes the users of the cluster that it joins. That must not lose it its own, open it to
/// everyone, or bring back those that a node which left still has.
pub fn may_join(guest: &Topology, host: &Topology) -> bool {
    let (own, others) = (guest.users(), host.users());
    own.may_yield_to(others)
        && (acl::is_open(own) || !acl::is_open(others))
        && !(host.is_lone() && own.succeed(others))
}

#[cfg(test)]
mod tests {
    use mortise_consensus::codec::{decode, encode};
    use mortise_slot_map::{Address, ClusterId, NodeId, ShardId, SlotSet};

    use super::*;

    #[test]
    fn users_keep_their_bytes_in_the_log_and_in_the_map() {
        let edits = [("a".into(), Some(vec!["on".into()])), ("b".into(), None)].into();
        let change = Change::SetUsers(UsersChange { stamp: 7, seen_revision: 0, edits });
        let at = |port| ([127, 0, 0, 1], port).into();
        let (node, address) = (NodeId([1; 20]), Address { client: at(1), bus: at(2) });
        let mut map =
            Topology::found(ClusterId([3; 16]), node, address, ShardId([2; 20]), SlotSet::all());
        map.apply(&change).unwrap();
        let bytes = encode(&(&change, &map));
        assert_eq!(hex::encode(&bytes), include_str!("users-v1.hex").replace('\n', ""));
        assert_eq!(decode::<(Change, Topology)>(&bytes).unwrap(), (change, map));
    }
}
