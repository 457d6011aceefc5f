//! One libFuzzer program for all targets; `MORTISE_FUZZ` names one. Run it with `scripts/fuzz.sh`.
//!
//! An input fails if it panics, takes too long, breaks its target's own check, or allocates far
//! more than its size can justify.
#![no_main]

mod commands;
mod glob;
mod log;
mod lua;
mod mutation;
mod rdb;
mod resp;

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs};

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use mortise_node::fuzzing;

use crate::mutation::Mutation;

struct Target {
    name: &'static str,
    run: fn(&[u8]),
    seeds: fn() -> Vec<Vec<u8>>,
    /// Used as often as libFuzzer's own mutations.
    mutation: Mutation,
    /// The most that one input may have allocated at once.
    allowed_megabytes: u64,
}

const BUS: Target = Target {
    name: "bus",
    run: fuzzing::receive_frames,
    seeds: fuzzing::sample_frames,
    mutation: mutation::binary,
    allowed_megabytes: 16,
};

const TARGETS: [Target; 7] =
    [BUS, commands::TARGET, glob::TARGET, log::TARGET, lua::TARGET, rdb::TARGET, resp::TARGET];

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let name = env::var("MORTISE_FUZZ").expect("MORTISE_FUZZ names a target");
    TARGETS.into_iter().find(|target| target.name == name).expect("there is such a target")
});

/// Making the seeds also makes whatever the target keeps between inputs.
fn write_seeds() {
    let seeds = (TARGET.seeds)();
    let Some(corpus) = env::var_os("MORTISE_CORPUS") else { return };
    for (number, seed) in seeds.iter().enumerate() {
        fs::write(Path::new(&corpus).join(format!("seed-{number}")), seed).unwrap();
    }
}

fuzz_target!(init: write_seeds(), |input: &[u8]| {
    // libFuzzer's own limit sees only a sanitizer's allocator.
    let megabytes = fuzzing::peak_bytes(|| (TARGET.run)(input)) >> 20;
    assert!(megabytes < TARGET.allowed_megabytes, "{} bytes took {megabytes} MB", input.len());
});

fuzz_mutator!(|buffer: &mut [u8], size: usize, most: usize, seed: u32| {
    let mut rng = fastrand::Rng::with_seed(seed.into());
    if size == 0 || rng.bool() {
        return fuzzer_mutate(buffer, size, most);
    }
    let mut input = buffer[..size].to_vec();
    (TARGET.mutation)(&mut input, &mut rng);
    input.truncate(most);
    buffer[..input.len()].copy_from_slice(&input);
    input.len()
});
