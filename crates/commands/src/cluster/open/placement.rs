//! Whether a request for a divided slot runs here, by where each of its keys is.

use std::sync::Arc;

use foldhash::HashSet;
use mortise_resp::Args;
use mortise_slot_map::{Finding, Inquiry, Opening, Route, Routes, Topic};
use mortise_store::SlotGuard;
use parking_lot::Mutex;

use super::step::{has_frozen, holds};
use crate::command::Command;
use crate::engine::{redirect, redirection};
use crate::{Error, Server, Session, Wait};

/// Tools move a slot's keys in quick succession, so one that is split now is soon whole.
const SPLIT_HOLD_MS: u64 = 250;
/// Keeps an inquiry well within one bus frame.
const MAX_INQUIRY_BYTES: usize = 1 << 20;
const MAX_VOUCHED_KEYS: usize = 1024;
const SPLIT: Error = Error::fixed("TRYAGAIN Multiple keys request during rehashing of slot");
const IN_DOUBT: Error = Error::fixed("TRYAGAIN The key is being migrated");

/// What a connection remembers about open slots.
#[derive(Default)]
pub struct Passage {
    /// Its next command or transaction follows an `ASK`.
    pub is_asking: bool,
    /// An open slot that it has named in `CLUSTER DELSLOTS`.
    pub(super) disowned: Option<u16>,
    vouched: Option<Arc<Mutex<Vouched>>>,
}

impl Session {
    pub(crate) fn begin_asking(&mut self) {
        (self.listener.passage.is_asking, self.is_attended) = (true, true);
    }

    pub(crate) fn is_asking(&self) -> bool {
        self.is_attended && self.listener.passage.is_asking
    }
}

/// What the source has said about the keys of the request at hand.
#[derive(Default)]
struct Vouched {
    /// The slot, and when it was turned.
    turn: (u16, u64),
    lacks: HashSet<Vec<u8>>,
    /// It holds one of the keys that it was last asked about.
    has_declined: bool,
}

pub enum Detour {
    Redirect(Error),
    Pause(Pause),
}

/// A request runs again after a wait, and gets `error` once it has waited for `most_ms` in all.
pub struct Pause {
    pub most_ms: u64,
    pub error: Error,
    /// Without this, it waits for any change.
    pub until: Option<Wait>,
}

impl Pause {
    fn brief(error: Error) -> Self {
        Self { most_ms: SPLIT_HOLD_MS, error, until: None }
    }

    /// For a request that follows an `ASK` to a node that has yet to hear that the slot is open.
    pub fn for_news(slot: u16, routes: &Routes, session: &Session) -> Option<Self> {
        (session.is_asking() && matches!(routes.route(slot), Route::Moved(_)))
            .then(|| Self::brief(redirection(slot, routes, &session.client)))
    }

    pub fn for_split() -> Self {
        Self::brief(SPLIT)
    }
}

/// A slot that a serving master runs requests on key by key.
pub struct Division {
    pub slot: u16,
    /// `None` if all of its keys are here, but some are leaving the cluster.
    opening: Option<Opening>,
}

impl Division {
    pub fn of(server: &Server, slot: u16, routes: &Routes, is_asking: bool) -> Option<Self> {
        let opening = routes.opening(slot);
        let is_served = match opening {
            Some(opening) => {
                opening.is_source
                    || is_asking
                    || is_drained(server, slot, opening)
                    || server.transfers.is_turning(slot)
            }
            None => routes.is_divided(slot) && *routes.route(slot) == Route::Here,
        };
        is_served.then(|| Self { slot, opening: opening.cloned() })
    }

    /// Whether `key` is here and is not about to leave.
    pub fn keeps(&self, server: &Server, slot: &mut SlotGuard, key: &[u8]) -> bool {
        (self.opening.is_none() || holds(slot, key))
            && !has_frozen(server, self.slot, self.opening.as_ref(), [key].into_iter())
    }

    /// `SORT` with a pattern reads keys that it does not name, and that may be on either side.
    pub fn check_reach(&self, command: &Command, args: Args) -> Result<(), Detour> {
        let has_pattern = || args.from(2).any(|word| word.contains(&b'*'));
        match self.opening.is_some() && matches!(command.name, "sort" | "sort_ro") && has_pattern()
        {
            true => Err(Detour::Pause(Pause::for_split())),
            false => Ok(()),
        }
    }

