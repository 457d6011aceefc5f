//! The settings that trade durability for speed.

use mortise_persistence::{Fsync, Options};

use super::Config;
use super::kinds::{Kind, OneOf};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AppendFsync {
    Auto,
    Fixed(Fsync),
}

impl AppendFsync {
    pub(super) const CHOICES: OneOf<Self> = OneOf(&[
        ("auto", Self::Auto),
        ("always", Self::Fixed(Fsync::Always)),
        ("everysec", Self::Fixed(Fsync::EverySecond)),
        ("no", Self::Fixed(Fsync::No)),
    ]);

    /// `is_alone` says that no other node is sure to have what this one acknowledges.
    pub fn policy(self, is_alone: bool) -> Fsync {
        match self {
            Self::Auto if is_alone => Fsync::Always,
            Self::Auto => Fsync::EverySecond,
            Self::Fixed(fsync) => fsync,
        }
    }

    pub fn is_durable_alone(self) -> bool {
        self.policy(true) == Fsync::Always
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplicationAck {
    Sync,
    Async,
}

impl ReplicationAck {
    pub(super) const CHOICES: OneOf<Self> = OneOf(&[("sync", Self::Sync), ("async", Self::Async)]);
}

/// Pairs of seconds and changes.
pub struct Schedule;

impl Kind for Schedule {
    type Value = Vec<(u64, u64)>;

    fn parse(&self, text: &str) -> Result<Self::Value, String> {
        let numbers: Result<Vec<u64>, _> = text.split_whitespace().map(str::parse).collect();
        match numbers.as_deref().map(<[u64]>::as_chunks) {
            Ok((pairs, [])) if pairs.iter().all(|&[seconds, _]| seconds > 0) => {
                Ok(pairs.iter().map(|&pair| pair.into()).collect())
            }
            _ => Err("Invalid save parameters".into()),
        }
    }

    fn show(&self, pairs: &Self::Value) -> String {
        pairs
            .iter()
            .map(|(seconds, changes)| format!("{seconds} {changes}"))
            .collect::<Vec<_>>()
            .join(" ")
    }

    fn allowed(&self) -> String {
        "pairs of seconds and changes, or nothing".into()
    }
}

impl Config {
    pub fn storage_options(&self) -> Options {
        Options {
            appendonly: self.appendonly,
            fsync: self.appendfsync.policy(true),
            ..Options::default()
        }
    }
}
