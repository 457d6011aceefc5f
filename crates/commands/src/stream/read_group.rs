//! `XREADGROUP`: delivering entries to one of a group's consumers.

use mortise_resp::{Args, Replies};
use mortise_store::values::stream::{Delivery, Entries, Group, Id, Stream, StreamEntry};

use super::effects::GroupChanges;
use super::read::Read;
use super::reply::{self, ByKey};
use super::{ids, unix_ms};
use crate::Error;
use crate::block::Block;
use crate::call::SlotCall;
use crate::error::Outcome;

pub fn xreadgroup(call: &mut SlotCall, args: Args) -> Outcome {
    let read = Read::parse(args, true, call.db.now().unix_ms)?;
    let (name, consumer) =
        read.group_and_consumer.ok_or(Error::fixed("ERR Missing GROUP option for XREADGROUP"))?;
    for (key, word) in read.streams(args) {
        if call.db.view::<Stream>(key)?.and_then(|view| view.stream().group(name)).is_none() {
            return Err(reply::no_key_or_group(key, name, " in XREADGROUP with GROUP option"));
        }
        history_start(word)?;
    }
    let reader =
        Reader { consumer, read: &read, now_ms: unix_ms(call), is_logged: call.is_logged() };
    let mut by_key = ByKey::new(call.out, read.keys.len());
    for (key, word) in read.streams(args) {
        let history_start = history_start(word)?;
        let deliver = |group: &mut Group, entries: &Entries| {
            let created_consumer = group.see_consumer(consumer, reader.now_ms);
            let mut changes = GroupChanges { created_consumer, ..GroupChanges::default() };
            if let Some(start) = history_start {
                let out = by_key.section(call.out, key);
                changes.deliveries = reader.deliver_again(out, group, entries, start);
            } else if let Some(unread) = entries.after(group.position.last_id, read.limit) {
                reader.deliver(by_key.section(call.out, key), group, entries, unread, &mut changes);
            }
            changes
        };
        let changes = call.db.edit::<Stream, _>(key, |editor| {
            editor.edit_group(name, deliver, GroupChanges::is_write)
        })?;
        changes.flatten().expect("the group was just found").publish(call, key, name, consumer);
    }
    if by_key.finish(call.out) {
        return Ok(());
    }
    read.wait(call, |block| Block { wakes_on_removal: true, ..block })
}

/// Where to start among the consumer's pending entries, unless `word` asks for new ones.
#[inline]
fn history_start(word: &[u8]) -> Result<Option<Id>, Error> {
    match word {
        b">" => Ok(None),
        b"$" => Err(Error::fixed(
            "ERR The $ ID is meaningless in the context of XREADGROUP: you want to read the \
             history of this consumer by specifying a proper ID, or use the > ID to get new \
             messages. The $ ID would just return an empty result set.",
        )),
        // To Redis as well, the highest id is the same as `>`.
        _ => ids::parse(word).map(Id::next),
    }
}

struct Reader<'a> {
    consumer: &'a [u8],
    read: &'a Read<'a>,
    now_ms: i64,
    is_logged: bool,
}

impl Reader<'_> {
    #[inline]
    fn deliver<'a>(
        &self,
        out: &mut Replies,
        group: &mut Group,
        entries: &Entries,
        unread: impl ExactSizeIterator<Item = StreamEntry<'a>>,
        changes: &mut GroupChanges,
    ) {
        out.array(unread.len());
        let mut position = group.position;
        let deliveries = unread.map(|entry| {
            reply::entry(out, entry);
            position.advance(entries, entry.id);
            (entry.id, Delivery { at_ms: self.now_ms, count: 1 })
        });
        if self.read.awaits_acks {
            let deliveries = deliveries.inspect(|&delivery| {
                if self.is_logged {
                    changes.deliveries.push(delivery);
                }
            });
            group.assign(self.consumer, deliveries).active_ms = self.now_ms;
        } else {
            deliveries.for_each(drop);
        }
        (group.position, changes.moved_to) = (position, Some(position));
    }

    /// An entry that has been deleted is shown without fields, and does not count as delivered.
    fn deliver_again(
        &self,
        out: &mut Replies,
        group: &mut Group,
        entries: &Entries,
        start: Id,
    ) -> Vec<(Id, Delivery)> {
        let consumer = group.consumer(self.consumer).expect("the consumer was just seen");
        let (held, mut deliveries) = (group.pending_of(consumer, start), Vec::new());
        reply::counted(out, held.take(self.read.limit), |out, (id, pending)| {
            let Some(entry) = entries.get(id) else {
                out.array(2);
                reply::id(out, id);
                return out.null_array();
            };
            reply::entry(out, entry);
            let count = pending.delivery.count.saturating_add(1);
            deliveries.push((id, Delivery { at_ms: self.now_ms, count }));
        });
        group.assign(self.consumer, deliveries.iter().copied());
        deliveries
    }
}
