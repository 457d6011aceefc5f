//! Putting elements in order.

use mortise_store::Db;

use super::options::Options;
use super::pattern::Pattern;
use crate::Error;
use crate::args::float;
use crate::texts::Texts;

/// An element's index, after a number that settles most comparisons without a look at any text.
type Row = (u64, usize);

/// The indexes of the elements to return, in order.
pub fn sorted(db: &mut Db, elements: &Texts, options: &Options) -> Result<Vec<usize>, Error> {
    let (by, mut key) = (options.by.as_ref().unwrap_or(&Pattern::Itself), Vec::new());
    let mut weights = Texts::default();
    let (mut rows, texts): (Vec<Row>, _) = if !options.is_alphabetical {
        let mut rows = Vec::with_capacity(elements.len());
        for (index, element) in elements.iter().enumerate() {
            rows.push((
                numeric_rank(by.look_up(db, element, &mut key).unwrap_or_default())?,
                index,
            ));
        }
        (rows, elements)
    } else if options.by.is_none() {
        (alphabetical_rows(elements), elements)
    } else {
        for element in elements.iter() {
            match by.look_up(db, element, &mut key) {
                // The mark puts even an empty weight after a missing one.
                Some(weight) => weights.push_joined(&[b"+", weight]),
                None => weights.push(b""),
            }
        }
        (alphabetical_rows(&weights), &weights)
    };
    let compare = |a: &Row, b: &Row| {
        let ascending = a.0.cmp(&b.0).then_with(|| texts[a.1].cmp(&texts[b.1]));
        let ordering = if options.is_descending { ascending.reverse() } else { ascending };
        ordering.then(a.1.cmp(&b.1))
    };
    let limit = options.limit(rows.len());
    if limit.end < rows.len() {
        rows.select_nth_unstable_by(limit.end, compare);
        rows.truncate(limit.end);
    }
    rows.sort_unstable_by(compare);
    Ok(rows[limit].iter().map(|&(_, index)| index).collect())
}

/// Ranks each text by its first eight bytes after those that all of them share.
fn alphabetical_rows(texts: &Texts) -> Vec<Row> {
    let shared = texts.iter().reduce(|shared, text| match text.starts_with(shared) {
        true => shared,
        false => &shared[..shared.iter().zip(text).take_while(|(a, b)| a == b).count()],
    });
    let rank = |text: &[u8]| {
        let rest = &text[shared.map_or(0, <[u8]>::len)..];
        u64::from_be_bytes(std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0)))
    };
    texts.iter().map(rank).zip(0..).collect()
}

/// Reads a number as C's `strtod` does, and returns bits that are in the same order as numbers.
fn numeric_rank(text: &[u8]) -> Result<u64, Error> {
    const NOT_A_NUMBER: &str = "ERR One or more scores can't be converted into double";
    let number = match text.split(|&byte| byte == 0).next().unwrap_or_default() {
        [] => 0.0,
        text => float(text.trim_ascii_start()).map_err(|_| Error::fixed(NOT_A_NUMBER))?,
    };
    // Adding zero turns -0 into 0.
    let bits = (number + 0.0).to_bits();
    Ok(if number < 0.0 { !bits } else { bits | 1 << 63 })
}
