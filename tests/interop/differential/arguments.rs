//! Random arguments of each kind, drawn towards the edges.

use fastrand::Rng;
use mortise_persistence::rdb;
use mortise_store::Entry;

use super::families::FAMILIES;

/// An instant that no relative expiry reaches, so any later one was given as an absolute time.
pub const ABSOLUTE_FROM_MS: i64 = 7_000_000_000_000;

/// Never a number by any reading, so it cannot become a cursor, or an expiry that lapses in the test.
const JUNK: &[&str] = &[" ", "x", "-", "1x", "1 ", "nope", "a\r\nb", "{", "é", "%s"];

const EDGE_INTEGERS: &[&str] = &[
    "",
    " 1",
    "0",
    "-1",
    "-0",
    "+1",
    "007",
    "1.0",
    "1e3",
    "0x10",
    "2147483648",
    "-2147483649",
    "9223372036854775806",
    "9223372036854775807",
    "9223372036854775808",
    "-9223372036854775807",
    "-9223372036854775808",
    "-9223372036854775809",
    "18446744073709551616",
];

const EDGE_FLOATS: &[&str] = &[
    "",
    " 1",
    "0.1",
    "0.2",
    "-0.0",
    ".5",
    "5.",
    "+1.5",
    "1E2",
    "1e-17",
    "5e-18",
    "1e+",
    "1e4932",
    "-1e4932",
    "1.2e4932",
    "1e-4940",
    "1e-5000",
    "0e999999",
    "0x1.8p1",
    "0X.1",
    "0x1p-18",
    "0x",
    "inf",
    "-Infinity",
    "nan",
    ".",
    "1.2.3",
    "1,5",
];

/// Expiries that are refused or have passed, in any unit.
const SPENT_TIMES: &[&str] =
    &["0", "-1", "-100", "-9223372036854775808", "-9223372036854776", "1.5"];

/// The word that `<kind>` stands for in a template.
pub fn argument(kind: &str, rng: &mut Rng) -> Vec<u8> {
    let edge = rng.u8(..6) == 0;
    match kind {
        "key" => key(rng),
        _ if kind.ends_with("-key") && rng.u8(..16) == 0 => key(rng),
        _ if kind.ends_with("-key") => typed_key(kind.trim_end_matches("-key"), rng),
        "value" => value(rng),
        "element" => element(rng),
        "short" => format!("e{}", spread(rng)).into(),
        "number" => (spread(rng) - 3).to_string().into(),
        "payload" => {
            let mut payload = rdb::dump(&Entry::string(b"", &value(rng), None));
            if edge {
                *rng.choice(&mut payload).unwrap() ^= 1;
            }
            payload
        }
        // As a duration it is far off, and as an instant long past.
        "ttl" => rng.i64(1_000_000_000..1_000_000_000_000).to_string().into(),
        "junk" => one_of(JUNK, rng),
        "pattern" => {
            [&b"{t}"[..rng.usize(..2) * 3], &letters(b"ab***??[]^-\\\xff", 6, rng)].concat()
        }
        "integer" | "index" if edge => one_of(EDGE_INTEGERS, rng),
        "integer" => (rng.i64(..) >> rng.u8(..64)).to_string().into(),
        "index" => (rng.i64(-300..300) >> rng.u8(..7)).to_string().into(),
        "offset" if edge => one_of(&["-1", "536870912", "9223372036854775807", "1.5"], rng),
        "offset" => length(rng).to_string().into(),
        "float" if edge => one_of(EDGE_FLOATS, rng),
        "float" => float(rng).into(),
        "seconds" | "milliseconds" | "unix-seconds" | "unix-milliseconds" if edge => {
            one_of(SPENT_TIMES, rng)
        }
        "seconds" | "milliseconds" | "unix-seconds" if rng.u8(..20) == 0 => {
            i64::MAX.to_string().into()
        }
        // Far apart and far off: neither GT nor LT nor a lapse may hang on when a command ran.
        "seconds" => rng.i64(1_000_000..3_000_000_000).to_string().into(),
        "milliseconds" => rng.i64(1_000_000_000..3_000_000_000_000).to_string().into(),
        "unix-seconds" | "unix-milliseconds" if rng.u8(..10) == 0 => b"1000".into(),
        "unix-seconds" => (ABSOLUTE_FROM_MS / 1000 + rng.i64(0..3)).to_string().into(),
        "unix-milliseconds" => (ABSOLUTE_FROM_MS + rng.i64(0..9) * 250).to_string().into(),
        _ => (FAMILIES.iter().find_map(|family| (family.arguments)(kind, rng)))
            .unwrap_or_else(|| panic!("no argument of kind {kind}")),
    }
}

