//! The message that tells a client to drop keys, and its way to the right connection.

use mortise_resp::{Protocol, Replies};

use super::Mode;
use crate::Session;
use crate::pubsub::{Condition, Listener, Name, Push};

pub(crate) struct Invalidation {
    /// `None` stands for every key.
    pub keys: Option<Vec<Name>>,
    pub condition: Option<Condition>,
}

impl Invalidation {
    /// About what it takes to keep and to send.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.keys.iter().flatten().map(|key| 32 + key.len()).sum::<usize>()
    }

    pub fn write(&self, listener: &mut Listener, out: &mut Replies) {
        if !listener.expects_pushes(out) {
            return;
        }
        listener.write_held(&self.condition, out, |out| {
            let words: &[&[u8]] = match out.protocol {
                Protocol::Resp2 => &[b"message", b"__redis__:invalidate"],
                Protocol::Resp3 => &[b"invalidate"],
            };
            out.push(words.len() + 1);
            words.iter().for_each(|word| out.bulk(word));
            let Some(keys) = &self.keys else { return out.null() };
            out.array(keys.len());
            keys.iter().for_each(|key| out.bulk(key));
        });
    }
}

impl Session {
    /// Sends an invalidation of keys that this connection tracks, here or where it redirects.
    pub(crate) fn pass_on(&mut self, invalidation: &Invalidation, out: &mut Replies) {
        let readable = self.readable_part(invalidation);
        if readable.as_ref().is_some_and(|part| part.keys == Some(Vec::new())) {
            return;
        }
        let invalidation = readable.as_ref().unwrap_or(invalidation);
        let condition = self.condition_after_replies(&invalidation.condition);
        let Some(tracking) = &mut self.listener.tracking else { return };
        match &tracking.redirect {
            None if out.protocol == Protocol::Resp3 => invalidation.write(&mut self.listener, out),
            None => {}
            Some(target) if target.inbox.is_closed() => {
                if out.protocol == Protocol::Resp3 {
                    out.push(2);
                    out.bulk(b"tracking-redir-broken");
                    out.integer(target.id as i64);
                }
                tracking.is_redirect_broken = true;
                self.client.profile.lock().tracking = Some(tracking.summary());
            }
            Some(target) => {
                let redirected = Invalidation { keys: invalidation.keys.clone(), condition };
                let bytes = redirected.bytes();
                let push = Push::Redirected(redirected.into());
                target.inbox.post_within(push, bytes, out.limit_bytes);
            }
        }
    }

    fn tracks_by_prefix(&self) -> bool {
        let tracking = self.listener_if_any().and_then(|listener| listener.tracking.as_ref());
        tracking.is_some_and(|tracking| tracking.mode == Mode::Broadcast)
    }

    /// A broadcast names keys that the user has not read, and perhaps may not.
    fn readable_part(&self, whole: &Invalidation) -> Option<Invalidation> {
        let keys =
            whole.keys.as_ref().filter(|_| self.rights.is_checked && self.tracks_by_prefix())?;
        let may_read = self.rights.key_filter();
        let keys = keys.iter().filter(|key| may_read(key)).cloned().collect();
        Some(Invalidation { keys: Some(keys), condition: whole.condition.clone() })
    }

    /// Has its client drop every key, as some that it has cached may go unreported from now on.
    pub(crate) fn forget_broadcast_keys(&self) {
        if self.tracks_by_prefix() {
            let everything = Invalidation { keys: None, condition: None };
            self.client.inbox.post(Push::Invalidation(everything.into()));
        }
    }

    /// What `own` needs, and what this connection's replies so far need in the same term.
    fn condition_after_replies(&self, own: &Option<Condition>) -> Option<Condition> {
        match (own, self.uncommitted()) {
            (Some(own), Some(replies)) if own.covers(&replies) => Some(own.clone()),
            // An invalidation that was lost with the replies' term would leave a stale key behind.
            (_, Some(replies)) if !replies.gate.is_closed() => Some(replies),
            _ => own.clone(),
        }
    }
}
