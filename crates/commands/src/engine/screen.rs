//! Looks at the requests of a connection that has not signed in or is restricted, or of a node
//! with renamed commands, before they are planned.

use mortise_resp::{Args, Batch, Limits, OwnedRequest, ProtocolError};

use crate::acl::Context;
use crate::command::{Command, Handler};
use crate::error::Outcome;
use crate::{Error, Server, Session, table};

/// What a request may take before its connection has signed in, as in Redis.
pub const ANONYMOUS_LIMITS: Limits = Limits { bulk_bytes: 16 << 10, arguments: 10 };
/// A connection that has not signed in is closed once it has left this much unread.
pub const ANONYMOUS_REPLY_BYTES: usize = 128 << 10;

/// What to do with the front of a batch. The rest is looked at afresh afterwards.
pub enum Screened {
    /// So many requests may run.
    Run(usize),
    Refuse(Error),
    /// The first request, under its command's own name.
    Renamed(OwnedRequest),
}

pub fn screen(
    server: &Server,
    session: &Session,
    (batch, input): (&Batch, &[u8]),
    now_ms: u64,
) -> Screened {
    let (renames, first) = (&server.acl.options.renames, batch.args(0, input));
    let checked = match renames.restore(first) {
        Ok(Some(request)) => return Screened::Renamed(request),
        Ok(None) => authorize(server, session, first, now_ms),
        Err(error) => Err(error),
    };
    let is_plain = |args: Args| {
        matches!(renames.restore(args), Ok(None))
            && command_of(args).is_none_or(|command| session.rights.allow(command, args))
    };
    let rest = (1..batch.len()).take_while(|&index| is_plain(batch.args(index, input)));
    checked.map_or_else(Screened::Refuse, |()| Screened::Run(1 + rest.count()))
}

/// For the request that runs next. A refusal is logged.
pub fn authorize(server: &Server, session: &Session, args: Args, now_ms: u64) -> Outcome {
    let Some(command) = command_of(args) else { return Ok(()) };
    // For `ACL LOG`, should a command inside it be refused.
    if matches!(command.handler, Handler::Atomic(_)) {
        *session.client.last_command.lock() = Some(command);
    }
    let context = if session.transaction.is_some() { Context::Queueing } else { Context::TopLevel };
    session.authorize(&server.acl, (command, args), context, now_ms)
}

/// Planning lets no request run that has none.
fn command_of(args: Args) -> Option<&'static Command> {
    args.get(0).and_then(|_| table::resolve(args).ok())
}

#[cold]
pub fn protocol_error(error: ProtocolError, session: &Session) -> String {
    let reason = match error {
        _ if session.rights.is_signed_in() => &error.to_string(),
        ProtocolError::ArgumentCount => "unauthenticated multibulk length",
        ProtocolError::BulkLength => "unauthenticated bulk length",
        _ => &error.to_string(),
    };
    format!("ERR Protocol error: {reason}")
}
