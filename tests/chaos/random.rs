//! Seeded runs of faults under client load.

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use fastrand::Rng;

use crate::clients::{Clients, assert_linearizable};
use crate::faults::{FAULTS, Fault, inflict};
use crate::lab::Lab;
use crate::setting;

/// Shards, and replicas in each.
const LAYOUTS: [(usize, usize); 2] = [(3, 1), (1, 2)];

/// Small limits bring full syncs and log compactions into a short run.
const SETTINGS: [&[&str]; 3] = [
    &[],
    &["--repl-backlog-size", "16kb"],
    &["--repl-backlog-size", "16kb", "--auto-aof-rewrite-min-size", "8kb"],
];

/// Each seed deals one fault of every kind between a cluster of each layout.
#[test]
fn no_fault_breaks_linearizability() {
    let (mut left, mut seed) = (setting("CHAOS_FAULTS") as usize, setting("CHAOS_SEED"));
    let mut counts = BTreeMap::<_, usize>::new();
    while left > 0 {
        println!("seed {seed}");
        let (mut rng, mut deck) = (Rng::with_seed(seed), FAULTS.to_vec());
        rng.shuffle(&mut deck);
        deck.truncate(left);
        thread::scope(|scope| {
            for (layout, hand) in LAYOUTS.into_iter().zip(deck.chunks(FAULTS.len().div_ceil(2))) {
                let rng = rng.fork();
                let thread = thread::Builder::new().name(format!("seed {seed}, layout {layout:?}"));
                thread.spawn_scoped(scope, move || endure(layout, hand, rng)).unwrap();
            }
        });
        deck.iter().for_each(|&(name, _)| *counts.entry(name).or_default() += 1);
        (left, seed) = (left - deck.len(), seed + 1);
    }
    counts.iter().for_each(|(name, count)| println!("{count:5}  {name}"));
}

fn endure((shards, replicas): (usize, usize), faults: &[Fault], mut rng: Rng) {
    let settings = rng.choice(SETTINGS).unwrap();
    let mut lab = Lab::start(shards, replicas, settings);
    let clients = Clients::start(&lab.nodes, shards, &mut rng);
    for &fault in faults {
        thread::sleep(Duration::from_millis(rng.u64(200..500)));
        // The fault must be the only one: losing a disk is safe only beside an in-sync replica.
        lab.wait_until_in_sync();
        inflict(&mut lab, fault, &mut rng, clients.now());
        lab.wait_until_in_sync();
        clients.read_every_key();
        clients.while_paused(|| lab.assert_replicas_equal_masters());
    }
    let history = clients.finish();
    assert_linearizable(&history);
    let open = history.iter().filter(|call| call.answered.is_none()).count();
    let answered = history.len() - open;
    assert!(answered > faults.len() * 10, "only {answered} calls were answered");
    println!(
        "{shards} x (1 + {replicas}) {settings:?}: {answered} calls and {open} open writes are linearizable"
    );
}
