//! Random commands get the same replies from Mortise and from Valkey.
//!
//! `MORTISE_SEED` repeats a failed run, or tries another. `MORTISE_COMMANDS` sets its length.
//! `MORTISE_FAMILIES=list,sort` runs only those, and `MORTISE_PEER=redis` compares with Redis.

pub mod arguments;
pub mod comparison;
mod copies;
mod events;
mod families;
pub mod family;
pub mod generator;
pub mod pair;
mod table;

use std::env;

use fastrand::Rng;

use comparison::Comparison;
use families::{BACKGROUND, FAMILIES};
use family::Family;
use generator::{Generator, Request};
use pair::Pair;

use crate::peers::Peer;
use crate::support::{Reply, Value};

/// The datasets are compared whole after this many commands.
const ROUND_COMMANDS: usize = 1000;

fn setting(variable: &str, default: usize) -> usize {
    env::var(variable).map_or(default, |text| text.parse().expect(variable))
}

fn chosen_families() -> Vec<&'static Family> {
    let Ok(names) = env::var("MORTISE_FAMILIES") else { return FAMILIES.iter().collect() };
    let named = |name| FAMILIES.iter().find(|family| family.name == name).expect(name);
    names.split(',').map(named).collect()
}

fn chosen_peer() -> Peer {
    match env::var("MORTISE_PEER").as_deref() {
        Ok("redis") => Peer::Redis,
        Ok("valkey") | Err(_) => Peer::Valkey,
        Ok(other) => panic!("MORTISE_PEER is redis or valkey, not {other}"),
    }
}

#[test]
fn random_commands_get_the_same_replies_and_leave_the_same_data() {
    let seed = setting("MORTISE_SEED", 1);
    let mut pair = Pair::start(chosen_peer(), format!("MORTISE_SEED={seed}"));
    let (mut rng, families) = (Rng::with_seed(seed as u64), chosen_families());
    // A family goes deep when it runs alone, and meets the others' values in between.
    let mixes = families.iter().flat_map(|&one| [vec![one], families.clone()]).cycle();
    let rounds = mixes.flat_map(|mix| [("2", mix.clone()), ("3", mix)]);
    let enough_for_all = 4 * ROUND_COMMANDS * FAMILIES.len();
    for (protocol, mix) in
        rounds.take(setting("MORTISE_COMMANDS", enough_for_all).div_ceil(ROUND_COMMANDS))
    {
        pair.exchange(&[Request::new(&["HELLO", protocol], Comparison::Hello)]);
        let generators = mix.into_iter().chain([&BACKGROUND]).flat_map(|family| family.generators);
        let weighted: Vec<_> = generators.flat_map(|one| vec![one; one.weight]).collect();
        run_round(&mut pair, &weighted, &mut rng);
        compare_data(&mut pair);
    }
}

fn run_round(pair: &mut Pair, generators: &[&Generator], rng: &mut Rng) {
    let pipelined: Vec<_> = generators.iter().copied().filter(|one| one.pipelined).collect();
    let mut left = ROUND_COMMANDS;
    while left > 0 {
        let depth = if rng.u8(..8) == 0 { rng.usize(2..100).min(left) } else { 1 };
        let choices = if depth > 1 { &pipelined } else { generators };
        let picked: Vec<_> = (0..depth).map(|_| rng.choice(choices).unwrap()).collect();
        match picked[0].scenario {
            Some(scenario) => scenario(pair, rng),
            None => {
                pair.exchange(&picked.iter().flat_map(|one| one.requests(rng)).collect::<Vec<_>>());
            }
        }
        left -= depth;
    }
}

fn compare_data(pair: &mut Pair) {
    let listing = pair.exchange(&[Request::new(&["KEYS", "*"], Comparison::Unordered)]);
    for key in listing[0].items() {
        let Value::Bulk(key) = key else { panic!("{key:?} is no key") };
        let about =
            |command: &str, comparison| Request::new(&[command.as_bytes(), key], comparison);
        let replies = pair.exchange(&[
            about("TYPE", Comparison::Exact),
            about("PEXPIRETIME", Comparison::Instant { unit_ms: 1 }),
        ]);
        let kind = replies[0].text();
        let reads: Vec<_> = FAMILIES.iter().flat_map(|family| family.read(&kind, key)).collect();
        assert!(!reads.is_empty(), "no family reads a {kind}");
        pair.exchange(&reads);
    }
}
