//! Removes keys while memory is over the limit, and logs their removal.

use std::mem;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::{Duration, Instant};

use mortise_store::{Activity, ExpiryMode, Now, Run, Victims};

use super::{Eviction, NO_LIMIT};
use crate::effects::Effects;
use crate::engine::Scope;
use crate::outbox::Class;
use crate::{Counter, Role, Server};

/// The longest that a request spends on evicting. The rest is left to later ones and the background.
const TURN: Duration = Duration::from_micros(500);
/// A turn frees this much more than it must, so that few requests need one; less under a small limit.
const SPARE_BYTES: i64 = 32 << 10;
const SPARE_SHARE: i64 = 1024;
/// Writes wait for eviction once they are ahead of it by this share of the limit.
const LEAD_SHARE: i64 = 16;
const LEAST_LEAD_BYTES: i64 = 4 << 20;
/// A refusal rests on a measurement no older than this.
const CHECK_PERIOD_MS: u64 = 10;

/// Whether a write that adds data may run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Room {
    Enough,
    Later,
    Full,
}

#[derive(PartialEq, Eq)]
enum Turn {
    Done,
    Unfinished,
    NoVictims,
    /// This node may not write now, so nor will the request.
    Barred,
}

/// One thread's means of evicting. Its caller must hold no slot.
#[derive(Default)]
pub struct Evictor {
    victims: Option<Victims>,
    activity: Activity,
    effects: Effects,
}

impl Evictor {
    /// Evicts for a short while, if there is need. Returns whether work is left.
    pub fn run(&mut self, server: &Server, now_ms: u64) -> bool {
        server.limits.memory.excess() > 0 && self.take_turn(server, now_ms) == Turn::Unfinished
    }

    #[inline]
    pub(crate) fn make_room(&mut self, server: &Server, now_ms: u64) -> Room {
        let memory = &server.limits.memory;
        let room = if memory.excess() > 0 { self.reduce(server, now_ms) } else { Room::Enough };
        if room == Room::Enough && memory.is_held.load(Relaxed) { Room::Later } else { room }
    }

    /// As [`Self::make_room`], for about `bytes` of another node's keys. A node that cannot evict
    /// keeps a reserve, so that its own clients are not refused on their account.
    pub(crate) fn make_room_for_import(
        &mut self,
        server: &Server,
        bytes: usize,
        now_ms: u64,
    ) -> Room {
        let memory = &server.limits.memory;
        if !memory.is_limited() {
            return Room::Enough;
        }
        memory.correct(&*server.host);
        let reserve = memory.limit.load(Relaxed) / LEAD_SHARE;
        let is_tight = memory.excess().saturating_add(bytes as i64) > -reserve;
        if is_tight && memory.eviction.lock().policy.is_none() {
            return Room::Full;
        }
        self.make_room(server, now_ms)
    }

    #[inline(never)]
    fn reduce(&mut self, server: &Server, now_ms: u64) -> Room {
        let memory = &server.limits.memory;
        match self.take_turn(server, now_ms) {
            Turn::Done | Turn::Barred => Room::Enough,
            Turn::Unfinished => {
                let lead = (memory.limit.load(Relaxed) / LEAD_SHARE).max(LEAST_LEAD_BYTES);
                let excess = memory.excess();
                let ceiling = memory.ceiling.fetch_min(excess.saturating_add(lead), Relaxed);
                if excess > ceiling.max(lead) { Room::Later } else { Room::Enough }
            }
            Turn::NoVictims => {
                if now_ms.abs_diff(memory.checked_at_ms.load(Relaxed)) >= CHECK_PERIOD_MS {
                    memory.checked_at_ms.store(now_ms, Relaxed);
                    memory.correct(&*server.host);
                }
                if memory.excess() > 0 { Room::Full } else { Room::Enough }
            }
        }
    }

    fn take_turn(&mut self, server: &Server, now_ms: u64) -> Turn {
        let memory = &server.limits.memory;
        if server.loading.load(Acquire) || server.duty.load().role != Role::Master {
            memory.ceiling.store(NO_LIMIT, Relaxed);
            return Turn::Barred;
        }
        let Eviction { policy: Some(policy), samples } = *memory.eviction.lock() else {
            return Turn::NoVictims;
        };
        let known = self.victims.take().filter(|victims| victims.follows(policy, samples));
        let mut victims =
            known.unwrap_or_else(|| Victims::new(policy, samples, fastrand::Rng::new()));
        let spare = (memory.limit.load(Relaxed) / SPARE_SHARE).min(SPARE_BYTES);
        let deadline = Instant::now() + TURN;
        let turn = loop {
            let Ok(wanted @ 1..) = usize::try_from(memory.excess().saturating_add(spare)) else {
                memory.ceiling.store(0, Relaxed);
                break Turn::Done;
            };
            let Some(run) = victims.next_run(&server.keyspace) else { break Turn::NoVictims };
            if !self.visit(server, (&mut victims, run), wanted, now_ms) {
                break Turn::Barred;
            }
            if Instant::now() >= deadline {
                break Turn::Unfinished;
            }
        };
        self.victims = Some(victims);
        let evicted = mem::take(&mut self.activity.writes);
        if evicted > 0 {
            server.clients.count(Counter::EvictedKeys, evicted);
            server.clients.count(Counter::Writes, evicted);
        }
        turn
    }

    /// Returns false if the node may not write.
    fn visit(
        &mut self,
        server: &Server,
        (victims, run): (&mut Victims, Run),
        wanted_bytes: usize,
        now_ms: u64,
    ) -> bool {
        let Ok(mut slot) = server.lock_soon(run.slot) else { return true };
        if self.effects.begin_write(server.admit(0)) != Ok(true) {
            return false;
        }
        if !server.routes.load().is_here(run.slot) {
            victims.pass_over();
            return true;
        }
        let now = Now { unix_ms: now_ms, expiry_mode: ExpiryMode::Remove };
        let mut scope =
            Scope { server, now, activity: &mut self.activity, effects: &mut self.effects };
        scope.listen();
        let (mut db, effects) = (slot.db(now, scope.activity), &mut *scope.effects);
        let bytes = victims.evict(run, &mut db, wanted_bytes, |db, entry| {
            db.activity().writes += 1;
            effects.log(&[b"DEL", entry.key()]);
            effects.outbox.notify(db.activity(), Class::EVICTED, "evicted", entry.key());
        });
        if bytes > 0 {
            server.limits.memory.used.fetch_sub(bytes as i64, Relaxed);
            scope.finish_alone(&mut slot);
        }
        true
    }
}
