//! Random entries against a plain model, and the limits.

mod model;

use std::collections::BTreeSet;

use self::model::Model;
use crate::*;

fn word(text: impl ToString) -> Bytes {
    text.to_string().as_bytes().into()
}

fn claim(owner: impl ToString, hold: impl ToString, mode: Mode) -> Claim {
    Claim { owner: word(owner), hold: word(hold), mode, ttl_ms: 10 }
}

/// A keyspace with two origins, which read all of their mail after each entry.
struct Bench {
    locks: Locks,
    callers: [Caller; 2],
    next_ticket: u64,
    now_us: u64,
}

impl Bench {
    fn new() -> Self {
        let callers = [0, 1].map(|origin| Caller { origin, life: 0, heard: 0 });
        let mut this = Self { locks: Locks::default(), callers, next_ticket: 0, now_us: 0 };
        this.take_clock(0);
        (0..2).for_each(|origin| this.open(origin));
        this
    }

    fn take_clock(&mut self, token_floor: u64) {
        self.locks.apply(&Entry::TakeClock { token_floor }, BTreeSet::new).unwrap();
    }

    fn act(&mut self, action: Action) -> Result<u64, Rejected> {
        let stamp = Stamp { now_us: self.now_us, ..self.locks.stamp() };
        self.locks.apply(&Entry::Timed(stamp, action), || [0, 1].into())
    }

    fn open(&mut self, origin: u64) {
        let life = self.act(Action::Open { origin }).unwrap();
        self.callers[origin as usize] = Caller { origin, life, heard: 0 };
    }

    fn batch(&mut self, origin: u64, op: Op) -> Action {
        self.next_ticket += 1;
        let (caller, ops) = (self.callers[origin as usize], vec![(self.next_ticket, op)]);
        Action::Run(Batch { caller, ops }.into())
    }

    fn notices(&mut self) -> Vec<(u64, Outcome)> {
        let mut all = Vec::new();
        for caller in &mut self.callers {
            let Mail { first, notices } = self.locks.mail(caller).unwrap();
            assert_eq!(first, caller.heard);
            caller.heard += notices.len() as u64;
            all.extend(notices);
        }
        all.sort_by_key(|&(ticket, _)| ticket);
        all
    }

    fn acquire(&mut self, name: impl ToString, claim: Claim, wait_ms: u32) -> Option<Outcome> {
        let batch = self.batch(0, Op::Acquire { name: word(name), claim, wait_ms });
        self.act(batch).unwrap();
        self.notices().pop().map(|(_, outcome)| outcome)
    }
}

fn random_op(rng: &mut fastrand::Rng, model: &Model, last_ticket: u64) -> Op {
    let (name, owner, hold) = (word(rng.u8(..2)), word(rng.u8(..5)), word(rng.u8(..2)));
    let (ttl_ms, token) = (rng.u32(1..40), rng.u64(..30));
    // Mostly a real grant, or one with a single thing wrong.
    let real = rng.choice(&model.grants).map(|it| (it.name.clone(), it.owner.clone(), it.token));
    let (its_name, its_owner, its_token) = match (real, rng.u8(..8)) {
        (None, _) => (name.clone(), owner.clone(), token),
        (Some((_, owner, token)), 0) => (name.clone(), owner, token),
        (Some((name, _, token)), 1) => (name, owner.clone(), token),
        (Some((name, owner, _)), 2) => (name, owner, token),
        (Some(real), _) => real,
    };
    let modes = [Mode::Exclusive, Mode::Shared, Mode::Shared, Mode::Permits(2), Mode::Permits(3)];
    match rng.u8(..12) {
        0..5 => {
            let claim =
                Claim { owner, hold, mode: modes[rng.usize(..5)], ttl_ms: ttl_ms / 20 * 20 + 5 };
            Op::Acquire { name, claim, wait_ms: rng.u32(..80).saturating_sub(15) }
        }
        5..9 => Op::Release { name: its_name, owner: its_owner, token: its_token, hold },
        9 => Op::Extend { name: its_name, owner: its_owner, token: its_token, ttl_ms },
        10 => Op::Break { name: its_name, token: its_token },
        _ => Op::Withdraw { ticket: last_ticket.saturating_sub(rng.u64(..8)) },
    }
}

#[test]
fn the_keyspace_agrees_with_a_plain_model() {
    let mut handed_over = 0;
    for seed in 0..60 {
        let (mut rng, mut bench) = (fastrand::Rng::with_seed(seed), Bench::new());
        let (mut model, mut sent, mut timed) = (Model::default(), Vec::new(), Vec::new());
        for step in 0..400 {
            bench.now_us += rng.u64(..3) * 1000;
            model.now_us = bench.now_us;
            let origin = rng.u64(..2);
            match rng.u8(..40) {
                0 => {
                    bench.open(origin);
                    model.drop_waiters_of(origin);
                    model.notices.retain(|&(to, ..)| to != origin);
                }
                1 => {
                    bench.act(Action::Lapse { renewals: vec![], silent: vec![origin] }).unwrap();
                    model.drop_waiters_of(origin);
                }
                // A late copy, or one from an earlier life, changes nothing.
                2..6 if !sent.is_empty() => _ = bench.act(rng.choice(&sent).cloned().unwrap()),
                // An expiry may come too early, or after a renewal.
                6..12 if !timed.is_empty() => {
                    let renewal: &Renewal = rng.choice(timed.iter().rev().take(9)).unwrap();
                    let renewals = vec![renewal.clone()];
                    bench.act(Action::Lapse { renewals, silent: vec![] }).unwrap();
                    model.expire(renewal);
                }
                _ => {
                    let op = random_op(&mut rng, &model, bench.next_ticket);
                    sent.push(bench.batch(origin, op.clone()));
                    bench.act(sent[sent.len() - 1].clone()).unwrap();
                    model.run(origin, bench.next_ticket, op);
                }
            }
            let mut expected: Vec<_> = model.notices.drain(..).map(|it| (it.1, it.2)).collect();
            expected.sort_by_key(|&(ticket, _)| ticket);
            assert_eq!(bench.notices(), expected, "seed {seed}, step {step}");
            let is_hand_over =
                |it: &&_| matches!(it, (at, Outcome::Granted(_)) if *at < bench.next_ticket);
            handed_over += expected.iter().filter(is_hand_over).count();
            for name in [0, 1].map(word) {
                let report = bench.locks.report(&Query::Info { name: name.clone() }, bench.now_us);
                assert_eq!(report, model.info(&name), "seed {seed}, step {step}");
            }
            timed.extend(bench.locks.leases());
            if step % 100 == 99 {
                assert_eq!(Locks::from(bench.locks.image().clone()), bench.locks, "seed {seed}");
            }
        }
    }
    assert!(handed_over > 1000, "{handed_over}");
}

