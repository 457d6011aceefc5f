//! One client's connection: read, run what arrived, write.
//!
//! Reading goes on while replies wait, so a client that sends a whole pipeline before it reads cannot
//! deadlock. Running pauses while unsent replies outweigh the unread input, so such a client costs
//! at most twice what it has sent.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Duration;

use mortise_commands::{Client, Counter, Deferred, Executor, Session, Status};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::Shared;
use super::buffers::{Input, Pool, READ_BYTES};
use super::memory::Share;
use super::output::Output;
use crate::clock::unix_ms;
use crate::config::Config;

/// Requests keep running while fewer reply bytes than this are unsent.
const FREE_OUTPUT_BYTES: usize = 256 * 1024;
/// After this many batches or reads in a row, the thread's other connections get a turn.
const TURN_STEPS: u32 = 32;
/// How long a closing connection discards input, which would otherwise make TCP drop the last replies.
const LINGER: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Scratch {
    executor: Executor,
    inputs: Pool,
    outputs: Pool,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

pub struct Connection {
    stream: TcpStream,
    shared: Arc<Shared>,
    session: Session,
    input: Input,
    output: Output,
    /// What the executor last said.
    status: Status,
    /// The client has shut its sending side.
    input_ended: bool,
    memory: Share,
}

impl Connection {
    pub fn new(stream: TcpStream, client: Arc<Client>, shared: Arc<Shared>) -> Self {
        Self {
            stream,
            shared,
            session: Session::new(client),
            input: Input::default(),
            output: Output::default(),
            status: Status::NeedsInput,
            input_ended: false,
            memory: Share::default(),
        }
    }

    pub async fn serve(mut self) {
        let outcome = poll_fn(|cx| SCRATCH.with_borrow_mut(|scratch| self.poll(scratch, cx))).await;
        if let Err(error) = outcome {
            return tracing::debug!(client = %self.session.client.address, %error, "connection ended");
        }
        if !self.input_ended && self.stream.shutdown().await.is_ok() {
            let discard = async { tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await };
            // However this ends, all that is left to do is to close.
            let _ = Box::pin(tokio::time::timeout(LINGER, discard)).await;
        }
    }

    fn poll(&mut self, scratch: &mut Scratch, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let config = self.shared.config.load();
        self.output.replies.limit_bytes =
            config.client_output_buffer_limit.min(config.maxmemory_clients);
        let mut steps_left = TURN_STEPS;
        loop {
            let received = self.should_read() && self.receive(&mut scratch.inputs, cx)?;
            let ran = self.run(scratch, &mut steps_left, cx);
            if self.output.replies.overflowed() {
                tracing::warn!(client = %self.session.client.address, "closing a client over client-output-buffer-limit");
                return Poll::Ready(Err(io::ErrorKind::QuotaExceeded.into()));
            }
            let sent = self.send(cx)?;
            if self.is_finished() {
                return Poll::Ready(Ok(()));
            }
            if !(received || ran || sent) {
                break;
            }
            self.enforce_limits(&config);
            steps_left = steps_left.saturating_sub(1);
            if steps_left == 0 {
                // Unlike waking itself, this lets the runtime look for ready sockets first.
                let _ = pin!(tokio::task::yield_now()).poll(cx);
                break;
            }
        }
        self.input.rest(&mut scratch.inputs);
        if let Some(buffer) = self.output.replies.spare_buffer() {
            scratch.outputs.reclaim(buffer);
        }
        Poll::Pending
    }

    #[inline]
    fn may_run(&self) -> bool {
        matches!(self.status, Status::Ready)
            && self.output.replies.len() < FREE_OUTPUT_BYTES.max(self.input.bytes().len())
    }

    /// A connection that waits for the node, rather than for its client, slows the client down. It
    /// reads only enough to notice if the client leaves.
    #[inline]
    fn should_read(&self) -> bool {
        let little_input = self.input.bytes().len() < READ_BYTES;
        match self.status {
            _ if self.input_ended => false,
            Status::NeedsInput | Status::Closing => true,
            Status::Ready => !self.may_run() && (little_input || self.output.socket_is_full),
            Status::Deferred { .. } | Status::Backlogged(_) => little_input,
        }
    }

    fn is_finished(&self) -> bool {
        let no_more_requests = match self.status {
            Status::Closing => true,
            Status::NeedsInput => self.input_ended,
            _ => false,
        };
        no_more_requests && self.output.replies.is_empty()
    }

    /// Makes one read. Returns whether it brought news.
    #[inline]
    fn receive(&mut self, pool: &mut Pool, cx: &mut Context<'_>) -> io::Result<bool> {
        let Poll::Ready(count) = pin!(self.stream.read_buf(self.input.with_room(pool))).poll(cx)?
        else {
            return Ok(false);
        };
        self.input_ended = count == 0;
        self.session.client.counters.add(Counter::BytesIn, count as u64);
        match self.status {
            Status::NeedsInput if count > 0 => self.status = Status::Ready,
            Status::Closing => self.input.consume(count),
            _ => {}
        }
        Ok(true)
    }

    /// Returns whether any request got further.
    #[inline]
    fn run(&mut self, scratch: &mut Scratch, steps_left: &mut u32, cx: &mut Context<'_>) -> bool {
        let mut progressed = self.resume(cx);
        if !self.may_run() {
            return progressed;
        }
        if let Some(buffer) = self.output.replies.spare_buffer() {
            scratch.outputs.lend(buffer);
        }
        let now_ms = unix_ms();
        while self.may_run() && *steps_left > 0 {
            let (server, replies) = (&self.shared.server, &mut self.output.replies);
            let progress = scratch.executor.run(
                server,
                &mut self.session,
                self.input.bytes(),
                replies,
                now_ms,
            );
            self.input.consume(progress.consumed);
            self.output.hold_until(self.session.depends_on, &self.shared.commit);
            self.status = match progress.status {
                Status::Ready if self.input.bytes().is_empty() => Status::NeedsInput,
                status => status,
            };
            progressed = true;
            *steps_left -= 1;
        }
        progressed
    }

    /// Moves on from a request that had to wait, if it is done waiting.
    #[inline]
    fn resume(&mut self, cx: &mut Context<'_>) -> bool {
        match &mut self.status {
            Status::Deferred { reply, muted } => {
                let Poll::Ready(reply) = Deferred::as_mut(reply).poll(cx) else { return false };
                match reply {
                    _ if *muted => {}
                    Ok(value) => self.output.replies.value(&value),
                    Err(error) => self.output.replies.error(error.message()),
                }
            }
            Status::Backlogged(caught_up) => {
                if caught_up.as_mut().poll(cx).is_pending() {
                    return false;
                }
            }
            _ => return false,
        }
        self.status = Status::Ready;
        true
    }

    /// Makes one write. Returns whether anything left.
    #[inline]
    fn send(&mut self, cx: &mut Context<'_>) -> io::Result<bool> {
        let Poll::Ready(count) =
            self.output.poll_send(&mut self.stream, &self.shared.commit, cx)?
        else {
            return Ok(false);
        };
        self.session.client.counters.add(Counter::BytesOut, count as u64);
        Ok(true)
    }

    #[inline]
    fn enforce_limits(&mut self, config: &Config) {
        let client = &self.session.client;
        client.input_bytes.store(self.input.bytes().len(), Relaxed);
        client.output_bytes.store(self.output.replies.len(), Relaxed);
        let Err(limit) = self.shared.memory.account(
            &mut self.memory,
            client,
            &self.shared.server.clients,
            config,
        ) else {
            return;
        };
        tracing::warn!(client = %client.address, "closing a client over {limit}");
        if !self.output.replies.is_empty() {
            // It is not reading, so it would not see the reason either.
            client.disconnect();
        }
        self.output
            .replies
            .error(format!("ERR closing the connection: its buffers passed {limit}").as_bytes());
        (self.input, self.status) = (Input::default(), Status::Closing);
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.shared.memory.release(&self.memory);
        self.shared.server.clients.remove(&self.session.client);
    }
}
