//! The commands that change the cluster. Each replies once its change is committed.

use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;

use mortise_gossip::Health;
use mortise_resp::{Args, Value, parse_integer};
use mortise_slot_map::{BUS_PORT_OFFSET, NodeId, Refusal, SLOT_COUNT, SlotSet, is_host_name};

use super::slot_keys::slot_number;
use super::{Failure, LocalMap, Request, open, stale_keys};
use crate::args::{integer, keyword, parse};
use crate::call::NodeCall;
use crate::error::Outcome;
use crate::replication::FailoverMode;
use crate::{Error, Role, Server};

/// Slots in the order in which a command named them, which decides the error that it gets.
struct Named(Vec<RangeInclusive<u16>>);

impl Named {
    fn singly(args: Args) -> Result<Self, Error> {
        args.from(2)
            .map(|word| slot(word).map(|slot| slot..=slot))
            .collect::<Result<_, _>>()
            .map(Self)
    }

    fn in_ranges(args: Args, command: &str) -> Result<Self, Error> {
        if args.len() % 2 == 1 {
            return Err(Error::arity(command));
        }
        let range = |at: usize| slot_range(&args[at], &args[at + 1]);
        (2..args.len()).step_by(2).map(range).collect::<Result<_, _>>().map(Self)
    }

    /// The slots, unless one is named twice or `objection` finishes a sentence about it.
    fn check(&self, objection: impl Fn(u16) -> Option<&'static str>) -> Result<SlotSet, Error> {
        let mut seen = vec![false; SLOT_COUNT];
        for slot in self.0.iter().cloned().flatten() {
            let is_repeat = std::mem::replace(&mut seen[usize::from(slot)], true);
            if let Some(fault) = objection(slot).or(is_repeat.then_some("specified multiple times"))
            {
                return Err(Error::new(format!("ERR Slot {slot} {fault}")));
            }
        }
        Ok(self.0.iter().cloned().collect())
    }
}

pub fn slot_range(start: &[u8], end: &[u8]) -> Result<RangeInclusive<u16>, Error> {
    match (slot(start)?, slot(end)?) {
        (start, end) if start <= end => Ok(start..=end),
        (start, end) => Err(Error::new(format!(
            "ERR start slot number {start} is greater than end slot number {end}"
        ))),
    }
}

pub fn slot(word: &[u8]) -> Result<u16, Error> {
    parse_integer(word)
        .and_then(slot_number)
        .ok_or(Error::fixed("ERR Invalid or out of range slot"))
}

pub fn add_slots(call: &mut NodeCall, args: Args) -> Outcome {
    if args.len() == 3 && open::reclaim(call, slot(&args[2])?) {
        return Ok(());
    }
    add(call, Named::singly(args)?)
}

pub fn add_slot_ranges(call: &mut NodeCall, args: Args) -> Outcome {
    add(call, Named::in_ranges(args, "cluster|addslotsrange")?)
}

pub fn remove_slots(call: &mut NodeCall, args: Args) -> Outcome {
    if args.len() == 3 && open::disown(call, slot(&args[2])?) {
        return Ok(());
    }
    remove(call, Named::singly(args)?)
}

pub fn remove_slot_ranges(call: &mut NodeCall, args: Args) -> Outcome {
    remove(call, Named::in_ranges(args, "cluster|delslotsrange")?)
}

pub fn remove_all_slots(call: &mut NodeCall, _: Args) -> Outcome {
    if call.server.keyspace.key_count() > 0 {
        return Err(Error::fixed("ERR DB must be empty to perform CLUSTER FLUSHSLOTS."));
    }
    let LocalMap { me, topology } = call.server.cluster.map();
    match topology.shard_of(me).filter(|own| !own.slots.is_empty()) {
        Some(own) => remove(call, Named(own.slots.ranges().collect()))?,
        None => call.out.ok(),
    }
    Ok(())
}

fn add(call: &mut NodeCall, named: Named) -> Outcome {
    let server = call.server.clone();
    call.defer(async move { take(&server, named).await.map(|()| Value::ok()) });
    Ok(())
}

pub async fn add_one(server: &Server, slot: u16) -> Outcome {
    take(server, Named(vec![slot..=slot])).await
}

async fn take(server: &Server, named: Named) -> Outcome {
    loop {
        let map = on_master(server.cluster.catch_up().await?)?;
        let assigned = map.topology.assigned();
        let slots = named.check(|slot| assigned.contains(slot).then_some("is already busy"))?;
        stale_keys::clear(server, &slots.without(&map.topology.current_slots(map.me))).await?;
        match server.cluster.submit(Request::AddSlots { slots, seen: map.topology }).await {
            Err(Failure::Refused(Refusal::Stale)) => {}
            added => return Ok(added?),
        }
    }
}

/// Only the owner can give a slot up, because it must stop serving before another node may start.
fn remove(call: &mut NodeCall, named: Named) -> Outcome {
    let cluster = call.server.cluster.clone();
    call.defer(async move {
        let map = on_master(cluster.catch_up().await?)?;
        let (assigned, own) = (map.topology.assigned(), map.topology.shard_of(map.me));
        let slots = named.check(|slot| match own {
            Some(own) if own.slots.contains(slot) => None,
            _ if assigned.contains(slot) => Some("belongs to another node; send this to its owner"),
            _ => Some("is already unassigned"),
        })?;
        cluster.submit(Request::RemoveSlots(slots)).await?;
        Ok(Value::ok())
    });
    Ok(())
}

