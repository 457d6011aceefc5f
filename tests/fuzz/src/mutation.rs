//! Changes that libFuzzer is slow to find: extreme numbers, and whole words.

use fastrand::Rng;

/// The input is not empty.
pub type Mutation = fn(&mut Vec<u8>, &mut Rng);

fn extreme(rng: &mut Rng) -> u64 {
    let edge = rng.choice([0, 1 << 7, 1 << 16, 1 << 31, 1 << 32, 1 << 48, 1 << 62, 1 << 63]);
    u64::wrapping_add_signed(edge.unwrap(), rng.i64(-2..=1))
}

/// Writes an extreme number as one of our formats would.
pub fn binary(input: &mut Vec<u8>, rng: &mut Rng) {
    let (number, at) = (extreme(rng), rng.usize(..input.len()));
    let (replaced, bytes) = match rng.u8(..5) {
        0 => (4, number.to_le_bytes()[..4].to_vec()),
        1 => (8, number.to_le_bytes().to_vec()),
        2 => (8, number.to_be_bytes().to_vec()),
        // A length in an RDB file, and an integer in bincode.
        3 => (1, [&[0x81][..], &number.to_be_bytes()].concat()),
        _ => (1, [&[0xfd][..], &number.to_le_bytes()].concat()),
    };
    input.splice(at..input.len().min(at + replaced), bytes);
}

/// Replaces a word with an extreme one or with another word, or repeats a piece.
pub fn text(input: &mut Vec<u8>, rng: &mut Rng) {
    const ODD_WORDS: [&str; 12] =
        ["\"\"", "inf", "-inf", "nan", "1e308", "-1e308", "1e-320", "(0", "+", "-", "*", "$"];
    let word = |rng: &mut Rng| {
        let (at, is_gap) = (rng.usize(..input.len()), |byte: &u8| b" \r\n$*\xff".contains(byte));
        let start = input[..at].iter().rposition(is_gap).map_or(0, |gap| gap + 1);
        start..input[at..].iter().position(is_gap).map_or(input.len(), |gap| at + gap)
    };
    let (place, other) = (word(rng), word(rng));
    let replacement = match rng.u8(..8) {
        0 => extreme(rng).to_string().into(),
        1 | 2 => extreme(rng).cast_signed().to_string().into(),
        3 => format!("{}-{}", extreme(rng), extreme(rng)).into(),
        4 => rng.choice(ODD_WORDS).unwrap().into(),
        5 => input[place.start..input.len().min(place.end + 1)].repeat(rng.usize(2..200)),
        _ => input[other].to_vec(),
    };
    input.splice(place, replacement);
}
