//! Finds a command by name.

use std::sync::LazyLock;

use mortise_resp::Args;

use crate::command::Command;
use crate::{Error, admin, cluster, connection, keys, string};

static FAMILIES: &[&[Command]] =
    &[string::COMMANDS, keys::COMMANDS, connection::COMMANDS, admin::COMMANDS, cluster::COMMANDS];

/// Several times the number of commands, so that a lookup rarely reads a second cell.
const INDEX_CELLS: usize = 2048;
const MAX_NAME_BYTES: usize = 32;

static INDEX: LazyLock<[Option<&Command>; INDEX_CELLS]> = LazyLock::new(|| {
    let mut index = [None; INDEX_CELLS];
    for command in all() {
        let mut cell = home(command.name.as_bytes());
        while index[cell].is_some() {
            cell = (cell + 1) % INDEX_CELLS;
        }
        index[cell] = Some(command);
    }
    index
});

/// Every command, without subcommands.
pub fn all() -> impl Iterator<Item = &'static Command> {
    FAMILIES.iter().copied().flatten()
}

#[inline]
fn home(name: &[u8]) -> usize {
    name.iter().fold(0usize, |hash, byte| hash.wrapping_mul(33) ^ usize::from(byte | 0x20))
        % INDEX_CELLS
}

#[inline]
pub fn find(name: &[u8]) -> Option<&'static Command> {
    if name.len() > MAX_NAME_BYTES {
        return None;
    }
    let mut cell = home(name);
    loop {
        let command = INDEX[cell]?;
        if command.name.as_bytes().eq_ignore_ascii_case(name) {
            return Some(command);
        }
        cell = (cell + 1) % INDEX_CELLS;
    }
}

pub fn find_subcommand(parent: &'static Command, name: &[u8]) -> Option<&'static Command> {
    let own_name = |child: &Command| &child.name.as_bytes()[parent.name.len() + 1..];
    parent.subcommands.iter().find(|child| own_name(child).eq_ignore_ascii_case(name))
}

/// The command or subcommand that `args` call, if they are the right number for it.
#[inline]
pub fn resolve(args: Args<'_>) -> Result<&'static Command, Error> {
    let mut command =
        find(&args[0]).ok_or_else(|| Error::unknown_command(&args[0], args.from(1)))?;
    if !command.subcommands.is_empty() && args.len() > 1 {
        command = find_subcommand(command, &args[1]).ok_or_else(|| {
            let advice = format!("'. Try {} HELP.", command.name.to_uppercase());
            Error::quoting("ERR unknown subcommand '", &args[1], &advice)
        })?;
    }
    if command.accepts(args.len()) { Ok(command) } else { Err(Error::arity(command.name)) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command::Handler;

    #[test]
    fn every_command_is_found_under_its_own_name_in_any_case() {
        for command in all() {
            assert!(std::ptr::eq(find(command.name.to_uppercase().as_bytes()).unwrap(), command));
            for child in command.subcommands {
                let (parent, name) = child.name.split_once('|').unwrap();
                assert_eq!(parent, command.name);
                assert!(std::ptr::eq(find_subcommand(command, name.as_bytes()).unwrap(), child));
            }
        }
    }

    #[test]
    fn a_slot_command_always_has_a_key() {
        for command in all().flat_map(|command| command.subcommands.iter().chain([command])) {
            if matches!(command.handler, Handler::Slot(_)) {
                assert!(
                    command.keys[0].first < command.arity.unsigned_abs() as usize,
                    "{}",
                    command.name
                );
            }
        }
    }
}
