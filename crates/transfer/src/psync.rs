//! The follower's side of Redis's replication handshake, up to the end of the snapshot.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use memchr::{memchr, memmem};
use mortise_client::{Error, Stream};
use mortise_resp::encode_command;
use tokio::io::{AsyncWriteExt, ReadHalf, WriteHalf, split};

use crate::requests::Requests;
use crate::wire::{Wire, read_more};

/// A master sends something every 10 s, and by default gives up on a follower after this long.
const SILENCE: Duration = Duration::from_secs(60);
const MAX_LINE_BYTES: usize = 4096;
const MARK_BYTES: usize = 40;

/// A point in a master's stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Position {
    pub id: String,
    pub offset: u64,
}

pub enum Start {
    /// A snapshot at this position comes first.
    Snapshot(Position),
    /// The stream goes on, under a new id if the master has changed.
    Continue(Option<String>),
}

/// What a master sends.
pub struct Feed {
    reader: ReadHalf<Stream>,
    pub input: Vec<u8>,
}

/// What is left of a snapshot.
pub enum Body {
    Bytes(u64),
    UpTo(Vec<u8>),
    Ended,
}

impl Feed {
    /// Asks a Mortise node for a snapshot, and nothing after it.
    pub async fn snapshot_only(mut wire: Wire) -> Result<Self> {
        wire.call(&["REPLCONF", "rdb-only", "1"]).await?;
        Ok(Self::ask(wire, &["SYNC"]).await?.0)
    }

    pub async fn follow(
        mut wire: Wire,
        after: Option<&Position>,
    ) -> Result<(Self, WriteHalf<Stream>, Start)> {
        // Redis does not know `version`. Without it, Valkey cannot send a field's expiry.
        let mut introduction = Requests::of(0, &["REPLCONF", "version", "9.0.0"]);
        introduction.push(0, &["REPLCONF", "capa", "eof", "capa", "psync2"]);
        let mut replies = Vec::new();
        wire.exchange(introduction.encoded(), introduction.len(), &mut replies).await?;
        crate::wire::accepted(replies.remove(1))?;
        let next = after.map_or("-1".into(), |after| after.offset.saturating_add(1).to_string());
        let id = after.map_or("?", |after| &after.id);
        let (mut feed, writer) = Self::ask(wire, &["PSYNC", id, &next]).await?;
        let line = feed.line().await?;
        let start = match line.split(' ').collect::<Vec<_>>()[..] {
            ["+FULLRESYNC", id, offset] if let Ok(offset) = offset.parse::<i64>() => {
                Start::Snapshot(Position { id: id.into(), offset: offset.try_into()? })
            }
            ["+CONTINUE", ref id @ ..] if after.is_some() => {
                Start::Continue(id.first().map(|&id| id.into()))
            }
            _ => bail!(Error::Unexpected(format!("{line:?} to PSYNC"))),
        };
        Ok((feed, writer, start))
    }

    async fn ask(wire: Wire, words: &[&str]) -> Result<(Self, WriteHalf<Stream>)> {
        let (reader, mut writer) = split(wire.stream);
        say(&mut writer, words).await?;
        Ok((Self { reader, input: wire.input }, writer))
    }

    pub async fn read_more(&mut self) -> Result<()> {
        read_more(&mut self.reader, &mut self.input, SILENCE).await
    }

    /// Skips the empty lines with which a busy master shows that it is alive.
    async fn line(&mut self) -> Result<String> {
        loop {
            let Some(end) = memchr(b'\n', &self.input) else {
                ensure!(self.input.len() < MAX_LINE_BYTES, "the master sends an endless line");
                self.read_more().await?;
                continue;
            };
            let line =
                String::from_utf8_lossy(self.input.drain(..=end).as_slice()).trim_end().to_owned();
            match line.strip_prefix('-') {
                Some(message) => bail!(Error::Refused(message.into())),
                None if line.is_empty() => {}
                None => return Ok(line),
            }
        }
    }

    /// Waits until the snapshot begins.
    pub async fn body(&mut self) -> Result<Body> {
        let line = self.line().await?;
        let body = match line.strip_prefix("$EOF:") {
            Some(mark) => (mark.len() == MARK_BYTES).then(|| Body::UpTo(mark.into())),
            None => line.strip_prefix('$').and_then(|bytes| bytes.parse().ok()).map(Body::Bytes),
        };
        body.with_context(|| format!("the snapshot starts with {line:?}"))
    }

    /// The next bytes of the snapshot, or `None` at its end.
    pub async fn piece(&mut self, body: &mut Body) -> Result<Option<Vec<u8>>> {
        while !matches!(body, Body::Ended) {
            let piece = body.take_from(&mut self.input);
            if !piece.is_empty() {
                return Ok(Some(piece));
            }
            if !matches!(body, Body::Ended) {
                self.read_more().await?;
            }
        }
        Ok(None)
    }
}

impl Body {
    fn take_from(&mut self, input: &mut Vec<u8>) -> Vec<u8> {
        let (length, mark_bytes, has_ended) = match self {
            Self::Bytes(left) => {
                let length = (*left).min(input.len() as u64);
                *left -= length;
                (length as usize, 0, *left == 0)
            }
            Self::UpTo(mark) => match memmem::find(input, mark) {
                Some(at) => (at, MARK_BYTES, true),
                None => (input.len().saturating_sub(MARK_BYTES - 1), 0, false),
            },
            Self::Ended => (0, 0, true),
        };
        if has_ended {
            *self = Self::Ended;
        }
        let piece = input[..length].to_vec();
        input.drain(..length + mark_bytes);
        piece
    }
}

pub async fn say(writer: &mut WriteHalf<Stream>, words: &[&str]) -> Result<()> {
    let mut request = Vec::new();
    match words {
        [] => request.push(b'\n'),
        words => encode_command(&mut request, words),
    }
    writer.write_all(&request).await?;
    Ok(writer.flush().await?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_ends_where_it_should_however_it_is_cut_up() {
        let (data, mark) =
            ([b'm'; 39].iter().chain(b"data").copied().collect::<Vec<_>>(), [b'm'; 40]);
        for step in 1..100 {
            let marked = (Body::UpTo(mark.into()), [&data[..], &mark, b"next"].concat());
            let counted = (Body::Bytes(data.len() as u64), [&data[..], b"next"].concat());
            for (mut body, sent) in [marked, counted] {
                let (mut input, mut taken) = (Vec::new(), Vec::new());
                for arrived in sent.chunks(step) {
                    input.extend(arrived);
                    taken.extend(body.take_from(&mut input));
                }
                assert_eq!((&taken, &input[..]), (&data, &b"next"[..]), "{step}");
                assert!(matches!(body, Body::Ended));
            }
        }
    }
}
