//! `ACL LOG`: this node's latest refusals.

use std::collections::VecDeque;

use mortise_resp::{Args, Value};

use super::denial::{Context, Denial};
use crate::args::integer;
use crate::call::NodeCall;
use crate::connection::describe;
use crate::error::Outcome;
use crate::{Client, Error, InfoFields};

/// A refusal is counted in one of the latest entries if that is like it, and not too old.
const ENTRIES_COMPARED: usize = 10;
const GROUPING_MS: u64 = 60_000;
/// Of a name or key.
const KEPT_BYTES: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum Reason {
    Auth,
    Command,
    Key,
    Channel,
}

/// For each reason, its name in the log and in `INFO`.
const NAMES: [(&str, &str); 4] =
    [("auth", "auth"), ("command", "cmd"), ("key", "key"), ("channel", "channel")];

impl From<Denial> for Reason {
    fn from(denial: Denial) -> Self {
        match denial {
            Denial::Command => Self::Command,
            Denial::Key(_) | Denial::SortPattern(_) => Self::Key,
            Denial::Channel(_) => Self::Channel,
        }
    }
}

#[derive(PartialEq)]
pub struct Event {
    reason: Reason,
    context: &'static str,
    object: Vec<u8>,
    user: Vec<u8>,
}

impl Event {
    pub fn new(reason: Reason, context: Context, object: &[u8], user: &[u8]) -> Self {
        let context = match context {
            Context::TopLevel => "toplevel",
            Context::Queueing | Context::Exec => "multi",
            Context::Script => "lua",
        };
        let [object, user] = [object, user].map(|word| word[..word.len().min(KEPT_BYTES)].into());
        Self { reason, context, object, user }
    }
}

struct Entry {
    event: Event,
    id: u64,
    count: u64,
    created_ms: u64,
    updated_ms: u64,
    client: String,
}

#[derive(Default)]
pub struct Log {
    /// Newest first.
    entries: VecDeque<Entry>,
    next_id: u64,
    pub max_len: usize,
    pub totals: [u64; NAMES.len()],
}

impl super::Acl {
    pub(super) fn record(&self, event: Event, client: &Client, now_ms: u64) {
        let client = describe(client, now_ms).trim_end().into();
        let log = &mut *self.log.lock();
        log.totals[event.reason as usize] += 1;
        let is_like = |entry: &Entry| {
            entry.event == event && entry.updated_ms.abs_diff(now_ms) <= GROUPING_MS
        };
        let place = log.entries.iter().take(ENTRIES_COMPARED).position(is_like);
        let (id, count, created_ms) = match place.and_then(|place| log.entries.remove(place)) {
            Some(earlier) => (earlier.id, earlier.count + 1, earlier.created_ms),
            None => (log.next_id, 1, now_ms),
        };
        log.next_id = log.next_id.max(id + 1);
        log.entries.push_front(Entry { event, id, count, created_ms, updated_ms: now_ms, client });
        log.entries.truncate(log.max_len);
    }

    pub(crate) fn info(&self, fields: &mut InfoFields) {
        for ((_, name), total) in NAMES.iter().zip(self.log.lock().totals) {
            fields.set(&format!("acl_access_denied_{name}"), total);
        }
    }

    pub(crate) fn reset_statistics(&self) {
        self.log.lock().totals.fill(0);
    }
}

pub fn log(call: &mut NodeCall, args: Args) -> Outcome {
    let mut log = call.server.acl.log.lock();
    let most = match args.get(2) {
        _ if args.len() > 3 => return Err(Error::subcommand_syntax("ACL", &args[1])),
        Some(word) if word.eq_ignore_ascii_case(b"RESET") => {
            log.entries.clear();
            call.out.ok();
            return Ok(());
        }
        Some(word) => integer(word)?.try_into().unwrap_or(0),
        None => 10,
    };
    let number = |number: u64| Value::Integer(number as i64);
    let show = |Entry { event, id, count, created_ms, updated_ms, client }: &Entry| {
        let age = call.now.unix_ms.saturating_sub(*updated_ms) as f64 / 1000.0;
        Value::fields([
            ("count", number(*count)),
            ("reason", Value::bulk(NAMES[event.reason as usize].0)),
            ("context", Value::bulk(event.context)),
            ("object", Value::bulk(&*event.object)),
            ("username", Value::bulk(&*event.user)),
            ("age-seconds", Value::Double(age.to_string())),
            ("client-info", Value::bulk(&**client)),
            ("entry-id", number(*id)),
            ("timestamp-created", number(*created_ms)),
            ("timestamp-last-updated", number(*updated_ms)),
        ])
    };
    let entries = log.entries.iter().take(most).map(show).collect();
    call.out.value(&Value::Array(entries));
    Ok(())
}
