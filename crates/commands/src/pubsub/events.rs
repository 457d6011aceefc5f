//! Keyspace events: which are wanted, and the messages that tell of them.

use std::fmt::{self, Write};
use std::sync::atomic::{AtomicU16, Ordering::SeqCst};

use bitflags::bitflags;

use super::{Letters, Reach};

/// How every channel for events begins.
pub(super) const EVENT_CHANNEL_PREFIX: &[u8] = b"__key";

bitflags! {
    /// The classes of keyspace event, and the two kinds of channel that they go to.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Class: u16 {
        const GENERIC = 1;
        const STRING = 1 << 1;
        const LIST = 1 << 2;
        const SET = 1 << 3;
        const HASH = 1 << 4;
        const SORTED_SET = 1 << 5;
        const EXPIRED = 1 << 6;
        const EVICTED = 1 << 7;
        const STREAM = 1 << 8;
        /// There are no modules, but settings written for Redis name it.
        const MODULE = 1 << 9;
        const NEW_KEY = 1 << 10;
        const BY_KEY = 1 << 11;
        const BY_EVENT = 1 << 12;
        const KEY_MISS = 1 << 13;
    }
}

impl Class {
    /// The letter of each flag in `notify-keyspace-events`, from the lowest bit up.
    const LETTERS: &str = "g$lshzxetdnKEm";
    /// What `A` stands for.
    const USUAL: Self = Self::from_bits_retain(Self::NEW_KEY.bits() - 1);

    pub fn from_letters(letters: &str) -> Option<Self> {
        let flag = |letter| match letter {
            'A' => Some(Self::USUAL),
            _ => Self::from_bits(1 << Self::LETTERS.find(letter)?),
        };
        letters.chars().map(flag).collect()
    }

    /// Adds the messages for one event, to whichever kinds of channel are among these flags.
    pub(crate) fn announce(self, event: &str, key: &[u8], letters: &mut Letters) {
        let event = event.as_bytes();
        for (kind, prefix, suffix, payload) in [
            (Self::BY_KEY, b"__keyspace@0__:", key, event),
            (Self::BY_EVENT, b"__keyevent@0__:", event, key),
        ] {
            if self.contains(kind) && !letters.is_full() {
                letters.add(Reach::Node, &[prefix, suffix].concat(), payload);
            }
        }
    }
}

impl fmt::Display for Class {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rest = *self;
        if self.contains(Self::USUAL) {
            out.write_char('A')?;
            rest -= Self::USUAL;
        }
        let mut set = Self::LETTERS.char_indices().filter(|(bit, _)| rest.bits() >> bit & 1 == 1);
        set.try_for_each(|(_, letter)| out.write_char(letter))
    }
}

/// The events that are both switched on and perhaps listened to. The others cost nothing.
#[derive(Default)]
pub struct EventFilter(AtomicU16);

impl EventFilter {
    const HEARD: u16 = 1 << 15;

    pub fn configure(&self, classes: Class) {
        let has_channel = classes.intersects(Class::BY_KEY | Class::BY_EVENT);
        let classes = if has_channel { classes.bits() } else { 0 };
        self.0.update(SeqCst, SeqCst, |bits| bits & Self::HEARD | classes);
    }

    pub(super) fn set_heard(&self, is_heard: bool) {
        let heard = if is_heard { Self::HEARD } else { 0 };
        self.0.update(SeqCst, SeqCst, |bits| bits & !Self::HEARD | heard);
    }

    #[inline]
    pub(crate) fn wanted(&self) -> Class {
        Class::from_bits_retain(self.0.load(SeqCst).saturating_sub(Self::HEARD))
    }
}
