//! The longest common subsequence of two strings.

use mortise_resp::{Args, Replies};

use crate::args::{integer, keyword};
use crate::call::SlotCall;
use crate::error::Outcome;
use crate::{Error, types};

/// What Redis's table takes for each pair of positions. We keep its limit, and need far less.
const REDIS_CELL_BYTES: usize = 4;

#[derive(Default)]
struct Options {
    len: bool,
    indexes: bool,
    min_run_len: i64,
    with_run_len: bool,
}

impl Options {
    fn parse<'a>(mut words: impl Iterator<Item = &'a [u8]>) -> Result<Self, Error> {
        let mut options = Self::default();
        while let Some(word) = words.next() {
            match &*keyword(word) {
                b"LEN" => options.len = true,
                b"IDX" => options.indexes = true,
                b"WITHMATCHLEN" => options.with_run_len = true,
                b"MINMATCHLEN" => {
                    options.min_run_len = integer(words.next().ok_or(Error::SYNTAX)?)?
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        if options.len && options.indexes {
            const BOTH: &str = "ERR If you want both the length and indexes, please just use IDX.";
            return Err(Error::fixed(BOTH));
        }
        Ok(options)
    }
}

/// Bytes of the subsequence that are adjacent in both strings.
struct Run {
    starts: [usize; 2],
    len: usize,
}

pub fn lcs(call: &mut SlotCall, args: Args) -> Outcome {
    let string = |entry| {
        let wrong_type = Error::fixed("ERR The specified keys must contain string values");
        types::string(entry).map(Option::unwrap_or_default).map_err(|_| wrong_type)
    };
    // The slot lends one entry at a time. A copy of a large string shares its bytes.
    let first_entry = call.db.read(&args[1]).map(|entry| entry.copy_as(b"", None));
    let (first, second) = (string(first_entry.as_ref())?, string(call.db.read(&args[2]))?);
    let options = Options::parse(args.from(3))?;
    if (first.len() + 1).saturating_mul(second.len() + 1)
        > call.limits.bulk_bytes() / REDIS_CELL_BYTES
    {
        return Err(Error::fixed(
            "ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len",
        ));
    }
    let runs = common_runs(first, second);
    let bytes: Vec<u8> =
        runs.iter().rev().flat_map(|run| &first[run.starts[0]..][..run.len]).copied().collect();
    if options.indexes {
        call.out.map(2);
        call.out.bulk(b"matches");
        reply_runs(call.out, runs, &options);
        call.out.bulk(b"len");
    }
    if options.indexes || options.len {
        call.out.integer(bytes.len() as i64);
    } else {
        call.out.bulk(&bytes);
    }
    Ok(())
}

fn reply_runs(out: &mut Replies, mut runs: Vec<Run>, options: &Options) {
    runs.retain(|run| run.len as i64 >= options.min_run_len);
    out.array(runs.len());
    for Run { starts, len } in runs {
        out.array(2 + usize::from(options.with_run_len));
        for start in starts {
            out.array(2);
            out.integer(start as i64);
            out.integer((start + len - 1) as i64);
        }
        if options.with_run_len {
            out.integer(len as i64);
        }
    }
}

/// The runs from last to first. Among subsequences of equal length it picks the one that Redis does.
fn common_runs(first: &[u8], second: &[u8]) -> Vec<Run> {
    let words = second.len().div_ceil(64);
    let unneeded = unneeded_bits(first, second, words);
    let (mut runs, mut row, mut column) = (Vec::<Run>::new(), first.len(), second.len());
    while let (Some(i), Some(j)) = (row.checked_sub(1), column.checked_sub(1)) {
        if first[i] == second[j] {
            let earlier = runs.pop_if(|run| run.starts == [row, column]).map_or(0, |run| run.len);
            runs.push(Run { starts: [i, j], len: earlier + 1 });
            (row, column) = (i, j);
        } else if unneeded[row * words + j / 64] >> (j % 64) & 1 == 1 {
            column = j;
        } else {
            row = i;
        }
    }
    runs
}

/// The usual table of lengths, as one bit a cell: bit `j` of row `i` is set if `first[..i]` has as
/// much in common with `second[..j]` as with `second[..=j]`. One addition fills 64 cells.
fn unneeded_bits(first: &[u8], second: &[u8], words: usize) -> Vec<u64> {
    let mut places_of: [Option<Vec<u64>>; 256] = [const { None }; 256];
    let mut table = Vec::with_capacity((first.len() + 1) * words);
    table.resize(words, u64::MAX);
    for &byte in first {
        let places = places_of[usize::from(byte)].get_or_insert_with(|| {
            let word =
                |chunk: &[u8]| chunk.iter().rfold(0, |bits, &b| bits << 1 | u64::from(b == byte));
            second.chunks(64).map(word).collect()
        });
        let mut carry = false;
        for &matching in places.iter() {
            let above = table[table.len() - words];
            let (sum, overflow) = above.carrying_add(above & matching, carry);
            table.push(sum | above & !matching);
            carry = overflow;
        }
    }
    table
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_runs_are_common_and_as_long_as_the_plain_table_says() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let [first, second]: [Vec<u8>; 2] =
                std::array::from_fn(|_| (0..rng.usize(..200)).map(|_| rng.u8(..4)).collect());
            let mut lengths = vec![0; second.len() + 1];
            for byte in &first {
                let above = lengths.clone();
                for (j, other) in second.iter().enumerate() {
                    lengths[j + 1] =
                        if byte == other { above[j] + 1 } else { lengths[j].max(above[j + 1]) };
                }
            }
            let runs = common_runs(&first, &second);
            assert_eq!(runs.iter().map(|run| run.len).sum::<usize>(), lengths[second.len()]);
            for Run { starts: [i, j], len } in runs {
                assert_eq!(first[i..][..len], second[j..][..len]);
            }
        }
    }
}
