//! Where a command's keys are, and what it does with them.

use std::ops::Range;

use bitflags::bitflags;
use mortise_resp::{Args, parse_integer};

bitflags! {
    /// `COMMAND` lists them by these names, in this order.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Access: u16 {
        const RO = 1;
        const RW = 1 << 1;
        const OW = 1 << 2;
        const RM = 1 << 3;
        /// The reply or another key reveals the value.
        const ACCESS = 1 << 4;
        const UPDATE = 1 << 5;
        const INSERT = 1 << 6;
        const DELETE = 1 << 7;
        /// It is routed as a key is, but names none.
        const NOT_KEY = 1 << 8;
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

/// The positions of keys in one call, which are none if the call is malformed.
pub type Finder = fn(Args<'_>) -> Range<usize>;

#[derive(Clone, Copy, Debug)]
pub enum Search {
    Fixed,
    /// The word at `first` says how many keys follow it.
    Counted,
    /// Clients are told to look for this keyword from `first` on.
    After(&'static str, Finder),
    /// Clients are told to ask.
    Unknown(Finder),
}

/// A run of keys among a command's words.
#[derive(Clone, Copy, Debug)]
pub struct KeySpec {
    pub first: usize,
    /// The last key, counted from `first`; -1 is the last word.
    pub last: isize,
    pub step: usize,
    pub search: Search,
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
        let (search, access) = (Search::Fixed, Access::empty());
        Self { first, last: count - 1, step: 1, search, access, access_rule: None }
    }

    /// Every `step`th word from `first` to the end.
    pub const fn rest(first: usize, step: usize) -> Self {
        Self { last: -1, step, ..Self::at(first) }
    }

    /// Every word from `first` on, but for the last.
    pub const fn all_but_last(first: usize) -> Self {
        Self { last: -2, ..Self::at(first) }
    }

    /// The keys that follow their count, which is the word at `index`.
    pub const fn counted(index: usize) -> Self {
        Self { search: Search::Counted, ..Self::at(index) }
    }

    /// Keys that `finder` locates.
    pub const fn found_by(finder: Finder) -> Self {
        Self { search: Search::Unknown(finder), ..Self::at(0) }
    }

    /// The key after `keyword`, which comes no earlier than `first`. With [`Self::rest`], the first
    /// half of the words after it. Only `finder` can tell the keyword from an option's value.
    pub const fn after(self, keyword: &'static str, finder: Finder) -> Self {
        Self { search: Search::After(keyword, finder), ..self }
    }

    pub const fn to(self, access: Access) -> Self {
        Self { access, ..self }
    }

    /// For a command whose options decide what it does with the key.
    pub const fn narrowed_by(self, rule: AccessRule) -> Self {
        Self { access_rule: Some(rule), ..self }
    }

    #[inline]
    pub fn positions(&self, args: Args<'_>) -> impl Iterator<Item = usize> + use<> {
        let found = match self.search {
            Search::Fixed => {
                let base = if self.last < 0 { args.len() } else { self.first };
                self.first..base.saturating_add_signed(self.last + 1).min(args.len())
            }
            Search::Counted => {
                let count = args.get(self.first).and_then(parse_integer);
                let count = count.and_then(|count| usize::try_from(count).ok());
                let count = count.filter(|&count| count < args.len() - self.first);
                self.first + 1..self.first + 1 + count.unwrap_or(0)
            }
            Search::After(_, finder) | Search::Unknown(finder) => finder(args),
        };
        found.step_by(self.step)
    }
}
