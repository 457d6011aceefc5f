//! The rules of locks over two flat lists, with no limits, indexes or resending.

use crate::*;

pub struct Grant {
    pub name: Bytes,
    pub owner: Bytes,
    pub token: u64,
    mode: Mode,
    ends_us: u64,
    holds: Vec<Bytes>,
}

#[derive(Clone)]
struct Request {
    origin: u64,
    ticket: u64,
    name: Bytes,
    claim: Claim,
    until_us: u64,
}

#[derive(Default)]
pub struct Model {
    pub now_us: u64,
    pub grants: Vec<Grant>,
    /// Origin, ticket and outcome.
    pub notices: Vec<(u64, u64, Outcome)>,
    queue: Vec<Request>,
    last_token: u64,
}

impl Model {
    pub fn run(&mut self, origin: u64, ticket: u64, op: Op) {
        let now_us = self.now_us;
        let after = |ms: u32| now_us + u64::from(ms) * 1000;
        let is_done = match op {
            Op::Acquire { name, claim, wait_ms } => {
                return self.acquire(Request {
                    origin,
                    ticket,
                    name,
                    claim,
                    until_us: after(wait_ms),
                });
            }
            Op::Withdraw { ticket } => {
                return self.turn_away(|it| (it.origin, it.ticket) == (origin, ticket));
            }
            Op::Extend { name, owner, token, ttl_ms } => {
                let grant = self.grant(&name, &owner).filter(|it| it.token == token);
                grant.map(|it| it.ends_us = it.ends_us.max(after(ttl_ms))).is_some()
            }
            Op::Release { name, owner, token, hold } => {
                let grant = self.grant(&name, &owner).filter(|it| it.token == token);
                let is_held =
                    grant.is_some_and(|it| it.holds.extract_if(.., |it| *it == hold).count() > 0);
                self.end(|it| it.holds.is_empty());
                is_held
            }
            Op::Break { name, token } => self.end(|it| it.name == name && it.token == token),
            Op::Advance { .. } => unreachable!("the random requests leave the counter alone"),
        };
        self.notices.push((origin, ticket, if is_done { Outcome::Done } else { Outcome::Gone }));
    }

    pub fn expire(&mut self, renewal: &Renewal) {
        let now_us = self.now_us;
        self.end(|it| {
            (it.token, it.ends_us) == (renewal.token, renewal.ends_us) && it.ends_us <= now_us
        });
    }

    pub fn drop_waiters_of(&mut self, origin: u64) {
        self.turn_away(|it| it.origin == origin);
    }

    pub fn info(&self, name: &Bytes) -> Report {
        let grants = || self.grants.iter().filter(|it| it.name == *name);
        let holder = |it: &Grant| Holder {
            owner: it.owner.clone(),
            token: it.token,
            left_ms: it.ends_us.saturating_sub(self.now_us) / 1000,
            holds: it.holds.len() as u64,
        };
        let queue = self.queue.iter().filter(|it| it.name == *name);
        Report::Info {
            mode: grants().next().map(|it| it.mode),
            holders: grants().map(holder).collect(),
            waiters: queue.map(|it| (it.claim.owner.clone(), it.claim.mode)).collect(),
        }
    }

    fn acquire(&mut self, request: Request) {
        let is_first = self.queue.iter().all(|it| it.name != request.name);
        if self.grant(&request.name, &request.claim.owner).is_some()
            || is_first && self.fits(&request)
        {
            self.enter(request);
        } else if request.until_us == self.now_us {
            self.notices.push((request.origin, request.ticket, Outcome::NotGranted));
        } else {
            let is_twin = |it: &Request| it.name == request.name && it.claim == request.claim;
            let place = self.queue.iter().position(is_twin).map_or(self.queue.len(), |at| at + 1);
            self.queue.insert(place, request);
        }
    }

    fn grant(&mut self, name: &Bytes, owner: &Bytes) -> Option<&mut Grant> {
        self.grants.iter_mut().find(|it| it.name == *name && it.owner == *owner)
    }

    fn fits(&self, Request { name, claim, .. }: &Request) -> bool {
        let modes: Vec<_> =
            self.grants.iter().filter(|it| it.name == *name).map(|it| it.mode).collect();
        modes.iter().all(|&mode| mode == claim.mode)
            && match claim.mode {
                Mode::Exclusive => modes.is_empty(),
                Mode::Shared => true,
                Mode::Permits(permits) => modes.len() < permits as usize,
            }
    }

    fn enter(&mut self, Request { origin, ticket, name, claim, .. }: Request) {
        let Claim { owner, hold, mode, ttl_ms } = claim;
        let ends_us = self.now_us + u64::from(ttl_ms) * 1000;
        let outcome = match self.grant(&name, &owner) {
            Some(grant) if grant.mode != mode => Outcome::Denied(Denial::OtherMode),
            Some(grant) => {
                grant.holds.retain(|it| *it != hold);
                grant.holds.push(hold);
                grant.ends_us = grant.ends_us.max(ends_us);
                Outcome::Granted(grant.token)
            }
            None => {
                self.last_token += 1;
                let (token, holds) = (self.last_token, vec![hold]);
                self.grants.push(Grant { name, owner, token, mode, ends_us, holds });
                Outcome::Granted(token)
            }
        };
        self.notices.push((origin, ticket, outcome));
    }

    fn end(&mut self, is_meant: impl Fn(&Grant) -> bool) -> bool {
        let ended = self.grants.extract_if(.., |it| is_meant(it)).next();
        ended.map(|grant| self.serve(&grant.name)).is_some()
    }

    fn turn_away(&mut self, are_meant: impl Fn(&Request) -> bool) {
        let mut leaving: Vec<_> = self.queue.extract_if(.., |it| are_meant(it)).collect();
        leaving.sort_by_key(|it| it.name.clone());
        for Request { origin, ticket, name, .. } in leaving {
            self.notices.push((origin, ticket, Outcome::NotGranted));
            self.serve(&name);
        }
    }

    fn serve(&mut self, name: &Bytes) {
        while let Some(first) = self.queue.iter().find(|it| it.name == *name).cloned() {
            let is_late = first.until_us <= self.now_us;
            if !is_late && !self.fits(&first) {
                return;
            }
            let key = |it: &Request| (it.name.clone(), it.claim.owner.clone(), it.claim.mode);
            let leaves =
                |it: &mut Request| it.ticket == first.ticket || !is_late && key(it) == key(&first);
            for request in self.queue.extract_if(.., leaves).collect::<Vec<_>>() {
                if request.until_us <= self.now_us {
                    self.notices.push((request.origin, request.ticket, Outcome::NotGranted));
                } else {
                    self.enter(request);
                }
            }
        }
    }
}
