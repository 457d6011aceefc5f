//! The string commands.

mod set;

use mortise_resp::Args;

use crate::call::{SlotCall, reply_string};
use crate::command::{Command, Flags};
use crate::error::Outcome;

pub const COMMANDS: &[Command] = &[
    Command::slot("get", 2, get).flags(&[Flags::READONLY, Flags::FAST]),
    Command::slot("set", -3, set::set).flags(&[Flags::WRITE, Flags::DENYOOM]),
];

fn get(call: &mut SlotCall, args: Args) -> Outcome {
    reply_string(call.out, call.db.read(&args[1]));
    Ok(())
}
