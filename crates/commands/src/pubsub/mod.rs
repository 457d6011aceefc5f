//! The pub/sub commands.

use crate::command::Command;

pub const COMMANDS: &[Command] = &[];
