//! Two classic locks on one key each, and the times for which clients believed that they held them.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use super::caller::Caller;
use crate::support::*;

/// Longer than a failover, so that a grant which one loses is seen to be made again.
const LEASE: Duration = Duration::from_secs(4);

const COMPARE_AND_DELETE: &str =
    "if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end return 0";
const ENTER: &str = "
    if redis.call('EXISTS', KEYS[1]) == 1 and redis.call('HEXISTS', KEYS[1], ARGV[1]) == 0 then
        return 0
    end
    local holds = redis.call('HINCRBY', KEYS[1], ARGV[1], 1)
    redis.call('PEXPIRE', KEYS[1], ARGV[2])
    return holds";
const LEAVE: &str = "
    if redis.call('HEXISTS', KEYS[1], ARGV[1]) == 0 then return 0 end
    local holds = redis.call('HINCRBY', KEYS[1], ARGV[1], -1)
    if holds == 0 then
        redis.call('DEL', KEYS[1])
        redis.call('PUBLISH', KEYS[1], ARGV[1])
    end
    return holds";

#[derive(Clone, Copy, Debug)]
pub enum Recipe {
    SetNx,
    /// A hash of holds by owner, with a message on release.
    Reentrant,
}

pub struct Mutex {
    recipe: Recipe,
    pub key: String,
    owners: AtomicUsize,
    wake_ups: AtomicUsize,
    tenures: std::sync::Mutex<Vec<Range<Instant>>>,
}

impl Mutex {
    pub fn new(recipe: Recipe, tag: &str) -> Self {
        let (owners, wake_ups, tenures) = Default::default();
        Self { recipe, key: format!("{tag}{recipe:?}"), owners, wake_ups, tenures }
    }

    pub fn grants(&self) -> usize {
        self.tenures.lock().unwrap().len()
    }

    pub fn wake_ups(&self) -> usize {
        self.wake_ups.load(SeqCst)
    }

    pub fn double_grant(&self) -> Option<[Range<Instant>; 2]> {
        let mut tenures = self.tenures.lock().unwrap();
        tenures.sort_by_key(|tenure| tenure.start);
        tenures.array_windows().find(|[first, next]| next.start < first.end).cloned()
    }

    pub fn take_turn(&self, caller: &mut Caller) {
        let (key, owner) = (&*self.key, &*self.owners.fetch_add(1, SeqCst).to_string());
        let (lease, sent_at) = (&*LEASE.as_millis().to_string(), Instant::now());
        let (acquire, release) = match self.recipe {
            Recipe::SetNx => (vec!["SET", key, owner, "NX", "PX", lease], COMPARE_AND_DELETE),
            Recipe::Reentrant => (vec!["EVAL", ENTER, "1", key, owner, lease], LEAVE),
        };
        match caller.try_call(&acquire) {
            Some(Value::Null) => return caller.pause(40),
            Some(Value::Integer(0)) => {
                return self.await_release(caller).unwrap_or_else(|| caller.pause(40));
            }
            Some(_) => {
                let granted_at = Instant::now();
                caller.pause(100);
                if matches!(self.recipe, Recipe::Reentrant) {
                    caller.try_call(&acquire);
                }
                // Expiries are whole milliseconds of the wall clock.
                let end = Instant::now().min(sent_at + LEASE - Duration::from_millis(20));
                self.tenures.lock().unwrap().extend((granted_at < end).then_some(granted_at..end));
            }
            None => {}
        }
        while caller.insist(&[vec!["EVAL", release, "1", key, owner]]) != Value::Integer(0) {}
        caller.pause(60);
    }

    /// Listens on any node, for a while.
    fn await_release(&self, caller: &mut Caller) -> Option<()> {
        let mut subscriber = caller.connect()?;
        subscriber.stream.set_read_timeout(Some(Duration::from_millis(200))).ok()?;
        subscriber.try_call(&["SUBSCRIBE", &self.key]).ok()?;
        assert_eq!(subscriber.try_reply().ok()?.items()[0].text(), "message");
        self.wake_ups.fetch_add(1, SeqCst);
        Some(())
    }
}
