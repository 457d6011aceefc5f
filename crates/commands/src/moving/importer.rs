//! The target's side of a move: taking another master's effects as its own writes.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use mortise_slot_map::SlotSet;

use super::log_clear;
use crate::memory::Room;
use crate::{Admission, Counter, Evictor, Gate, Replayer, Server};

const NO_MEMORY: &str = "the target lacks the memory for these slots (maxmemory)";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reception {
    Taken,
    /// Nothing was done. Try again after [`crate::Journal::next_change`].
    Later,
}

/// Lasts for one move, within one term as master.
pub struct Importer {
    server: Arc<Server>,
    gate: Arc<Gate>,
    replayer: Replayer,
    evictor: Evictor,
    flushes: u64,
}

impl Importer {
    pub fn new(server: Arc<Server>, gate: Arc<Gate>) -> Self {
        let (replayer, evictor) = Default::default();
        Self { flushes: server.moves.flushes.load(SeqCst), server, gate, replayer, evictor }
    }

    /// Dismisses the observers that an earlier stay has left in `slots`, and returns the effects
    /// that remove its keys.
    pub fn clearing(&self, slots: &SlotSet) -> Vec<u8> {
        slots.iter().for_each(|slot| self.server.observers.dismiss(slot));
        let mut effects = Vec::new();
        let occupied = slots.iter().filter(|&slot| self.server.keyspace.key_count_in(slot) > 0);
        occupied.for_each(|slot| log_clear(&mut effects, slot));
        effects
    }

    /// Applies and logs whole effects, all of which must be for incoming slots.
    pub fn take(&mut self, effects: &[u8], now_ms: u64) -> Result<Reception, String> {
        self.check_intact()?;
        let server = &*self.server;
        if server.journal.admit(effects.len()) == Admission::Backlogged {
            return Ok(Reception::Later);
        }
        match self.evictor.make_room_for_import(server, effects.len(), now_ms) {
            Room::Enough => {}
            Room::Later => return Ok(Reception::Later),
            Room::Full => return Err(NO_MEMORY.into()),
        }
        let replayed = self.replayer.run_incoming(server, &self.gate, effects, now_ms);
        let replayed = replayed.map_err(|error| error.problem)?;
        server.clients.count(Counter::Writes, replayed.writes);
        if replayed.flushed.key_count() > 0 {
            server.host.free(replayed.flushed);
        }
        server.journal.flush();
        Ok(Reception::Taken)
    }

    /// Whether all that it has taken is still there.
    pub fn check_intact(&self) -> Result<(), String> {
        let is_intact = self.server.moves.flushes.load(Relaxed) == self.flushes;
        is_intact.then_some(()).ok_or_else(|| "the target was flushed".into())
    }
}