#[test]
fn a_stamp_counts_only_in_its_own_reign() {
    let mut bench = Bench::new();
    let stale = Stamp { now_us: 1 << 40, ..bench.locks.stamp() };
    bench.take_clock(0);
    let lapse = Entry::Timed(stale, Action::Lapse { renewals: vec![], silent: vec![] });
    assert_eq!(bench.locks.apply(&lapse, BTreeSet::new), Err(Rejected::StaleStamp));
    assert_eq!(bench.locks.stamp().now_us, 0);
    assert_eq!(bench.act(Action::Open { origin: 2 }), Err(Rejected::Superseded));
}

#[test]
fn the_wall_clock_sets_only_the_first_token() {
    let (mut bench, ann) = (Bench::new(), claim("ann", "", Mode::Exclusive));
    bench.take_clock(500);
    assert_eq!(bench.locks.last_token(), None);
    assert_eq!(bench.acquire("a", ann.clone(), 0), Some(Outcome::Granted(501)));
    bench.take_clock(900);
    assert_eq!(bench.acquire("b", ann, 0), Some(Outcome::Granted(502)));
}

#[test]
fn a_recovered_group_waits_out_the_longest_lease() {
    let (mut bench, ann) = (Bench::new(), claim("ann", "", Mode::Exclusive));
    bench.locks.succeed_lost_group(u64::MAX);
    bench.now_us = u64::from(limits::LEASE_MS) * 1000 - 1;
    assert_eq!(bench.acquire("a", ann.clone(), 9), Some(Outcome::Denied(Denial::Recovering(1))));
    bench.now_us += 1;
    assert_eq!(bench.acquire("a", ann, 0), Some(Outcome::Granted(limits::TOKEN_FLOOR + 1)));
}

#[test]
fn the_counter_advances_but_never_goes_back() {
    let (mut bench, ann) = (Bench::new(), claim("ann", "", Mode::Exclusive));
    let advance = |bench: &mut Bench, token, waits| {
        let batch = bench.batch(0, Op::Advance { token, waits });
        bench.act(batch).unwrap();
        bench.locks.report(&Query::Counter, 0)
    };
    assert_eq!(advance(&mut bench, 700, false), Report::Counter(700));
    assert_eq!(bench.acquire("a", ann.clone(), 0), Some(Outcome::Granted(701)));
    assert_eq!(advance(&mut bench, 5, true), Report::Counter(701));
    let closed = Outcome::Denied(Denial::Recovering(limits::LEASE_MS.into()));
    assert_eq!(bench.acquire("b", ann.clone(), 0), Some(closed));
    bench.now_us = u64::from(limits::LEASE_MS) * 1000;
    assert_eq!(bench.acquire("b", ann, 0), Some(Outcome::Granted(702)));
    assert_eq!(advance(&mut bench, u64::MAX, false), Report::Counter(limits::ADVANCED_TOKEN));
}

#[test]
fn a_request_past_a_limit_is_denied() {
    let mut bench = Bench::new();
    for hold in 0..=limits::HOLDS_PER_GRANT {
        let is_over = hold == limits::HOLDS_PER_GRANT;
        let expected =
            if is_over { Outcome::Denied(Denial::TooManyHolds) } else { Outcome::Granted(1) };
        assert_eq!(bench.acquire("a", claim("ann", hold, Mode::Exclusive), 0), Some(expected));
    }
    let bob = claim("bob", "", Mode::Exclusive);
    (0..limits::WAITERS_PER_LOCK)
        .for_each(|_| assert_eq!(bench.acquire("a", bob.clone(), 9), None));
    assert_eq!(bench.acquire("a", bob.clone(), 9), Some(Outcome::Denied(Denial::TooManyWaiters)));

    // One owner's bytes are shared, and counted for each claim.
    let huge = Claim { owner: vec![0; limits::CLAIM_BYTES / 2].into(), ..bob };
    assert_eq!(bench.acquire("b", huge.clone(), 0), Some(Outcome::Granted(2)));
    assert_eq!(bench.acquire("c", huge, 0), Some(Outcome::Denied(Denial::Full)));
    let page = Report::Page { cursor: 0, names: ["b", "a"].map(word).into() };
    assert_eq!(bench.locks.report(&Query::Scan { cursor: 0 }, 0), page);
}

#[test]
fn an_image_does_not_follow_later_changes() {
    let mut bench = Bench::new();
    bench.acquire("a", claim("ann", "", Mode::Shared), 0);
    let image = bench.locks.image().clone();
    bench.acquire("a", claim("bob", "", Mode::Shared), 0);
    assert_eq!((Locks::from(image).leases().count(), bench.locks.leases().count()), (1, 2));
}
