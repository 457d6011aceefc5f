//! The one declaration of a command, from which arity checks, routing and `COMMAND` derive.

use bitflags::bitflags;
use mortise_resp::Args;

use crate::call::{NodeCall, SlotCall};
use crate::error::Outcome;

pub type SlotHandler = fn(&mut SlotCall<'_, '_>, Args<'_>) -> Outcome;
pub type NodeHandler = fn(&mut NodeCall<'_>, Args<'_>) -> Outcome;

#[derive(Clone, Copy)]
pub enum Handler {
    /// Runs under the lock of the slot that its keys share.
    Slot(SlotHandler),
    /// Runs with no lock held.
    Node(NodeHandler),
    /// Only its subcommands run.
    None,
}

bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Flags: u32 {
        const WRITE = 1;
        const READONLY = 1 << 1;
        const DENYOOM = 1 << 2;
        const ADMIN = 1 << 3;
        const NOSCRIPT = 1 << 4;
        /// Allowed while the node loads its data.
        const LOADING = 1 << 5;
        const STALE = 1 << 6;
        const FAST = 1 << 7;
        /// May take long on small input, so it holds no other command's slot meanwhile. Not shown to clients.
        const ALONE = 1 << 31;
    }
}

/// A run of keys among a command's words.
#[derive(Clone, Copy, Debug)]
pub struct KeySpec {
    pub first: usize,
    /// The last key, counted from `first`; -1 is the last word.
    pub last: isize,
    pub step: usize,
}

impl KeySpec {
    pub const fn at(index: usize) -> Self {
        Self { first: index, last: 0, step: 1 }
    }

    /// Every `step`th word from `first` to the end.
    pub const fn rest(first: usize, step: usize) -> Self {
        Self { first, last: -1, step }
    }

    #[inline]
    pub fn positions(&self, word_count: usize) -> impl Iterator<Item = usize> + use<> {
        let base = if self.last < 0 { word_count } else { self.first };
        (self.first..base.saturating_add_signed(self.last + 1).min(word_count)).step_by(self.step)
    }
}

pub struct Command {
    /// In lower case; a subcommand's is `parent|child`.
    pub name: &'static str,
    /// The number of words, with the name; `-n` means at least `n`.
    pub arity: i32,
    pub flags: Flags,
    pub keys: &'static [KeySpec],
    pub handler: Handler,
    pub subcommands: &'static [Command],
}

impl Command {
    /// A command on one slot. Unless [`Self::keys`] says otherwise, its first argument is its one key.
    pub const fn slot(name: &'static str, arity: i32, handler: SlotHandler) -> Self {
        Self::new(name, arity, Handler::Slot(handler)).keys(&const { [KeySpec::at(1)] })
    }

    pub const fn node(name: &'static str, arity: i32, handler: NodeHandler) -> Self {
        Self::new(name, arity, Handler::Node(handler))
    }

    pub const fn container(name: &'static str, subcommands: &'static [Command]) -> Self {
        Self::new(name, -2, Handler::None).subcommands(subcommands)
    }

    const fn new(name: &'static str, arity: i32, handler: Handler) -> Self {
        Self { name, arity, flags: Flags::empty(), keys: &[], handler, subcommands: &[] }
    }

    pub const fn flags(mut self, mut flags: &[Flags]) -> Self {
        while let [first, rest @ ..] = flags {
            (self.flags, flags) = (self.flags.union(*first), rest);
        }
        self
    }

    pub const fn keys(self, keys: &'static [KeySpec]) -> Self {
        Self { keys, ..self }
    }

    pub const fn subcommands(self, subcommands: &'static [Command]) -> Self {
        Self { subcommands, ..self }
    }

    #[inline]
    pub fn accepts(&self, word_count: usize) -> bool {
        let needed = self.arity.unsigned_abs() as usize;
        word_count == needed || self.arity < 0 && word_count > needed
    }

    /// The keys among the words of a call whose arity is right.
    #[inline]
    pub fn keys_of<'a>(&self, args: Args<'a>) -> impl Iterator<Item = &'a [u8]> {
        self.keys
            .iter()
            .flat_map(move |spec| spec.positions(args.len()))
            .filter_map(move |at| args.get(at))
    }
}
