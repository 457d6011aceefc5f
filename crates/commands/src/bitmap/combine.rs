//! `BITOP`.

use mortise_resp::Args;
use mortise_store::Entry;

use crate::args::keyword;
use crate::call::SlotCall;
use crate::error::Outcome;
use crate::keys::store_result;
use crate::outbox::Class;
use crate::simd::vectorised;
use crate::{Error, types};

/// So much of the result stays in the nearest cache while every source is applied to it.
const BLOCK_BYTES: usize = 8192;

pub fn bitop(call: &mut SlotCall, args: Args) -> Outcome {
    let operation: fn(&[&[u8]]) -> Vec<u8> = match &*keyword(&args[1]) {
        b"AND" => |sources| combine(sources, |left, right| left & right),
        b"OR" => |sources| combine(sources, |left, right| left | right),
        b"XOR" => |sources| combine(sources, |left, right| left ^ right),
        b"NOT" if args.len() == 4 => |sources| invert(sources[0]),
        b"NOT" => {
            return Err(Error::fixed("ERR BITOP NOT must be called with a single source key."));
        }
        _ => return Err(Error::SYNTAX),
    };
    let entries = call.db.read_many(args.from(3)).into_iter();
    let sources = entries.map(|entry| types::string(entry).map(Option::unwrap_or_default));
    let (key, result) = (&args[2], operation(&sources.collect::<Result<Vec<_>, _>>()?));
    call.out.integer(result.len() as i64);
    let result = (!result.is_empty()).then(|| Entry::owned_string(key, result, None));
    store_result(call, key, result, Class::STRING, "set");
    Ok(())
}

fn invert(source: &[u8]) -> Vec<u8> {
    let mut result = Vec::with_capacity(source.len());
    for block in source.chunks(BLOCK_BYTES) {
        let start = result.len();
        result.extend_from_slice(block);
        vectorised(
            #[inline(always)]
            || result[start..].iter_mut().for_each(|byte| *byte = !*byte),
        );
    }
    result
}

/// A source that is shorter than the longest is padded with zeros.
fn combine(sources: &[&[u8]], operation: impl Fn(u8, u8) -> u8) -> Vec<u8> {
    let mut sources = sources.to_vec();
    sources.sort_unstable_by_key(|source| std::cmp::Reverse(source.len()));
    let mut result = Vec::with_capacity(sources[0].len());
    for block in sources[0].chunks(BLOCK_BYTES) {
        let start = result.len();
        result.extend_from_slice(block);
        for source in &sources[1..] {
            let rest = source.get(start..).unwrap_or_default();
            let (covered, padded) = result[start..].split_at_mut(rest.len().min(block.len()));
            vectorised(
                #[inline(always)]
                || {
                    covered
                        .iter_mut()
                        .zip(rest)
                        .for_each(|(byte, &other)| *byte = operation(*byte, other));
                    padded.iter_mut().for_each(|byte| *byte = operation(*byte, 0));
                },
            );
            // Zeros do no more the second time, and the sources that follow have only those here.
            if rest.is_empty() {
                break;
            }
        }
    }
    result
}
