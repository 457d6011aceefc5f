//! The one declaration of a command, from which arity checks, routing and `COMMAND` derive.

use bitflags::bitflags;
use mortise_resp::{Args, Replies};

use crate::args::keyword;
use crate::call::{NodeCall, SlotCall};
use crate::engine::Atomic;
use crate::error::Outcome;
use crate::key_spec::Search;
pub use crate::key_spec::{Access, KeySpec};

pub type SlotHandler = fn(&mut SlotCall<'_, '_>, Args<'_>) -> Outcome;
pub type NodeHandler = fn(&mut NodeCall<'_, '_>, Args<'_>) -> Outcome;
pub type AtomicHandler = fn(&mut Atomic<'_>, Args<'_>, &mut Replies) -> Outcome;

#[derive(Clone, Copy)]
pub enum Handler {
    /// Runs under the lock of the slot that its keys share.
    Slot(SlotHandler),
    /// Runs with no lock held.
    Node(NodeHandler),
    /// Takes its own locks, and runs other commands under them. It may be abandoned and run again.
    Atomic(AtomicHandler),
    /// Only its subcommands run.
    None,
}

bitflags! {
    /// `COMMAND` lists them by these names, in this order.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Flags: u32 {
        const WRITE = 1;
        const READONLY = 1 << 1;
        const DENYOOM = 1 << 2;
        const ADMIN = 1 << 3;
        const PUBSUB = 1 << 4;
        const NOSCRIPT = 1 << 5;
        const BLOCKING = 1 << 6;
        /// Allowed while the node loads its data.
        const LOADING = 1 << 7;
        const STALE = 1 << 8;
        const SKIP_MONITOR = 1 << 9;
        const SKIP_SLOWLOG = 1 << 10;
        /// It runs as if it followed `ASKING`.
        const ASKING = 1 << 11;
        const FAST = 1 << 12;
        const NO_AUTH = 1 << 13;
        const NO_MANDATORY_KEYS = 1 << 14;
        const NO_ASYNC_LOADING = 1 << 15;
        const NO_MULTI = 1 << 16;
        /// Follows from its key specs.
        const MOVABLEKEYS = 1 << 17;
        const ALLOW_BUSY = 1 << 18;

        // Clients are not shown the rest.

        /// May take long on small input, so it holds no other command's slot meanwhile.
        const ALONE = 1 << 19;
        /// It comes before any write of a transaction or script, whose rest does not run if it fails.
        const FENCE = 1 << 20;
        /// It is no write, but a read-only script may not run it.
        const MAY_REPLICATE = 1 << 21;
        /// It runs at once, rather than join a transaction.
        const UNQUEUED = 1 << 22;
        /// It names no key, but may lock any slot.
        const ANY_SLOT = 1 << 23;
        /// Under load only a sample of its calls is timed: a small request cannot make it slow, or
        /// it is a script, which notices by itself. `FAST` implies it.
        const UNTIMED = 1 << 24;
        /// Though it is `FAST`, its optional arguments can ask for any amount of work.
        const SCALES = 1 << 25;
        /// It starts a change to the cluster, whose outcome a script could not wait for.
        const CHANGES_CLUSTER = 1 << 26;
        /// It tells of keys, though Redis does not call it `READONLY`.
        const SHOWS_KEYS = 1 << 27;
    }

    /// ACL categories. `COMMAND` lists them by these names, in this order.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Categories: u32 {
        const KEYSPACE = 1;
        const READ = 1 << 1;
        const WRITE = 1 << 2;
        const SET = 1 << 3;
        const SORTEDSET = 1 << 4;
        const LIST = 1 << 5;
        const HASH = 1 << 6;
        const STRING = 1 << 7;
        const BITMAP = 1 << 8;
        const HYPERLOGLOG = 1 << 9;
        const GEO = 1 << 10;
        const STREAM = 1 << 11;
        const PUBSUB = 1 << 12;
        const ADMIN = 1 << 13;
        const FAST = 1 << 14;
        const SLOW = 1 << 15;
        const BLOCKING = 1 << 16;
        const DANGEROUS = 1 << 17;
        const CONNECTION = 1 << 18;
        const TRANSACTION = 1 << 19;
        const SCRIPTING = 1 << 20;
    }
}

impl Flags {
    /// Those that clients are shown.
    pub const SHOWN: Self = Self::from_bits_retain(Self::ALONE.bits() - 1);
    /// A command with either of these reads keys and changes none.
    pub const READS_KEYS: Self = Self::READONLY.union(Self::SHOWS_KEYS);
}

impl Categories {
    /// The one that a client calls `name`.
    pub fn named(name: &[u8]) -> Option<Self> {
        Self::from_name(str::from_utf8(&keyword(name)).ok()?)
    }
}

/// Advice to cluster clients on where to send a command and how to join the replies.
#[derive(Clone, Copy, Debug)]
pub enum Tip {
    Nondeterministic,
    Unordered,
    ToAllNodes,
    ToAllShards,
    SplitBySlot,
    SpecialRequest,
    AllSucceeded,
    OneSucceeded,
    LogicalAnd,
    Sum,
    Minimum,
    SpecialResponse,
}

impl Tip {
    pub fn name(self) -> &'static str {
        match self {
            Self::Nondeterministic => "nondeterministic_output",
            Self::Unordered => "nondeterministic_output_order",
            Self::ToAllNodes => "request_policy:all_nodes",
            Self::ToAllShards => "request_policy:all_shards",
            Self::SplitBySlot => "request_policy:multi_shard",
            Self::SpecialRequest => "request_policy:special",
            Self::AllSucceeded => "response_policy:all_succeeded",
            Self::OneSucceeded => "response_policy:one_succeeded",
            Self::LogicalAnd => "response_policy:agg_logical_and",
            Self::Sum => "response_policy:agg_sum",
            Self::Minimum => "response_policy:agg_min",
            Self::SpecialResponse => "response_policy:special",
        }
    }
}

