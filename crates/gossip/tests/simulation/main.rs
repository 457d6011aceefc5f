//! Whole clusters on a seeded in-memory network.
//!
//! `GOSSIP_SEEDS=N` runs N seeds of every scenario, and `GOSSIP_SEED=S` replays one.

mod faults;
mod network;
mod scale;
mod spreading;

use std::panic::{RefUnwindSafe, catch_unwind};

fn seeds(default_count: u64) -> std::ops::Range<u64> {
    let setting = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    match setting("GOSSIP_SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..setting("GOSSIP_SEEDS").unwrap_or(default_count),
    }
}

fn with_seed<T>(seed: u64, scenario: impl Fn(u64) -> T + RefUnwindSafe) -> T {
    catch_unwind(|| scenario(seed)).unwrap_or_else(|_| panic!("replay with GOSSIP_SEED={seed}"))
}

/// Runs `scenario` on settled clusters of each size.
fn on_clusters(sizes: &[usize], scenario: impl Fn(&mut network::Network) + RefUnwindSafe) {
    for seed in seeds(2) {
        for &size in sizes {
            with_seed(seed, |seed| scenario(&mut network::Network::settled(size, seed)));
        }
    }
}
