//! Takes one batch of a connection's requests from bytes to replies.

use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;

use mortise_resp::{Batch, OwnedRequest, Replies, RequestParser};
use mortise_store::{Activity, SharedString};

use super::BATCH_REQUESTS;
use super::lookahead::Lookahead;
use super::plan::{Restriction, Step};
use super::run::Run;
use super::screen::{self, ANONYMOUS_LIMITS, ANONYMOUS_REPLY_BYTES, Screened};
use super::single_shard;
use crate::block::Blocked;
use crate::call::Deferred;
use crate::command::Flags;
use crate::effects::Effects;
use crate::long_work::Obstacle;
use crate::replication::Feed;
use crate::session::Unfinished;
use crate::{Error, Evictor, Server, Session, Wait};

/// What the connection should do next.
pub enum Status {
    /// Call again with the rest of the input.
    Ready,
    /// The input holds no whole request.
    NeedsInput,
    /// The next request must wait for this: for the log to catch up, a failover, or a long script.
    Waiting(Wait),
    /// The last request's reply comes from this future.
    Deferred { reply: Deferred, muted: bool },
    /// The last request waits for a key to change.
    Blocked(Box<Blocked>),
    /// It is a follower's, and runs no more requests.
    Feeding(Box<dyn Feed>),
    /// Send the replies so far and close.
    Closing,
}

impl Status {
    pub(super) fn mute(&mut self) {
        match self {
            Self::Deferred { muted, .. } => *muted = true,
            Self::Blocked(blocked) => blocked.muted = true,
            _ => {}
        }
    }
}

pub struct Progress {
    /// Bytes of input that are done with.
    pub consumed: usize,
    pub status: Status,
}

/// Scratch space for running requests. It keeps nothing of a connection, so a thread needs only one.
#[derive(Default)]
pub struct Executor {
    batch: Batch,
    steps: Vec<Step>,
    activity: Activity,
    effects: Effects,
    evictor: Box<Evictor>,
    lookahead: Lookahead,
}

impl Executor {
    /// Runs one batch from the front of `input`, or some of what [`Session::has_unfinished`] tells of.
    /// The replies it adds to `out` must wait for [`Session::take_condition`].
    #[inline]
    pub fn run(
        &mut self,
        server: &Arc<Server>,
        session: &mut Session,
        input: &[u8],
        out: &mut Replies,
        now_ms: u64,
    ) -> Progress {
        if !session.keeps_rights(server) {
            return Progress { consumed: 0, status: Status::Closing };
        }
        if session.has_unfinished() {
            return Progress { consumed: 0, status: self.go_on(server, session, out, now_ms) };
        }
        let mut limits =
            mortise_resp::Limits { bulk_bytes: server.limits.bulk_bytes(), ..Default::default() };
        if !session.rights.is_signed_in() {
            if out.len() > ANONYMOUS_REPLY_BYTES {
                return Progress { consumed: 0, status: Status::Closing };
            }
            limits = ANONYMOUS_LIMITS;
        }
        if let Err(error) = session.parser.parse(input, &limits, BATCH_REQUESTS, &mut self.batch) {
            out.error(screen::protocol_error(error, session).as_bytes());
            return Progress { consumed: 0, status: Status::Closing };
        }
        if self.batch.is_empty() {
            return Progress { consumed: 0, status: Status::NeedsInput };
        }
        if session.rights.is_checked {
            return self.run_screened(server, session, input, out, now_ms);
        }
        self.run_batch(server, session, (input, Ok(self.batch.len())), out, now_ms)
    }

    /// As [`Self::run`], on the input that surrounds `value`. The store may keep it.
    #[cold]
    pub fn run_offering(
        &mut self,
        server: &Arc<Server>,
        session: &mut Session,
        value: &SharedString,
        out: &mut Replies,
        now_ms: u64,
    ) -> Progress {
        // A limit counts what writes allocate, and would miss a value that was allocated before.
        self.activity.offered = (!server.limits.memory.is_limited()).then(|| value.clone());
        let progress = self.run(server, session, value.with_margins(), out, now_ms);
        self.activity.offered = None;
        progress
    }

