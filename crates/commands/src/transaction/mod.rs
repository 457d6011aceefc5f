//! The transaction commands.

use crate::command::Command;

pub const COMMANDS: &[Command] = &[];
