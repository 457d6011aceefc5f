//! A cluster client that gives up rather than send anything twice.

use std::net::SocketAddr;
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;

use crate::support::*;

/// What a fault may make a node say.
const EXCUSES: [&str; 4] = ["CLUSTERDOWN", "LOADING", "EXECABORT", "UNKNOWN"];

pub struct Caller {
    pub rng: Rng,
    addresses: Vec<SocketAddr>,
    timeout: Duration,
    connection: Option<Connection>,
}

impl Caller {
    pub fn new(nodes: &[Node], timeout_ms: u64, rng: Rng) -> Self {
        let addresses = nodes.iter().map(Node::address).collect();
        Self { rng, addresses, timeout: Duration::from_millis(timeout_ms), connection: None }
    }

    pub fn pause(&mut self, most_ms: u64) {
        sleep(Duration::from_millis(self.rng.u64(..=most_ms)));
    }

    /// A new connection to any node.
    pub fn connect(&mut self) -> Option<Connection> {
        let address = *self.rng.choice(&self.addresses)?;
        self.open(address)
    }

    fn open(&self, address: SocketAddr) -> Option<Connection> {
        let connection = Connection::open(address).ok()?;
        connection.stream.set_read_timeout(Some(self.timeout)).ok()?;
        Some(connection)
    }

    /// The reply to the last of `commands`, or `None` if they may or may not have run.
    pub fn try_all(&mut self, commands: &[Vec<&str>]) -> Option<Value> {
        let reply = self.follow_redirects(commands);
        if reply.is_none() {
            self.pause(30);
        }
        reply
    }

    pub fn try_call(&mut self, words: &[&str]) -> Option<Value> {
        self.try_all(&[words.to_vec()])
    }

    /// For commands that are safe to repeat.
    pub fn insist(&mut self, commands: &[Vec<&str>]) -> Value {
        wait_for("a node answers", || self.try_all(commands))
    }

    fn follow_redirects(&mut self, commands: &[Vec<&str>]) -> Option<Value> {
        let mut connection = self.connection.take().or_else(|| self.connect())?;
        for _ in 0..3 {
            let replies = commands.iter().map(|words| connection.try_call(words).ok());
            let replies: Vec<_> = replies.collect::<Option<_>>()?;
            let error = replies.iter().find_map(|reply| match reply {
                Value::Error(error) if !error.starts_with("FENCED") => Some(error),
                _ => None,
            });
            let Some(error) = error else {
                self.connection = Some(connection);
                return replies.last().cloned();
            };
            let Some(redirect) = error.strip_prefix("MOVED ") else {
                assert!(
                    EXCUSES.iter().any(|excuse| error.starts_with(excuse)),
                    "{commands:?}: {error}"
                );
                return None;
            };
            connection = self.open(redirect.split_once(' ')?.1.parse().unwrap())?;
        }
        None
    }
}
