//! One client's connection: read, run what arrived, write.
//!
//! Reading goes on while replies wait, so a client that sends a whole pipeline before it reads cannot
//! deadlock. Running pauses while unsent replies outweigh the unread input, so such a client costs
//! at most twice what it has sent.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use mio::event::Event;
use mio::net::TcpStream;
use mortise_commands::{Client, Counter, Executor, Session, Status};
use tokio::time::{Sleep, sleep};

use super::Shared;
use super::buffers::{Input, Pool, READ_BYTES};
use super::memory::{Share, TOTAL_LIMIT};
use super::output::Output;
use super::socket::Socket;
use crate::clock::unix_ms;
use crate::config::Config;

/// Requests keep running while fewer reply bytes than this are unsent.
const FREE_OUTPUT_BYTES: usize = 256 * 1024;
/// What a client that is not reading counts as, beside its replies: the buffer that they are in.
const STALLED_BYTES: usize = 128 * 1024;
/// After this many batches, the thread's other connections get a turn.
const BATCHES_PER_ROUND: usize = 32;
/// How long a closing connection discards input, which would otherwise make TCP drop the last replies.
const LINGER: Duration = Duration::from_secs(1);

/// What a thread's connections take turns with.
#[derive(Default)]
pub struct Scratch {
    executor: Executor,
    inputs: Pool,
    outputs: Pool,
}

/// What a connection needs after a round.
pub enum Next {
    /// An event or a wake-up.
    Wait,
    Again,
    Close,
}

pub struct Connection {
    /// It is on its thread's list for the next round, or in this one.
    pub scheduled: bool,
    socket: Socket,
    waker: Waker,
    session: Session,
    input: Input,
    output: Output,
    /// What the executor last said.
    status: Status,
    /// The client has shut its sending side.
    input_ended: bool,
    /// Close now, whatever is unsent.
    aborted: bool,
    linger: Option<Pin<Box<Sleep>>>,
    /// Ends the wait of a blocked request.
    timeout: Option<Pin<Box<Sleep>>>,
    memory: Share,
}

/// Whether room for `bytes` that have yet to come is unlikely to cost a key or a client its place.
fn may_reserve(shared: &Shared, bytes: usize) -> bool {
    !shared.server.limits.memory.is_limited() && bytes <= shared.config.load().maxmemory_clients / 4
}

impl Connection {
    pub fn new(socket: Socket, client: Arc<Client>, waker: Waker) -> Self {
        client.inbox.on_mail(waker.clone());
        Self {
            scheduled: false,
            socket,
            waker,
            session: Session::new(client),
            input: Input::default(),
            output: Output::default(),
            status: Status::NeedsInput,
            input_ended: false,
            aborted: false,
            linger: None,
            timeout: None,
            memory: Share::default(),
        }
    }

    pub fn client(&self) -> &Client {
        &self.session.client
    }

    pub fn stream(&self) -> &Arc<TcpStream> {
        self.socket.stream()
    }

    #[inline]
    pub fn notice(&mut self, event: &Event) {
        self.socket.notice(event);
    }

    pub fn abort(&mut self) {
        (self.aborted, self.status) = (true, Status::Closing);
    }

    pub fn close(mut self, shared: &Shared) {
        self.session.close_inbox(&shared.server.hub);
        shared.memory.release(&mut self.memory, &self.session.client);
        if self.memory.is_evicted && self.aborted {
            self.refuse(TOTAL_LIMIT, shared);
            self.output.send(&mut self.socket, &self.waker).ok();
        }
        shared.server.clients.remove(&self.session.client);
    }

    /// Makes one read, and returns the input that has yet to run.
    #[inline]
    pub fn receive(&mut self, shared: &Shared, scratch: &mut Scratch) -> &[u8] {
        if self.should_read() {
            let awaited = |input: &[u8]| {
                let value = self.session.parser.awaited_argument(input);
                value.filter(|value| may_reserve(shared, value.end))
            };
            let buffer = self.input.with_room(&mut scratch.inputs, awaited);
            match self.socket.read(buffer) {
                Ok(None) => {}
                Ok(Some(0)) => {
                    self.input_ended = true;
                    self.client().has_left.store(true, Relaxed);
                }
                Ok(Some(count)) => {
                    self.client().counters.add(Counter::BytesIn, count as u64);
                    match self.status {
                        Status::NeedsInput => self.status = Status::Ready,
                        Status::Closing => self.input.discard(),
                        _ => {}
                    }
                }
                Err(error) => self.fail(&error),
            }
        }
        self.input.bytes()
    }

