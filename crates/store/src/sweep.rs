//! Active expiry: finding expired keys that no command asks for.
//!
//! There is no index by time, which would cost every volatile key memory. Each segment knows when it
//! is next worth reading, and each slot knows the earliest such time among its segments.

use crate::activity::{Activity, Change};
use crate::db::{ExpiryMode, Now};
use crate::entry::Entry;
use crate::hash::KeyHash;
use crate::keyspace::{Keyspace, SlotGuard};
use crate::segment::{NEVER, Segment};
use crate::table::Table;

/// A segment is read again once one in this many of its volatile keys have expired...
const STALE_SHARE: usize = 8;
/// ...or this long after the first of them did.
const MAX_DELAY_MS: u64 = 5000;
/// How many segments one step may pass over.
const MAX_SKIPPED_SEGMENTS: usize = 4096;
/// About how many fields of hashes one step may read.
const STEP_FIELDS: usize = 4096;

/// Progress through the segments of one slot.
pub(crate) struct SweepPass {
    next_segment: usize,
    /// The earliest time that a segment behind `next_segment` is due.
    next_pass_at: u64,
}

impl Default for SweepPass {
    fn default() -> Self {
        Self { next_segment: 0, next_pass_at: NEVER }
    }
}

impl Keyspace {
    /// The slots from `first` on that may hold expired keys.
    pub fn slots_to_sweep(&self, first: u16, now_ms: u64) -> impl Iterator<Item = u16> {
        self.census.sweep_at.from(first).filter(move |&(_, due)| due < now_ms).map(|(slot, _)| slot)
    }
}

impl SlotGuard<'_> {
    /// Moves the expired keys and fields of at most one segment to `activity`. Returns whether
    /// the slot has more segments to look at.
    pub fn sweep(&mut self, now_ms: u64, activity: &mut Activity) -> bool {
        let has_fields = self.keyspace.census.volatile_hashes.get(self.number) > 0;
        if has_fields && !self.sweep_fields(now_ms, activity) {
            return true;
        }
        let already_expired = activity.expired.len();
        let (pass, segments) = match &mut self.slot.table {
            Table::One(only) => (&mut SweepPass::default(), std::slice::from_mut(only)),
            Table::Many(directory) => (&mut directory.sweep, &mut directory.segments[..]),
        };
        for segment in segments.iter_mut().skip(pass.next_segment).take(MAX_SKIPPED_SEGMENTS) {
            let due = segment.sweep_at < now_ms;
            if due {
                sweep_segment(segment, now_ms, has_fields, &mut activity.expired);
            }
            pass.next_segment += 1;
            pass.next_pass_at = pass.next_pass_at.min(segment.sweep_at);
            if due {
                break;
            }
        }
        let more = pass.next_segment < segments.len();
        if !more {
            self.keyspace.census.sweep_at.set(self.number, std::mem::take(pass).next_pass_at);
        }
        activity.expired[already_expired..].iter_mut().for_each(|entry| self.retire(entry));
        if activity.observes(self.slot.is_observed) {
            let keys = activity.expired[already_expired..].iter().map(Entry::key);
            activity.changes.extend(keys.map(|key| (key.into(), Change::Expired)));
        }
        self.release_if_empty();
        more
    }

    /// Removes expired fields from the hashes of the next segment that is due. Returns false if it
    /// stopped short of the last.
    fn sweep_fields(&mut self, now_ms: u64, activity: &mut Activity) -> bool {
        let first = match &self.slot.table {
            Table::One(_) => 0,
            Table::Many(directory) => directory.sweep.next_segment,
        };
        let mut ahead =
            self.slot.table.segments_mut().iter().skip(first).take(MAX_SKIPPED_SEGMENTS);
        let Some(segment) = ahead.find(|segment| segment.sweep_at < now_ms) else { return true };
        segment.entries().for_each(Entry::prefetch);
        let is_due = |entry: &Entry| entry.fields_sweep_at().is_some_and(|at| at < now_ms);
        let due = segment.entries().filter(|entry| is_due(entry));
        let keys: Vec<Box<[u8]>> = due.map(|entry| entry.key().into()).collect();
        let mut db = self.db(Now { unix_ms: now_ms, expiry_mode: ExpiryMode::Remove }, activity);
        let mut fields_read = 0;
        for key in keys {
            while db.peek(&key).is_some_and(is_due) {
                if fields_read >= STEP_FIELDS {
                    return false;
                }
                fields_read += db.expire_some_fields(&key);
            }
        }
        true
    }

    /// Notes that the key with `hash` expires at `expiry`.
    #[inline]
    pub(crate) fn schedule_sweep(&mut self, hash: KeyHash, expiry: u64) {
        let segment = self.slot.table.segment_mut(hash);
        if expiry < segment.sweep_at {
            segment.sweep_at = expiry;
            if let Table::Many(directory) = &mut self.slot.table
                && directory.sweep.next_segment > 0
            {
                directory.sweep.next_pass_at = directory.sweep.next_pass_at.min(expiry);
            }
            let slots = &self.keyspace.census.sweep_at;
            slots.set(self.number, slots.get(self.number).min(expiry));
        }
    }
}

fn sweep_segment(segment: &mut Segment, now_ms: u64, has_fields: bool, expired: &mut Vec<Entry>) {
    segment.entries().filter(|entry| entry.is_volatile()).for_each(Entry::prefetch);
    let mut expiries: Vec<u64> = segment.entries().filter_map(Entry::expiry).collect();
    if expiries.iter().any(|&expiry| expiry < now_ms) {
        let has_expired = |entry: &Entry| entry.expiry().is_some_and(|expiry| expiry < now_ms);
        segment.remove_where(has_expired, |entry| expired.push(entry));
        expiries.retain(|&expiry| expiry >= now_ms);
    }
    if has_fields {
        expiries.extend(segment.entries().filter_map(Entry::fields_sweep_at));
    }
    segment.sweep_at = expiries.iter().copied().min().map_or(NEVER, |first| {
        let stale = expiries.len() / STALE_SHARE;
        (*expiries.select_nth_unstable(stale).1).min(first.saturating_add(MAX_DELAY_MS))
    });
}
