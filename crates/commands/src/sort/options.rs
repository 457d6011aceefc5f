//! The words after the key.

use std::ops::Range;

use mortise_resp::Args;
use mortise_slot_map::key_slot;

use super::pattern::Pattern;
use crate::args::{integer, keyword};
use crate::{Error, glob};

#[derive(Default)]
pub struct Options<'a> {
    pub by: Option<Pattern<'a>>,
    /// `BY` was given a pattern without a star.
    pub keeps_order: bool,
    pub is_descending: bool,
    pub is_alphabetical: bool,
    /// Never empty.
    pub gets: Vec<Pattern<'a>>,
    pub destination: Option<&'a [u8]>,
    skipped: usize,
    most: Option<usize>,
}

impl<'a> Options<'a> {
    pub fn parse(args: Args<'a>, may_store: bool, is_one_slot: bool) -> Result<Self, Error> {
        let in_slot = |option: &str, word| match is_one_slot
            || glob::only_slot(word) == Some(key_slot(&args[1]))
        {
            true => Ok(Pattern::parse(word)),
            false => Err(Error::new(format!(
                "ERR {option} option of SORT denied in Cluster mode when keys formed by the pattern may be in different slots."
            ))),
        };
        let (mut options, mut words) = (Self::default(), args.from(2));
        while let Some(option) = words.next() {
            let mut value = || words.next().ok_or(Error::SYNTAX);
            match &*keyword(option) {
                b"ASC" => options.is_descending = false,
                b"DESC" => options.is_descending = true,
                b"ALPHA" => options.is_alphabetical = true,
                b"LIMIT" => {
                    let (skipped, most) = (value()?, value()?);
                    options.skipped = integer(skipped)?.try_into().unwrap_or(0);
                    options.most = integer(most)?.try_into().ok();
                }
                b"STORE" if may_store => options.destination = Some(value()?),
                b"BY" => match value()? {
                    word if word.contains(&b'*') => options.by = Some(in_slot("BY", word)?),
                    _ => options.keeps_order = true,
                },
                b"GET" => options.gets.push(match value()? {
                    b"#" => Pattern::Itself,
                    word => in_slot("GET", word)?,
                }),
                _ => return Err(Error::SYNTAX),
            }
        }
        if options.gets.is_empty() {
            options.gets.push(Pattern::Itself);
        }
        Ok(options)
    }

    /// Which of `len` elements in order are returned.
    pub fn limit(&self, len: usize) -> Range<usize> {
        let start = self.skipped.min(len);
        start..start + self.most.unwrap_or(len).min(len - start)
    }
}

/// Where the key after the last `STORE` is.
pub fn destination(args: Args<'_>) -> Range<usize> {
    let last = option_places(args).filter(|&at| args[at].eq_ignore_ascii_case(b"STORE")).last();
    last.map_or(0..0, |at| at + 1..at + 2)
}

/// The first option whose pattern has other keys read.
pub fn option_with_pattern(args: Args<'_>) -> Option<&'static str> {
    option_places(args).find_map(|at| match (&*keyword(&args[at]), &args[at + 1]) {
        (b"BY", pattern) if pattern.contains(&b'*') => Some("BY"),
        (b"GET", pattern) if pattern != b"#" => Some("GET"),
        _ => None,
    })
}

/// Where the options are that have a word after them.
fn option_places(args: Args<'_>) -> impl Iterator<Item = usize> {
    let next = move |&at: &usize| {
        Some(
            at + match &*keyword(args.get(at)?) {
                b"STORE" | b"BY" | b"GET" => 2,
                b"LIMIT" => 3,
                _ => 1,
            },
        )
    };
    std::iter::successors(Some(2), next).take_while(move |at| at + 1 < args.len())
}
