//! Counting replies without keeping them, so that the generator stays faster than the servers.

use anyhow::{Context, Result, bail};
use memchr::memchr;
use mortise_resp::parse_integer;

#[derive(Default)]
pub struct ReplyCounter {
    /// Of the current reply, however deeply they are nested.
    values_left: usize,
    /// Of a string and its line end.
    bytes_left: usize,
    unfinished_line: Vec<u8>,
}

impl ReplyCounter {
    /// Returns how many replies end in `bytes`. An error reply fails: it would pass for quick work.
    pub fn feed(&mut self, mut bytes: &[u8]) -> Result<usize> {
        let mut replies = 0;
        while !bytes.is_empty() {
            if self.bytes_left == 0 {
                let Some(end) = memchr(b'\n', bytes) else {
                    self.unfinished_line.extend_from_slice(bytes);
                    break;
                };
                let values;
                (values, self.bytes_left) = if self.unfinished_line.is_empty() {
                    contents(&bytes[..end])?
                } else {
                    contents(&[&std::mem::take(&mut self.unfinished_line), &bytes[..end]].concat())?
                };
                self.values_left = self.values_left.saturating_sub(1) + values;
                bytes = &bytes[end + 1..];
            }
            let skipped = self.bytes_left.min(bytes.len());
            (self.bytes_left, bytes) = (self.bytes_left - skipped, &bytes[skipped..]);
            replies += usize::from(self.bytes_left == 0 && self.values_left == 0);
        }
        Ok(replies)
    }
}

/// How many values and how many bytes follow this first line of a value.
fn contents(line: &[u8]) -> Result<(usize, usize)> {
    let [kind, text @ .., b'\r'] = line else { bail!("a reply is not RESP") };
    let length = || parse_integer(text).context("a reply has no length");
    Ok(match kind {
        b'-' => bail!("the server said: {}", text.escape_ascii()),
        b'$' | b'=' => (0, usize::try_from(length()?).map_or(0, |length| length + 2)),
        b'*' | b'~' => (length()?.max(0) as usize, 0),
        b'%' => (2 * length()? as usize, 0),
        _ => (0, 0),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replies_count_the_same_however_they_are_split() {
        let replies: [&[u8]; 6] = [
            b"+OK\r\n",
            b"$-1\r\n",
            b"$4\r\n-a\r\n\r\n",
            b"*0\r\n",
            b"*2\r\n*1\r\n$0\r\n\r\n:5\r\n",
            b"%1\r\n+a\r\n_\r\n",
        ];
        for size in 1..30 {
            let mut counter = ReplyCounter::default();
            for reply in replies {
                let mut counts: Vec<_> =
                    reply.chunks(size).map(|part| counter.feed(part).unwrap()).collect();
                assert_eq!((counts.pop(), counts.iter().sum()), (Some(1), 0));
            }
        }
        assert_eq!(ReplyCounter::default().feed(&replies.concat()).unwrap(), 6);
        assert!(ReplyCounter::default().feed(b"*1\r\n-ERR no\r\n").is_err());
    }
}
