//! The message that tells a client to drop keys, and its way to the right connection.

use mortise_resp::{Protocol, Replies};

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
