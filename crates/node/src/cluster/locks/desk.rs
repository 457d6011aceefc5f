//! The lock requests that this node's clients have under way.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use mortise_commands::lock::{Departure, LockFailure};
use mortise_locks::{Batch, Caller, Mail, Op, Outcome};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, Semaphore, oneshot};
use tokio::time::{Instant, sleep_until, timeout};

/// How long a request waits for a quorum: enough for a few elections.
pub const PATIENCE: Duration = Duration::from_secs(3);
/// A node has one batch in flight, so this bounds what a failover can find ahead of it in the log.
const BATCH_OPS: usize = 256;
/// After a batch answers this many clients, the next waits for most of them to come back. Half as
/// many commits then carry the same load.
const CROWD: usize = 16;
const GATHERING_TIME: Duration = Duration::from_millis(1);
/// Each takes a bus connection.
const READS_AT_ONCE: usize = 4;

type Reply = Result<Outcome, LockFailure>;

pub struct Desk {
    book: Mutex<Book>,
    /// There is something to send.
    pub has_work: Notify,
    /// There may be waiters to listen for.
    pub has_waiters: Notify,
    pub reads: Semaphore,
    /// Decides which node is asked to relay next.
    pub failed_relays: AtomicUsize,
}

#[derive(Default)]
pub struct Book {
    /// `None` until the leader has given this process a life.
    pub caller: Option<Caller>,
    /// The requests that the leader has not confirmed, by rising ticket.
    queue: VecDeque<Queued>,
    /// Who awaits each ticket's outcome. Those that are not in the queue are waiters.
    replies: BTreeMap<u64, oneshot::Sender<Reply>>,
    next_ticket: u64,
    /// Lower tickets may have reached a leader.
    first_unsent: u64,
    /// The length of queue that is worth a short wait.
    expected: usize,
    is_closed: bool,
}

struct Queued {
    ticket: u64,
    op: Op,
    since: Instant,
}

impl Default for Desk {
    fn default() -> Self {
        let (book, has_work, has_waiters, failed_relays) = Default::default();
        Self { book, has_work, has_waiters, reads: Semaphore::new(READS_AT_ONCE), failed_relays }
    }
}

/// Withdraws a waiter when it is dropped.
struct Place<'a>(&'a Desk, u64);

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut book = self.0.book();
        if book.replies.contains_key(&self.1) {
            book.push(Op::Withdraw { ticket: self.1 });
            self.0.has_work.notify_one();
        }
    }
}

impl Desk {
    pub fn book(&self) -> MutexGuard<'_, Book> {
        self.book.lock()
    }

    /// Waits until it is time for a batch.
    pub async fn gather(&self) {
        let until_length = async |length| {
            while self.book().queue.len() < length {
                self.has_work.notified().await;
            }
        };
        let expected = self.book().expected;
        if expected > 0 {
            timeout(GATHERING_TIME, until_length(expected)).await.ok();
            self.book().expected = 0;
        }
        until_length(1).await;
    }

    pub async fn run(&self, mut op: Op, mut departure: Departure) -> Reply {
        let Op::Acquire { wait_ms: wait_ms @ 1.., .. } = op else {
            return self.enqueue(op)?.1.await.unwrap_or(Err(LockFailure::Unknown));
        };
        let gives_up = Instant::now() + Duration::from_millis(wait_ms.into());
        loop {
            let (ticket, mut reply) = self.enqueue(op.clone())?;
            let place = Place(self, ticket);
            let outcome = tokio::select! {
                biased;
                outcome = &mut reply => Some(outcome.unwrap_or(Err(LockFailure::Unknown))),
                () = &mut departure => None,
                () = sleep_until(gives_up) => None,
            };
            drop(place);
            let Some(outcome) = outcome else {
                // The grant may have come first, and only the log can tell.
                let outcome = timeout(PATIENCE, reply).await.ok().and_then(Result::ok);
                return outcome.unwrap_or(Err(LockFailure::Unknown));
            };
            let left_ms = gives_up.saturating_duration_since(Instant::now()).as_millis();
            match (outcome, &mut op) {
                // The leader took this node for gone.
                (Ok(Outcome::NotGranted), Op::Acquire { wait_ms, .. }) if left_ms > 0 => {
                    *wait_ms = left_ms as u32;
                }
                _ => return outcome,
            }
        }
    }

    fn enqueue(&self, op: Op) -> Result<(u64, oneshot::Receiver<Reply>), LockFailure> {
        let ((sender, reply), mut book) = (oneshot::channel(), self.book());
        if book.is_closed {
            return Err(LockFailure::NotDone);
        }
        let ticket = book.push(op);
        book.replies.insert(ticket, sender);
        let is_due = book.queue.len() >= book.expected;
        drop(book);
        if is_due {
            self.has_work.notify_one();
        }
        Ok((ticket, reply))
    }

    /// Fails every request, now and from now on.
    pub fn close(&self) {
        let mut book = self.book();
        book.end_life();
        book.queue.clear();
        book.fail_all(u64::MAX, LockFailure::NotDone);
        book.is_closed = true;
    }
}

