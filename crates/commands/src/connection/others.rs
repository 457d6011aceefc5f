//! Listing, unblocking and closing connections.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;

use mortise_resp::{Args, parse_integer};

use super::handshake::protocol_number;
use crate::acl::Acl;
use crate::args::{integer, keyword, pairs};
use crate::block::Answer;
use crate::call::NodeCall;
use crate::error::Outcome;
use crate::tracking::Mode;
use crate::{Client, Error};

/// A line of `CLIENT LIST`. Libraries require the fields about kinds of buffer that we do not have.
pub fn describe(client: &Client, now_ms: u64) -> String {
    let user = client.user_name();
    let user = String::from_utf8_lossy(&user);
    let profile = client.profile.lock();
    let seconds_since = |then_ms| now_ms.saturating_sub(then_ms) / 1000;
    let (input, output) = (client.input_bytes.load(Relaxed), client.output_bytes.load(Relaxed));
    let queued = client.queued_commands.load(Relaxed);
    let (tracking, [channels, patterns, shard_channels]) =
        (profile.tracking, profile.subscriptions);
    let modes = [
        (client.is_monitor.load(Relaxed), 'O'),
        (profile.subscriptions != [0; 3], 'P'),
        (queued >= 0, 'x'),
        (client.is_blocked.load(Relaxed), 'b'),
        (tracking.is_some(), 't'),
        (tracking.is_some_and(|tracking| tracking.is_redirect_broken), 'R'),
        (tracking.is_some_and(|tracking| tracking.mode == Mode::Broadcast), 'B'),
        (profile.readonly, 'r'),
        (client.no_evict.load(Relaxed), 'e'),
        (profile.no_touch, 'T'),
    ];
    let letters: String = modes.iter().filter(|(is_on, _)| *is_on).map(|(_, flag)| flag).collect();
    let flags = if letters.is_empty() { "N" } else { &letters };
    format!(
        "id={} addr={} laddr={} name={} age={} idle={} flags={flags} db=0 \
         sub={channels} psub={patterns} ssub={shard_channels} \
         multi={queued} qbuf={input} qbuf-free=0 argv-mem=0 multi-mem=0 obl=0 oll=0 omem={output} \
         tot-mem={} cmd={} user={user} redir={} resp={} lib-name={} lib-ver={}\n",
        client.id,
        client.address,
        client.local_address,
        profile.name,
        seconds_since(client.connected_at_ms),
        seconds_since(client.active_at_ms.load(Relaxed)),
        input + output,
        client.last_command.lock().map_or("NULL", |command| command.name),
        tracking.map_or(-1, |tracking| tracking.redirect_id as i64),
        protocol_number(profile.protocol),
        profile.library_name,
        profile.library_version,
    )
}

/// Picks the connections of the type that `word` names. Links between nodes are not among them.
fn of_type(word: &[u8]) -> Result<fn(&Client) -> bool, Error> {
    match &*keyword(word) {
        b"NORMAL" => Ok(|client| !client.is_subscriber()),
        b"PUBSUB" => Ok(Client::is_subscriber),
        b"MASTER" | b"REPLICA" | b"SLAVE" => Ok(|_| false),
        _ => Err(Error::quoting("ERR Unknown client type '", word, "'")),
    }
}

pub fn info(call: &mut NodeCall, _: Args) -> Outcome {
    call.out.verbatim(describe(&call.session.client, call.now.unix_ms).as_bytes());
    Ok(())
}

pub fn list(call: &mut NodeCall, args: Args) -> Outcome {
    let mut clients = call.server.clients.list();
    match (&*keyword(args.get(2).unwrap_or_default()), args.len()) {
        (_, 2) => {}
        (b"TYPE", 4) => {
            let is_of_type = of_type(&args[3])?;
            clients.retain(|client| is_of_type(client));
        }
        (b"ID", 4..) => {
            let ids: Option<HashSet<_>> = args.from(3).map(parse_integer).collect();
            let ids = ids.ok_or(Error::fixed("ERR Invalid client ID"))?;
            clients.retain(|client| ids.contains(&(client.id as i64)));
        }
        _ => return Err(Error::SYNTAX),
    }
    let lines: String = clients.iter().map(|client| describe(client, call.now.unix_ms)).collect();
    call.out.verbatim(lines.as_bytes());
    Ok(())
}

