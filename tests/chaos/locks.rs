//! Contended locks under faults, and proof that their checks can fail.

mod counter;
mod faults;
mod history;
mod holders;

use std::collections::HashSet;
use std::time::Duration;

use fastrand::Rng;
use mortise_chaos::Verdict;

use crate::lab::Lab;
use crate::setting;
use crate::support::*;
use history::{Call, Mode, Request, check};
use holders::{Holders, MUTEX, Record, Tenure};

#[test]
fn no_fault_breaks_a_lock() {
    let (mut left, mut seed) = (setting("CHAOS_FAULTS") as usize, setting("CHAOS_SEED"));
    while left > 0 {
        println!("seed {seed}");
        let mut rng = Rng::with_seed(seed);
        let mut lab = Lab::start(3, 1, &[]);
        let mut holders = Holders::start(&lab.nodes, &mut rng);
        holders.wait_for_progress();
        for fault in faults::deck(&mut rng).into_iter().take(left) {
            fault.inflict(&mut lab, &mut rng, holders.now(), || holders.wait_for_progress());
            lab.wait_until_in_sync();
            holders.wait_for_progress();
            // The next fault must be the only one.
            lab.wait_until_in_sync();
            left -= 1;
        }
        judge(holders.finish());
        for (lock, counter) in &holders.counters {
            let counter::Tally { fenced, unfenced, .. } = counter.tally();
            assert_eq!(fenced.lost(), 0, "updates were lost under {lock}");
            let (kept, refused) = (fenced.updates, unfenced.updates - fenced.updates);
            let lost = unfenced.lost();
            println!("{lock}: {kept} updates kept, {refused} refused; unfenced, {lost} were lost");
        }
        seed += 1;
    }
}

fn judge(Record { calls, mut tenures, surprises }: Record) {
    assert!(surprises.is_empty(), "unexpected replies: {surprises:?}");
    let verdict = check(&calls, PATIENCE);
    if let Verdict::Violated { key } | Verdict::Undecided { key } = &verdict {
        calls.iter().filter(|call| call.lock == key).for_each(|call| println!("{call:.4?}"));
        panic!("{verdict:?}");
    }
    assert_tokens_rise_across_locks(&calls);
    tenures.sort_by_key(|tenure| tenure.token);
    for [earlier, later] in tenures.array_windows::<2>() {
        let Tenure { token, from, .. } = *later;
        assert!(earlier.token < token && earlier.until <= from, "{earlier:?} meets {later:?}");
    }
    let open = calls.iter().filter(|call| call.answered.is_none()).count();
    println!("{} calls, {open} of them unanswered, are linearizable", calls.len());
    println!("{} guards held their lock one at a time", tenures.len());
}

/// Only an owner's first request counts, since a later one may be told of an earlier grant.
fn assert_tokens_rise_across_locks(calls: &[Call]) {
    let mut owners = HashSet::new();
    let first_requests = calls.iter().filter(|call| owners.insert(call.owner));
    let mut grants: Vec<_> = first_requests
        .filter(|call| matches!(call.request, Request::Acquire(..)))
        .filter_map(|call| call.answered.map(|(at, token)| (token, call.sent_at, at)))
        .filter(|&(token, ..)| token > 0)
        .collect();
    grants.sort();
    let (mut last_token, mut last_sent_at) = (0, Duration::ZERO);
    for (token, sent_at, answered_at) in grants {
        assert!(last_token < token, "{token} was granted twice");
        assert!(last_sent_at <= answered_at, "{token} was granted before a lower token");
        (last_token, last_sent_at) = (token, last_sent_at.max(sent_at));
    }
}

#[test]
fn without_the_token_check_a_paused_holder_loses_updates() {
    let node = [Node::start(&[])];
    let mut holders = Holders::start(&node, &mut Rng::with_seed(1));
    let tallies = || holders.counters.iter().map(|(_, counter)| counter.tally());
    wait_until("an update is lost", || tallies().any(|tally| tally.unfenced.lost() > 0));
    assert!(tallies().all(|tally| tally.fenced.lost() == 0));
    judge(holders.finish());
}

#[test]
fn a_grant_that_vanishes_is_caught() {
    let node = [Node::start(&[])];
    let mut holders = Holders::start(&node, &mut Rng::with_seed(1));
    // The history has a grant for ten minutes, but not the command that ends it.
    let sent_at = holders.now();
    let token = node[0].run(&format!("LOCK.ACQUIRE {MUTEX} 0 600000 WAIT 50000")).integer();
    let (answered, lease) = (Some((holders.now(), token as u64)), Duration::from_secs(600));
    let request = Request::Acquire(Mode::Exclusive, 0);
    let grant = Call { lock: MUTEX, owner: 0, lease, request, sent_at, answered };
    assert_eq!(node[0].run(&format!("LOCK.BREAK {MUTEX} {token}")), Value::Integer(1));
    // Twice, since the first update may be from a holder that had paused.
    (0..2).for_each(|_| holders.wait_for_progress());

    let mut calls = holders.finish().calls;
    calls.push(grant);
    assert_eq!(check(&calls, PATIENCE), Verdict::Violated { key: MUTEX.into() });
}

#[test]
fn waiters_are_not_stranded_on_a_node_that_is_cut_off() {
    let lab = Lab::start(3, 0, &[]);
    let leader = lab.raft_leader();
    let (connected, stranded) = (&lab.nodes[leader], (leader + 1) % 3);
    // A stall can cause an election, and with it an error.
    let insist = |line: &str| {
        wait_for(line, || Some(connected.run(line)).filter(|it| !matches!(it, Value::Error(_))))
    };
    let token = insist("LOCK.ACQUIRE job first 600000").integer();

    let mut bare = lab.nodes[stranded].connect();
    bare.send(&["LOCK.ACQUIRE", "job", "bare", "1000", "WAIT", "86400000"]);
    let locks = mortise_client::Locks::new([lab.nodes[stranded].address().into()]);
    let request = mortise_client::Request::new("job").wait(Duration::MAX);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let guarded = runtime.spawn(async move { locks.acquire(&request).await });
    wait_until("both wait", || insist("LOCK.INFO job").items().last().unwrap().items().len() == 2);

    lab.network.isolate(&[stranded]);
    assert!(bare.reply().error().starts_with("UNKNOWN "));
    insist(&format!("LOCK.RELEASE job first {token}")).integer();
    wait_until("the guard is granted elsewhere", || guarded.is_finished());
    assert!(runtime.block_on(guarded).unwrap().unwrap().is_some());
}
