//! `REPLCONF`, `SYNC` and `PSYNC`, with which a Redis or Valkey server or tool asks to follow a node.

use std::task::{Context, Poll};

use bytes::Bytes;
use mortise_resp::{Args, OwnedRequest, parse_integer};

use crate::args::{flag, integer, keyword, pairs};
use crate::call::NodeCall;
use crate::error::Outcome;
use crate::{Error, Session};

/// What a connection has said about itself with `REPLCONF`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Introduction {
    pub listening_port: u16,
    /// It wants no stream after the snapshot.
    pub is_snapshot_only: bool,
    pub wants_no_keys: bool,
    pub dialect: Dialect,
    /// It asked with `PSYNC`, and so expects to be told an id and an offset.
    pub counts_offsets: bool,
}

/// What can be told from a follower's handshake about how it stores the expiry of a hash's field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    /// Redis 7.2, which cannot, introduces itself just as 7.4 does.
    #[default]
    Unknown,
    Redis8,
    Valkey9,
}

/// Takes a connection over: it runs no more commands, and is sent only what this gives.
pub trait Feed: Send + Sync {
    /// The next bytes to send. After `None` the connection closes.
    fn poll_piece(&mut self, context: &mut Context<'_>) -> Poll<Option<Bytes>>;

    /// Returns how much of `input` it is done with, or `None` if no follower would send that.
    fn hear(&mut self, input: &[u8]) -> Option<usize>;
}

/// A connection's way to becoming a follower's.
#[derive(Default)]
pub(crate) struct Following {
    introduction: Introduction,
    feed: Option<Box<dyn Feed>>,
    /// Its `SYNC` or `PSYNC`, which its user must keep the right to run.
    request: Option<OwnedRequest>,
}

impl Session {
    /// What takes the connection over instead of its closing, if it has asked to follow the node.
    #[cold]
    pub fn take_feed(&mut self) -> Option<Box<dyn Feed>> {
        self.listener.following.as_mut()?.feed.take()
    }

    pub(crate) fn request_to_follow(&self) -> Option<&OwnedRequest> {
        self.listener_if_any()?.following.as_ref()?.request.as_ref()
    }
}

pub fn configure(call: &mut NodeCall, args: Args) -> Outcome {
    if args.len().is_multiple_of(2) {
        return Err(Error::SYNTAX);
    }
    let following = call.session.listener.following.get_or_insert_default();
    let mut said = following.introduction;
    for (option, value) in pairs(args, 1) {
        match &*keyword(option) {
            b"LISTENING-PORT" => {
                said.listening_port =
                    integer(value)?.try_into().map_err(|_| Error::NOT_AN_INTEGER)?
            }
            b"CAPA" if &*keyword(value) == b"RDB-CHANNEL-REPL" => said.dialect = Dialect::Redis8,
            b"VERSION" => {
                let major = value.split(|&byte| byte == b'.').next().and_then(parse_integer);
                if major.ok_or(Error::fixed("ERR Unrecognized version format"))? >= 9 {
                    said.dialect = Dialect::Valkey9;
                }
            }
            b"RDB-ONLY" => said.is_snapshot_only = flag(value)?,
            b"RDB-FILTER-ONLY" if &*keyword(value) == b"FUNCTIONS" => said.wants_no_keys = true,
            b"RDB-FILTER-ONLY" => {
                return Err(Error::quoting("ERR Unsupported rdb-filter-only option: ", value, ""));
            }
            // As in Redis, these get no reply.
            b"ACK" | b"GETACK" => return Ok(()),
            b"CAPA" | b"IP-ADDRESS" | b"RDB-NO-COMPRESS" | b"RDB-NO-CHECKSUM" => {}
            _ => return Err(Error::quoting("ERR Unrecognized REPLCONF option: ", option, "")),
        }
    }
    following.introduction = said;
    call.out.ok();
    Ok(())
}

pub fn sync(call: &mut NodeCall, args: Args) -> Outcome {
    begin(call, args, false)
}

/// Always answers with a full copy: offsets in a follower's stream are not those of the node's.
pub fn partial_sync(call: &mut NodeCall, args: Args) -> Outcome {
    if args.len() > 3 {
        return Err(Error::fixed("ERR PSYNC FAILOVER can't be sent to a Mortise node."));
    }
    integer(&args[2])?;
    begin(call, args, true)
}

fn begin(call: &mut NodeCall, args: Args, counts_offsets: bool) -> Outcome {
    let following = call.session.listener.following.get_or_insert_default();
    let introduction = Introduction { counts_offsets, ..following.introduction };
    if introduction.wants_no_keys && !introduction.is_snapshot_only {
        return Err(Error::fixed("ERR Filtered replication is only supported with RDB-ONLY"));
    }
    following.feed = Some(call.server.replication.feed(introduction, &call.session.client)?);
    following.request = Some(args.into());
    call.session.closing = true;
    Ok(())
}