    pub fn place_command(
        &self,
        server: &Server,
        session: &mut Session,
        slot: &mut SlotGuard,
        command: &Command,
        args: Args,
    ) -> Result<(), Detour> {
        self.place(server, session, slot, &command.keys_of(args).collect::<Vec<_>>())?;
        self.check_reach(command, args)
    }

    /// Succeeds if this node may use all of `keys` for as long as `slot` stays locked.
    pub fn place(
        &self,
        server: &Server,
        session: &mut Session,
        slot: &mut SlotGuard,
        keys: &[&[u8]],
    ) -> Result<(), Detour> {
        if has_frozen(server, self.slot, self.opening.as_ref(), keys.iter().copied()) {
            let most_ms = server.limits.hold_ms();
            return Err(Detour::Pause(Pause { most_ms, error: IN_DOUBT, until: None }));
        }
        let Some(opening) = &self.opening else { return Ok(()) };
        let missing: Vec<_> = keys.iter().copied().filter(|key| !holds(slot, key)).collect();
        if missing.is_empty()
            || !opening.is_source && self.is_vouched(server, session, opening, &missing)?
        {
            return Ok(());
        }
        if missing.len() < keys.len() {
            return Err(Detour::Pause(Pause::for_split()));
        }
        let (kind, routes) =
            (if opening.is_source { "ASK" } else { "MOVED" }, server.routes.load());
        let redirection = redirect(kind, self.slot, &opening.route, &routes, &session.client);
        if opening.route == Route::Down || server.transfers.is_turning(self.slot) {
            let most_ms = server.limits.hold_ms();
            return Err(Detour::Pause(Pause { most_ms, error: redirection, until: None }));
        }
        // That the keys are not here is a read like any other.
        session.depend_on(slot.last_write());
        Err(Detour::Redirect(redirection))
    }

    /// Whether the source lacks all of `keys`. The request pauses while the source is asked.
    fn is_vouched(
        &self,
        server: &Server,
        session: &mut Session,
        opening: &Opening,
        keys: &[&[u8]],
    ) -> Result<bool, Detour> {
        if is_drained(server, self.slot, opening) {
            return Ok(true);
        }
        let (shared, turn) = (
            session.listener.passage.vouched.get_or_insert_default(),
            (self.slot, opening.turned_at),
        );
        let mut vouched = shared.lock();
        if vouched.turn == turn && keys.iter().all(|&key| vouched.lacks.contains(key)) {
            return Ok(true);
        }
        // A script's keys gather over its attempts. Those of an earlier request are dropped.
        if vouched.turn != turn
            || session.held_since_ms.is_none()
            || vouched.lacks.len() >= MAX_VOUCHED_KEYS
        {
            *vouched = Vouched { turn, ..Vouched::default() };
        }
        if std::mem::take(&mut vouched.has_declined) {
            return Ok(false);
        }
        if keys.iter().map(|key| key.len() + size_of::<u64>()).sum::<usize>() > MAX_INQUIRY_BYTES {
            return Err(Detour::Pause(Pause::for_split()));
        }
        let keys: Vec<_> = keys.iter().map(|key| key.to_vec()).collect();
        let inquiry = Inquiry { slot: turn.0, epoch: turn.1, topic: Topic::Lacks(keys.clone()) };
        let carrier = server.transfers.carrier().map_err(Detour::Redirect)?;
        let (finding, shared) = (carrier.inquire(opening.peer, inquiry), shared.clone());
        let journal = server.journal.clone();
        let until = Box::pin(async move {
            match finding.await {
                Finding::Yes => shared.lock().lacks.extend(keys),
                Finding::No => shared.lock().has_declined = true,
                _ => journal.next_change().await,
            }
        });
        let most_ms = server.limits.hold_ms();
        Err(Detour::Pause(Pause { most_ms, error: IN_DOUBT, until: Some(until) }))
    }
}

fn is_drained(server: &Server, slot: u16, opening: &Opening) -> bool {
    server.transfers.drained.lock().get(&slot) == Some(&opening.turned_at)
}
