//! Starting, listing and cancelling moves, with the names that Valkey 9 has for these.

use std::sync::atomic::Ordering::Relaxed;

use mortise_resp::{Args, Value};
use mortise_slot_map::{Move, NodeId, Refusal, SlotSet};

use super::{Direction, Job, Stage};
use crate::Error;
use crate::args::{keyword, parse};
use crate::call::NodeCall;
use crate::cluster::{Failure, LocalMap, slot_range};
use crate::error::Outcome;

/// The targets of `SLOTSRANGE start end ... NODE id ...`, each with its slots.
fn parse_targets(args: Args) -> Result<Vec<(NodeId, SlotSet)>, Error> {
    let (mut words, mut targets) = (args.from(2), Vec::new());
    while let Some(word) = words.next() {
        if *keyword(word) != *b"SLOTSRANGE" {
            return Err(Error::SYNTAX);
        }
        let mut ranges = Vec::new();
        let node = loop {
            match words.next().zip(words.next()).ok_or(Error::SYNTAX)? {
                (word, node) if *keyword(word) == *b"NODE" && !ranges.is_empty() => break node,
                (start, end) => ranges.push(slot_range(start, end)?),
            }
        };
        let id = parse(node).ok_or_else(|| Error::quoting("ERR Invalid node name: ", node, ""))?;
        targets.push((id, ranges.into_iter().collect()));
    }
    Ok(targets)
}

pub fn start(call: &mut NodeCall, args: Args) -> Outcome {
    if call.server.is_single_shard() {
        return Err(Failure::from(Refusal::SingleShard).into());
    }
    let (targets, server) = (parse_targets(args)?, call.server.clone());
    call.defer(async move {
        let LocalMap { me, topology } = server.cluster.catch_up().await?;
        let (mut spoken_for, mut moves) = (server.moves.outgoing_slots(), Vec::new());
        for (target, slots) in targets {
            let planned = Move { source: me, target, slots };
            let repeated = planned.slots.intersection(&spoken_for).first();
            let is_new = repeated.map_or(Ok(()), |slot| Err(Refusal::SlotMoving(slot)));
            topology.check_move(&planned).and(is_new).map_err(Failure::Refused)?;
            spoken_for = spoken_for.union(&planned.slots);
            moves.push((server.cluster.new_move_id()?, planned));
        }
        for (id, planned) in moves {
            server.moves.add(id, Direction::Export, planned);
        }
        Ok(Value::ok())
    });
    Ok(())
}

pub fn cancel(call: &mut NodeCall, _: Args) -> Outcome {
    if !call.server.moves.cancel_all() {
        return Err(Error::fixed("ERR No migrations ongoing"));
    }
    call.out.ok();
    Ok(())
}

pub fn list(call: &mut NodeCall, _: Args) -> Outcome {
    let jobs = call.server.moves.all();
    call.out.value(&Value::Array(jobs.iter().rev().map(|job| describe(job)).collect()));
    Ok(())
}

fn describe(job: &Job) -> Value {
    let (Move { source, target, slots }, stage) = (&job.planned, job.stage.lock());
    let (state, message) = match &*stage {
        Stage::Waiting => ("waiting", ""),
        Stage::Snapshot => ("snapshot", ""),
        Stage::Streaming => ("streaming", ""),
        Stage::Handover => ("handover", ""),
        Stage::Success => ("success", ""),
        Stage::Cancelled => ("cancelled", ""),
        Stage::Failed(why) => ("failed", why.as_str()),
    };
    let fields = [
        ("name", Value::bulk(job.id.to_string())),
        (
            "operation",
            Value::bulk(if job.direction == Direction::Export { "EXPORT" } else { "IMPORT" }),
        ),
        ("slot_ranges", Value::bulk(slots.range_texts().join(" "))),
        ("source_node", Value::bulk(source.to_string())),
        ("target_node", Value::bulk(target.to_string())),
        ("state", Value::bulk(state)),
        ("message", Value::bulk(message)),
    ];
    let counts = [
        ("keys_total", &job.keys_total),
        ("keys_sent", &job.keys_sent),
        ("paused_us", &job.paused_us),
    ];
    let counts = counts.map(|(name, count)| (name, Value::Integer(count.load(Relaxed) as i64)));
    Value::fields(fields.into_iter().chain(counts))
}