    #[inline]
    pub fn run(&mut self, shared: &Shared, config: &Config, scratch: &mut Scratch, now_ms: u64) {
        self.output.replies.limit_bytes =
            config.client_output_buffer_limit.normal.min(config.maxmemory_clients);
        if let Some(buffer) = self.output.replies.spare_buffer() {
            scratch.outputs.lend(buffer);
        }
        self.resume(shared);
        self.write_pushes(shared);
        for batch in 0..BATCHES_PER_ROUND {
            if !self.may_run() {
                break;
            }
            // The last batch may have been slow.
            let now_ms = if batch == 0 { now_ms } else { unix_ms() };
            let (start, replies) = (self.output.end(), &mut self.output.replies);
            let (executor, server, session) =
                (&mut scratch.executor, &shared.server, &mut self.session);
            let progress = if self.input.has_value() {
                (self.input)
                    .offer_value(|it| executor.run_offering(server, session, it, replies, now_ms))
            } else {
                let progress = executor.run(server, session, self.input.bytes(), replies, now_ms);
                self.input.consume(progress.consumed);
                progress
            };
            self.hold_from(start);
            self.status = match progress.status {
                Status::Ready
                    if self.input.bytes().is_empty() && !self.session.has_unfinished() =>
                {
                    Status::NeedsInput
                }
                Status::Blocked(blocked) => {
                    self.timeout = blocked.timeout.map(|timeout| Box::pin(sleep(timeout)));
                    Status::Blocked(blocked)
                }
                Status::Closing => {
                    self.session.take_feed().map_or(Status::Closing, Status::Feeding)
                }
                status => status,
            };
            self.resume(shared);
            self.write_pushes(shared);
        }
        self.input.rest(&mut scratch.inputs);
        // Or every connection of a round could reach its limit before any was counted.
        if self.output.replies.len() > FREE_OUTPUT_BYTES {
            self.enforce_limits(shared, config);
        }
    }

    #[inline(always)]
    fn hold_from(&mut self, start: u64) {
        if let Some((gate, offset)) = self.session.take_condition() {
            self.output.hold(start, gate, offset);
        }
    }

    #[inline(always)]
    fn write_pushes(&mut self, shared: &Shared) {
        if !matches!(self.status, Status::Closing)
            && self.session.write_pushes(&shared.server, &mut self.output.replies)
        {
            self.output.hold_pushes(self.session.take_held_pushes());
        }
    }

    /// Makes one write, and ends the connection's round.
    #[inline]
    pub fn send(
        &mut self,
        shared: &Shared,
        config: &Config,
        scratch: &mut Scratch,
        now_ms: u64,
    ) -> Next {
        let mut more_to_send = false;
        if self.output.replies.overflowed() {
            tracing::warn!(client = %self.client().address, "closing a client over client-output-buffer-limit");
            self.abort();
        }
        if !self.aborted {
            match self.output.send(&mut self.socket, &self.waker) {
                Ok(sent) => {
                    self.client().counters.add(Counter::BytesOut, sent as u64);
                    more_to_send = sent > 0
                        && (!self.output.replies.is_empty()
                            || matches!(self.status, Status::Feeding(_)));
                }
                Err(error) => self.fail(&error),
            }
            more_to_send |= self.enforce_limits(shared, config);
            // A client that waits for the node is not idle, however long that takes.
            let is_blocked = matches!(self.status, Status::Deferred { .. } | Status::Blocked(_));
            let is_waiting = is_blocked
                || self.output.is_held()
                || matches!(self.status, Status::Waiting(_) | Status::Feeding(_));
            self.client().is_blocked.store(is_blocked, Relaxed);
            self.client().is_waiting.store(is_waiting, Relaxed);
            self.client().active_at_ms.store(now_ms, Relaxed);
        }
        if let Some(buffer) = self.output.replies.spare_buffer() {
            scratch.outputs.reclaim(buffer);
        }
        if self.aborted || self.is_finished() {
            Next::Close
        } else if more_to_send || self.may_run() || self.should_read() {
            Next::Again
        } else {
            Next::Wait
        }
    }

    #[inline]
    fn may_run(&self) -> bool {
        matches!(self.status, Status::Ready)
            && !self.output.replies.overflowed()
            && self.output.replies.len() < FREE_OUTPUT_BYTES.max(self.input.bytes().len())
    }

    /// A connection that waits for the node, rather than for its client, slows the client down. It
    /// reads only enough to notice if the client leaves.
    #[inline]
    fn should_read(&self) -> bool {
        let little_input = self.input.bytes().len() < READ_BYTES;
        match self.status {
            _ if self.input_ended || !self.socket.is_readable() => false,
            Status::NeedsInput | Status::Closing | Status::Feeding(_) => true,
            Status::Ready => !self.may_run() && (little_input || self.socket.is_full()),
            Status::Deferred { .. } | Status::Blocked(_) | Status::Waiting(_) => little_input,
        }
    }

