//! The commands about a client's own connection.

use mortise_resp::Args;

use crate::Error;
use crate::args::keyword;
use crate::call::NodeCall;
use crate::command::{Command, Flags};
use crate::error::Outcome;
use crate::session::ReplyMode;

pub const COMMANDS: &[Command] = &[
    Command::node("ping", -1, ping).flags(&[Flags::FAST]),
    Command::node("quit", -1, quit).flags(&[
        Flags::NOSCRIPT,
        Flags::LOADING,
        Flags::STALE,
        Flags::FAST,
    ]),
    Command::container(
        "client",
        &[Command::node("client|reply", 3, client_reply).flags(&[
            Flags::NOSCRIPT,
            Flags::LOADING,
            Flags::STALE,
        ])],
    ),
];

fn ping(call: &mut NodeCall, args: Args) -> Outcome {
    match args.len() {
        1 => call.out.simple("PONG"),
        2 => call.out.bulk(&args[1]),
        _ => return Err(Error::arity("ping")),
    }
    Ok(())
}

fn quit(call: &mut NodeCall, _: Args) -> Outcome {
    call.session.closing = true;
    call.out.ok();
    Ok(())
}

fn client_reply(call: &mut NodeCall, args: Args) -> Outcome {
    call.session.reply_mode = match (&*keyword(&args[2]), call.session.reply_mode) {
        (b"OFF", _) | (b"SKIP", ReplyMode::Off) => ReplyMode::Off,
        (b"SKIP", _) => ReplyMode::SkipNext,
        (b"ON", _) => {
            call.out.ok();
            ReplyMode::On
        }
        _ => return Err(Error::SYNTAX),
    };
    Ok(())
}
