//! A blocking client that can also send and expect exact bytes.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};

use mortise_resp::{Value, encode_command};
use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};

use super::PATIENCE;

pub struct Connection {
    pub stream: TcpStream,
    received: Vec<u8>,
    /// How much of `received` has been returned.
    taken: usize,
}

impl Connection {
    pub fn open(address: SocketAddr) -> io::Result<Self> {
        Self::over(TcpStream::connect(address)?)
    }

    pub fn over(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        Ok(Self { stream, received: Vec::new(), taken: 0 })
    }

    /// Runs a command that is split at spaces.
    #[track_caller]
    pub fn run(&mut self, line: &str) -> Value {
        self.call(&line.split(' ').collect::<Vec<_>>())
    }

    #[track_caller]
    pub fn call<W: AsRef<[u8]>>(&mut self, words: &[W]) -> Value {
        self.try_call(words).unwrap()
    }

    /// For a server that may go away.
    pub fn try_call<W: AsRef<[u8]>>(&mut self, words: &[W]) -> io::Result<Value> {
        self.stream.write_all(&encode(words))?;
        self.try_reply()
    }

    /// Sends a command without waiting for its reply.
    #[track_caller]
    pub fn send<W: AsRef<[u8]>>(&mut self, words: &[W]) {
        self.send_bytes(&encode(words));
    }

    #[track_caller]
    pub fn send_bytes(&mut self, bytes: &[u8]) {
        self.stream.write_all(bytes).unwrap();
    }

    #[track_caller]
    pub fn reply(&mut self) -> Value {
        self.try_reply().unwrap()
    }

    pub fn try_reply(&mut self) -> io::Result<Value> {
        self.next_reply().map(|(value, _)| value)
    }

    /// The next reply as it was sent.
    #[track_caller]
    pub fn reply_bytes(&mut self) -> Vec<u8> {
        self.next_reply().unwrap().1.to_vec()
    }

    /// Asserts that exactly these bytes come next.
    #[track_caller]
    pub fn expect_bytes(&mut self, expected: &[u8]) {
        while self.unread().len() < expected.len() && expected.starts_with(self.unread()) {
            self.receive().unwrap();
        }
        let actual = self.unread().get(..expected.len()).unwrap_or(self.unread());
        assert_eq!(actual.escape_ascii().to_string(), expected.escape_ascii().to_string());
        self.taken += expected.len();
    }

    /// Whether anything has come that has not been returned, the end of the stream included.
    pub fn has_input(&self) -> bool {
        let flags = RecvFlags::PEEK | RecvFlags::DONTWAIT;
        !self.unread().is_empty() || recv(&self.stream, &mut [0], flags) != Err(Errno::AGAIN)
    }

    /// Waits for the server to close the connection, and returns whatever came first.
    #[track_caller]
    pub fn until_closed(mut self) -> Vec<u8> {
        match self.stream.read_to_end(&mut self.received) {
            Err(error) if error.kind() != ErrorKind::ConnectionReset => {
                panic!("still open: {error}")
            }
            _ => self.unread().to_vec(),
        }
    }

    fn unread(&self) -> &[u8] {
        &self.received[self.taken..]
    }

    fn next_reply(&mut self) -> io::Result<(Value, &[u8])> {
        loop {
            if let Some((value, len)) = Value::decode(self.unread()).map_err(io::Error::other)? {
                self.taken += len;
                return Ok((value, &self.received[self.taken - len..self.taken]));
            }
            self.receive()?;
        }
    }

    fn receive(&mut self) -> io::Result<()> {
        self.received.drain(..std::mem::take(&mut self.taken));
        let mut chunk = [0; 64 * 1024];
        let len = self.stream.read(&mut chunk)?;
        self.received.extend_from_slice(&chunk[..len]);
        if len == 0 { Err(ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
    }
}

fn encode<W: AsRef<[u8]>>(words: &[W]) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_command(&mut bytes, words);
    bytes
}

/// Views of a reply that fail the test if it has another type.
pub trait Reply {
    fn text(&self) -> String;
    fn bytes(&self) -> &[u8];
    fn integer(&self) -> i64;
    fn items(&self) -> &[Value];
    fn error(&self) -> &str;

    /// A `name:value` line of INFO or CLUSTER INFO.
    #[track_caller]
    fn field(&self, name: &str) -> String {
        let text = self.text();
        match text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')) {
            Some(value) => value.into(),
            None => panic!("no {name} in:\n{text}"),
        }
    }
}

impl Reply for Value {
    #[track_caller]
    fn text(&self) -> String {
        match self {
            Value::Simple(text) => text.clone(),
            Value::Bulk(bytes) | Value::Verbatim(bytes) => String::from_utf8_lossy(bytes).into(),
            other => panic!("expected text, got {other:?}"),
        }
    }

    #[track_caller]
    fn bytes(&self) -> &[u8] {
        let Value::Bulk(bytes) = self else { panic!("expected a string, got {self:?}") };
        bytes
    }

    #[track_caller]
    fn integer(&self) -> i64 {
        let Value::Integer(number) = self else { panic!("expected an integer, got {self:?}") };
        *number
    }

    #[track_caller]
    fn items(&self) -> &[Value] {
        let (Value::Array(items) | Value::Set(items)) = self else {
            panic!("expected an array, got {self:?}")
        };
        items
    }

    #[track_caller]
    fn error(&self) -> &str {
        let Value::Error(message) = self else { panic!("expected an error, got {self:?}") };
        message
    }
}