pub fn one_of(words: &[&str], rng: &mut Rng) -> Vec<u8> {
    rng.choice(words).unwrap().as_bytes().into()
}

fn letters(alphabet: &[u8], most: usize, rng: &mut Rng) -> Vec<u8> {
    (0..rng.usize(..=most)).map(|_| *rng.choice(alphabet).unwrap()).collect()
}

/// Few enough that commands meet, and mostly in one slot.
fn key(rng: &mut Rng) -> Vec<u8> {
    match rng.u8(..20) {
        0 => one_of(&["", "t", "a", "{}t", "a{t}{u}", "{u}a", "{{t}}"], rng),
        1 => [&b"{t}"[..], &letters(b"\0\r\n\xff]", 2, rng)].concat(),
        2 => [&b"{t}"[..], &vec![b'k'; *rng.choice(&[251, 252, 253, 65_533]).unwrap()]].concat(),
        3..8 => typed_key(rng.choice(["list", "hash", "set", "zset", "stream"]).unwrap(), rng),
        _ => [&b"{t}"[..], &letters(b"ab", 3, rng)].concat(),
    }
}

fn typed_key(name: &str, rng: &mut Rng) -> Vec<u8> {
    format!("{{t}}{name}{}", rng.u8(..6)).into()
}

/// Low numbers are so likely that commands meet, and there are enough to make a value large.
fn spread(rng: &mut Rng) -> i32 {
    rng.i32(0..2048) >> rng.u8(..10)
}

/// A member, field or item. Long ones recur too, and lie around the sizes that stay packed.
fn element(rng: &mut Rng) -> Vec<u8> {
    match rng.u8(..100) {
        0 => value(rng),
        1 => vec![b'w'; *rng.choice(&[127, 128, 255, 256, 4095, 4096, 8200]).unwrap()],
        2..5 => vec![b'w'; rng.usize(62..67)],
        5..10 => one_of(EDGE_INTEGERS, rng),
        10..35 => argument("number", rng),
        _ => argument("short", rng),
    }
}

/// Often next to a size at which a value is stored differently.
fn length(rng: &mut Rng) -> usize {
    match rng.u8(..40) {
        0 => rng.usize(65_530..65_542),
        1 => rng.usize(..5000),
        2..8 => rng.usize(250..260),
        _ => rng.usize(..70),
    }
}

fn value(rng: &mut Rng) -> Vec<u8> {
    match rng.u8(..8) {
        0..3 => argument("integer", rng),
        3 => argument("float", rng),
        _ => {
            let mut value = vec![0; length(rng)];
            rng.fill(&mut value);
            value.iter().map(|byte| b"abc\0\r\n\xff "[usize::from(byte % 8)]).collect()
        }
    }
}

fn float(rng: &mut Rng) -> String {
    let mut digits = || (rng.u128(..) >> rng.u8(50..128)).to_string();
    let number = format!("{}.{}", digits(), digits());
    let sign = if rng.bool() { "-" } else { "" };
    match rng.u8(..4) {
        0 => format!("{sign}{number}e{}", rng.i32(-5000..5000) >> rng.u8(..10)),
        1 => format!("{sign}{}.{}", rng.u8(..), rng.u8(..100)),
        _ => format!("{sign}{number}"),
    }
}