#[derive(Default)]
struct KillFilter<'a> {
    id: Option<i64>,
    address: Option<&'a [u8]>,
    local_address: Option<&'a [u8]>,
    is_of_type: Option<fn(&Client) -> bool>,
    user: Option<&'a [u8]>,
    older_than_ms: u64,
    spare_caller: bool,
}

impl<'a> KillFilter<'a> {
    fn parse(args: Args<'a>, acl: &Acl) -> Result<Self, Error> {
        let mut filter = Self { spare_caller: true, ..Self::default() };
        for (option, value) in pairs(args, 2) {
            match (&*keyword(option), &*keyword(value)) {
                (b"ID", _) => {
                    let id = parse_integer(value).filter(|&id| id > 0);
                    filter.id =
                        Some(id.ok_or(Error::fixed("ERR client-id should be greater than 0"))?);
                }
                (b"MAXAGE", _) => {
                    let seconds = parse_integer(value)
                        .ok_or(Error::fixed("ERR maxage is not an integer or out of range"))?;
                    let seconds = u64::try_from(seconds).ok().filter(|&seconds| seconds > 0);
                    let seconds =
                        seconds.ok_or(Error::fixed("ERR maxage should be greater than 0"))?;
                    filter.older_than_ms = seconds.saturating_mul(1000);
                }
                (b"ADDR", _) => filter.address = Some(value),
                (b"LADDR", _) => filter.local_address = Some(value),
                (b"TYPE", _) => filter.is_of_type = Some(of_type(value)?),
                (b"USER", _) if acl.find(value).is_some() => filter.user = Some(value),
                (b"USER", _) => return Err(Error::quoting("ERR No such user '", value, "'")),
                (b"SKIPME", answer @ (b"YES" | b"NO")) => filter.spare_caller = answer == b"YES",
                _ => return Err(Error::SYNTAX),
            }
        }
        if args.len().is_multiple_of(2) { Ok(filter) } else { Err(Error::SYNTAX) }
    }

    /// Returns how many connections it closed. The caller's closes after the reply.
    fn kill(&self, call: &mut NodeCall) -> usize {
        let is = |wanted: Option<&[u8]>, address: SocketAddr| {
            wanted.is_none_or(|wanted| wanted == address.to_string().as_bytes())
        };
        let (caller, mut victims) = (call.session.client.id, call.server.clients.list());
        victims.retain(|client| {
            self.id.is_none_or(|id| id == client.id as i64)
                && call.now.unix_ms.saturating_sub(client.connected_at_ms) >= self.older_than_ms
                && self.user.is_none_or(|user| user == client.user_name())
                && is(self.address, client.address)
                && is(self.local_address, client.local_address)
                && self.is_of_type.is_none_or(|is_of_type| is_of_type(client))
                && !(self.spare_caller && client.id == caller)
        });
        for client in &victims {
            if client.id == caller {
                call.session.closing = true;
            } else {
                client.disconnect();
            }
        }
        victims.len()
    }
}

pub fn kill(call: &mut NodeCall, args: Args) -> Outcome {
    if args.len() > 3 {
        let killed = KillFilter::parse(args, &call.server.acl)?.kill(call);
        call.out.integer(killed as i64);
    } else if (KillFilter { address: args.get(2), ..KillFilter::default() }).kill(call) > 0 {
        call.out.ok();
    } else {
        return Err(Error::fixed("ERR No such client"));
    }
    Ok(())
}

pub fn unblock(call: &mut NodeCall, args: Args) -> Outcome {
    let answer = match &*keyword(args.get(3).unwrap_or(b"TIMEOUT")) {
        _ if args.len() > 4 => return Err(Error::subcommand_syntax("CLIENT", &args[1])),
        b"TIMEOUT" => Answer::TimedOut,
        b"ERROR" => Answer::Failed(Error::fixed("UNBLOCKED client unblocked via CLIENT UNBLOCK")),
        _ => return Err(Error::fixed("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR")),
    };
    let observers = &call.server.observers;
    let waiter = observers.waiter_of(integer(&args[2])?.cast_unsigned());
    call.out.integer(waiter.is_some_and(|waiter| waiter.release(observers, answer)).into());
    Ok(())
}
