//! Decides, before any lock is taken, what each request is and which slot it needs.

use mortise_resp::Args;
use mortise_slot_map::key_slot;
use mortise_store::{KeyHash, Keyspace};

use crate::command::{Command, Flags, Handler, KeySpec, NodeHandler, SlotHandler};
use crate::{Error, table};

pub enum Step {
    Slot(SlotStep),
    Node(&'static Command, NodeHandler),
    Refused(Error),
    /// An empty line, which gets no reply.
    Blank,
}

pub struct SlotStep {
    pub command: &'static Command,
    pub handler: SlotHandler,
    pub flags: Flags,
    pub request_bytes: u32,
    pub slot: u16,
    /// Of the first key.
    pub hash: KeyHash,
}

impl Step {
    #[inline(always)]
    pub fn plan(args: Args<'_>, keyspace: &Keyspace, loading: bool) -> Self {
        if args.is_empty() {
            return Self::Blank;
        }
        let command = match table::resolve(args) {
            Ok(command) if loading && !command.flags.contains(Flags::LOADING) => {
                return Self::Refused(Error::LOADING);
            }
            Ok(command) => command,
            Err(error) => return Self::Refused(error),
        };
        match command.handler {
            Handler::Slot(handler) => {
                let key = &args[command.keys[0].first];
                let slot = key_slot(key);
                let one_key = matches!(command.keys, [KeySpec { last: 0, .. }]);
                if !one_key && command.keys_of(args).skip(1).any(|other| key_slot(other) != slot) {
                    return Self::Refused(Error::CROSS_SLOT);
                }
                let (flags, request_bytes) = (command.flags, args.encoded().len() as u32);
                Self::Slot(SlotStep {
                    command,
                    handler,
                    flags,
                    request_bytes,
                    slot,
                    hash: keyspace.hash(key),
                })
            }
            Handler::Node(handler) => Self::Node(command, handler),
            Handler::None => Self::Refused(Error::arity(command.name)),
        }
    }

    pub fn command(&self) -> Option<&'static Command> {
        match self {
            Self::Slot(SlotStep { command, .. }) | Self::Node(command, _) => Some(command),
            Self::Refused(_) | Self::Blank => None,
        }
    }
}
