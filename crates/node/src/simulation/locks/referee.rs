//! Judges what lock clients saw, by true time.

use std::collections::{BTreeMap, BTreeSet};

use mortise_locks::Mode;

use crate::simulation::Millis;

#[derive(Debug, PartialEq, Eq)]
pub enum Foul {
    TokenGivenTwice,
    TokenOutOfOrder,
    /// A grant was gone, or had too much company, while its holder could count on it.
    EndedEarly,
    /// A grant was renewed or released after a later one had replaced it.
    CameBack,
    /// An owner that was told that it had not got the lock held it.
    RefusalUntrue,
    LostUpdate,
}

/// One grant, as its holder saw it.
#[derive(Clone, Debug)]
pub struct Tenure {
    pub lock: usize,
    pub mode: Mode,
    pub token: i64,
    pub first_asked_at: Millis,
    pub granted_at: Millis,
    /// By its lease, or until it first asked for a release.
    pub safe_until: Millis,
    /// When it sent the last request that found the grant alive.
    pub alive_at: Millis,
    pub found_gone_at: Option<Millis>,
}

/// A counter that refuses a token below the highest that it has seen.
#[derive(Default)]
pub struct FencedCounter {
    value: u64,
    highest: i64,
    pub updates: u64,
    pub refusals: u64,
}

impl FencedCounter {
    pub fn read(&mut self, token: i64) -> u64 {
        self.highest = self.highest.max(token);
        self.value
    }

    pub fn write(&mut self, token: i64, value: u64) {
        if token < self.highest {
            self.refusals += 1;
        } else {
            (self.value, self.updates) = (value, self.updates + 1);
        }
    }
}

#[derive(Default)]
pub struct Referee {
    pub tenures: Vec<Tenure>,
    pub refused: BTreeSet<String>,
    pub seen_holding: BTreeSet<String>,
    /// For the exclusive holders of each lock.
    pub counters: BTreeMap<usize, FencedCounter>,
}

impl Referee {
    pub fn judge(&self) -> Result<(), Foul> {
        let check = |is_fair, foul| if is_fair { Ok(()) } else { Err(foul) };
        let tokens: BTreeSet<_> = self.tenures.iter().map(|tenure| tenure.token).collect();
        check(tokens.len() == self.tenures.len(), Foul::TokenGivenTwice)?;
        for later in &self.tenures {
            let earlier = || self.tenures.iter().filter(|it| it.token < later.token);
            check(earlier().all(|it| it.first_asked_at < later.granted_at), Foul::TokenOutOfOrder)?;
            let fits_beside = |is_there: &dyn Fn(&Tenure) -> bool| {
                let company = earlier().filter(|it| it.lock == later.lock && is_there(it));
                let modes: Vec<_> = company.map(|it| it.mode).collect();
                modes.iter().all(|&mode| mode == later.mode)
                    && match later.mode {
                        Mode::Exclusive => modes.is_empty(),
                        Mode::Shared => true,
                        Mode::Permits(permits) => modes.len() < permits as usize,
                    }
            };
            check(fits_beside(&|it| later.granted_at < it.safe_until), Foul::EndedEarly)?;
            check(fits_beside(&|it| later.granted_at <= it.alive_at), Foul::CameBack)?;
            check(later.found_gone_at.is_none_or(|at| at >= later.safe_until), Foul::EndedEarly)?;
        }
        check(self.refused.is_disjoint(&self.seen_holding), Foul::RefusalUntrue)?;
        check(self.counters.values().all(|it| it.value == it.updates), Foul::LostUpdate)
    }
}
