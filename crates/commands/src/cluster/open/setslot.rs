//! `CLUSTER SETSLOT`, and what `redis-cli --cluster fix` sends around it.
//!
//! Tools tell each node in turn. The first to hear has the change made, and the others find it done.

use std::sync::Arc;
use std::time::{Duration, Instant};

use mortise_resp::{Args, Value};
use mortise_slot_map::{Finding, Inquiry, NodeId, Refusal, ShardId, Topic, Topology};

use super::answers::{Subject, inquire};
use crate::args::{keyword, parse};
use crate::call::NodeCall;
use crate::cluster::changes::{add_one, slot};
use crate::cluster::{Failure, LocalMap};
use crate::error::Outcome;
use crate::{Error, Server};

/// How long the other master may take to answer: enough for it to fail over.
const PATIENCE: Duration = Duration::from_secs(10);
const ONLY_MASTERS: Error = Error::fixed("ERR Please use SETSLOT only with masters.");

/// With the node that it names, as the client spelt it.
enum Action {
    Importing(Vec<u8>),
    Migrating(Vec<u8>),
    Stable,
    Node(Vec<u8>),
}

/// What must be asked next, of which shard, and the reply if the answer is no.
struct Plan {
    shard: ShardId,
    epoch: u64,
    topic: Topic,
    if_declined: Outcome,
}

pub fn set_slot(call: &mut NodeCall, args: Args) -> Outcome {
    let map = call.server.cluster.map();
    if !map.topology.is_master(map.me) {
        return Err(ONLY_MASTERS);
    }
    let slot = slot(&args[2])?;
    // Valkey's TIMEOUT bounds a wait for replicas, which Raft makes needless.
    let has_timeout = args.len() >= 6 && args[args.len() - 2].eq_ignore_ascii_case(b"TIMEOUT");
    let action = match (&*keyword(&args[3]), args.len() - 2 * usize::from(has_timeout)) {
        (b"IMPORTING", 5) => Action::Importing(args[4].into()),
        (b"MIGRATING", 5) => Action::Migrating(args[4].into()),
        (b"STABLE", 4) => Action::Stable,
        (b"NODE", 5) => Action::Node(args[4].into()),
        _ => {
            return Err(Error::fixed(
                "ERR Invalid CLUSTER SETSLOT action or number of arguments. Try CLUSTER HELP",
            ));
        }
    };
    // `fix` has the source disown the slot, name the target as its owner, and import from it. By
    // that it means only that the keys are to go to the target, as they are.
    let passage = &mut call.session.listener.passage;
    let is_disowned = passage.disowned == Some(slot);
    let names_target = |name: &[u8]| {
        let named = shard_named(&map.topology, name, "").ok();
        is_disowned && map.topology.open_slot(slot).is_some_and(|open| Some(open.target) == named)
    };
    let is_moot = matches!(&action, Action::Node(n) | Action::Importing(n) if names_target(n));
    if !(is_moot && matches!(action, Action::Node(_))) {
        passage.disowned = None;
    }
    let server = call.server.clone();
    call.defer(async move {
        if !is_moot {
            carry_out(&server, slot, &action).await?;
        }
        Ok(Value::ok())
    });
    Ok(())
}

async fn carry_out(server: &Arc<Server>, slot: u16, action: &Action) -> Outcome {
    let started = Instant::now();
    loop {
        let map = server.cluster.catch_up().await?;
        let own = map.topology.nodes().get(&map.me).filter(|_| map.topology.is_master(map.me));
        let own = own.ok_or(ONLY_MASTERS)?.shard;
        if let (Action::Node(name), None) = (action, map.topology.owner(slot))
            && shard_named(&map.topology, name, "Unknown node")? == own
        {
            return add_one(server, slot).await;
        }
        let Some(plan) = plan(&map.topology, own, slot, action)? else { return Ok(()) };
        if started.elapsed() >= PATIENCE {
            return Err(Failure::Unconfirmed.into());
        }
        let Plan { shard, epoch, topic, if_declined } = plan;
        let master = map.topology.shards().get(&shard).ok_or(Failure::Unconfirmed)?.master;
        match inquire(server, master, Inquiry { slot, epoch, topic }).await {
            Finding::Yes => {}
            Finding::No => return if_declined,
            Finding::Failed(error) => return Err(Error::new(error)),
            _ => server.journal.next_change().await,
        }
    }
}

