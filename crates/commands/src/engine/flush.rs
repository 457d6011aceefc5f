//! Emptying the node: the one write that spans slots.

use std::sync::atomic::Ordering::SeqCst;

use mortise_store::Flushed;

use super::scope::Scope;
use crate::call::NodeCall;
use crate::error::Outcome;

impl NodeCall<'_, '_> {
    pub fn flush_all(&mut self) -> Outcome {
        self.locks.lock_all()?;
        if !self.locks.is_nested {
            self.begin_write(0)?;
        }
        let mut scope = Scope {
            server: self.server,
            now: self.now,
            activity: self.activity,
            effects: self.effects,
        };
        let mut flushed = Flushed::default();
        self.locks.all_held().for_each(|slot| scope.flush(slot, &mut flushed));
        self.server.transfers.revoke_tickets();
        self.effects.log(&[b"FLUSHALL"]);
        self.server.moves.flushes.fetch_add(1, SeqCst);
        self.effects.outbox.note_flush();
        self.activity.writes += flushed.key_count();
        self.locks.may_retry = false;
        self.server.host.free(flushed);
        Ok(())
    }
}
