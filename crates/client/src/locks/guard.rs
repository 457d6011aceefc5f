//! A held lock, and the watchdog that keeps it.
//!
//! A lease is counted from when the request that began or renewed it was sent:
//!
//! ```text
//! sent            renew                  lost    deadline  may lapse
//!  0               1/3                   3/4       9/10       1
//! ```

use std::future::pending;
use std::time::{Duration, Instant};

use mortise_resp::Value;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{sleep_until, timeout_at};

use super::PATIENCE;
use super::request::{Claim, Words};
use super::sender::{Answer, Pace, Sender};
use crate::Error;

/// How long a silent node delays a renewal at most. With a short lease, it is a tenth of that.
const MAX_STAGGER: Duration = Duration::from_millis(500);

/// Why a guard no longer vouches for its lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Lost {
    /// The lock is still held until [`Guard::deadline`].
    #[error("its lease could not be renewed in time")]
    Unrenewed,
    /// Another may hold the lock already.
    #[error("the cluster no longer has the grant")]
    Gone,
}

#[derive(Clone, Copy, Debug)]
struct Lease {
    length: Duration,
    start: Instant,
    gone_at: Option<Instant>,
}

impl Lease {
    fn renew_at(&self) -> Instant {
        self.start + self.length / 3
    }

    fn lost_at(&self) -> Instant {
        self.start + self.length * 3 / 4
    }

    /// The last tenth is the margin for clocks that run at different rates.
    fn deadline(&self) -> Instant {
        let end = self.start + self.length * 9 / 10;
        self.gone_at.map_or(end, |gone_at| gone_at.min(end))
    }

    /// Call this only with the channel's lock held, or a late renewal could undo a loss.
    fn check(&self) -> Result<(), Lost> {
        match self.gone_at {
            Some(_) => Err(Lost::Gone),
            None if Instant::now() >= self.lost_at() => Err(Lost::Unrenewed),
            None => Ok(()),
        }
    }
}

/// Holds a lock, which a task on the runtime renews. Dropping it releases the lock in the
/// background.
///
/// Its answers come from the clock, so they are right even if that task gets no time to run.
#[derive(Debug)]
#[must_use = "dropping a guard releases its lock"]
pub struct Guard {
    token: u64,
    lease: watch::Receiver<Lease>,
    watchdog: JoinHandle<Result<(), Error>>,
}

impl Guard {
    /// The fencing token. Send it with every request to what the lock protects.
    pub fn token(&self) -> u64 {
        self.token
    }

    /// Fails once the lock is lost, and from then on.
    pub fn check(&self) -> Result<(), Lost> {
        self.lease.borrow().check()
    }

    /// Returns when [`Guard::check`] begins to fail. It is safe to cancel.
    pub async fn lost(&self) -> Lost {
        let mut lease = self.lease.clone();
        loop {
            let lost_at = lease.borrow_and_update().lost_at();
            if let Err(lost) = self.check() {
                return lost;
            }
            _ = timeout_at(lost_at.into(), changed(&mut lease)).await;
        }
    }

    /// All work under the lock must have ended by then. Each renewal moves it on.
    pub fn deadline(&self) -> Instant {
        self.lease.borrow().deadline()
    }

    /// Waits for a deadline other than `known`. It is safe to cancel.
    pub async fn deadline_moved_from(&self, known: Instant) -> Instant {
        let mut lease = self.lease.clone();
        while lease.borrow_and_update().deadline() == known {
            changed(&mut lease).await;
        }
        self.deadline()
    }

    /// After an error, the lock is free when its lease ends.
    pub async fn release(self) -> Result<(), Error> {
        drop(self.lease);
        self.watchdog.await.map_err(std::io::Error::from)?
    }
}

/// If the watchdog's runtime has stopped, only time changes anything.
async fn changed(lease: &mut watch::Receiver<Lease>) {
    if lease.changed().await.is_err() {
        pending().await
    }
}

pub(super) struct Grant {
    pub sender: Sender,
    pub claim: Claim,
    pub token: u64,
}

impl Grant {
    /// Returns `None` if the grant is gone already.
    ///
    /// After a wait, the lease began at some unknown time since `sent_at`. If little of it is
    /// certain, it is renewed first, for at most `limit`.
    pub async fn guard(self, sent_at: Instant, limit: Duration) -> Result<Option<Guard>, Error> {
        let mut lease = Lease { length: self.claim.request.lease, start: sent_at, gone_at: None };
        let give_up_at = Instant::now() + limit;
        while Instant::now() >= lease.renew_at() {
            let Some(start) = self.renew(Instant::now() + limit).await? else { return Ok(None) };
            lease.start = start;
            if Instant::now() >= give_up_at.max(lease.renew_at()) {
                return Err(Error::LeaseTooShort(lease.length));
            }
        }
        let (publisher, lease) = watch::channel(lease);
        Ok(Some(Guard { token: self.token, lease, watchdog: tokio::spawn(self.watch(publisher)) }))
    }

    async fn watch(self, lease: watch::Sender<Lease>) -> Result<(), Error> {
        tokio::select! {
            () = lease.closed() => {}
            // A holder that has lost the lock may still be winding down, so the release waits.
            () = self.keep_renewing(&lease) => lease.closed().await,
        }
        let last = *lease.borrow();
        if last.gone_at.is_some() {
            return Ok(());
        }
        // Beyond the lease's end, one round of the nodes is all that is worth waiting for.
        let left = (last.start + last.length).saturating_duration_since(Instant::now());
        self.ask(left.clamp(2 * MAX_STAGGER, PATIENCE), self.claim.release(self.token)).await?;
        Ok(())
    }

    async fn keep_renewing(&self, lease: &watch::Sender<Lease>) {
        while lease.borrow().check().is_ok() {
            let current = *lease.borrow();
            sleep_until(current.renew_at().into()).await;
            let Ok(renewed) = self.renew(current.lost_at()).await else { return };
            lease.send_modify(|lease| match renewed {
                Some(start) if lease.check().is_ok() => lease.start = start,
                Some(_) => {}
                None => lease.gone_at = Some(Instant::now()),
            });
        }
    }

    /// Returns the start of the new lease, or `None` if the grant is gone.
    async fn renew(&self, give_up_at: Instant) -> Result<Option<Instant>, Error> {
        let limit = give_up_at.saturating_duration_since(Instant::now());
        match self.ask(limit, self.claim.extend(self.token)).await? {
            Answer { value: Value::Integer(1), sent_at } => Ok(Some(sent_at)),
            Answer { value: Value::Integer(0), .. } => Ok(None),
            _ => Err(Error::Unexpected("neither 0 nor 1".into())),
        }
    }

    async fn ask(&self, limit: Duration, words: Words) -> Result<Answer, Error> {
        let stagger = (self.claim.request.lease / 10).min(MAX_STAGGER);
        self.sender.ask(Pace { wait: Duration::ZERO, stagger, limit }, |_| words.clone()).await
    }
}
