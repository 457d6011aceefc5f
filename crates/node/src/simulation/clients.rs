//! Clients that reach every node whatever the partitions, and ignore redirects.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use mortise_commands::{Executor, Role, Session, Status, Verdict};
use mortise_resp::{Replies, Value, encode_command};
use tokio::sync::oneshot::{self, error::TryRecvError};

use super::history::{Event, History, Token};
use super::{Millis, Simulation};
use crate::parts::Parts;

/// Each in a slot of its own, so that one can be read while another waits for a commit.
pub const KEYS_PER_SHARD: usize = 3;
/// A client waits this long for a reply before another like it comes along.
const PATIENCE: Millis = 500;

pub fn key_name(key: usize) -> String {
    format!("key{key}")
}

/// Closed without a value if the connection was.
pub type Reply = oneshot::Receiver<Value>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Append,
    Read,
    ReadFromReplica,
}

struct Operation {
    node: usize,
    key: usize,
    action: Action,
    token: Token,
    began_at: Millis,
    floor: usize,
    reply: Reply,
}

#[derive(Default)]
pub struct Workload {
    /// By key.
    pub histories: Vec<History>,
    pub is_paused: bool,
    /// Requests go to any node, and not only to the shard that had their key at the start.
    pub tries_every_shard: bool,
    pub acknowledged_writes: u64,
    /// Errors other than redirects, and closed connections.
    pub failures: u64,
    pending: Vec<Operation>,
    begun: u32,
}

/// The counterpart of a client's connection: runs a pipeline, and returns its last reply.
async fn converse(parts: Arc<Parts>, input: Vec<u8>) -> Option<Value> {
    let (server, machine) = (&parts.server, &parts.data.machine);
    let address = ([127, 0, 0, 1], 1).into();
    let mut session = Session::new(server.clients.admit(address, address, 0, usize::MAX)?);
    let (mut executor, mut replies) = (Executor::default(), Replies::default());
    let (mut input, mut holds) = (&input[..], Vec::new());
    while !input.is_empty() {
        let progress = executor.run(server, &mut session, input, &mut replies, machine.unix_ms());
        input = &input[progress.consumed..];
        holds.extend(session.take_condition().map(|(gate, offset)| (gate.clone(), offset)));
        server.journal.flush();
        match progress.status {
            Status::Ready => {}
            Status::Waiting(change) => change.await,
            Status::Deferred { reply, .. } => match reply.await {
                Ok(value) => replies.value(&value),
                Err(error) => replies.error(error.message()),
            },
            Status::NeedsInput | Status::Closing => unreachable!("the requests are whole"),
            Status::Blocked(_) | Status::Feeding(_) => unreachable!("no request blocks or syncs"),
        }
    }
    server.clients.remove(&session.client);
    for (gate, offset) in holds {
        poll_fn(|context| match gate.judge(offset, || machine.monotonic()) {
            Verdict::Release => Poll::Ready(Some(())),
            Verdict::Never => Poll::Ready(None),
            Verdict::AwaitCommit | Verdict::AwaitLease => {
                gate.wake_at(offset, context.waker());
                Poll::Pending
            }
        })
        .await?;
    }
    let bytes = replies.chunks().collect::<Vec<_>>().concat();
    let (mut last, mut read) = (None, 0);
    while let Some((value, length)) = Value::decode(&bytes[read..]).unwrap() {
        (last, read) = (Some(value), read + length);
    }
    last
}

impl Simulation {
    /// Sends a pipeline of commands, whose words are parted by spaces. The reply is the last one's.
    pub fn send(&self, node: usize, commands: &[&str]) -> Reply {
        let ((done, reply), mut input) = (oneshot::channel(), Vec::new());
        for command in commands {
            encode_command(&mut input, &command.split(' ').map(str::as_bytes).collect::<Vec<_>>());
        }
        if let Some((process, parts)) = self.nodes[node].process.as_ref().zip(self.parts(node)) {
            let conversation = converse(parts.clone(), input);
            process.runtime.spawn(async { conversation.await.map(|value| done.send(value)) });
        }
        reply
    }

    /// Runs the simulation until the reply has come, or the connection has closed.
    pub fn ask(&mut self, node: usize, commands: &[&str]) -> Option<Value> {
        let mut reply = self.send(node, commands);
        let mut outcome = Err(TryRecvError::Empty);
        self.run_until("a reply", |_| {
            outcome = reply.try_recv();
            outcome != Err(TryRecvError::Empty)
        });
        outcome.ok()
    }

    pub fn begin(&mut self, node: usize, key: usize, action: Action) {
        self.workload.begun += 1;
        let (name, token) = (key_name(key), format!("{:04x}", self.workload.begun));
        let reply = match action {
            Action::Append => self.send(node, &[&format!("APPEND {name} {token}")]),
            Action::Read => self.send(node, &[&format!("GET {name}")]),
            Action::ReadFromReplica => self.send(node, &["READONLY", &format!("GET {name}")]),
        };
        let (floor, token) = (self.workload.histories[key].floor, token.as_bytes().try_into());
        let (token, began_at) = (token.expect("a run has few operations"), self.now);
        self.workload.pending.push(Operation { node, key, action, token, began_at, floor, reply });
    }

    /// A node that takes itself for a master gets most of the requests.
    pub(super) fn begin_operations(&mut self) {
        for node in 0..self.data_nodes {
            let period = if self.role(node) == Some(Role::Master) { 20 } else { 100 };
            if self.workload.is_paused
                || self.role(node).is_none()
                || self.rng.u64(..period) >= self.grain
            {
                continue;
            }
            let key = match self.workload.tries_every_shard {
                true => self.rng.usize(..self.workload.histories.len()),
                false => self.nodes[node].shard * KEYS_PER_SHARD + self.rng.usize(..KEYS_PER_SHARD),
            };
            let actions = [Action::Append, Action::Append, Action::Read, Action::Read];
            let action =
                actions.get(self.rng.usize(..5)).copied().unwrap_or(Action::ReadFromReplica);
            let is_like = |other: &Operation| {
                (other.node, other.action) == (node, action)
                    && (other.key == key || action == Action::Append)
                    && self.now < other.began_at + PATIENCE
            };
            if !self.workload.pending.iter().any(is_like) {
                self.begin(node, key, action);
            }
        }
    }
}

impl Workload {
    pub fn is_idle(&self) -> bool {
        self.pending.is_empty()
    }

    pub fn collect_replies(&mut self) {
        self.pending.retain_mut(|Operation { node, key, action, token, floor, reply, .. }| {
            let event = match (reply.try_recv(), *action) {
                (Err(TryRecvError::Empty), _) => return true,
                (Ok(Value::Integer(length)), Action::Append) => {
                    self.acknowledged_writes += 1;
                    Event::Appended { token: *token, length: length as usize }
                }
                (Ok(Value::Bulk(value)), Action::Read) => Event::Read(value),
                (Ok(Value::Null), Action::Read) => Event::Read(Vec::new()),
                (Ok(Value::Bulk(value)), Action::ReadFromReplica) => Event::ReplicaRead(value),
                (Ok(Value::Null), Action::ReadFromReplica) => return false,
                (Ok(Value::Error(error)), _) => {
                    self.failures += u64::from(!error.starts_with("MOVED"));
                    return false;
                }
                (Err(TryRecvError::Closed), _) => {
                    self.failures += 1;
                    Event::Undecided(*token)
                }
                (Ok(other), _) => panic!("unexpected reply {other:?}"),
            };
            tracing::debug!(node, key, floor, ?event);
            self.histories[*key].record(*floor, event);
            false
        });
    }
}
