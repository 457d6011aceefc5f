//! `SLOWLOG`: the latest commands that took long.

use std::collections::VecDeque;
use std::time::Duration;

use mortise_resp::{Args, Value, parse_integer};

use super::Request;
use crate::Error;
use crate::acl::redacted;
use crate::call::NodeCall;
use crate::error::Outcome;

const MAX_WORDS: usize = 32;
const MAX_WORD_BYTES: usize = 128;

pub(super) struct Entry {
    unix_seconds: u64,
    duration: Duration,
    words: Vec<Value>,
    address: String,
    client_name: String,
}

impl Entry {
    pub fn of(request: &Request, duration: Duration) -> Self {
        let shorten = |word: &[u8]| match word.split_at_checked(MAX_WORD_BYTES) {
            Some((start, rest @ [_, ..])) => {
                Value::Bulk([start, format!("... ({} more bytes)", rest.len()).as_bytes()].concat())
            }
            _ => Value::bulk(word),
        };
        let mut words: Vec<_> = redacted(request.args).take(MAX_WORDS).map(shorten).collect();
        if request.args.len() > MAX_WORDS {
            let more = request.args.len() - MAX_WORDS + 1;
            words[MAX_WORDS - 1] = Value::bulk(format!("... ({more} more arguments)"));
        }
        Self {
            unix_seconds: request.now_ms / 1000,
            duration,
            words,
            address: request.client.address.to_string(),
            client_name: request.client.profile.lock().name.clone(),
        }
    }
}

#[derive(Default)]
pub(super) struct SlowLog {
    /// With their ids, the latest first.
    entries: VecDeque<(i64, Entry)>,
    next_id: i64,
}

impl SlowLog {
    pub fn add(&mut self, entry: Entry, most: usize) {
        self.entries.push_front((self.next_id, entry));
        self.next_id += 1;
        self.trim(most);
    }

    pub fn trim(&mut self, most: usize) {
        self.entries.truncate(most);
    }
}

impl super::Statistics {
    /// How many commands the slow log has ever taken.
    pub fn slow_count(&self) -> u64 {
        self.slow_log.lock().next_id.cast_unsigned()
    }
}

pub fn get(call: &mut NodeCall, args: Args) -> Outcome {
    let most = match args.get(2).map(parse_integer) {
        _ if args.len() > 3 => return Err(Error::subcommand_syntax("SLOWLOG", &args[1])),
        None => 10,
        Some(Some(count @ -1..)) => usize::try_from(count).unwrap_or(usize::MAX),
        Some(_) => return Err(Error::fixed("ERR count should be greater than or equal to -1")),
    };
    let entries = &call.server.clients.statistics.slow_log.lock().entries;
    call.out.array(entries.len().min(most));
    for (id, entry) in entries.iter().take(most) {
        call.out.array(6);
        for number in [*id, entry.unix_seconds as i64, entry.duration.as_micros() as i64] {
            call.out.integer(number);
        }
        call.out.array(entry.words.len());
        entry.words.iter().for_each(|word| call.out.value(word));
        call.out.bulk(entry.address.as_bytes());
        call.out.bulk(entry.client_name.as_bytes());
    }
    Ok(())
}

pub fn len(call: &mut NodeCall, _: Args) -> Outcome {
    call.out.integer(call.server.clients.statistics.slow_log.lock().entries.len() as i64);
    Ok(())
}

pub fn reset(call: &mut NodeCall, _: Args) -> Outcome {
    call.server.clients.statistics.slow_log.lock().trim(0);
    call.out.ok();
    Ok(())
}
