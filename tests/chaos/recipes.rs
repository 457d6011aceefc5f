//! The locks that applications build from ordinary commands, under faults.

mod caller;
mod mutexes;
mod sale;

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use fastrand::Rng;

use crate::faults::{FAULTS, inflict};
use crate::lab::Lab;
use crate::setting;
use crate::support::*;
use caller::Caller;
use mutexes::{Mutex, Recipe};
use sale::Sale;

/// A patient client stays with a master that is being replaced, while the hasty find its successor.
const TIMEOUTS_MS: [u64; 3] = [10_000, 700, 300];

/// Runs `scenario` while clients contend for each of `mutexes` and sell in each of `sales`.
fn under_load(
    mut lab: Lab,
    mutexes: &[Mutex],
    sales: &[Sale],
    rng: &mut Rng,
    scenario: impl FnOnce(&mut Lab, &mut Rng),
) -> Lab {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, SeqCst);
        }
    }
    let stopping = &AtomicBool::new(false);
    thread::scope(|scope| {
        let _stop = Stop(stopping);
        let turns = move || std::iter::repeat(()).take_while(|()| !stopping.load(SeqCst));
        for timeout_ms in TIMEOUTS_MS {
            for mutex in mutexes {
                let mut caller = Caller::new(&lab.nodes, timeout_ms, rng.fork());
                scope.spawn(move || turns().for_each(|()| mutex.take_turn(&mut caller)));
            }
            for sale in sales {
                let mut caller = Caller::new(&lab.nodes, timeout_ms, rng.fork());
                scope.spawn(move || turns().for_each(|()| sale.sell_one(&mut caller)));
            }
        }
        scenario(&mut lab, rng);
    });
    lab
}

fn mutexes_in(shards: usize) -> Vec<Mutex> {
    let of_shard = |shard| {
        [Recipe::SetNx, Recipe::Reentrant]
            .map(|recipe| Mutex::new(recipe, &shard_tag(shard, shards)))
    };
    (0..shards).flat_map(of_shard).collect()
}

#[test]
fn no_fault_grants_a_lock_twice_or_oversells() {
    const SHARDS: usize = 3;
    let (mut left, mut seed) = (setting("CHAOS_FAULTS") as usize, setting("CHAOS_SEED"));
    while left > 0 {
        println!("seed {seed}");
        let (mut rng, mut deck) = (Rng::with_seed(seed), FAULTS.to_vec());
        rng.shuffle(&mut deck);
        deck.truncate(left);
        let mutexes = mutexes_in(SHARDS);
        let sales: Vec<_> =
            (0..SHARDS).map(|shard| Sale::new(&shard_tag(shard, SHARDS), true)).collect();
        let progress = || {
            mutexes
                .iter()
                .map(Mutex::grants)
                .chain(sales.iter().map(Sale::sold))
                .collect::<Vec<_>>()
        };
        let wait_for_progress = || {
            let before = progress();
            wait_until("every lock is taken again", || {
                progress().iter().zip(&before).all(|(now, before)| now > before)
            });
        };
        let began = std::time::Instant::now();
        let lab = under_load(Lab::start(SHARDS, 1, &[]), &mutexes, &sales, &mut rng, |lab, rng| {
            wait_for_progress();
            for &fault in &deck {
                inflict(lab, fault, rng, began.elapsed());
                lab.wait_until_in_sync();
                wait_for_progress();
                lab.wait_until_in_sync();
            }
        });
        for mutex in &mutexes {
            assert_eq!(mutex.double_grant(), None);
            println!("{}: {} grants, one at a time", mutex.key, mutex.grants());
        }
        assert!(mutexes.iter().any(|mutex| mutex.wake_ups() > 0), "no release was heard");
        let mut auditor = Caller::new(&lab.nodes, TIMEOUTS_MS[0], rng.fork());
        for sale in &sales {
            assert_eq!(sale.audit(&mut auditor), Ok(()));
            println!("{} sold, {} refused by the fence", sale.sold(), sale.refused());
        }
        lab.assert_replicas_equal_masters();
        (left, seed) = (left - deck.len(), seed + 1);
    }
}

#[test]
fn a_lock_that_vanishes_is_caught_being_granted_twice() {
    let mutexes = mutexes_in(1);
    under_load(Lab::start(1, 0, &[]), &mutexes, &[], &mut Rng::with_seed(1), |lab, _| {
        for mutex in &mutexes {
            wait_until("two clients hold the lock", || {
                lab.nodes[0].run(&format!("DEL {}", mutex.key));
                mutex.double_grant().is_some()
            });
        }
    });
}

#[test]
fn without_the_fence_a_paused_seller_oversells() {
    let sales = [Sale::new("{unfenced}", false), Sale::new("{fenced}", true)];
    under_load(Lab::start(1, 0, &[]), &[], &sales, &mut Rng::with_seed(1), |lab, rng| {
        let mut auditor = Caller::new(&lab.nodes, TIMEOUTS_MS[0], rng.fork());
        wait_until("stock is oversold", || sales[0].audit(&mut auditor).is_err());
        wait_until("a seller is refused", || sales[1].refused() > 0);
        assert_eq!(sales[1].audit(&mut auditor), Ok(()));
    });
}
