//! The commands that work on a key of any type.

use mortise_resp::Args;

use crate::call::SlotCall;
use crate::command::{Command, Flags, KeySpec};
use crate::error::Outcome;

pub const COMMANDS: &[Command] =
    &[Command::slot("del", -2, del).flags(&[Flags::WRITE]).keys(&[KeySpec::rest(1, 1)])];

fn del(call: &mut SlotCall, args: Args) -> Outcome {
    let removed = args.from(1).filter_map(|key| call.db.remove(key)).count();
    call.out.integer(removed as i64);
    Ok(())
}
