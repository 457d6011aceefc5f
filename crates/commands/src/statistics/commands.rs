//! The declarations of `SLOWLOG`, `LATENCY` and `MONITOR`.

use super::{monitor, slow_log, spikes};
use crate::admin::administrative;
use crate::command::{Command, Flags, NodeHandler, Tip};

const fn slowlog(name: &'static str, arity: i32, handler: NodeHandler) -> Command {
    Command::node(name, arity, handler).flags(&[Flags::ADMIN, Flags::LOADING, Flags::STALE])
}

const fn latency(name: &'static str, arity: i32, handler: NodeHandler) -> Command {
    administrative(name, arity, handler).tips(&[
        Tip::Nondeterministic,
        Tip::ToAllNodes,
        Tip::SpecialResponse,
    ])
}

pub const COMMANDS: &[Command] = &[
    administrative("monitor", 1, monitor::monitor)
        .docs("", "Shows this connection every command that the node runs."),
    Command::container(
        "slowlog",
        &[
            slowlog("slowlog|get", -2, slow_log::get)
                .tips(&[Tip::ToAllNodes, Tip::Nondeterministic])
                .docs("[count]", "Returns the latest entries: 10 by default, or all with -1."),
            slowlog("slowlog|len", 2, slow_log::len)
                .tips(&[Tip::ToAllNodes, Tip::Sum, Tip::Nondeterministic])
                .docs("", "Counts the entries."),
            slowlog("slowlog|reset", 2, slow_log::reset)
                .tips(&[Tip::ToAllNodes, Tip::AllSucceeded])
                .docs("", "Removes every entry."),
            Command::help("slowlog|help"),
        ],
    )
    .docs("", "Lists the commands that took long."),
    Command::container(
        "latency",
        &[
            latency("latency|doctor", 2, spikes::doctor).docs("", "Sums up the spikes in words."),
            latency("latency|graph", 3, spikes::graph).docs("event", "Draws an event's spikes."),
            latency("latency|histogram", -2, spikes::histograms).docs(
                "[command ...]",
                "Says how many calls took up to each number of microseconds.",
            ),
            latency("latency|history", 3, spikes::history)
                .docs("event", "Returns the time and the milliseconds of an event's spikes."),
            latency("latency|latest", 2, spikes::latest)
                .docs("", "Returns the latest and the worst spike of each event."),
            administrative("latency|reset", -2, spikes::reset)
                .tips(&[Tip::ToAllNodes, Tip::Sum])
                .docs("[event ...]", "Forgets the spikes of these events, or of all."),
            Command::help("latency|help"),
        ],
    )
    .docs("", "Reports on how long work has taken."),
];
