//! The rules that say which commands may run, such as `+@read -keys +config|get`.

use std::ptr;
use std::sync::LazyLock;

use foldhash::HashMap;
use mortise_resp::Args;

use super::user::Fault;
use crate::command::{Categories, Command, Flags};
use crate::table;

/// Redis's commands that rules and `rename-command` often name, though Mortise lacks them.
const ABSENT: [&str; 7] = [
    "debug",
    "memory|malloc-stats",
    "module|load",
    "module|loadex",
    "module|unload",
    "pfdebug",
    "pfselftest",
];

/// Every command with its categories. Its subcommands follow it.
pub static CATALOG: LazyLock<Vec<(&Command, Categories)>> = LazyLock::new(|| {
    table::all_with_subcommands().map(|command| (command, table::categories_of(command))).collect()
});

fn place_of(command: &Command) -> usize {
    static PLACES: LazyLock<HashMap<usize, usize>> = LazyLock::new(|| {
        CATALOG.iter().map(|(command, _)| ptr::from_ref(*command).addr()).zip(0..).collect()
    });
    PLACES[&ptr::from_ref(command).addr()]
}

pub fn is_absent(name: &[u8]) -> bool {
    ABSENT.iter().any(|absent| absent.as_bytes().eq_ignore_ascii_case(name))
}

/// Where rules come from. Stored ones may name a command of another release.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Client,
    Stored,
}

#[derive(Clone)]
pub struct CommandRules {
    starts_from_all: bool,
    /// With their signs, in lower case. They are kept as text, to mean the same in any release.
    rules: Vec<Vec<u8>>,
    /// By place in the catalog.
    allowed: Vec<bool>,
    /// Commands that are allowed only with this first argument.
    first_arguments: Vec<(usize, Vec<u8>)>,
}

impl CommandRules {
    pub fn new(allows_all: bool) -> Self {
        let (rules, first_arguments) = Default::default();
        let allowed = vec![allows_all; CATALOG.len()];
        Self { starts_from_all: allows_all, rules, allowed, first_arguments }
    }

    /// `rule` starts with `+` or `-`.
    pub fn apply(&mut self, rule: &[u8], source: Source) -> Result<(), Fault> {
        let rule = rule.to_ascii_lowercase();
        let (allows, name) = (rule[0] == b'+', &rule[1..]);
        match name {
            b"@all" => {
                *self = Self::new(allows);
                return Ok(());
            }
            [b'@', name @ ..] => {
                let category = Categories::named(name).ok_or(Fault::UnknownName)?;
                self.set(allows, |place| CATALOG[place].1.intersects(category));
            }
            _ => match self.apply_to_command(allows, name) {
                Err(Fault::UnknownName) if source == Source::Stored => {}
                outcome => outcome?,
            },
        }
        let is_replaced =
            |earlier: &[u8]| matches!(earlier.strip_prefix(name), Some([] | [b'|', ..]));
        self.rules.retain(|earlier| !is_replaced(&earlier[1..]));
        self.rules.push(rule);
        Ok(())
    }

    fn apply_to_command(&mut self, allows: bool, name: &[u8]) -> Result<(), Fault> {
        if let Some(command) = table::find_by_full_name(name) {
            let first = place_of(command);
            self.set(allows, |place| (first..=first + command.subcommands.len()).contains(&place));
            return Ok(());
        }
        if is_absent(name) {
            return Ok(());
        }
        let bar = memchr::memrchr(b'|', name).filter(|_| allows).ok_or(Fault::UnknownName)?;
        match (table::find_by_full_name(&name[..bar]), &name[bar + 1..]) {
            (None, _) if is_absent(&name[..bar]) => Ok(()),
            (None, _) => Err(Fault::UnknownName),
            (Some(command), _) if command.name.contains('|') => Err(Fault::ArgumentOfSubcommand),
            (_, []) => Err(Fault::Syntax),
            (Some(command), _) if !command.subcommands.is_empty() => Err(Fault::UnknownName),
            (Some(command), argument) => {
                self.first_arguments.push((place_of(command), argument.into()));
                Ok(())
            }
        }
    }

    fn set(&mut self, allows: bool, picks: impl Fn(usize) -> bool) {
        (0..CATALOG.len())
            .filter(|&place| picks(place))
            .for_each(|place| self.allowed[place] = allows);
        self.first_arguments.retain(|&(place, _)| !picks(place));
    }

    pub fn allows_all(&self) -> bool {
        !self.allowed.contains(&false)
    }

    pub fn allows(&self, command: &Command, args: Args) -> bool {
        let place = place_of(command);
        let fits = |(own, word): &(usize, Vec<u8>)| {
            *own == place && args.get(1).is_some_and(|first| first.eq_ignore_ascii_case(word))
        };
        self.allowed[place]
            || command.flags.contains(Flags::NO_AUTH)
            || self.first_arguments.iter().any(fits)
    }

    pub fn words(&self) -> Vec<Vec<u8>> {
        let start = if self.starts_from_all { b"+@all" } else { b"-@all" };
        [start.into()].into_iter().chain(self.rules.iter().cloned()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_absent_command_exists() {
        for name in ABSENT {
            assert!(table::find_by_full_name(name.as_bytes()).is_none(), "{name}");
        }
    }
}
