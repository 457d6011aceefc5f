//! What a read or a claim did to a group, logged as commands that a Redis replica would also obey.

use mortise_store::values::stream::{Delivery, Id, Position};

use super::ids::{self, IdText};
use crate::call::SlotCall;
use crate::outbox::Class;

/// Keeps an effect far below the limit on a request's words.
const IDS_PER_EFFECT: usize = 1000;

#[derive(Default)]
pub struct GroupChanges {
    pub created_consumer: bool,
    /// The entries that became the consumer's, or that it was given again.
    pub deliveries: Vec<(Id, Delivery)>,
    /// Pending entries that were dropped because the stream no longer has them.
    pub dropped: Vec<Id>,
    pub moved_to: Option<Position>,
}

impl GroupChanges {
    #[inline]
    pub fn is_write(&self) -> bool {
        self.created_consumer
            || self.moved_to.is_some()
            || !self.deliveries.is_empty()
            || !self.dropped.is_empty()
    }

    #[inline]
    pub fn publish(&self, call: &mut SlotCall, key: &[u8], group: &[u8], consumer: &[u8]) {
        if self.created_consumer {
            call.notify(Class::STREAM, "xgroup-createconsumer", key);
            call.log(&[b"XGROUP", b"CREATECONSUMER", key, group, consumer]);
        }
        if call.is_logged() {
            self.log(call, key, group, consumer);
        }
    }

    fn log(&self, call: &mut SlotCall, key: &[u8], group: &[u8], consumer: &[u8]) {
        let (mut digits, mut more_digits) = (itoa::Buffer::new(), itoa::Buffer::new());
        let alike = self.deliveries.chunk_by(|(_, one), (_, next)| one == next);
        for batch in alike.flat_map(|run| run.chunks(IDS_PER_EFFECT)) {
            let Delivery { at_ms, count } = batch[0].1;
            let (at_ms, count) =
                (digits.format(at_ms).as_bytes(), more_digits.format(count).as_bytes());
            log_ids(
                call,
                &[b"XCLAIM", key, group, consumer, b"0"],
                batch.iter().map(|(id, _)| *id),
                &[b"TIME", at_ms, b"RETRYCOUNT", count, b"FORCE", b"JUSTID"],
            );
        }
        for batch in self.dropped.chunks(IDS_PER_EFFECT) {
            log_ids(call, &[b"XACK", key, group], batch.iter().copied(), &[]);
        }
        if let Some(Position { last_id, entries_read }) = self.moved_to {
            let read = digits.format(entries_read.unwrap_or(-1)).as_bytes();
            call.log(&[b"XGROUP", b"SETID", key, group, &ids::text(last_id), b"ENTRIESREAD", read]);
        }
    }
}

fn log_ids(call: &mut SlotCall, head: &[&[u8]], ids: impl Iterator<Item = Id>, tail: &[&[u8]]) {
    let texts: Vec<IdText> = ids.map(ids::text).collect();
    let ids = texts.iter().map(|text| &text[..]);
    call.log(&head.iter().copied().chain(ids).chain(tail.iter().copied()).collect::<Vec<_>>());
}