impl Book {
    /// The caller to listen as, if any confirmed request has no outcome yet.
    pub fn listener(&self) -> Option<Caller> {
        self.caller.filter(|_| self.waiters().next().is_some())
    }

    fn waiters(&self) -> impl Iterator<Item = u64> {
        let first_unconfirmed = self.queue.front().map_or(u64::MAX, |first| first.ticket);
        self.replies.range(..first_unconfirmed).map(|(&ticket, _)| ticket)
    }

    /// No leader answers, so the waiters may be granted their locks, or dropped, unheard.
    pub fn abandon_waiters(&mut self) {
        for ticket in self.waiters().collect::<Vec<_>>() {
            self.push(Op::Withdraw { ticket });
            self.reply(ticket, Err(LockFailure::Unknown));
        }
    }

    /// The oldest requests, which from now on may have been sent.
    pub fn next_batch(&mut self) -> Option<Batch> {
        let caller = self.caller?;
        let oldest = self.queue.iter().take(BATCH_OPS);
        let ops: Vec<_> = oldest.map(|queued| (queued.ticket, queued.op.clone())).collect();
        self.first_unsent = self.first_unsent.max(ops.last()?.0 + 1);
        Some(Batch { caller, ops })
    }

    /// The leader has run every request up to `last`, and so many clients get an answer.
    pub fn confirm(&mut self, last: u64, answered: usize) {
        while self.queue.pop_front_if(|queued| queued.ticket <= last).is_some() {}
        if answered >= CROWD {
            self.expected = BATCH_OPS.min(self.queue.len() + answered - answered / 16);
        }
    }

    pub fn deliver(&mut self, life: u64, Mail { first, notices }: Mail) {
        let Some(caller) = self.caller.as_mut().filter(|caller| caller.life == life) else {
            return;
        };
        caller.heard = caller.heard.max(first.saturating_add(notices.len() as u64));
        notices.into_iter().for_each(|(ticket, outcome)| self.reply(ticket, Ok(outcome)));
    }

    /// Gives up on the requests that have waited too long. Withdrawals stay until they are made.
    pub fn expire(&mut self) {
        let now = Instant::now();
        let overdue = self.queue.partition_point(|queued| now - queued.since >= PATIENCE);
        for Queued { ticket, op, since } in self.queue.drain(..overdue).rev().collect::<Vec<_>>() {
            let was_sent = ticket < self.first_unsent;
            match op {
                Op::Withdraw { ticket: waiter } if waiter < self.first_unsent => {
                    self.queue.push_front(Queued { ticket, op, since });
                }
                Op::Acquire { wait_ms: 1.., .. } if was_sent => {
                    self.push(Op::Withdraw { ticket });
                }
                _ => {}
            }
            let failure = if was_sent { LockFailure::Unknown } else { LockFailure::NotDone };
            self.reply(ticket, Err(failure));
        }
    }

    /// The outcomes of all that was sent are lost. The rest can go on in a new life.
    pub fn end_life(&mut self) {
        self.caller = None;
        let first_unsent = self.first_unsent;
        self.queue.retain(|queued| queued.ticket >= first_unsent);
        self.fail_all(first_unsent, LockFailure::Unknown);
    }

    fn fail_all(&mut self, below: u64, failure: LockFailure) {
        for (_, reply) in self.replies.extract_if(..below, |_, _| true) {
            reply.send(Err(failure)).ok();
        }
    }

    fn reply(&mut self, ticket: u64, reply: Reply) {
        if let Some(sender) = self.replies.remove(&ticket) {
            sender.send(reply).ok();
        }
    }

    fn push(&mut self, op: Op) -> u64 {
        let ticket = self.next_ticket;
        self.next_ticket += 1;
        self.queue.push_back(Queued { ticket, op, since: Instant::now() });
        ticket
    }
}