/// `None` if the map is as `action` would have it.
fn plan(map: &Topology, own: ShardId, slot: u16, action: &Action) -> Result<Option<Plan>, Error> {
    const STRANGER: &str = "I don't know about node";
    let (owner, open) = (map.owner(slot), map.open_slot(slot));
    let fail = |text: String| Err(Error::new(format!("ERR {text}")));
    let epoch = open.map_or(map.epoch(), |open| open.turned_at);
    let ask = |shard, topic, if_declined| Ok(Some(Plan { shard, epoch, topic, if_declined }));
    let (source, target) = match action {
        Action::Importing(_) if owner == Some(own) => {
            return fail(format!("I'm already the owner of hash slot {slot}"));
        }
        Action::Migrating(_) if owner != Some(own) => {
            return fail(format!("I'm not the owner of hash slot {slot}"));
        }
        Action::Importing(name) => (shard_named(map, name, STRANGER)?, own),
        Action::Migrating(name) => (own, shard_named(map, name, STRANGER)?),
        // If keys have reached the target, closing would lose them, so the slot stays open.
        Action::Stable => {
            let open = open.filter(|open| open.peer_of(own).is_some());
            return open.map_or(Ok(None), |open| ask(open.target, Topic::GiveUp, Ok(())));
        }
        Action::Node(name) => {
            let heir = shard_named(map, name, "Unknown node")?;
            let holds_keys = |holder| {
                let who = if holder == own { "I still hold" } else { "another node still holds" };
                Err(Error::new(format!(
                    "ERR Can't assign hashslot {slot} to a different node while {who} keys for this hash slot."
                )))
            };
            return match (open, owner) {
                (Some(open), _) => match open.peer_of(heir) {
                    Some(other) if other == open.source => {
                        ask(other, Topic::HandOver, holds_keys(other))
                    }
                    Some(other) => ask(other, Topic::GiveUp, holds_keys(other)),
                    None => fail(Refusal::SlotOpen(slot).to_string()),
                },
                (None, Some(owner)) if owner == heir => Ok(None),
                (None, Some(owner)) => {
                    ask(owner, Topic::OpenIfEmpty { target: heir }, holds_keys(owner))
                }
                (None, None) => {
                    fail(format!("Slot {slot} is unassigned; send this to the node that takes it"))
                }
            };
        }
    };
    match open {
        _ if owner != Some(source) => fail(format!("That node is not the owner of slot {slot}")),
        Some(open) if open.target == target => Ok(None),
        Some(_) => fail(Refusal::SlotOpen(slot).to_string()),
        None => ask(target, Topic::Open { source }, Ok(())),
    }
}

/// The shard whose master is called `name`.
fn shard_named(map: &Topology, name: &[u8], if_unknown: &str) -> Result<ShardId, Error> {
    let id = parse::<NodeId>(name);
    match map.members().find(|&(member, _)| Some(member) == id) {
        Some((id, node)) if map.is_master(id) => Ok(node.shard),
        Some(_) => Err(Error::fixed("ERR Target node is not a master")),
        None => Err(Error::quoting(&format!("ERR {if_unknown} "), name, "")),
    }
}

/// `CLUSTER DELSLOTS` of one open slot, on either side. It changes nothing but what the connection's
/// next commands mean. Returns false for any other slot.
pub fn disown(call: &mut NodeCall, slot: u16) -> bool {
    let is_open = call.server.routes.load().opening(slot).is_some();
    if is_open {
        call.session.listener.passage.disowned = Some(slot);
        call.out.ok();
    }
    is_open
}

/// `CLUSTER ADDSLOTS` of the slot just disowned, whose keys are then to come to this node. Returns
/// false for any other slot.
pub fn reclaim(call: &mut NodeCall, slot: u16) -> bool {
    if call.session.listener.passage.disowned.take() != Some(slot) {
        return false;
    }
    let server = call.server.clone();
    call.defer(async move {
        loop {
            server.cluster.catch_up().await?;
            let opening = server.routes.load().opening(slot).cloned();
            let opening = opening.ok_or(Failure::Refused(Refusal::SlotBusy(slot)))?;
            if !opening.is_source {
                return Ok(Value::ok());
            }
            Subject { server: &server, slot, epoch: opening.turned_at }.turn(opening.peer).await?;
        }
    });
    true
}

/// Raft orders the changes to the map, so no epoch needs raising.
pub fn bump_epoch(call: &mut NodeCall, _: Args) -> Outcome {
    let LocalMap { me, topology } = call.server.cluster.map();
    call.out.simple(&format!("STILL {}", topology.shard_of(me).map_or(0, |shard| shard.epoch)));
    Ok(())
}
