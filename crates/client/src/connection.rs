//! One request at a time to one node, each with a deadline.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use mortise_resp::{Value, encode_command};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{Address, Error, Info, Member, Options, Stream, dial};

const MAX_REPLY_BYTES: usize = 64 << 20;

pub struct Connection {
    /// Empty during a call, so that one that fails or is cancelled closes the connection. Its
    /// reply could otherwise be taken for the next call's.
    stream: Option<Stream>,
    peer: SocketAddr,
    timeout: Duration,
}

impl Connection {
    /// `timeout` bounds connecting, and each later call.
    pub async fn open(address: &Address, timeout: Duration) -> Result<Self, Error> {
        Self::open_with(address, timeout, &Options::default()).await
    }

    /// Also authenticates, if `options` has credentials.
    pub async fn open_with(
        address: &Address,
        timeout: Duration,
        options: &Options,
    ) -> Result<Self, Error> {
        let (stream, peer) = within(timeout, dial(address, options.tls.as_ref())).await??;
        let mut connection = Self { peer, stream: Some(stream), timeout };
        if let Some(credentials) = &options.credentials {
            connection.call(&credentials.request()).await?;
        }
        Ok(connection)
    }

    /// The address that the node's name resolved to.
    pub fn peer(&self) -> SocketAddr {
        self.peer
    }

    pub async fn call<W: AsRef<[u8]>>(&mut self, words: &[W]) -> Result<Value, Error> {
        self.call_within(self.timeout, words).await
    }

    /// For a command that blocks.
    pub async fn call_within<W: AsRef<[u8]>>(
        &mut self,
        timeout: Duration,
        words: &[W],
    ) -> Result<Value, Error> {
        match self.exchange_within(timeout, &[words]).await?.remove(0) {
            Value::Error(message) => Err(Error::Refused(message)),
            reply => Ok(reply),
        }
    }

    /// Sends a few requests at once. Their errors are among the replies.
    pub async fn pipeline<W: AsRef<[u8]>>(
        &mut self,
        requests: &[impl AsRef<[W]>],
    ) -> Result<Vec<Value>, Error> {
        self.exchange_within(self.timeout, requests).await
    }

    async fn exchange_within<W: AsRef<[u8]>>(
        &mut self,
        timeout: Duration,
        requests: &[impl AsRef<[W]>],
    ) -> Result<Vec<Value>, Error> {
        let mut stream = self.stream.take().ok_or(Error::Closed)?;
        let replies = within(timeout, exchange(&mut stream, requests)).await??;
        self.stream = Some(stream);
        Ok(replies)
    }

    pub async fn info(&mut self, section: &str) -> Result<Info, Error> {
        self.text(&["INFO", section]).await.map(Info)
    }

    pub async fn cluster_info(&mut self) -> Result<Info, Error> {
        self.text(&["CLUSTER", "INFO"]).await.map(Info)
    }

    /// The cluster as this node sees it.
    pub async fn members(&mut self) -> Result<Vec<Member>, Error> {
        self.text(&["CLUSTER", "NODES"]).await?.lines().map(str::parse).collect()
    }

    /// Where other nodes reach this one, which is `me`. Clients may reach it elsewhere.
    pub async fn bus_address(&mut self, me: &Member) -> Result<SocketAddr, Error> {
        let announced = self.cluster_info().await?.get("cluster_my_bus").map(str::parse);
        Ok(announced.and_then(Result::ok).unwrap_or((self.peer.ip(), me.bus_port).into()))
    }

    pub async fn key_count(&mut self) -> Result<i64, Error> {
        match self.call(&["DBSIZE"]).await? {
            Value::Integer(count) => Ok(count),
            _ => Err(Error::Unexpected("not an integer".into())),
        }
    }

    async fn text(&mut self, words: &[&str]) -> Result<String, Error> {
        match self.call(words).await? {
            Value::Bulk(bytes) => Ok(String::from_utf8_lossy(&bytes).into()),
            _ => Err(Error::Unexpected("not text".into())),
        }
    }
}

async fn within<T>(timeout: Duration, work: impl Future<Output = T>) -> Result<T, Error> {
    tokio::time::timeout(timeout, work).await.map_err(|_| Error::Timeout(timeout))
}

async fn exchange<W: AsRef<[u8]>>(
    stream: &mut Stream,
    requests: &[impl AsRef<[W]>],
) -> Result<Vec<Value>, Error> {
    let (mut buffer, mut replies, mut used) = (Vec::with_capacity(4096), Vec::new(), 0);
    requests.iter().for_each(|words| encode_command(&mut buffer, words.as_ref()));
    stream.write_all(&buffer).await?;
    stream.flush().await?;
    buffer.clear();
    while replies.len() < requests.len() {
        let decoded =
            Value::decode(&buffer[used..]).map_err(|_| Error::Unexpected("not RESP".into()))?;
        if let Some((reply, len)) = decoded {
            replies.push(reply);
            used += len;
        } else if buffer.len() >= MAX_REPLY_BYTES {
            return Err(Error::Unexpected(format!("more than {MAX_REPLY_BYTES} bytes")));
        } else if stream.read_buf(&mut buffer).await.or_else(abrupt_end)? == 0 {
            return Err(Error::Closed);
        }
    }
    Ok(replies)
}

/// TLS reports an end that was not announced, which here is an end like any other.
fn abrupt_end(error: io::Error) -> io::Result<usize> {
    if error.kind() == io::ErrorKind::UnexpectedEof { Ok(0) } else { Err(error) }
}

#[cfg(test)]
mod tests {
    use tokio::net::{TcpListener, TcpStream};

    use super::*;

    /// A connection, and the server's end of it.
    async fn pair() -> (Connection, TcpStream) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().into();
        let connection = Connection::open(&address, Duration::from_secs(60)).await.unwrap();
        (connection, listener.accept().await.unwrap().0)
    }

    #[tokio::test]
    async fn an_error_reply_leaves_the_connection_usable() {
        let (mut connection, mut server) = pair().await;
        server.write_all(b"-ERR \x1b[2J\r\n").await.unwrap();
        let error = connection.key_count().await.unwrap_err();
        assert_eq!(error.to_string(), r#"the node answered "ERR \u{1b}[2J""#);
        server.write_all(b":7\r\n").await.unwrap();
        assert_eq!(connection.key_count().await.unwrap(), 7);
    }

    #[tokio::test]
    async fn a_late_reply_is_never_taken_for_the_next() {
        let (mut connection, mut server) = pair().await;
        connection.timeout = Duration::from_millis(10);
        assert!(matches!(connection.key_count().await, Err(Error::Timeout(_))));
        server.write_all(b":7\r\n").await.unwrap();
        assert!(matches!(connection.key_count().await, Err(Error::Closed)));
    }

    #[tokio::test]
    async fn another_protocol_is_an_error() {
        let (mut connection, mut server) = pair().await;
        server.write_all(b"HTTP/1.1 400 Bad Request\r\n").await.unwrap();
        assert!(matches!(connection.members().await, Err(Error::Unexpected(_))));
    }
}
