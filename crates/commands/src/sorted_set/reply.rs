//! Where the elements that a command finds end up: in its reply, or in a key.

use mortise_resp::{Protocol, Replies};
use mortise_store::Entry;
use mortise_store::values::sorted_set::{Scored, SortedSet};

use crate::call::SlotCall;
use crate::keys::store_result;
use crate::outbox::Class;

/// How elements are laid out in an array.
#[derive(Clone, Copy)]
pub enum Layout {
    Members,
    /// Members and scores in turn.
    Flat,
    Pairs,
}

impl Layout {
    #[inline]
    pub fn of(with_scores: bool, out: &Replies) -> Self {
        match (with_scores, out.protocol) {
            (false, _) => Self::Members,
            (true, Protocol::Resp2) => Self::Flat,
            (true, Protocol::Resp3) => Self::Pairs,
        }
    }

    #[inline]
    pub fn start(self, out: &mut Replies, count: usize) {
        out.array(if matches!(self, Self::Flat) { count * 2 } else { count });
    }

    #[inline(always)]
    pub fn write(self, out: &mut Replies, (member, score): Scored) {
        if matches!(self, Self::Pairs) {
            out.array(2);
        }
        out.bulk(member);
        if !matches!(self, Self::Members) {
            out.double(score);
        }
    }
}

/// A value for `key`, unless there are no elements. They are in order, and no member comes twice.
pub fn build(key: &[u8], elements: &[Scored]) -> Option<Entry> {
    let fill = || Entry::build::<SortedSet>(key, None, |set| set.fill_sorted(elements));
    (!elements.is_empty()).then(fill)
}

/// Makes `key` hold what [`build`] gave, whatever it held, and replies with its size. Returns
/// whether that changed anything.
pub fn store(call: &mut SlotCall, key: &[u8], value: Option<Entry>, event: &'static str) -> bool {
    let set = value.as_ref().and_then(Entry::view::<SortedSet>);
    call.out.integer(set.unwrap_or_default().len() as i64);
    store_result(call, key, value, Class::SORTED_SET, event)
}
