//! Decides, before any lock is taken, what each request is and which slot it needs.

use mortise_resp::Args;
use mortise_store::{KeyHash, Keyspace};

use super::keyless;
use crate::command::{AtomicHandler, Command, Flags, Handler, NodeHandler, SlotHandler};
use crate::{Error, table};

pub enum Step {
    Slot(SlotStep),
    Node(&'static Command, NodeHandler),
    Atomic(&'static Command, AtomicHandler),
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

/// Which commands may run for now.
pub struct Restriction {
    pub required: Flags,
    /// The reply to the others.
    pub error: Error,
}

impl Restriction {
    pub const NONE: Self = Self { required: Flags::empty(), error: Error::LOADING };
}

impl Step {
    #[inline(always)]
    pub fn plan(args: Args<'_>, keyspace: &Keyspace, restriction: &Restriction) -> Self {
        if args.is_empty() {
            return Self::Blank;
        }
        let command = match table::resolve(args) {
            Ok(command) if !command.flags.contains(restriction.required) => {
                return Self::Refused(restriction.error.clone());
            }
            Ok(command) => command,
            Err(error) => return Self::Refused(error),
        };
        match command.handler {
            Handler::Slot(handler) => {
                let key = match first_key(command, args, keyspace) {
                    Ok(Some(key)) => key,
                    Ok(None) => return Self::Refused(keyless::error(handler, args)),
                    Err(error) => return Self::Refused(error),
                };
                let slot = keyspace.slot_of(key);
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
            Handler::Atomic(handler) => Self::Atomic(command, handler),
            Handler::None => Self::Refused(Error::arity(command.name)),
        }
    }

    /// Its handler, if it is `PUBLISH` or `SPUBLISH`.
    #[inline]
    pub fn publisher(&self) -> Option<NodeHandler> {
        let Self::Node(command, handler) = self else { return None };
        command.flags.contains(Flags::PUBSUB | Flags::MAY_REPLICATE).then_some(*handler)
    }

    pub fn command(&self) -> Option<&'static Command> {
        match self {
            Self::Slot(SlotStep { command, .. })
            | Self::Node(command, _)
            | Self::Atomic(command, _) => Some(command),
            Self::Refused(_) | Self::Blank => None,
        }
    }
}

/// The first key of a call, all of whose keys must share a slot.
#[inline(always)]
pub fn first_key<'a>(
    command: &Command,
    args: Args<'a>,
    keyspace: &Keyspace,
) -> Result<Option<&'a [u8]>, Error> {
    match command.only_key {
        0 => first_of_several(command, args, keyspace),
        at => Ok(args.get(at.into())),
    }
}

#[inline(never)]
fn first_of_several<'a>(
    command: &Command,
    args: Args<'a>,
    keyspace: &Keyspace,
) -> Result<Option<&'a [u8]>, Error> {
    let mut keys = command.keys_of(args);
    let Some(first) = keys.next() else { return Ok(None) };
    let mut slot = None;
    match keys.all(|other| {
        keyspace.slot_of(other) == *slot.get_or_insert_with(|| keyspace.slot_of(first))
    }) {
        true => Ok(Some(first)),
        false => Err(Error::CROSS_SLOT),
    }
}
