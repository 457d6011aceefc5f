//! Removes expired keys that no command asks for, and logs their removal.

use std::mem;
use std::sync::atomic::Ordering::Acquire;

use mortise_store::{Activity, ExpiryMode, Now};

use super::scope::Scope;
use crate::effects::Effects;
use crate::{Counter, Server};

#[derive(Default)]
pub struct Expirer {
    /// Where the round in progress goes on from.
    next_slot: u16,
    activity: Activity,
    effects: Effects,
}

impl Expirer {
    /// Sweeps a segment at a time for as long as `has_time` allows. Returns whether work is left.
    pub fn run(
        &mut self,
        server: &Server,
        now_ms: u64,
        mut has_time: impl FnMut() -> bool,
    ) -> bool {
        let is_held =
            server.clients.pause.at(now_ms).is_some() || server.limits.is_expiry_held(now_ms);
        if server.loading.load(Acquire) || is_held {
            return false;
        }
        let mut due = server.keyspace.slots_to_sweep(mem::take(&mut self.next_slot), now_ms);
        let unfinished = due.find(|&slot| {
            while has_time() {
                if !self.sweep(server, slot, now_ms) {
                    return false;
                }
            }
            true
        });
        self.next_slot = unfinished.unwrap_or(0);
        server.clients.count(Counter::ExpiredKeys, mem::take(&mut self.effects.expired_keys));
        unfinished.is_some()
    }

    /// Returns whether to stay with this slot.
    fn sweep(&mut self, server: &Server, number: u16, now_ms: u64) -> bool {
        let Ok(mut slot) = server.lock_soon(number) else { return false };
        if !server.routes.load().is_here(number)
            || self.effects.begin_write(server.admit(0)) != Ok(true)
        {
            return false;
        }
        self.effects.outbox.listen(&server.hub, &mut self.activity);
        let more = slot.sweep(now_ms, &mut self.activity);
        let now = Now { unix_ms: now_ms, expiry_mode: ExpiryMode::Remove };
        Scope { server, now, activity: &mut self.activity, effects: &mut self.effects }
            .finish_alone(&mut slot);
        more
    }
}