pub struct Command {
    /// In lower case; a subcommand's is `parent|child`.
    pub name: &'static str,
    /// The number of words, with the name; `-n` means at least `n`.
    pub arity: i32,
    pub flags: Flags,
    pub keys: &'static [KeySpec],
    /// Where its key is, if it has just one and always in one place; otherwise 0.
    pub only_key: u8,
    pub handler: Handler,
    pub subcommands: &'static [Command],
    /// Those that neither its flags nor its family imply.
    pub categories: Categories,
    pub tips: &'static [Tip],
    pub usage: &'static str,
    pub summary: &'static str,
}

impl Command {
    /// A command on one slot. Unless [`Self::keys`] says otherwise, its first argument is its one key.
    pub const fn slot(name: &'static str, arity: i32, handler: SlotHandler) -> Self {
        Self::new(name, arity, Handler::Slot(handler)).keys(&const { [KeySpec::at(1)] })
    }

    /// One that reads the value of its one key.
    pub const fn reader(name: &'static str, arity: i32, handler: SlotHandler) -> Self {
        Self::slot(name, arity, handler)
            .flags(&[Flags::READONLY])
            .keys(&const { [KeySpec::at(1).to(Access::READ)] })
    }

    /// A quick one that learns only facts about the value of its one key.
    pub const fn inspector(name: &'static str, arity: i32, handler: SlotHandler) -> Self {
        Self::reader(name, arity, handler)
            .flags(&[Flags::FAST])
            .keys(&const { [KeySpec::at(1).to(Access::INSPECT)] })
    }

    /// One that reads and changes its one key, and may take more memory.
    pub const fn writer(name: &'static str, arity: i32, handler: SlotHandler) -> Self {
        Self::slot(name, arity, handler)
            .flags(&[Flags::WRITE, Flags::DENYOOM])
            .keys(&const { [KeySpec::at(1).to(Access::READ_AND_CHANGE)] })
    }

    /// A quick one that changes the value of its one key.
    pub const fn changer(name: &'static str, arity: i32, handler: SlotHandler) -> Self {
        Self::slot(name, arity, handler)
            .flags(&[Flags::WRITE, Flags::FAST])
            .keys(&const { [KeySpec::at(1).to(Access::CHANGE)] })
    }

    pub const fn node(name: &'static str, arity: i32, handler: NodeHandler) -> Self {
        Self::new(name, arity, Handler::Node(handler))
    }

    pub const fn atomic(name: &'static str, arity: i32, handler: AtomicHandler) -> Self {
        Self::new(name, arity, Handler::Atomic(handler))
    }

    pub const fn container(name: &'static str, subcommands: &'static [Command]) -> Self {
        Self::new(name, -2, Handler::None).subcommands(subcommands)
    }

    /// The `HELP` subcommand called `name`, which describes its siblings.
    pub const fn help(name: &'static str) -> Self {
        Self::node(name, 2, crate::introspection::help)
            .flags(&[Flags::LOADING, Flags::STALE])
            .docs("", "Lists the subcommands.")
    }

    const fn new(name: &'static str, arity: i32, handler: Handler) -> Self {
        Self {
            name,
            arity,
            flags: Flags::empty(),
            keys: &[],
            only_key: 0,
            handler,
            subcommands: &[],
            categories: Categories::empty(),
            tips: &[],
            usage: "",
            summary: "",
        }
    }

    pub const fn flags(mut self, mut flags: &[Flags]) -> Self {
        while let [first, rest @ ..] = flags {
            (self.flags, flags) = (self.flags.union(*first), rest);
        }
        if self.flags.contains(Flags::FAST) {
            self.flags = self.flags.union(Flags::UNTIMED);
        }
        self
    }

    pub const fn keys(mut self, keys: &'static [KeySpec]) -> Self {
        let mut specs = keys;
        while let [spec, rest @ ..] = specs {
            if !matches!(spec.search, Search::Fixed) {
                self.flags = self.flags.union(Flags::MOVABLEKEYS);
            }
            specs = rest;
        }
        let only_key = match keys {
            [KeySpec { first, last: 0, search: Search::Fixed, .. }] => *first as u8,
            _ => 0,
        };
        Self { keys, only_key, ..self }
    }

    pub const fn subcommands(self, subcommands: &'static [Command]) -> Self {
        Self { subcommands, ..self }
    }

    pub const fn categories(self, categories: Categories) -> Self {
        Self { categories, ..self }
    }

    pub const fn tips(self, tips: &'static [Tip]) -> Self {
        Self { tips, ..self }
    }

    /// `usage` gives the arguments, as in `key [NX | XX] <EX seconds | KEEPTTL> <field value> ...`:
    /// keywords in upper case, optional parts in `[]`, groups in `<>`, and `...` after what may
    /// repeat. The name of an argument that is a key ends in `key`.
    pub const fn docs(self, usage: &'static str, summary: &'static str) -> Self {
        Self { usage, summary, ..self }
    }

    /// A subcommand's name without its parent's.
    pub fn own_name(&self) -> &'static str {
        self.name.split_once('|').map_or(self.name, |(_, own)| own)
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
            .flat_map(move |spec| spec.positions(args))
            .filter_map(move |at| args.get(at))
    }
}
