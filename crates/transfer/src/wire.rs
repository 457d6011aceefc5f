//! One connection that reads replies while it writes requests, so a pipeline may have any depth.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use mortise_client::{Address, Error, Info, Options, Stream, dial};
use mortise_resp::{Value, encode_command};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, split};
use tokio::time::timeout;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a node may be silent, unless it has a huge value to serialise.
pub const SILENCE: Duration = Duration::from_secs(20);
pub const LONG_SILENCE: Duration = Duration::from_secs(120);
const READ_BYTES: usize = 256 << 10;

/// Drop it after any failure but an error reply: a late reply would be taken for the next.
pub struct Wire {
    pub stream: Stream,
    pub silence: Duration,
    /// Bytes that follow the last reply.
    pub input: Vec<u8>,
}

impl Wire {
    pub async fn open(address: &Address, options: &Options) -> Result<Self> {
        let open = async {
            let (stream, _) = dial(address, options.tls.as_ref()).await?;
            let mut wire = Self { stream, silence: SILENCE, input: Vec::new() };
            if let Some(credentials) = &options.credentials {
                wire.call(&credentials.request()).await?;
            }
            wire.call(&["PING"]).await?;
            anyhow::Ok(wire)
        };
        let opened = timeout(CONNECT_TIMEOUT, open).await;
        let opened = opened.unwrap_or_else(|_| Err(Error::Timeout(CONNECT_TIMEOUT).into()));
        opened.with_context(|| format!("cannot connect to {address}"))
    }

    /// An error reply is an [`Error::Refused`].
    pub async fn call<W: AsRef<[u8]>>(&mut self, words: &[W]) -> Result<Value> {
        let (mut request, mut replies) = (Vec::new(), Vec::new());
        encode_command(&mut request, words);
        self.exchange(&request, 1, &mut replies).await?;
        accepted(replies.remove(0))
    }

    pub async fn text(&mut self, words: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&bulk(self.call(words).await?)?).into())
    }

    pub async fn info(&mut self, section: &str) -> Result<Info> {
        self.text(&["INFO", section]).await.map(Info)
    }

    /// After a failure, `replies` has those that came before it.
    pub async fn exchange(
        &mut self,
        requests: &[u8],
        count: usize,
        replies: &mut Vec<Value>,
    ) -> Result<()> {
        let Self { stream, silence, input } = self;
        let (mut reader, mut writer) = split(stream);
        let write = async {
            writer.write_all(requests).await?;
            anyhow::Ok(writer.flush().await?)
        };
        let read = async {
            loop {
                let mut used = 0;
                while replies.len() < count
                    && let Some((reply, length)) = Value::decode(&input[used..])?
                {
                    replies.push(reply);
                    used += length;
                }
                input.drain(..used);
                if replies.len() == count {
                    input.shrink_to(2 * READ_BYTES);
                    return Ok(());
                }
                read_more(&mut reader, input, *silence).await?;
            }
        };
        tokio::try_join!(write, read).map(drop)
    }
}

pub async fn read_more(
    reader: &mut (impl AsyncRead + Unpin),
    input: &mut Vec<u8>,
    silence: Duration,
) -> Result<()> {
    input.reserve(READ_BYTES);
    let read = timeout(silence, reader.read_buf(input)).await;
    ensure!(read.map_err(|_| Error::Timeout(silence))?? > 0, Error::Closed);
    Ok(())
}

pub fn accepted(reply: Value) -> Result<Value> {
    match reply {
        Value::Error(message) => bail!(Error::Refused(message)),
        reply => Ok(reply),
    }
}

pub fn bulk(reply: Value) -> Result<Vec<u8>> {
    match accepted(reply)? {
        Value::Bulk(bytes) => Ok(bytes),
        _ => Err(unexpected("text")),
    }
}

pub fn integer(reply: Value) -> Result<i64> {
    match accepted(reply)? {
        Value::Integer(number) => Ok(number),
        _ => Err(unexpected("an integer")),
    }
}

pub fn array(reply: Value) -> Result<Vec<Value>> {
    match accepted(reply)? {
        Value::Array(items) => Ok(items),
        _ => Err(unexpected("an array")),
    }
}

/// The first items of an array.
pub fn first<const N: usize>(reply: Value) -> Result<[Value; N]> {
    let mut items = array(reply)?;
    items.truncate(N);
    items.try_into().map_err(|_| unexpected("long enough"))
}

fn unexpected(wanted: &str) -> anyhow::Error {
    anyhow!(Error::Unexpected(format!("not {wanted}")))
}

/// Whether an error reply says that the command was not run here and now, but may be later.
pub fn is_passing(message: &str) -> bool {
    const CODES: [&str; 9] = [
        "MOVED",
        "ASK",
        "TRYAGAIN",
        "CLUSTERDOWN",
        "MASTERDOWN",
        "NOMASTERLINK",
        "LOADING",
        "READONLY",
        "BUSY",
    ];
    message.split(' ').next().is_some_and(|code| CODES.contains(&code))
}
