//! The arguments that the `SCAN` family shares.

use mortise_resp::{Args, Replies};

use crate::Error;
use crate::args::{integer, keyword, parse};

pub struct Options<'a> {
    pub pattern: &'a [u8],
    pub count: usize,
    /// Only `SCAN` takes it.
    pub type_name: Option<&'a [u8]>,
    /// Only `HSCAN` and `ZSCAN` take it.
    pub no_values: bool,
}

impl<'a> Options<'a> {
    /// Reads the words from `first` on. `extra` is the one option besides `MATCH` and `COUNT` that
    /// the command takes: `TYPE`, `NOVALUES`, `NOSCORES` or none.
    pub fn parse(args: Args<'a>, first: usize, extra: &[u8]) -> Result<Self, Error> {
        let mut options = Self { pattern: b"*", count: 10, type_name: None, no_values: false };
        let mut words = args.from(first);
        while let Some(option) = words.next() {
            let mut value = || words.next().ok_or(Error::SYNTAX);
            match &*keyword(option) {
                b"MATCH" => options.pattern = value()?,
                b"COUNT" => {
                    let count = usize::try_from(integer(value()?)?).ok();
                    options.count = count.filter(|&count| count > 0).ok_or(Error::SYNTAX)?;
                }
                b"TYPE" if extra == b"TYPE" => options.type_name = Some(value()?),
                option @ (b"NOVALUES" | b"NOSCORES") if option == extra => options.no_values = true,
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(options)
    }
}

/// As C's `strtoul`, which reads nothing as zero and lets a negative number wrap.
pub fn cursor(word: &[u8]) -> Result<u64, Error> {
    let cursor = match word {
        [] => Some(0),
        [b'-', b'0'..=b'9', ..] => parse(&word[1..]).map(u64::wrapping_neg),
        _ => parse(word),
    };
    cursor.ok_or(Error::fixed("ERR invalid cursor"))
}

/// Starts the reply; write the array of what was found next.
pub fn reply_cursor(out: &mut Replies, next: u64) {
    out.array(2);
    out.bulk(itoa::Buffer::new().format(next).as_bytes());
}
