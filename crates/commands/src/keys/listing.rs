//! Finding keys across the node's slots, holding each lock for one short step at a time.

use mortise_resp::{Args, Replies};
use mortise_store::{Cursor, Entry, ExpiryMode};

use crate::call::NodeCall;
use crate::error::Outcome;
use crate::texts::Texts;
use crate::{Error, glob, scan, types};

/// Keys looked at under one hold of a slot's lock.
const STEP_KEYS: usize = 256;
/// Picks that may land on an expired or foreign key before `RANDOMKEY` searches in order.
const RANDOM_PICKS: usize = 16;

/// Which keys to find, and those found so far.
struct Search<'a> {
    pattern: &'a [u8],
    type_name: Option<&'a [u8]>,
    found: Texts,
}

impl<'a> Search<'a> {
    fn new(pattern: &'a [u8]) -> Self {
        Self { pattern, type_name: None, found: Texts::default() }
    }

    /// Looks at about `budget` keys from `cursor` on. Returns where to go on from, unless it is done.
    fn advance(
        &mut self,
        call: &mut NodeCall,
        cursor: Cursor,
        mut budget: usize,
    ) -> Result<Option<Cursor>, Error> {
        let (server, mut now) = (call.server, call.now);
        if call.session.is_importing
            && !call.locks.is_nested
            && server.limits.is_expiry_held(now.unix_ms)
        {
            now.expiry_mode = ExpiryMode::Ignore;
        }
        let only_slot = glob::only_slot(self.pattern).filter(|_| !server.keyspace.is_one_slot());
        let in_range = |cursor: &Cursor| only_slot.is_none_or(|slot| cursor.slot() == slot);
        let start = only_slot.map_or(cursor, |slot| cursor.max(Cursor::start_of(slot)));
        let mut next = server.keyspace.skip_empty_slots(start).filter(in_range);
        while let Some(cursor) = next.filter(|_| budget > 0) {
            let step = call.locks.visit(cursor.slot(), |slot| {
                server.routes.load().lists_keys_of(cursor.slot()).then(|| {
                    slot.scan(cursor, budget.min(STEP_KEYS), |entry| {
                        budget = budget.saturating_sub(1);
                        if now.shows(entry) {
                            self.offer(entry);
                        }
                    })
                })?
            })?;
            next =
                step.or_else(|| server.keyspace.next_occupied_slot(cursor.slot())).filter(in_range);
        }
        Ok(next)
    }

    fn offer(&mut self, entry: &Entry) {
        let is_type = |name: &[u8]| name.eq_ignore_ascii_case(types::name(entry).as_bytes());
        if self.type_name.is_none_or(is_type) && glob::matches(self.pattern, entry.key()) {
            self.found.push(entry.key());
        }
    }

    fn reply(&self, out: &mut Replies) {
        out.array(self.found.len());
        self.found.iter().for_each(|key| out.bulk(key));
    }
}

pub fn keys(call: &mut NodeCall, args: Args) -> Outcome {
    let mut search = Search::new(&args[1]);
    search.advance(call, Cursor::default(), usize::MAX)?;
    search.reply(call.out);
    Ok(())
}

pub fn scan(call: &mut NodeCall, args: Args) -> Outcome {
    let cursor = Cursor::from_number(scan::cursor(&args[1])?);
    let scan::Options { pattern, count, type_name, .. } = scan::Options::parse(args, 2, b"TYPE")?;
    let mut search = Search { type_name, ..Search::new(pattern) };
    let next = search.advance(call, cursor, count)?.unwrap_or_default();
    scan::reply_cursor(call.out, next.number());
    search.reply(call.out);
    Ok(())
}

pub fn random_key(call: &mut NodeCall, _: Args) -> Outcome {
    let (server, now) = (call.server, call.now);
    let (mut rng, mut search) = (fastrand::Rng::new(), Search::new(b"*"));
    for _ in 0..RANDOM_PICKS {
        let Some(number) = server.keyspace.random_slot(&mut rng) else { break };
        call.locks.visit(number, |slot| {
            if server.routes.load().lists_keys_of(number)
                && let Some(entry) = slot.random_entry(&mut rng)
                && now.shows(entry)
            {
                search.offer(entry);
            }
        })?;
        if !search.found.is_empty() {
            break;
        }
    }
    let mut cursor = Some(Cursor::default());
    while let Some(from) = cursor.filter(|_| search.found.is_empty()) {
        cursor = search.advance(call, from, STEP_KEYS)?;
    }
    match search.found.iter().next() {
        Some(key) => call.out.bulk(key),
        None => call.out.null(),
    }
    Ok(())
}
