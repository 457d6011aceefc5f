//! The commands between `MULTI` and `EXEC`.

use std::sync::atomic::Ordering::Relaxed;

use mortise_resp::{Args, OwnedRequest};

use crate::cluster::open::Division;
use crate::command::{Command, Flags, Handler};
use crate::engine::{Needs, Routing, first_key, route};
use crate::error::Outcome;
use crate::{Client, Error, Role, Server, Session, lock, table};

#[derive(Default)]
pub struct Transaction {
    pub(super) commands: Vec<(&'static Command, OwnedRequest)>,
    pub(super) needs: Needs,
    /// A command was refused, so none will run.
    pub(super) is_spoilt: bool,
    pub(super) crosses_slots: bool,
    /// A command may look at every slot.
    pub(super) needs_all_slots: bool,
    pub(super) adds_data: bool,
    /// A command may change something, so no fence may follow.
    has_effect: bool,
    /// How many commands there are up to and including the last fence.
    pub(super) fenced_len: usize,
    pub memory_bytes: usize,
}

pub enum Queued {
    Yes,
    /// It is to run at once.
    No,
}

/// Takes a request of a session that is in a transaction. `refusal` is what planning made of it.
pub fn queue(
    server: &Server,
    session: &mut Session,
    args: Args,
    refusal: Option<&Error>,
    is_out_of_memory: bool,
) -> Result<Queued, Error> {
    if args.get(0).is_none_or(is_exec) {
        return Ok(Queued::No);
    }
    let is_asking = session.is_asking();
    let transaction = session.transaction.as_mut().expect("the caller has checked");
    let outcome = table::resolve(args).and_then(|command| {
        // What the handler made of a call without keys, it says again when the transaction runs.
        let is_for_now =
            |error: &&Error| !error.message().starts_with(b"ERR ") || error.is_unknown_name();
        refusal.filter(is_for_now).cloned().map_or(Ok(()), Err)?;
        if command.flags.contains(Flags::UNQUEUED) {
            return Ok(Queued::No);
        }
        let slot =
            first_key(command, args, &server.keyspace)?.map(|key| server.keyspace.slot_of(key));
        let may_read_replica = session.readonly && !command.flags.contains(Flags::WRITE);
        transaction.admits(command)?;
        // A request that follows an `ASK` is routed by `EXEC` alone.
        slot.filter(|_| !is_asking)
            .map_or(Ok(()), |slot| check_route(server, &session.client, slot, may_read_replica))?;
        // Whatever is queued takes memory.
        if is_out_of_memory {
            return Err(Error::OUT_OF_MEMORY);
        }
        transaction.push(command, args, slot);
        Ok(Queued::Yes)
    });
    transaction.is_spoilt |= outcome.is_err();
    session.client.queued_commands.store(transaction.commands.len() as i64, Relaxed);
    outcome
}

/// The reply to a request that was refused before it ran. A refused `EXEC` ends the transaction.
pub fn refusal(session: &mut Session, args: Args, error: &Error) -> Error {
    if !is_exec(&args[0]) {
        return error.clone();
    }
    session.discard_transaction();
    discarded_for(error)
}

pub(super) fn discarded_for(error: &Error) -> Error {
    let reason = error.message().strip_prefix(b"ERR ").unwrap_or(error.message());
    Error::new([b"EXECABORT Transaction discarded because of: ", reason].concat())
}

fn is_exec(name: &[u8]) -> bool {
    name.eq_ignore_ascii_case(b"EXEC")
}

/// Redirects a client as early as it can. `EXEC` checks again, under the slot's lock.
fn check_route(server: &Server, client: &Client, slot: u16, may_read_replica: bool) -> Outcome {
    let (routes, duty) = (server.routes.load(), server.duty.load());
    if duty.role == Role::Master
        && (routes.is_here(slot) || Division::of(server, slot, &routes, false).is_some())
    {
        return Ok(());
    }
    match route(slot, may_read_replica, &routes, &duty, client) {
        Routing::Refuse(error) => Err(error),
        Routing::Read | Routing::Hold => Ok(()),
    }
}

impl Transaction {
    /// The keys that its commands and scripts name.
    pub(super) fn keys(&self) -> Vec<&[u8]> {
        let on_keys =
            self.commands.iter().filter(|(it, _)| !matches!(it.handler, Handler::Node(_)));
        on_keys.flat_map(|(command, request)| command.keys_of(request.args())).collect()
    }

    /// Whether a command that is no write would send something to other nodes.
    pub(crate) fn publishes(&self) -> bool {
        self.commands.iter().any(|(command, _)| command.flags.contains(Flags::MAY_REPLICATE))
    }

    fn admits(&self, command: &Command) -> Outcome {
        if command.flags.contains(Flags::NO_MULTI) {
            return Err(Error::fixed("ERR Command not allowed inside a transaction"));
        }
        if command.flags.contains(Flags::FENCE) && self.has_effect {
            return Err(lock::LATE_FENCE);
        }
        Ok(())
    }

    fn push(&mut self, command: &'static Command, args: Args, slot: Option<u16>) {
        let request = OwnedRequest::from(args);
        self.memory_bytes += request.memory_bytes();
        if !self.is_spoilt {
            self.commands.push((command, request));
        }
        self.crosses_slots |= slot.is_some_and(|slot| *self.needs.slot.get_or_insert(slot) != slot);
        let is_script = matches!(command.handler, Handler::Atomic(_));
        let writes = command.flags.contains(Flags::WRITE);
        self.needs_all_slots |= command.flags.contains(Flags::ANY_SLOT);
        self.needs.spans |= is_script || self.needs_all_slots;
        self.needs.writes |= writes;
        self.adds_data |= command.flags.contains(Flags::DENYOOM);
        self.needs.may_write |= is_script;
        if command.flags.contains(Flags::FENCE) {
            self.fenced_len = self.commands.len();
        } else {
            self.has_effect |= writes
                || is_script
                || command.flags.intersects(Flags::MAY_REPLICATE | Flags::ADMIN);
        }
    }
}
