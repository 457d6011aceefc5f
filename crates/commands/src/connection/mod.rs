//! The commands about client connections.

mod handshake;
mod others;
mod own;
mod pause;
#[cfg(test)]
mod tests;

use mortise_resp::Args;
pub(crate) use others::describe;
pub use pause::{Pause, Paused};

use crate::Error;
use crate::args::database;
use crate::call::NodeCall;
use crate::command::{Command, Flags, NodeHandler, Tip};
use crate::error::Outcome;
use crate::tracking::commands as tracking;

const fn client(name: &'static str, arity: i32, handler: NodeHandler) -> Command {
    Command::node(name, arity, handler).flags(&[Flags::NOSCRIPT, Flags::LOADING, Flags::STALE])
}

/// A command that a connection may send in any state.
const fn always(name: &'static str, arity: i32, handler: NodeHandler) -> Command {
    client(name, arity, handler).flags(&[Flags::FAST, Flags::NO_AUTH, Flags::ALLOW_BUSY])
}

pub const COMMANDS: &[Command] = &[
    always("hello", -1, handshake::hello).docs(
        "[version [AUTH user password] [SETNAME name]]",
        "Chooses RESP2 or RESP3 and describes the server.",
    ),
    always("auth", -2, handshake::auth)
        .docs("[user] password", "Signs in, as the default user unless another is named."),
    always("reset", 1, handshake::reset).flags(&[Flags::UNQUEUED]).docs("", "Makes the connection as good as new."),
    always("quit", -1, quit).flags(&[Flags::UNQUEUED]).docs("", "Closes the connection."),
    Command::node("ping", -1, ping)
        .flags(&[Flags::FAST])
        .tips(&[Tip::ToAllShards, Tip::AllSucceeded])
        .docs("[message]", "Replies with PONG, or with the message."),
    Command::node("echo", 2, echo)
        .flags(&[Flags::LOADING, Flags::STALE, Flags::FAST])
        .docs("message", "Replies with the message."),
    Command::node("select", 2, select)
        .flags(&[Flags::LOADING, Flags::STALE, Flags::FAST])
        .docs("database", "Accepts 0, the one database of a cluster."),
    Command::container(
        "client",
        &[
            client("client|id", 2, own::id).docs("", "Returns this connection's id."),
            client("client|getname", 2, own::get_name).docs("", "Returns this connection's name."),
            client("client|setname", 3, own::set_name)
                .tips(&[Tip::ToAllNodes, Tip::AllSucceeded])
                .docs("name", "Names this connection."),
            client("client|setinfo", 4, own::set_info)
                .tips(&[Tip::ToAllNodes, Tip::AllSucceeded])
                .docs("<LIB-NAME name | LIB-VER version>", "Says which library is connecting."),
            client("client|reply", 3, own::reply)
                .docs("<ON | OFF | SKIP>", "Turns replies on or off, or skips the next one."),
            client("client|no-evict", 3, own::no_evict)
                .flags(&[Flags::ADMIN])
                .docs("<ON | OFF>", "Spares this connection when clients use too much memory."),
            client("client|no-touch", 3, own::no_touch)
                .docs("<ON | OFF>", "Keeps this connection's commands from marking keys as used."),
            client("client|import", 3, own::import).flags(&[Flags::ADMIN]).docs(
                "milliseconds",
                "Leaves the expiry of keys to this connection for so long.",
            ),
            client("client|info", 2, others::info)
                .tips(&[Tip::Nondeterministic])
                .docs("", "Describes this connection."),
            client("client|list", -2, others::list)
                .flags(&[Flags::ADMIN])
                .tips(&[Tip::Nondeterministic])
                .docs("[TYPE type | ID id ...]", "Describes connections, one to a line."),
            client("client|kill", -3, others::kill).flags(&[Flags::ADMIN]).docs(
                "<address | <ID id | TYPE type | USER user | ADDR address | LADDR address | MAXAGE seconds | SKIPME <YES | NO>> ...>",
                "Closes the connections that pass every filter.",
            ),
            client("client|unblock", -3, others::unblock)
                .flags(&[Flags::ADMIN])
                .docs("id [TIMEOUT | ERROR]", "Ends the wait of a connection that is blocked on keys."),
            client("client|pause", -3, pause::pause)
                .flags(&[Flags::ADMIN])
                .docs("milliseconds [WRITE | ALL]", "Makes all commands wait, or those that write."),
            client("client|unpause", 2, pause::unpause)
                .flags(&[Flags::ADMIN])
                .docs("", "Ends a pause."),
            client("client|tracking", -3, tracking::tracking).docs(
                "<ON | OFF> [REDIRECT id] [<PREFIX prefix> ...] [BCAST] [OPTIN] [OPTOUT] [NOLOOP]",
                "Asks to be told when keys that this connection may cache change.",
            ),
            client("client|caching", 3, tracking::caching)
                .docs("<YES | NO>", "Says whether to track the keys of the next command."),
            client("client|getredir", 2, tracking::get_redirect)
                .docs("", "Returns the id of the connection that gets this one's invalidations."),
            client("client|trackinginfo", 2, tracking::info)
                .docs("", "Describes how this connection tracks keys."),
            Command::help("client|help"),
        ],
    )
    .docs("", "Inspects and controls connections."),
];

fn ping(call: &mut NodeCall, args: Args) -> Outcome {
    match args.len() {
        1 | 2 if call.session.expects_only_messages(call.out.protocol) => {
            call.out.array(2);
            call.out.bulk(b"pong");
            call.out.bulk(args.get(1).unwrap_or_default());
        }
        1 => call.out.simple("PONG"),
        2 => call.out.bulk(&args[1]),
        _ => return Err(Error::arity("ping")),
    }
    Ok(())
}

fn echo(call: &mut NodeCall, args: Args) -> Outcome {
    call.out.bulk(&args[1]);
    Ok(())
}

fn select(call: &mut NodeCall, args: Args) -> Outcome {
    if database(&args[1])? != 0 {
        return Err(Error::fixed("ERR SELECT is not allowed in cluster mode"));
    }
    call.out.ok();
    Ok(())
}

fn quit(call: &mut NodeCall, _: Args) -> Outcome {
    call.session.closing = true;
    call.out.ok();
    Ok(())
}
