//! The sorted-set commands.

use crate::command::Command;

pub const COMMANDS: &[Command] = &[];
