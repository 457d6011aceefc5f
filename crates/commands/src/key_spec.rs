//! Where a command's keys are, and what it does with them.

use bitflags::bitflags;

bitflags! {
    /// `COMMAND` lists them by these names, in this order.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Access: u8 {
        const RO = 1;
        const RW = 1 << 1;
        const OW = 1 << 2;
        const RM = 1 << 3;
        /// The reply or another key reveals the value.
        const ACCESS = 1 << 4;
        const UPDATE = 1 << 5;
        const INSERT = 1 << 6;
        const DELETE = 1 << 7;
    }
}

/// The combinations that commands use.
impl Access {
    pub const INSPECT: Self = Self::RO;
    pub const READ: Self = Self::RO.union(Self::ACCESS);
    pub const EXTEND: Self = Self::RW.union(Self::INSERT);
    pub const CHANGE: Self = Self::RW.union(Self::UPDATE);
    pub const READ_AND_CHANGE: Self = Self::CHANGE.union(Self::ACCESS);
    pub const TAKE: Self = Self::RW.union(Self::ACCESS).union(Self::DELETE);
    pub const CREATE: Self = Self::OW.union(Self::INSERT);
    pub const OVERWRITE: Self = Self::OW.union(Self::UPDATE);
    pub const REMOVE: Self = Self::RM.union(Self::DELETE);
}

/// The access of one call, given all of its words.
pub type AccessRule = fn(&[&[u8]]) -> Access;

/// A run of keys among a command's words.
#[derive(Clone, Copy, Debug)]
pub struct KeySpec {
    pub first: usize,
    /// The last key, counted from `first`; -1 is the last word.
    pub last: isize,
    pub step: usize,
    /// The most that any call does.
    pub access: Access,
    pub access_rule: Option<AccessRule>,
}

impl KeySpec {
    pub const fn at(index: usize) -> Self {
        Self::run(index, 1)
    }

    /// `count` keys in a row.
    pub const fn run(first: usize, count: isize) -> Self {
        Self { first, last: count - 1, step: 1, access: Access::empty(), access_rule: None }
    }

    /// Every `step`th word from `first` to the end.
    pub const fn rest(first: usize, step: usize) -> Self {
        Self { last: -1, step, ..Self::at(first) }
    }

    pub const fn to(self, access: Access) -> Self {
        Self { access, ..self }
    }

    /// For a command whose options decide what it does with the key.
    pub const fn narrowed_by(self, rule: AccessRule) -> Self {
        Self { access_rule: Some(rule), ..self }
    }

    #[inline]
    pub fn positions(&self, word_count: usize) -> impl Iterator<Item = usize> + use<> {
        let base = if self.last < 0 { word_count } else { self.first };
        (self.first..base.saturating_add_signed(self.last + 1).min(word_count)).step_by(self.step)
    }
}