fn on_master(map: LocalMap) -> Result<LocalMap, Failure> {
    if map.topology.is_master(map.me) { Ok(map) } else { Err(Refusal::NotMaster.into()) }
}

pub fn meet(call: &mut NodeCall, args: Args) -> Outcome {
    at_most(args, 5)?;
    let port = |kind: &str, word: &[u8]| {
        let before = format!("ERR Invalid {kind} port specified: ");
        parse_integer(word).ok_or_else(|| Error::quoting(&before, word, ""))
    };
    let client_port = port("base", &args[3])?;
    let bus_port = match args.get(4) {
        Some(word) => port("bus", word)?,
        None => client_port.saturating_add(BUS_PORT_OFFSET.into()),
    };
    let invalid = || {
        Error::quoting("ERR Invalid node address specified: ", &args[2], &format!(":{client_port}"))
    };
    let (Some(host), Ok(client_port @ 1..), Ok(bus_port @ 1..)) =
        (parse::<String>(&args[2]), u16::try_from(client_port), u16::try_from(bus_port))
    else {
        return Err(invalid());
    };
    let request = match host.parse::<IpAddr>() {
        Ok(ip) if !ip.is_unspecified() => {
            Request::Meet { bus: SocketAddr::new(ip.to_canonical(), bus_port) }
        }
        Err(_) if is_host_name(&host) => Request::MeetByName { host, client_port, bus_port },
        _ => return Err(invalid()),
    };
    submit(call, request)
}

pub fn set_config_epoch(call: &mut NodeCall, args: Args) -> Outcome {
    let epoch = integer(&args[2])?;
    let invalid = |_| Error::new(format!("ERR Invalid config epoch specified: {epoch}"));
    submit(call, Request::SetConfigEpoch(u64::try_from(epoch).map_err(invalid)?))
}

pub fn forget(call: &mut NodeCall, args: Args) -> Outcome {
    let (node, map) = (node_id(&args[2])?, call.server.cluster.map());
    if node == map.me {
        return Err(Error::fixed("ERR I tried hard but I can't forget myself..."));
    }
    if map.topology.shard_of(map.me).is_some_and(|shard| shard.master == node) {
        return Err(Error::fixed("ERR Can't forget my master!"));
    }
    // Tools take a master without slots for an empty one, though keys may have moved to it.
    if let Some((slot, _)) = map.topology.open_slots_of(node).next()
        && map.topology.is_master(node)
        && call.server.cluster.view().health(node) != Health::Failed
    {
        return Err(Failure::Refused(Refusal::SlotOpen(slot)).into());
    }
    submit(call, Request::Forget(node))
}

pub fn replicate(call: &mut NodeCall, args: Args) -> Outcome {
    let master = node_id(&args[2])?;
    if master == call.server.cluster.map().me {
        return Err(Error::fixed("ERR Can't replicate myself"));
    }
    let has_keys = call.server.keyspace.key_count() > 0;
    submit(call, Request::Replicate { master, has_keys })
}

pub fn fail_over(call: &mut NodeCall, args: Args) -> Outcome {
    at_most(args, 3)?;
    let mode = match args.get(2).map(keyword).as_deref() {
        None => FailoverMode::Planned,
        Some(b"FORCE") => FailoverMode::Force,
        Some(b"TAKEOVER") => FailoverMode::Takeover,
        Some(_) => return Err(Error::SYNTAX),
    };
    let begun = call.server.replication.fail_over(mode);
    call.defer(async { begun.await.map(|()| Value::ok()) });
    Ok(())
}

pub fn recover(call: &mut NodeCall, _: Args) -> Outcome {
    submit(call, Request::Recover)
}

pub fn reset(call: &mut NodeCall, args: Args) -> Outcome {
    at_most(args, 3)?;
    let keeps_id = match args.get(2).map(keyword).as_deref() {
        None | Some(b"SOFT") => true,
        Some(b"HARD") => false,
        Some(_) => return Err(Error::SYNTAX),
    };
    let (server, map) = (call.server.clone(), call.server.cluster.map());
    if map.topology.is_master(map.me) && server.keyspace.key_count() > 0 {
        let refusal = "ERR CLUSTER RESET can't be called with master nodes containing keys";
        return Err(Error::fixed(refusal));
    }
    call.defer(async move {
        server.cluster.submit(Request::Reset { keeps_id }).await?;
        // A replica drops its copy, which it may only do as the master that it is becoming.
        while server.duty.load().role != Role::Master {
            server.journal.next_change().await;
        }
        stale_keys::clear(&server, &SlotSet::all()).await?;
        Ok(Value::ok())
    });
    Ok(())
}

pub fn node_id(word: &[u8]) -> Result<NodeId, Error> {
    parse(word).ok_or_else(|| Error::quoting("ERR Unknown node ", word, ""))
}

fn submit(call: &mut NodeCall, request: Request) -> Outcome {
    let submitted = call.server.cluster.submit(request);
    call.defer(async { Ok(submitted.await.map(|()| Value::ok())?) });
    Ok(())
}

fn at_most(args: Args, words: usize) -> Outcome {
    if args.len() <= words {
        return Ok(());
    }
    Err(Error::subcommand_syntax("CLUSTER", &args[1]))
}
