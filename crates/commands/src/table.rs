//! Finds a command by name.

use std::sync::LazyLock;

use mortise_resp::Args;

use crate::command::{Categories, Command, Flags, Handler};
use crate::{
    Error, acl, admin, bitmap, bloom, cache, cluster, connection, geo, hash, hyperloglog,
    introspection, keys, list, lock, persistence, pubsub, replication, script, sentinel, set, sort,
    sorted_set, statistics, stream, string, transaction,
};

pub struct Family {
    /// As `COMMAND DOCS` names it.
    pub group: &'static str,
    /// The ACL categories that its commands share.
    categories: Categories,
    pub commands: &'static [Command],
}

pub static FAMILIES: &[Family] = &[
    Family { group: "string", categories: Categories::STRING, commands: string::COMMANDS },
    Family { group: "list", categories: Categories::LIST, commands: list::COMMANDS },
    Family { group: "hash", categories: Categories::HASH, commands: hash::COMMANDS },
    Family { group: "set", categories: Categories::SET, commands: set::COMMANDS },
    Family {
        group: "sorted-set",
        categories: Categories::SORTEDSET,
        commands: sorted_set::COMMANDS,
    },
    Family { group: "bitmap", categories: Categories::BITMAP, commands: bitmap::COMMANDS },
    Family {
        group: "hyperloglog",
        categories: Categories::HYPERLOGLOG,
        commands: hyperloglog::COMMANDS,
    },
    Family { group: "geo", categories: Categories::GEO, commands: geo::COMMANDS },
    Family { group: "stream", categories: Categories::STREAM, commands: stream::COMMANDS },
    Family { group: "generic", categories: Categories::empty(), commands: sort::COMMANDS },
    Family { group: "pubsub", categories: Categories::empty(), commands: pubsub::COMMANDS },
    Family { group: "scripting", categories: Categories::SCRIPTING, commands: script::COMMANDS },
    Family {
        group: "transactions",
        categories: Categories::TRANSACTION,
        commands: transaction::COMMANDS,
    },
    Family { group: "generic", categories: Categories::KEYSPACE, commands: keys::COMMANDS },
    Family {
        group: "connection",
        categories: Categories::CONNECTION,
        commands: connection::COMMANDS,
    },
    Family { group: "server", categories: Categories::empty(), commands: admin::COMMANDS },
    Family { group: "server", categories: Categories::empty(), commands: persistence::COMMANDS },
    Family { group: "server", categories: Categories::empty(), commands: statistics::COMMANDS },
    Family {
        group: "server",
        categories: Categories::CONNECTION,
        commands: introspection::COMMANDS,
    },
    Family { group: "server", categories: Categories::empty(), commands: replication::COMMANDS },
    Family { group: "server", categories: Categories::empty(), commands: acl::COMMANDS },
    Family { group: "cluster", categories: Categories::empty(), commands: cluster::COMMANDS },
    Family { group: "sentinel", categories: Categories::CONNECTION, commands: sentinel::COMMANDS },
    Family { group: "bf", categories: Categories::empty(), commands: bloom::COMMANDS },
    Family { group: "cache", categories: Categories::empty(), commands: cache::COMMANDS },
    Family { group: "lock", categories: Categories::empty(), commands: lock::COMMANDS },
];

/// Several times the number of commands, so that a lookup rarely reads a second cell.
const INDEX_CELLS: usize = 2048;
const DIGEST_BYTES: usize = 7;

static INDEX: LazyLock<[Option<(u64, &Command)>; INDEX_CELLS]> = LazyLock::new(|| {
    let mut index = [None; INDEX_CELLS];
    for command in all() {
        let digest = digest(command.name.as_bytes());
        let mut cell = home(digest);
        while index[cell].is_some() {
            cell = (cell + 1) % INDEX_CELLS;
        }
        index[cell] = Some((digest, command));
    }
    index
});

/// Every command, without subcommands.
pub fn all() -> impl Iterator<Item = &'static Command> {
    FAMILIES.iter().flat_map(|family| family.commands)
}

