//! What clients of `LOCK.*` were told, and whether one server that never fails could have said it.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use mortise_chaos::Verdict;
use porcupine_rs::{CheckResult, Model, Operation, check_operations_timeout};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    Acquire { shared: bool },
    Extend(u64),
    Release(u64),
}

/// A request that was refused as not done is left out, so that any effect of it is a violation.
#[derive(Clone, Debug)]
pub struct Call {
    pub lock: &'static str,
    /// Used for one turn at the lock, and never again.
    pub owner: u64,
    pub lease: Duration,
    pub request: Request,
    pub sent_at: Duration,
    /// The number in the reply, with 0 for null. Without one, it may take effect at any later time.
    pub answered: Option<(Duration, u64)>,
}

/// `history` has each owner's calls in order.
pub fn check(history: &[Call], limit: Duration) -> Verdict {
    let mut by_lock = BTreeMap::<_, Vec<&Call>>::new();
    history.iter().for_each(|call| by_lock.entry(call.lock).or_default().push(call));
    for (lock, calls) in by_lock {
        match check_operations_timeout(&operations(&calls), limit) {
            CheckResult::Ok => {}
            CheckResult::Illegal => return Verdict::Violated { key: lock.into() },
            CheckResult::Unknown => return Verdict::Undecided { key: lock.into() },
        }
    }
    Verdict::Linearizable
}

/// Each unanswered call would double the search, so what it may have done is folded into the others.
fn operations(calls: &[&Call]) -> Vec<Operation<Lock>> {
    let (mut open_acquires, mut open_releases) = (HashMap::new(), HashMap::new());
    let mut unseen_from = Vec::new();
    for call in calls.iter().filter(|call| call.answered.is_none()) {
        match call.request {
            Request::Acquire { .. } => {
                open_acquires.entry(call.owner).or_insert(call.sent_at);
                unseen_from.push(call.sent_at);
            }
            Request::Release(_) => _ = open_releases.entry(call.owner).or_insert(call.sent_at),
            // It can only make a lease longer, which any lease may be.
            Request::Extend(_) => {}
        }
    }
    let operation = |&&Call { owner, lease, request, sent_at, answered, .. }: &&Call| {
        let (to, answer) = answered?;
        // A resend may be told of the grant that an earlier copy got.
        let earlier =
            open_acquires.get(&owner).filter(|_| matches!(request, Request::Acquire { .. }));
        let from = earlier.map_or(sent_at, |&earlier| earlier.min(sent_at));
        let safe_until =
            (sent_at + lease).min(*open_releases.get(&owner).unwrap_or(&Duration::MAX));
        let unseen_grants = unseen_from.iter().filter(|&&sent_at| sent_at <= to).count();
        Some(Operation {
            client_id: None,
            call_time: from.as_nanos() as i64,
            return_time: to.as_nanos() as i64,
            op: Step { owner, request, answer, from, to, safe_until, unseen_grants },
            metadata: None,
        })
    };
    calls.iter().filter_map(operation).collect()
}

#[derive(Clone, Debug)]
struct Step {
    owner: u64,
    request: Request,
    answer: u64,
    from: Duration,
    to: Duration,
    /// The earliest time at which a lease that this begins or renews may end by itself.
    safe_until: Duration,
    /// How many grants nobody may have been told of.
    unseen_grants: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Holder {
    owner: u64,
    token: u64,
    shared: bool,
    safe_until: Duration,
}

/// A lease lapses only when an answer needs it to have, and never early.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Lock {
    holders: Vec<Holder>,
    last_token: u64,
    /// The earliest time that the steps so far allow.
    now: Duration,
    unseen_grants_used: usize,
    has_unseen_holder: bool,
}

impl Lock {
    fn apply(&mut self, step: &Step) -> bool {
        match (step.request, step.answer) {
            (Request::Acquire { .. }, 0) => self.is_busy(step),
            (Request::Acquire { shared }, token) => {
                self.renew(step, token) || self.grant(step, token, shared)
            }
            (Request::Extend(token) | Request::Release(token), 0) => {
                self.lapse(|holder| holder.token == token);
                true
            }
            (Request::Extend(token), 1) => self.renew(step, token),
            (Request::Release(token), 1) => {
                self.find(step, token).map(|index| self.holders.remove(index)).is_some()
            }
            _ => false,
        }
    }

    /// Any holder will do: a reader is also turned away behind a writer that waits for readers.
    fn is_busy(&mut self, step: &Step) -> bool {
        if !self.holders.is_empty() || self.has_unseen_holder {
            return true;
        }
        self.has_unseen_holder = true;
        self.unseen_grants_used += 1;
        self.unseen_grants_used <= step.unseen_grants
    }

