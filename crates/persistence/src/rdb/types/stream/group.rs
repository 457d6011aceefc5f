//! A consumer group: its position, its pending entries, and its consumers with the ids they hold.

use mortise_store::values::stream::{Delivery, Entries, Group, Id, Position};

use super::{WITH_ACTIVE_TIME, WITH_LAG, counter, id, id_from_raw, put_id, raw_id};
use crate::rdb::cursor::{Cursor, Fault, Parsed};
use crate::rdb::input::Input;
use crate::rdb::output::Output;

const UNOWNED: Fault = Fault::Malformed("a pending stream entry does not have exactly one owner");

pub async fn write(group: &Group, out: &mut Output<'_>) {
    put_id(out, group.position.last_id);
    out.length(group.position.entries_read.unwrap_or(-1).cast_unsigned());
    out.length(group.pending_count() as u64);
    for (id, pending) in group.pending_from(Id::ZERO) {
        out.raw(&raw_id(id)).await;
        out.raw(&pending.delivery.at_ms.to_le_bytes()).await;
        out.length(pending.delivery.count as u64);
    }
    out.length(group.consumer_count() as u64);
    for (name, consumer) in group.consumers() {
        out.string(name).await;
        out.raw([consumer.seen_ms, consumer.active_ms].map(i64::to_le_bytes).as_flattened()).await;
        out.length(consumer.pending_count() as u64);
        for id in consumer.pending_from(Id::ZERO) {
            out.raw(&raw_id(id)).await;
        }
    }
}

/// A group whose pending entries have yet to be handed to their owners.
pub struct Stored {
    group: Group,
    names: Vec<Vec<u8>>,
    pending: Vec<Pending>,
}

struct Pending {
    id: Id,
    delivery: Delivery,
    /// A place among the names.
    owner: Option<usize>,
}

impl Stored {
    pub fn read(form: u8, input: &mut Input, entries: &Entries) -> Parsed<Self> {
        let last_id = input.read(id)?;
        let entries_read = if form >= WITH_LAG {
            input.length()?.try_into().ok()
        } else {
            entries.added_up_to(last_id)
        };
        let (mut group, mut names) = (Group::new(Position { last_id, entries_read }), Vec::new());
        let mut pending =
            (0..input.length()?).map(|_| input.read(pending)).collect::<Parsed<Vec<_>>>()?;
        pending.sort_unstable_by_key(|pending| pending.id);
        for _ in 0..input.length()? {
            let (name, seen_ms) = (input.string()?.to_vec(), input.read(time)?);
            if !group.see_consumer(&name, seen_ms) {
                return Err(Fault::Malformed("a group has two consumers of one name"));
            }
            group.consumer_mut(&name).expect("it was just added").active_ms =
                if form >= WITH_ACTIVE_TIME { input.read(time)? } else { seen_ms };
            for _ in 0..input.length()? {
                let id = id_from_raw(input.read(|cursor| cursor.array())?);
                let at =
                    pending.binary_search_by_key(&id, |pending| pending.id).map_err(|_| UNOWNED)?;
                if pending[at].owner.replace(names.len()).is_some() {
                    return Err(UNOWNED);
                }
            }
            names.push(name);
        }
        Ok(Self { group, names, pending })
    }

    /// Goes in order of id, which packs the pending lists tightly.
    pub fn into_group(mut self) -> Parsed<Group> {
        for run in self.pending.chunk_by(|one, next| one.owner == next.owner) {
            let owner = &self.names[run[0].owner.ok_or(UNOWNED)?];
            self.group.assign(owner, run.iter().map(|pending| (pending.id, pending.delivery)));
        }
        Ok(self.group)
    }
}

fn pending(cursor: &mut Cursor) -> Parsed<Pending> {
    let id = id_from_raw(cursor.array()?);
    let delivery = Delivery { at_ms: time(cursor)?, count: counter(cursor.length()?) };
    Ok(Pending { id, delivery, owner: None })
}

fn time(cursor: &mut Cursor) -> Parsed<i64> {
    cursor.array().map(i64::from_le_bytes)
}
