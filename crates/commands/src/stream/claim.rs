//! Handing pending entries to another consumer.

use mortise_resp::{Args, Replies, parse_integer};
use mortise_store::ExpiryMode;
use mortise_store::values::stream::{Delivery, Entries, Group, Id, Stream};

use super::effects::GroupChanges;
use super::{ids, reply, unix_ms};
use crate::Error;
use crate::args::keyword;
use crate::call::SlotCall;
use crate::error::Outcome;

/// How many pending entries `XAUTOCLAIM` looks at for each that it may claim.
const ATTEMPTS_PER_CLAIM: usize = 10;
const MAX_AUTO_COUNT: i64 = i64::MAX / 16;

pub fn xclaim(call: &mut SlotCall, args: Args) -> Outcome {
    let (key, name) = (&args[1], &args[2]);
    if call.db.view::<Stream>(key)?.and_then(|view| view.stream().group(name)).is_none() {
        return Err(reply::no_key_or_group(key, name, ""));
    }
    let number = |word, what| {
        parse_integer(word)
            .ok_or_else(|| Error::new(format!("ERR Invalid {what} argument for XCLAIM")))
    };
    let mut claim = Claim::new(call, args, number(&args[4], "min-idle-time")?);
    let ids: Vec<_> = args.from(5).map_while(|word| ids::parse(word).ok()).collect();
    let (mut last_id, mut words) = (Id::ZERO, args.from(5 + ids.len()));
    while let Some(word) = words.next() {
        let unknown = || Error::quoting("ERR Unrecognized XCLAIM option '", word, "'");
        let mut value = || words.next().ok_or_else(unknown);
        match &*keyword(word) {
            b"FORCE" => claim.forces = true,
            b"JUSTID" => claim.just_ids = true,
            b"IDLE" => claim.at_ms = claim.now_ms.saturating_sub(number(value()?, "IDLE option")?),
            b"TIME" => claim.at_ms = number(value()?, "TIME option")?,
            b"RETRYCOUNT" => {
                claim.count =
                    Some(number(value()?, "RETRYCOUNT option")?).filter(|&count| count >= 0)
            }
            b"LASTID" => last_id = ids::parse(value()?)?,
            _ => return Err(unknown()),
        }
    }
    // A logged time stands even if this node's clock is behind that of the node that logged it.
    let is_replay = call.db.now().expiry_mode == ExpiryMode::Ignore;
    if claim.at_ms < 0 || claim.at_ms > claim.now_ms && !is_replay {
        claim.at_ms = claim.now_ms;
    }
    claim.run(call, args, |out, group, entries, changes| {
        if last_id > group.position.last_id {
            group.position.last_id = last_id;
            changes.moved_to = Some(group.position);
        }
        ids.iter().for_each(|&id| claim.attempt(group, entries, id, changes));
        claim.write_claimed(out, entries, changes);
    })
}

pub fn xautoclaim(call: &mut SlotCall, args: Args) -> Outcome {
    let bad_idle = Error::fixed("ERR Invalid min-idle-time argument for XAUTOCLAIM");
    let mut claim = Claim::new(call, args, parse_integer(&args[4]).ok_or(bad_idle)?);
    let start = ids::start(&args[5])?;
    let (mut limit, mut words) = (100, args.from(6));
    while let Some(word) = words.next() {
        match &*keyword(word) {
            b"JUSTID" => claim.just_ids = true,
            b"COUNT" => match parse_integer(words.next().ok_or(Error::SYNTAX)?) {
                Some(count @ 1..=MAX_AUTO_COUNT) => limit = count as usize,
                _ => return Err(Error::fixed("ERR COUNT must be > 0")),
            },
            _ => return Err(Error::SYNTAX),
        }
    }
    claim.run(call, args, |out, group, entries, changes| {
        let first_from = |group: &Group, id| group.pending_from(id).next().map(|(id, _)| id);
        let (mut cursor, mut attempts) = (first_from(group, start), limit * ATTEMPTS_PER_CLAIM);
        while let Some(id) = cursor
            && attempts > 0
            && changes.deliveries.len() + changes.dropped.len() < limit
        {
            claim.attempt(group, entries, id, changes);
            (cursor, attempts) = (id.next().and_then(|next| first_from(group, next)), attempts - 1);
        }
        out.array(3);
        reply::id(out, cursor.unwrap_or(Id::ZERO));
        claim.write_claimed(out, entries, changes);
        reply::counted(out, changes.dropped.iter().copied(), reply::id);
    })
}

struct Claim<'a> {
    consumer: &'a [u8],
    now_ms: i64,
    min_idle_ms: i64,
    /// The time and the count of deliveries to record.
    at_ms: i64,
    count: Option<i64>,
    /// An entry need not be pending.
    forces: bool,
    just_ids: bool,
}

impl<'a> Claim<'a> {
    fn new(call: &SlotCall, args: Args<'a>, min_idle_ms: i64) -> Self {
        let (consumer, now_ms) = (args.get(3).unwrap_or_default(), unix_ms(call));
        Self {
            consumer,
            now_ms,
            min_idle_ms,
            at_ms: now_ms,
            count: None,
            forces: false,
            just_ids: false,
        }
    }

    /// Lets `claim` work on the group that `args` name, and logs what it did.
    fn run(
        &self,
        call: &mut SlotCall,
        args: Args,
        claim: impl FnOnce(&mut Replies, &mut Group, &Entries, &mut GroupChanges),
    ) -> Outcome {
        let (key, name) = (&args[1], &args[2]);
        let edit = |group: &mut Group, entries: &Entries| {
            let created_consumer = group.see_consumer(self.consumer, self.now_ms);
            let mut changes = GroupChanges { created_consumer, ..GroupChanges::default() };
            claim(call.out, group, entries, &mut changes);
            changes
        };
        let changes = call.db.edit::<Stream, _>(key, |editor| {
            editor.edit_group(name, edit, GroupChanges::is_write)
        })?;
        let changes = changes.flatten().ok_or_else(|| reply::no_key_or_group(key, name, ""))?;
        changes.publish(call, key, name, self.consumer);
        Ok(())
    }

    fn attempt(&self, group: &mut Group, entries: &Entries, id: Id, changes: &mut GroupChanges) {
        if entries.get(id).is_none() {
            return changes.dropped.extend(group.acknowledge(id).then_some(id));
        }
        let earlier = match group.pending(id).map(|pending| pending.delivery) {
            Some(delivery) if delivery.idle_ms(self.now_ms) >= self.min_idle_ms => delivery.count,
            None if self.forces => 1,
            _ => return,
        };
        let count = self.count.unwrap_or(earlier.saturating_add((!self.just_ids).into()));
        let delivery = (id, Delivery { at_ms: self.at_ms, count });
        group.assign(self.consumer, [delivery]).active_ms = self.now_ms;
        changes.deliveries.push(delivery);
    }

    fn write_claimed(&self, out: &mut Replies, entries: &Entries, changes: &GroupChanges) {
        let ids = changes.deliveries.iter().map(|(id, _)| *id);
        if self.just_ids {
            return reply::counted(out, ids, reply::id);
        }
        reply::entries(out, ids.map(|id| entries.get(id).expect("a claimed entry exists")));
    }
}