    #[inline]
    fn is_finished(&mut self) -> bool {
        match self.status {
            Status::Feeding(_) => self.input_ended,
            _ if !self.output.replies.is_empty() => false,
            Status::NeedsInput => self.input_ended,
            Status::Blocked(_) => self.input_ended || self.socket.has_hung_up(),
            // A reply that may take for ever is not awaited for a client that has left.
            Status::Deferred { .. } => self.input_ended && self.has_lingered(),
            Status::Closing => {
                self.input_ended
                    || self.linger.is_none() && self.socket.end_output().is_err()
                    || self.has_lingered()
            }
            _ => false,
        }
    }

    fn has_lingered(&mut self) -> bool {
        let timer = self.linger.get_or_insert_with(|| Box::pin(sleep(LINGER)));
        timer.as_mut().poll(&mut Context::from_waker(&self.waker)).is_ready()
    }

    /// Moves on from a request that had to wait, if it is done waiting.
    #[inline]
    fn resume(&mut self, shared: &Shared) {
        let cx = &mut Context::from_waker(&self.waker);
        match &mut self.status {
            Status::Deferred { reply, muted } => match reply.as_mut().poll(cx) {
                Poll::Pending => return,
                Poll::Ready(_) if *muted => {}
                Poll::Ready(Ok(value)) => self.output.replies.value(&value),
                Poll::Ready(Err(error)) => {
                    self.session.client.fail_late(&error, &mut self.output.replies)
                }
            },
            Status::Blocked(blocked) => {
                if self.timeout.as_mut().is_some_and(|timer| timer.as_mut().poll(cx).is_ready()) {
                    blocked.time_out();
                }
                let (start, replies) = (self.output.end(), &mut self.output.replies);
                if blocked.poll(&self.waker, &mut self.session, replies).is_pending() {
                    return;
                }
                self.timeout = None;
                self.hold_from(start);
            }
            Status::Waiting(change) => {
                if change.as_mut().poll(cx).is_pending() {
                    return;
                }
            }
            Status::Feeding(_) => return self.feed(shared),
            _ => return,
        }
        self.status = Status::Ready;
    }

    /// Passes on what a follower has sent, and takes as much for it as is worth buffering.
    #[cold]
    fn feed(&mut self, shared: &Shared) {
        let Status::Feeding(feed) = &mut self.status else { return };
        if !self.input.bytes().is_empty() {
            let Some(heard) = feed.hear(self.input.bytes()) else { return self.abort() };
            self.input.consume(heard);
        }
        self.output.replies.limit_bytes = usize::MAX;
        while self.output.replies.len() < FREE_OUTPUT_BYTES {
            match feed.poll_piece(&mut Context::from_waker(&self.waker)) {
                // Its inbox is closed, so nothing tells it of a change of its user.
                _ if !self.session.keeps_rights(&shared.server) => return self.abort(),
                Poll::Ready(Some(piece)) => {
                    self.output.replies.encoded_part(&piece, 0..piece.len())
                }
                Poll::Ready(None) => return self.status = Status::Closing,
                Poll::Pending => return,
            }
        }
    }

    /// Returns whether it added a last reply.
    #[inline]
    fn enforce_limits(&mut self, shared: &Shared, config: &Config) -> bool {
        let client = &self.session.client;
        let blocked_bytes =
            if let Status::Blocked(blocked) = &self.status { blocked.memory_bytes() } else { 0 };
        client
            .input_bytes
            .store(self.input.bytes().len() + self.session.held_bytes() + blocked_bytes, Relaxed);
        let stalled_bytes = if self.socket.is_full() { STALLED_BYTES } else { 0 };
        client.output_bytes.store(self.output.replies.len() + stalled_bytes, Relaxed);
        let verdict =
            shared.memory.account(&mut self.memory, client, self.input.reserved_bytes(), config);
        verdict.map_err(|limit| self.refuse(limit, shared)).is_err()
    }

    /// Frees the buffers at once, and closes.
    #[cold]
    fn refuse(&mut self, limit: &str, shared: &Shared) {
        shared.server.clients.count(Counter::EvictedClients, (limit == TOTAL_LIMIT).into());
        tracing::warn!(client = %self.client().address, "closing a client over {limit}");
        (self.input, self.status) = (Input::default(), Status::Closing);
        self.memory.is_evicted = false;
        self.session.discard_transaction();
        if self.output.replies.is_empty() && !self.output.replies.overflowed() {
            let reason = format!("ERR closing the connection: its buffers passed {limit}");
            self.output.replies.error(reason.as_bytes());
        } else {
            // A client that is not reading would not see the reason either.
            (self.output, self.aborted) = (Output::default(), true);
        }
    }

    #[cold]
    fn fail(&mut self, error: &io::Error) {
        tracing::debug!(client = %self.client().address, %error, "connection lost");
        self.abort();
    }
}
