//! What commands gather while their slots are locked: for the log, for other clients, and for statistics.

use std::collections::VecDeque;
use std::sync::Arc;

use mortise_resp::{Replies, encode_command};
use mortise_store::{Activity, Entry};

use crate::block::{Block, Waiter};
use crate::outbox::Outbox;
use crate::statistics::Recorder;
use crate::{Admission, Error, Journal};

/// Effects on their way to the journal. They must reach it before their slots are unlocked.
#[derive(Default)]
pub(crate) struct Effects {
    bytes: Vec<u8>,
    logged: bool,
    /// How many effects the running command has logged in place of its request.
    rewrites: usize,
    /// Where the first of them starts.
    rewrites_start: usize,
    pub expired_keys: u64,
    pub outbox: Outbox,
    pub recorder: Recorder,
    /// What the running command has asked to wait for.
    pub block: Option<Block>,
    /// Keys that have changed and have waiters, with their slots.
    pub ready_keys: VecDeque<(u16, Box<[u8]>)>,
    /// Waiters whose requests have run, with their replies.
    pub served: Vec<(Arc<Waiter>, Replies)>,
}

impl Effects {
    const KEPT_BYTES: usize = 256 * 1024;

    #[inline]
    pub fn begin(&mut self, admission: &Admission) {
        self.logged = *admission != Admission::Unlogged;
    }

    /// As [`Self::begin`], for work that is all write. Returns false if it has to wait.
    pub fn begin_write(&mut self, admission: Admission) -> Result<bool, Error> {
        self.begin(&admission);
        match admission {
            Admission::Open | Admission::Unlogged => Ok(true),
            Admission::Backlogged => Ok(false),
            Admission::Refused(error) => Err(error),
        }
    }

    #[inline]
    pub fn are_logged(&self) -> bool {
        self.logged
    }

    #[inline]
    pub fn rewrite(&mut self, activity: &mut Activity, words: &[&[u8]]) {
        if self.logged {
            self.log_expired(activity);
            if self.rewrites == 0 {
                self.rewrites_start = self.bytes.len();
            }
            encode_command(&mut self.bytes, words);
            self.rewrites += 1;
        }
    }

    /// Logs an effect that no handler on a slot made.
    pub fn log(&mut self, words: &[&[u8]]) {
        if self.logged {
            encode_command(&mut self.bytes, words);
        }
    }

    /// Tells replicas to let no client see only some of what has gathered since [`Self::len`] was `start`.
    #[inline(never)]
    pub fn enclose_in_transaction(&mut self, start: usize) {
        if self.logged {
            self.bytes.splice(start..start, *b"*1\r\n$5\r\nMULTI\r\n");
            self.log(&[b"EXEC"]);
        }
    }

    /// Logs what a command did, unless it has done so itself.
    #[inline]
    pub fn finish_command(&mut self, activity: &mut Activity, wrote: bool, request: &[u8]) {
        self.log_expired(activity);
        if self.logged {
            match std::mem::take(&mut self.rewrites) {
                0 if wrote => self.bytes.extend_from_slice(request),
                0 | 1 => {}
                _ => self.enclose_in_transaction(self.rewrites_start),
            }
        }
    }

    /// A command sees keys expire before it acts, so their removal goes first.
    #[inline(always)]
    pub fn log_expired(&mut self, activity: &mut Activity) {
        if !activity.expired.is_empty() {
            self.log_removals(&mut activity.expired);
        }
        if !activity.expired_fields.is_empty() {
            self.log_field_removals(activity);
        }
    }

    #[cold]
    fn log_removals(&mut self, expired: &mut Vec<Entry>) {
        for entry in expired.drain(..) {
            self.expired_keys += 1;
            if self.logged {
                encode_command(&mut self.bytes, &[b"DEL", entry.key()]);
            }
        }
    }

    #[cold]
    fn log_field_removals(&mut self, activity: &mut Activity) {
        self.outbox.note_expired_fields(activity);
        for fields in activity.expired_fields.drain(..) {
            if self.logged {
                let words = [b"HDEL", &*fields.key].into_iter().chain(fields.names());
                encode_command(&mut self.bytes, &words.collect::<Vec<_>>());
            }
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn memory_bytes(&self) -> usize {
        self.bytes.capacity()
    }

    /// Appends what has gathered, if anything, and returns the offset after it.
    #[inline]
    pub fn publish(&mut self, journal: &dyn Journal) -> Option<u64> {
        if self.bytes.is_empty() {
            return None;
        }
        let end = journal.append(&self.bytes);
        self.bytes.clear();
        self.bytes.shrink_to(Self::KEPT_BYTES);
        Some(end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::TestClient;

    #[test]
    fn an_effect_that_is_logged_in_parts_is_enclosed_once() {
        let (mut client, mut request) = (TestClient::new(), Vec::new());
        for letter in b'a'..=b'c' {
            encode_command(&mut request, &[&b"SADD"[..], b"s", &vec![letter; 1 << 20]]);
        }
        client.send_bytes(&request);
        client.send("SPOP s 2\nSORT s ALPHA STORE {s}sorted");
        let logged = client.logged();
        let names: Vec<_> =
            logged[3..].iter().flat_map(|effect| effect.split(' ').next()).collect();
        assert_eq!(names, ["MULTI", "SREM", "SREM", "EXEC", "MULTI", "DEL", "RPUSH", "EXEC"]);
    }
}