/// Every command, each followed by its subcommands.
pub fn all_with_subcommands() -> impl Iterator<Item = &'static Command> {
    all().flat_map(|command| [command].into_iter().chain(command.subcommands))
}

pub fn family_of(command: &Command) -> &'static Family {
    let parent = command.name.split('|').next();
    let holds = |family: &&Family| family.commands.iter().any(|own| Some(own.name) == parent);
    FAMILIES.iter().find(holds).expect("every command is declared in a family")
}

/// All of a command's ACL categories.
pub fn categories_of(command: &Command) -> Categories {
    let has = |flag| command.flags.contains(flag);
    [
        (!matches!(command.handler, Handler::None), family_of(command).categories),
        (has(Flags::WRITE), Categories::WRITE),
        // What a script reads is a matter for the commands that it runs.
        (has(Flags::READONLY) && !matches!(command.handler, Handler::Atomic(_)), Categories::READ),
        (has(Flags::ADMIN), Categories::ADMIN | Categories::DANGEROUS),
        (has(Flags::PUBSUB), Categories::PUBSUB),
        (has(Flags::BLOCKING), Categories::BLOCKING),
        (has(Flags::FAST), Categories::FAST),
        (!has(Flags::FAST), Categories::SLOW),
    ]
    .into_iter()
    .filter(|&(applies, _)| applies)
    .fold(command.categories, |all, (_, implied)| all | implied)
}

/// A name's length and its first seven bytes in lower case: all there is to most names.
#[inline]
fn digest(name: &[u8]) -> u64 {
    const ONES: u64 = u64::MAX / 255;
    let word = name.iter().take(DIGEST_BYTES).fold(0, |word, &byte| word << 8 | u64::from(byte));
    // Adding to the low seven bits of each byte sets its top bit if it is at least that letter.
    let at_least = |letter: u8| (word & (ONES * 0x7f)) + ONES * u64::from(0x80 - letter);
    let is_upper = at_least(b'A') & !at_least(b'Z' + 1) & !word & (ONES * 0x80);
    (word | is_upper >> 2) << 8 | name.len().min(255) as u64
}

#[inline]
fn home(digest: u64) -> usize {
    (digest.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - INDEX_CELLS.ilog2())) as usize
}

#[inline(always)]
pub fn find(name: &[u8]) -> Option<&'static Command> {
    let wanted = digest(name);
    let mut cell = home(wanted);
    loop {
        let (digest, command) = INDEX[cell]?;
        if digest == wanted
            && (name.len() <= DIGEST_BYTES || command.name.as_bytes().eq_ignore_ascii_case(name))
        {
            return Some(command);
        }
        cell = (cell + 1) % INDEX_CELLS;
    }
}

pub fn find_subcommand(parent: &'static Command, name: &[u8]) -> Option<&'static Command> {
    parent.subcommands.iter().find(|child| child.own_name().as_bytes().eq_ignore_ascii_case(name))
}

/// Finds a command by its name, or a subcommand by `parent|child`.
pub fn find_by_full_name(name: &[u8]) -> Option<&'static Command> {
    let mut parts = name.splitn(2, |&byte| byte == b'|');
    let command = find(parts.next()?)?;
    parts.next().map_or(Some(command), |child| find_subcommand(command, child))
}

/// The command or subcommand that `args` name, however many they are.
pub fn named_by(args: Args<'_>) -> Option<&'static Command> {
    let command = find(args.get(0)?)?;
    let child = args.get(1).filter(|_| !command.subcommands.is_empty());
    child.map_or(Some(command), |child| find_subcommand(command, child))
}

/// The command or subcommand that `args` call, if they are the right number for it.
#[inline(always)]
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

    #[test]
    fn a_digest_ignores_the_case_of_letters_and_nothing_else() {
        for (a, b) in (0..=u16::MAX).map(|pair| pair.to_le_bytes().into()) {
            let same = digest(&[b'x', a, b'Y']) == digest(&[b'X', b, b'y']);
            assert_eq!(same, u8::eq_ignore_ascii_case(&a, &b), "{a} and {b}");
        }
    }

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
        for command in all_with_subcommands() {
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
