//! A client that takes locks, works under them, sometimes stalls, and resends to any node.

use mortise_locks::Mode;
use mortise_resp::Value;
use tokio::sync::oneshot::error::TryRecvError;

use super::referee::{Referee, Tenure};
use crate::simulation::clients::Reply;
use crate::simulation::{Millis, Simulation};

/// It then sends the request elsewhere, and leaves the first copy to its fate.
const PATIENCE: Millis = 2500;
const MODES: [Mode; 6] = {
    use Mode::*;
    [Exclusive, Exclusive, Exclusive, Shared, Permits(2), Permits(2)]
};

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Acquire,
    Extend,
    Release,
    Inspect,
}

/// One attempt at a lock, under an owner name that is never used again.
pub struct Contender {
    owner: String,
    lock: usize,
    mode: Mode,
    ttl: Millis,
    /// The thousandths of a lease that it counts on.
    trust: u64,
    step: Step,
    acts_at: Millis,
    first_asked_at: Option<Millis>,
    pending: Option<(Millis, Reply)>,
    /// An earlier copy of this step's request may have taken effect.
    is_in_doubt: bool,
    /// Its place among the referee's tenures, and the counter's value when it was granted.
    held: Option<(usize, u64)>,
}

impl Contender {
    pub fn new(sim: &mut Simulation, trust: u64) -> Self {
        Self {
            owner: format!("{:x}", sim.rng.u64(..)),
            lock: sim.rng.usize(..2),
            mode: MODES[sim.rng.usize(..MODES.len())],
            ttl: [150, 400, 1500][sim.rng.usize(..3)],
            trust,
            step: Step::Acquire,
            acts_at: sim.now,
            first_asked_at: None,
            pending: None,
            is_in_doubt: false,
            held: None,
        }
    }

    pub fn advance(&mut self, sim: &mut Simulation, referee: &mut Referee) {
        let Some((sent_at, reply)) = &mut self.pending else {
            return self.act(sim, referee);
        };
        let (sent_at, reply) = (*sent_at, reply.try_recv());
        if reply == Err(TryRecvError::Empty) && sim.now < sent_at + PATIENCE {
            return;
        }
        self.pending = None;
        match reply {
            Ok(Value::Error(error)) if error.starts_with("CLUSTERDOWN") => {
                if self.step == Step::Acquire && !self.is_in_doubt {
                    self.take(Value::Null, sent_at, sim, referee);
                }
            }
            Ok(Value::Error(error)) if error.starts_with("UNKNOWN") => self.is_in_doubt = true,
            Ok(reply) => self.take(reply, sent_at, sim, referee),
            Err(_) => self.is_in_doubt = true,
        }
    }

    fn act(&mut self, sim: &mut Simulation, referee: &mut Referee) {
        if sim.now < self.acts_at {
            return;
        }
        let Self { owner, lock, ttl, .. } = &*self;
        let tenure = self.held.map(|(at, _)| &mut referee.tenures[at]);
        let command = match (self.step, tenure) {
            (Step::Acquire, _) => {
                let mode = match self.mode {
                    Mode::Exclusive => "",
                    Mode::Shared => " SHARED",
                    Mode::Permits(_) => " PERMITS 2",
                };
                let wait = [0, 100, 2000, 2000][sim.rng.usize(..4)];
                format!("LOCK.ACQUIRE {lock} {owner} {ttl} WAIT {wait}{mode}")
            }
            (Step::Extend, Some(Tenure { token, .. })) => {
                format!("LOCK.EXTEND {lock} {owner} {token} {}", ttl / 2)
            }
            (Step::Release, Some(Tenure { token, safe_until, .. })) => {
                // One that goes unanswered may free the lock, and one that is answered must have.
                *safe_until = sim.now.min(*safe_until);
                format!("LOCK.RELEASE {lock} {owner} {token}")
            }
            _ => format!("LOCK.INFO {lock}"),
        };
        self.first_asked_at.get_or_insert(sim.now);
        let node = sim.rng.usize(..sim.data_nodes);
        self.pending = Some((sim.now, sim.send(node, &[&command])));
    }

    fn take(&mut self, reply: Value, sent_at: Millis, sim: &mut Simulation, referee: &mut Referee) {
        let lease_end = |ttl: Millis| sent_at + ttl * self.trust / 1000;
        let counter = referee.counters.entry(self.lock).or_default();
        let is_writer = self.mode == Mode::Exclusive;
        self.step = match (self.step, reply, self.held) {
            (Step::Acquire, Value::Integer(token), _) => {
                let value = if is_writer { counter.read(token) } else { 0 };
                self.held = Some((referee.tenures.len(), value));
                referee.tenures.push(Tenure {
                    lock: self.lock,
                    mode: self.mode,
                    token,
                    first_asked_at: self.first_asked_at.expect("it has asked"),
                    granted_at: sim.now,
                    safe_until: lease_end(self.ttl),
                    alive_at: sent_at,
                    found_gone_at: None,
                });
                let work = if sim.rng.u8(..4) == 0 { 2 * self.ttl } else { 40 };
                self.acts_at = sim.now + sim.rng.u64(..work);
                Step::Extend
            }
            (Step::Acquire, Value::Null, _) => {
                referee.refused.extend((!self.is_in_doubt).then(|| self.owner.clone()));
                Step::Inspect
            }
            (Step::Extend, Value::Integer(found), Some((at, value))) => {
                let tenure = &mut referee.tenures[at];
                if found == 1 {
                    tenure.safe_until = tenure.safe_until.max(lease_end(self.ttl / 2));
                    tenure.alive_at = sent_at;
                } else {
                    tenure.found_gone_at = Some(sim.now);
                }
                // Even if it has lost the lock: the token alone must protect the counter.
                if is_writer {
                    counter.write(tenure.token, value + 1);
                }
                // Some holders die.
                if sim.rng.u8(..8) == 0 { Step::Inspect } else { Step::Release }
            }
            (Step::Release, Value::Integer(found), Some((at, _))) => {
                if found == 1 {
                    referee.tenures[at].alive_at = sent_at;
                }
                Step::Inspect
            }
            (Step::Inspect, Value::Array(info), _) => {
                referee.seen_holding.extend(super::owners(&info[5]));
                return *self = Self::new(sim, self.trust);
            }
            (_, reply, _) => panic!("unexpected reply {reply:?}"),
        };
        self.is_in_doubt = false;
    }
}
