//! Random commands get the same replies from Mortise and from Valkey.
//!
//! `MORTISE_SEED` repeats a failed run, or tries another. `MORTISE_COMMANDS` sets its length.

mod arguments;
mod comparison;
mod families;
mod generator;
mod pair;
mod table;

use std::env;

use fastrand::Rng;

use comparison::Comparison;
use generator::Request;
use pair::Pair;

use crate::support::{Reply, Value};

/// The datasets are compared whole after this many commands.
const ROUND_COMMANDS: u64 = 2000;

fn setting(variable: &str, default: u64) -> u64 {
    env::var(variable).map_or(default, |text| text.parse().expect(variable))
}

#[test]
fn random_commands_get_the_same_replies_and_leave_the_same_data() {
    let seed = setting("MORTISE_SEED", 1);
    let (mut rng, mut pair) = (Rng::with_seed(seed), Pair::start(format!("MORTISE_SEED={seed}")));
    let generators: Vec<_> = families::generators().flat_map(|one| vec![one; one.weight]).collect();
    let pipelined: Vec<_> = generators.iter().copied().filter(|one| one.pipelined).collect();
    for round in 0..setting("MORTISE_COMMANDS", 60_000).div_ceil(ROUND_COMMANDS) {
        let protocol = if round % 2 == 0 { "2" } else { "3" };
        pair.exchange(&[Request::new(&["HELLO", protocol], Comparison::Hello)]);
        let mut left = ROUND_COMMANDS;
        while left > 0 {
            let depth = if rng.u8(..8) == 0 { rng.u64(2..100).min(left) } else { 1 };
            let choices = if depth > 1 { &pipelined } else { &generators };
            let request = |_| rng.choice(choices).unwrap().request(&mut rng);
            pair.exchange(&(0..depth).map(request).collect::<Vec<_>>());
            left -= depth;
        }
        compare_data(&mut pair);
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
        pair.exchange(&[families::read_whole(&replies[0].text(), key)]);
    }
}