    #[inline(never)]
    fn run_screened(
        &mut self,
        server: &Arc<Server>,
        session: &mut Session,
        input: &[u8],
        out: &mut Replies,
        now_ms: u64,
    ) -> Progress {
        let cleared = match screen::screen(server, session, (&self.batch, input), now_ms) {
            Screened::Run(len) => Ok(len),
            Screened::Refuse(error) => Err(error),
            Screened::Renamed(request) => {
                let sent_bytes = self.batch.input_len(1);
                let Progress { consumed, status } =
                    self.run_owned(server, session, &request, out, now_ms);
                return Progress { consumed: if consumed > 0 { sent_bytes } else { 0 }, status };
            }
        };
        self.run_batch(server, session, (input, cleared), out, now_ms)
    }

    /// Runs a request that is not in the input, and whose command has its own name.
    fn run_owned(
        &mut self,
        server: &Arc<Server>,
        session: &mut Session,
        request: &OwnedRequest,
        out: &mut Replies,
        now_ms: u64,
    ) -> Progress {
        let input = request.args().encoded();
        RequestParser::default()
            .parse(input, &Default::default(), 1, &mut self.batch)
            .expect("it was parsed before");
        let cleared = screen::authorize(server, session, request.args(), now_ms).map(|()| 1);
        self.run_batch(server, session, (input, cleared), out, now_ms)
    }

    /// `cleared` is how many of the requests may run, or why the first may not.
    fn run_batch(
        &mut self,
        server: &Arc<Server>,
        session: &mut Session,
        (input, cleared): (&[u8], Result<usize, Error>),
        out: &mut Replies,
        now_ms: u64,
    ) -> Progress {
        let Self { batch, steps, activity, effects, lookahead, evictor } = self;
        let restriction = restriction(server);
        let mut cuts_windows = false;
        steps.clear();
        let len = cleared.unwrap_or_else(|error| {
            steps.push(Step::Refused(error));
            0
        });
        for index in 0..len {
            match Step::plan(batch.args(index, input), &server.keyspace, &restriction) {
                // Pushed on its own, the common case is built in place.
                Step::Slot(step) => {
                    server.keyspace.prefetch_slot(step.slot);
                    cuts_windows |= step.flags.contains(Flags::ALONE);
                    steps.push(Step::Slot(step));
                }
                other => {
                    cuts_windows |= matches!(other, Step::Atomic(..));
                    steps.push(other);
                }
            }
        }
        if server.clients.pause.is_on() && !keep_unpaused(steps, server, session, now_ms) {
            return Progress { consumed: 0, status: Status::Waiting(server.journal.next_change()) };
        }
        if server.keyspace.is_one_slot() && !single_shard::welcomes(server, session, steps) {
            return Progress { consumed: 0, status: Status::Closing };
        }
        if cuts_windows && steps.len() > 1 {
            lookahead.prefetch_batch(&server.keyspace, steps, batch, input);
        }
        Run::new(server, session, (batch, input), (activity, effects, evictor), now_ms)
            .run(steps, out)
    }

    /// Takes the next part of a request that has left the input.
    #[cold]
    fn go_on(
        &mut self,
        server: &Arc<Server>,
        session: &mut Session,
        out: &mut Replies,
        now_ms: u64,
    ) -> Status {
        let (is_muted, mut unsent) = (session.unfinished_is_muted, out.aside());
        let out = if is_muted { &mut unsent } else { out };
        let request = match session.unfinished.pop_front() {
            Some(Unfinished::Request(request)) => request,
            Some(Unfinished::Replies(mut replies)) => {
                out.append(&mut replies);
                return Status::Ready;
            }
            None => return Status::Ready,
        };
        let Progress { consumed, mut status } =
            self.run_owned(server, session, &request, out, now_ms);
        match consumed {
            0 => session.unfinished.push_front(Unfinished::Request(request)),
            _ => session.blocked_place = None,
        }
        session.unfinished_is_muted = is_muted;
        if is_muted {
            status.mute();
        }
        status
    }
}

/// Under `CLIENT PAUSE` requests run one at a time. Returns whether the first may.
#[cold]
fn keep_unpaused(steps: &mut Vec<Step>, server: &Server, session: &Session, now_ms: u64) -> bool {
    steps.truncate(1);
    let paused = server.clients.pause.at(now_ms).zip(steps[0].command());
    !paused.is_some_and(|(paused, command)| paused.holds(command, session))
}

#[inline]
fn restriction(server: &Server) -> Restriction {
    if server.loading.load(Acquire) {
        return Restriction { required: Flags::LOADING, error: Error::LOADING };
    }
    if server.long_work.is_node_busy()
        && let Some(Obstacle::Busy(error)) = server.long_work.obstacle(|job| job.is_node_wide)
    {
        return Restriction { required: Flags::ALLOW_BUSY, error };
    }
    Restriction::NONE
}