    fn grant(&mut self, &Step { owner, safe_until, .. }: &Step, token: u64, shared: bool) -> bool {
        self.lapse(|holder| !(shared && holder.shared) || holder.owner == owner);
        self.has_unseen_holder &= shared;
        self.holders.push(Holder { owner, token, shared, safe_until });
        std::mem::replace(&mut self.last_token, token) < token
    }

    fn renew(&mut self, step: &Step, token: u64) -> bool {
        let Some(index) = self.find(step, token) else { return false };
        let holder = &mut self.holders[index];
        holder.safe_until = holder.safe_until.max(step.safe_until);
        true
    }

    fn find(&self, step: &Step, token: u64) -> Option<usize> {
        self.holders.iter().position(|holder| (holder.owner, holder.token) == (step.owner, token))
    }

    fn lapse(&mut self, must_go: impl Fn(&Holder) -> bool) {
        let lapsed = self.holders.extract_if(.., |holder| must_go(holder));
        self.now = lapsed.map(|holder| holder.safe_until).fold(self.now, Duration::max);
    }
}

impl Model for Lock {
    type State = Self;
    type Op = Step;
    type Metadata = ();

    fn init() -> Self {
        Self::default()
    }

    fn step(lock: &Self, step: &Step) -> (bool, Self) {
        let mut lock = Self { now: lock.now.max(step.from), ..lock.clone() };
        (lock.apply(step) && lock.now <= step.to, lock)
    }
}

mod tests {
    use super::Request::{Extend, Release};
    use super::*;

    const WRITE: Request = Request::Acquire { shared: false };
    const READ: Request = Request::Acquire { shared: true };

    /// The second at which an owner sent a request, and what it was told a second later.
    type Line = (u64, u64, Request, Option<u64>);

    /// Owner 1 begins with token 5, and every lease is 10 seconds.
    fn verdict(lines: &[Line]) -> Verdict {
        let call = |&(second, owner, request, answer): &Line| Call {
            lock: "lock",
            owner,
            lease: Duration::from_secs(10),
            request,
            sent_at: Duration::from_secs(second),
            answered: answer.map(|answer| (Duration::from_secs(second + 1), answer)),
        };
        let history: Vec<_> = [(0, 1, WRITE, Some(5))].iter().chain(lines).map(call).collect();
        check(&history, Duration::from_secs(60))
    }

    const RELEASED: Line = (2, 1, Release(5), Some(1));

    #[test]
    fn histories_that_one_server_could_give_pass() {
        for lines in [
            &[(2, 2, WRITE, Some(0)), (4, 1, Release(5), Some(1)), (6, 2, WRITE, Some(6))][..],
            &[(10, 2, WRITE, Some(6)), (12, 1, Extend(5), Some(0)), (14, 1, Release(5), Some(0))],
            &[(2, 1, WRITE, Some(5)), (50, 1, Extend(5), Some(1))],
            &[(2, 1, Release(5), None), (4, 2, WRITE, Some(6))],
            &[RELEASED, (4, 2, WRITE, None), (6, 3, WRITE, Some(0)), (8, 3, WRITE, Some(0))],
            &[RELEASED, (4, 2, READ, None), (6, 3, READ, Some(7)), (8, 2, READ, Some(6))],
        ] {
            assert_eq!(verdict(lines), Verdict::Linearizable, "{lines:?}");
        }
    }

    #[test]
    fn each_kind_of_anomaly_is_a_violation() {
        for (anomaly, lines) in [
            ("two holders", &[(8, 2, WRITE, Some(6))][..]),
            ("a reader beside a writer", &[(2, 2, READ, Some(6))]),
            (
                "a writer beside a reader",
                &[RELEASED, (4, 2, READ, Some(6)), (6, 3, WRITE, Some(7))],
            ),
            ("a lost grant", &[(2, 1, Extend(5), Some(0))]),
            ("a lost renewal", &[(6, 1, Extend(5), Some(1)), (12, 2, WRITE, Some(6))]),
            ("a lost release", &[RELEASED, (4, 2, WRITE, Some(0))]),
            ("a resend with a new token", &[(2, 1, WRITE, Some(6))]),
            ("a repeated token", &[RELEASED, (4, 2, WRITE, Some(5))]),
            ("a lapsed grant renewed", &[(10, 2, WRITE, Some(6)), (12, 1, Extend(5), Some(1))]),
            ("another's grant released", &[(2, 2, Release(5), Some(1))]),
        ] {
            assert_eq!(verdict(lines), Verdict::Violated { key: "lock".into() }, "{anomaly}");
        }
    }
}
