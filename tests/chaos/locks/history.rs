//! What clients of `LOCK.*` were told, and whether one server that never fails could have said it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use mortise_chaos::Verdict;
use porcupine_rs::{CheckResult, Model, Operation, check_operations_timeout};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    Exclusive,
    Shared,
    Permits(usize),
}

pub type Hold = u8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    Acquire(Mode, Hold),
    Extend(u64),
    Release(u64, Hold),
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

impl Call {
    /// The token of the grant that its answer shows to be in force.
    fn confirms(&self) -> Option<u64> {
        match (self.request, self.answered?.1) {
            (_, 0) => None,
            (Request::Acquire(..), token) => Some(token),
            (Request::Extend(token) | Request::Release(token, _), _) => Some(token),
        }
    }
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

/// What one owner's unanswered calls of one kind may have done.
#[derive(Clone, Debug)]
struct Unseen {
    since: Duration,
    holds: BTreeSet<Hold>,
}

/// Each unanswered call would double the search, so what it may have done is folded into the others.
fn operations(calls: &[&Call]) -> Vec<Operation<Lock>> {
    let (mut open_acquires, mut open_releases) = (HashMap::new(), HashMap::new());
    let (mut unseen_from, mut confirmations) = (Vec::new(), HashMap::new());
    for call in calls {
        *confirmations.entry(call.confirms()).or_default() += 1;
        let (open, hold) = match call.request {
            _ if call.answered.is_some() => continue,
            Request::Acquire(_, hold) => {
                unseen_from.push(call.sent_at);
                (&mut open_acquires, hold)
            }
            Request::Release(_, hold) => (&mut open_releases, hold),
            // It can only make a lease longer, which any lease may be.
            Request::Extend(_) => continue,
        };
        let first = Unseen { since: call.sent_at, holds: BTreeSet::new() };
        open.entry(call.owner).or_insert(first).holds.insert(hold);
    }
    let operation = |call: &&Call| {
        let Call { owner, lease, request, sent_at, answered, .. } = **call;
        let (to, answer) = answered?;
        let [acquires, releases] = [&open_acquires, &open_releases].map(|open| open.get(&owner));
        // A resend may be told of the grant that an earlier copy got.
        let earlier = acquires.filter(|_| matches!(request, Request::Acquire(..)));
        let from = earlier.map_or(sent_at, |earlier| earlier.since.min(sent_at));
        let holds = |open: Option<&Unseen>| open.map(|it| it.holds.clone()).unwrap_or_default();
        let op = Step {
            owner,
            request,
            answer,
            from,
            to,
            safe_until: (sent_at + lease).min(releases.map_or(Duration::MAX, |it| it.since)),
            unseen_grants: unseen_from.iter().filter(|&&sent_at| sent_at <= to).count(),
            maybe_taken: holds(acquires),
            maybe_released: holds(releases),
            confirmations: confirmations[&call.confirms()],
        };
        let (call_time, return_time) = (from.as_nanos() as i64, to.as_nanos() as i64);
        Some(Operation { client_id: None, call_time, return_time, op, metadata: None })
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
    /// The holds that the owner asked for, or gave up, without an answer.
    maybe_taken: BTreeSet<Hold>,
    maybe_released: BTreeSet<Hold>,
    /// How many answers in the whole history show the same grant in force.
    confirmations: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Holder {
    owner: u64,
    token: u64,
    mode: Mode,
    holds: BTreeSet<Hold>,
    safe_until: Duration,
    confirmations_left: usize,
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
            (Request::Acquire(mode, _), 0) => {
                self.lapse(|holder| holder.owner == step.owner);
                self.is_busy(step, mode)
            }
            (Request::Acquire(mode, hold), token) => {
                (self.find(step, token).is_some() || self.grant(step, token, mode))
                    && self.renew(step, token).map(|holder| holder.holds.insert(hold)).is_some()
            }
            (Request::Extend(token), 0) => {
                self.lapse(|holder| holder.token == token);
                true
            }
            (Request::Extend(token), 1) => self.renew(step, token).is_some(),
            (Request::Release(token, hold), 0) => {
                if step.maybe_released.contains(&hold) {
                    self.release(step, token, hold);
                } else {
                    self.lapse(|holder| holder.token == token && holder.holds.contains(&hold));
                }
                true
            }
            (Request::Release(token, hold), 1) => {
                let is_held = self.confirm(step, token).map(|holder| holder.holds.contains(&hold));
                self.release(step, token, hold);
                is_held.is_some_and(|is_held| is_held || step.maybe_taken.contains(&hold))
            }
            _ => false,
        }
    }

    /// Any holder will do, except of a semaphore: a reader is also turned away behind a writer
    /// that waits for readers.
    fn is_busy(&mut self, step: &Step, mode: Mode) -> bool {
        if let Mode::Permits(permits) = mode {
            return self.holders.len() + step.unseen_grants >= permits;
        }
        if !self.holders.is_empty() || self.has_unseen_holder {
            return true;
        }
        self.has_unseen_holder = true;
        self.unseen_grants_used += 1;
        self.unseen_grants_used <= step.unseen_grants
    }

    fn grant(&mut self, step: &Step, token: u64, mode: Mode) -> bool {
        let Step { owner, safe_until, confirmations: confirmations_left, .. } = *step;
        self.lapse(|holder| {
            mode == Mode::Exclusive || holder.mode != mode || holder.owner == owner
        });
        if mode == Mode::Permits(self.holders.len()) {
            // One must have lapsed, and it is none that is heard of again.
            let likeliest = |holder: &&Holder| (holder.confirmations_left > 0, holder.safe_until);
            let gone = self.holders.iter().min_by_key(likeliest).map(|holder| holder.token);
            self.lapse(|holder| Some(holder.token) == gone);
        }
        self.has_unseen_holder &= mode != Mode::Exclusive;
        let holds = BTreeSet::new();
        self.holders.push(Holder { owner, token, mode, holds, safe_until, confirmations_left });
        std::mem::replace(&mut self.last_token, token) < token
    }

    fn release(&mut self, step: &Step, token: u64, hold: Hold) {
        let Some(index) = self.find(step, token) else { return };
        let holder = &mut self.holders[index];
        holder.holds.remove(&hold);
        if !holder.holds.is_empty() {
            return;
        }
        if step.maybe_taken.iter().any(|&other| other != hold) {
            holder.safe_until = Duration::ZERO;
        } else {
            self.holders.remove(index);
        }
    }

    fn renew(&mut self, step: &Step, token: u64) -> Option<&mut Holder> {
        let holder = self.confirm(step, token)?;
        holder.safe_until = holder.safe_until.max(step.safe_until);
        Some(holder)
    }

    fn confirm(&mut self, step: &Step, token: u64) -> Option<&mut Holder> {
        let index = self.find(step, token)?;
        self.holders[index].confirmations_left -= 1;
        Some(&mut self.holders[index])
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

mod tests;
