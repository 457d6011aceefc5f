//! Remedies for the classic failures of a cache: stampedes, stale fills, overload and hot keys.

mod fill;
mod get;
mod hot_keys;
mod leases;
#[cfg(test)]
mod tests;
mod throttle;

pub use hot_keys::HotKeys;
pub use leases::{Lease, Leases};
use mortise_resp::parse_integer;

use crate::Error;
use crate::command::{Access, Command, Flags, KeySpec, Tip};

pub const COMMANDS: &[Command] = &[
    Command::slot("cache.get", -3, get::get)
        .flags(&[Flags::WRITE, Flags::BLOCKING, Flags::FAST])
        .keys(&[KeySpec::at(1).to(Access::READ_AND_CHANGE)])
        .docs("key lease-ms [WAIT ms]", "Returns a cached value, or the lease to fill it."),
    Command::slot("cache.fill", -5, fill::fill)
        .flags(&[Flags::WRITE, Flags::DENYOOM])
        .keys(&[KeySpec::at(1).to(Access::OVERWRITE)])
        .docs(
            "key lease ttl-ms <VALUE value | ABSENT> [JITTER percent] [STALE ms]",
            "Caches a value or a miss, unless the lease is void.",
        ),
    Command::node("cache.hotkeys", -1, hot_keys::report)
        .flags(&[Flags::ADMIN, Flags::NOSCRIPT, Flags::STALE])
        .tips(&[Tip::Nondeterministic])
        .docs("[count]", "Samples requests for a while, and lists the keys sampled most so far."),
    Command::slot("cl.throttle", -5, throttle::throttle)
        .flags(&[Flags::WRITE, Flags::DENYOOM, Flags::FAST])
        .keys(&[KeySpec::at(1).to(Access::READ_AND_CHANGE)])
        .docs("key max-burst count period [quantity]", "Applies a rate limit."),
];

fn number(what: &str, word: &[u8], least: u64, most: u64) -> Result<u64, Error> {
    let number = parse_integer(word).ok_or(Error::NOT_AN_INTEGER)?;
    let number = u64::try_from(number).ok().filter(|number| (least..=most).contains(number));
    number.ok_or_else(|| Error::new(format!("ERR {what} must be between {least} and {most}")))
}
