//! What the differential test knows about one family of commands.

use fastrand::Rng;

use super::comparison::Comparison;
use super::generator::{Generator, Request};

/// The reason to exempt a command that the peers lack.
pub const OWN: &str = "is Mortise's own";

/// A type's name, a command, the words after the key, and how the replies compare.
type Read = (&'static str, &'static str, &'static str, Comparison);
/// A command, the start of our reply and the start of theirs.
type LaterError = (&'static str, &'static str, &'static str);
type Pairs = &'static [(&'static str, &'static str)];

pub struct Family {
    pub name: &'static str,
    pub generators: &'static [Generator],
    pub arguments: fn(&str, &mut Rng) -> Option<Vec<u8>>,
    exempt: Pairs,
    reads: &'static [Read],
    later_errors: &'static [LaterError],
    later_flags: Pairs,
    described_otherwise: &'static [&'static str],
}

impl Family {
    pub const fn new(name: &'static str, generators: &'static [Generator]) -> Self {
        Self {
            name,
            generators,
            arguments: |_, _| None,
            exempt: &[],
            reads: &[],
            later_errors: &[],
            later_flags: &[],
            described_otherwise: &[],
        }
    }

    /// Makes the kinds of `<argument>` that only this family needs.
    pub const fn arguments(self, arguments: fn(&str, &mut Rng) -> Option<Vec<u8>>) -> Self {
        Self { arguments, ..self }
    }

    /// Commands without a generator, each with the reason.
    pub const fn exempt(self, exempt: Pairs) -> Self {
        Self { exempt, ..self }
    }

    /// The commands that together show all of a value.
    pub const fn reads(self, reads: &'static [Read]) -> Self {
        Self { reads, ..self }
    }

    /// Where Valkey now refuses a call differently from Redis 7.2, and neither changes anything.
    pub const fn later_errors(self, later_errors: &'static [LaterError]) -> Self {
        Self { later_errors, ..self }
    }

    /// Flags that Valkey has given since Redis 7.2, to the commands whose names start so.
    pub const fn later_flags(self, later_flags: Pairs) -> Self {
        Self { later_flags, ..self }
    }

    /// Commands whose `COMMAND INFO` has changed in other ways since Redis 7.2.
    pub const fn described_otherwise(self, described_otherwise: &'static [&'static str]) -> Self {
        Self { described_otherwise, ..self }
    }

    pub fn commands(&self) -> impl Iterator<Item = &'static str> {
        let generated = self.generators.iter().map(|generator| generator.name);
        generated.chain(self.exempt.iter().map(|&(name, _)| name))
    }

    pub fn read(&self, type_name: &str, key: &[u8]) -> Vec<Request> {
        let request = |&(_, command, rest, comparison): &Read| {
            let words = command.split(' ').map(str::as_bytes).chain([key]);
            let words = words.chain(rest.split_whitespace().map(str::as_bytes));
            Request::new(&words.collect::<Vec<_>>(), comparison)
        };
        self.reads.iter().filter(|read| read.0 == type_name).map(request).collect()
    }

    pub fn excuses(&self, command: &[u8], ours: &[u8], theirs: &[u8]) -> bool {
        self.later_errors.iter().any(|(name, our_start, their_start)| {
            command.eq_ignore_ascii_case(name.as_bytes())
                && ours.starts_with(our_start.as_bytes())
                && theirs.starts_with(their_start.as_bytes())
        })
    }

    pub fn is_later_flag(&self, command: &str, flag: &str) -> bool {
        self.later_flags.iter().any(|&(start, later)| command.starts_with(start) && flag == later)
    }

    pub fn is_unlike_valkey(&self, command: &str) -> bool {
        self.described_otherwise.contains(&command) || self.exempt.contains(&(command, OWN))
    }
}
