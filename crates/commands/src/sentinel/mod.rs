//! What Sentinel's clients ask and listen for. In a single-shard cluster every node answers them.

mod events;
mod shard;
#[cfg(test)]
mod tests;

pub use events::Announcer;
pub(crate) use events::is_reserved;
use mortise_resp::{Args, Value};

use self::shard::{Member, Shard};
use crate::Error;
use crate::call::NodeCall;
use crate::command::{Command, Flags, NodeHandler};
use crate::error::Outcome;

pub const COMMANDS: &[Command] = &[Command::container("sentinel", SUBCOMMANDS)
    .docs("", "Tells Sentinel's clients where the master of a single-shard cluster is.")];

const SUBCOMMANDS: &[Command] = &[
    address("sentinel|get-master-addr-by-name"),
    address("sentinel|get-primary-addr-by-name"),
    Command::help("sentinel|help"),
    master("sentinel|master"),
    masters("sentinel|masters"),
    report("sentinel|myid", 2, my_id).docs("", "Returns this node's id."),
    masters("sentinel|primaries"),
    master("sentinel|primary"),
    replicas("sentinel|replicas"),
    report("sentinel|sentinels", 3, list_sentinels)
        .docs("master-name", "Describes the other nodes, which answer as this one does."),
    replicas("sentinel|slaves"),
];

/// They tell no more than `CLUSTER NODES`, and clients need them while a node loads its data.
const fn report(name: &'static str, arity: i32, handler: NodeHandler) -> Command {
    Command::node(name, arity, handler).flags(&[Flags::NOSCRIPT, Flags::LOADING, Flags::STALE])
}

const fn address(name: &'static str) -> Command {
    report(name, 3, master_address).docs("master-name", "Returns the master's host and port.")
}

const fn master(name: &'static str) -> Command {
    report(name, 3, |call, args| reply_about(call, args, Shard::describe_master))
        .docs("master-name", "Describes the master.")
}

const fn masters(name: &'static str) -> Command {
    report(name, 2, list_masters).docs("", "Describes the one master, in a list.")
}

const fn replicas(name: &'static str) -> Command {
    report(name, 3, list_replicas).docs("master-name", "Describes each replica.")
}

/// `None` until a master has the slots.
fn shard(call: &NodeCall) -> Result<Option<Shard>, Error> {
    if !call.server.is_single_shard() {
        return Err(Error::fixed("ERR SENTINEL is answered only with single-shard yes"));
    }
    Ok(Shard::of(call.server, call.session.client.is_tls()))
}

fn named_shard(call: &NodeCall, args: Args) -> Result<Option<Shard>, Error> {
    Ok(shard(call)?.filter(|shard| shard.name.as_bytes() == &args[2]))
}

fn reply_about(call: &mut NodeCall, args: Args, describe: fn(&Shard) -> Value) -> Outcome {
    let shard =
        named_shard(call, args)?.ok_or(Error::fixed("ERR No such master with that name"))?;
    call.out.value(&describe(&shard));
    Ok(())
}

fn master_address(call: &mut NodeCall, args: Args) -> Outcome {
    match named_shard(call, args)? {
        Some(Shard { master: Member { host, port, .. }, .. }) => {
            call.out.value(&Value::Array(vec![Value::bulk(host), Value::bulk(port.to_string())]))
        }
        None => call.out.null_array(),
    }
    Ok(())
}

fn list_masters(call: &mut NodeCall, _: Args) -> Outcome {
    let masters = shard(call)?.iter().map(Shard::describe_master).collect();
    call.out.value(&Value::Array(masters));
    Ok(())
}

fn list_replicas(call: &mut NodeCall, args: Args) -> Outcome {
    reply_about(call, args, Shard::describe_replicas)
}

fn list_sentinels(call: &mut NodeCall, args: Args) -> Outcome {
    reply_about(call, args, Shard::describe_sentinels)
}

fn my_id(call: &mut NodeCall, _: Args) -> Outcome {
    shard(call)?;
    call.out.bulk(call.server.cluster.map().me.to_string().as_bytes());
    Ok(())
}
