//! What the leader does for locks: it stamps and commits requests, hands out their outcomes, and
//! ends leases.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use mortise_locks::{Action, Batch, Caller, Entry, Mail, Query, Rejected, Report, Stamp};
use openraft::ReadPolicy;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::keyspace::Keyspace;
use crate::types::{Applied, Command, Raft};

/// How long [`LockAsk::Listen`] waits. The next one tells the leader that the origin is alive.
const LISTEN_TIME: Duration = Duration::from_millis(500);
/// An origin that has not called for this long is taken to have gone, and its clients with it.
const SILENCE: Duration = Duration::from_secs(2);
/// How often a node looks whether it leads, and the leader whether origins have gone.
const ROUND: Duration = Duration::from_millis(100);
/// While leases run, the time is committed this often, so a restart sets the clock back little.
const RECORD_TIME_US: u64 = 1_000_000;
const RENEWALS_PER_ENTRY: usize = 512;

/// Each may be delivered twice. Part of the bus protocol: add variants at the end.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum LockAsk {
    /// Begins a new life for the node in this seat.
    Open {
        origin: u64,
    },
    Run(Arc<Batch>),
    /// Waits a while for mail.
    Listen(Caller),
    Read(Query),
}

/// Part of the bus protocol: add variants at the end.
#[derive(Debug, Serialize, Deserialize)]
pub enum LockAnswer {
    Opened {
        life: u64,
    },
    Mail(Mail),
    /// The caller's life has ended, and the outcomes of its requests are lost.
    Superseded,
    Report(Report),
}

enum Due {
    Now(Action),
    After(Duration),
}

pub struct LockService {
    raft: Raft,
    keyspace: Arc<Keyspace>,
    /// When each origin last called, in this reign.
    heard_at: Mutex<BTreeMap<u64, Instant>>,
    taking_clock: tokio::sync::Mutex<()>,
}

impl LockService {
    pub(crate) fn new(raft: Raft, keyspace: Arc<Keyspace>) -> Self {
        Self { raft, keyspace, heard_at: Mutex::default(), taking_clock: ().into() }
    }

    /// No token in this node's log is higher. `None` if it has none.
    pub fn last_token(&self) -> Option<u64> {
        self.keyspace.state().locks.last_token()
    }

    /// Whether a lease may be running, by this node's log.
    pub fn is_in_use(&self) -> bool {
        self.keyspace.state().locks.is_in_use()
    }

    /// Readies a leader for [`Self::answer`]. A cluster's first tokens follow `unix_ms`, so that
    /// they are above those of any cluster that was at its addresses before.
    pub async fn take_clock(&self, unix_ms: impl FnOnce() -> u64) -> Option<()> {
        self.raft.is_leader().then_some(())?;
        let _taking = self.taking_clock.lock().await;
        if self.stamp().is_none() {
            let entry = Entry::TakeClock { token_floor: unix_ms().saturating_mul(1000) };
            let reign = self.commit(entry).await?.ok()?;
            self.keyspace.state().own_reign = Some(reign);
            self.heard_at.lock().clear();
        }
        Some(())
    }

    /// `None` if this node does not lead, or stopped leading: a batch may have run all the same.
    pub async fn answer(&self, ask: LockAsk) -> Option<LockAnswer> {
        match ask {
            LockAsk::Open { origin } => {
                let life = self.commit_timed(Action::Open { origin }).await?.ok()?;
                Some(LockAnswer::Opened { life })
            }
            LockAsk::Run(batch) => {
                let caller = batch.caller;
                self.hear(caller.origin);
                if self.commit_timed(Action::Run(batch)).await? == Err(Rejected::StaleStamp) {
                    return None;
                }
                Some(self.mail(&caller))
            }
            LockAsk::Listen(caller) => self.listen(&caller).await,
            LockAsk::Read(query) => {
                self.confirm_lead().await?;
                let state = self.keyspace.state();
                Some(LockAnswer::Report(state.locks.report(&query, state.now_us())))
            }
        }
    }

    async fn listen(&self, caller: &Caller) -> Option<LockAnswer> {
        self.hear(caller.origin);
        let deadline = Instant::now() + LISTEN_TIME;
        loop {
            let changed = self.keyspace.changed.notified();
            let answer = self.mail(caller);
            let is_empty = matches!(&answer, LockAnswer::Mail(mail) if mail.notices.is_empty());
            if !is_empty {
                return Some(answer);
            }
            if timeout_at(deadline, changed).await.is_err() {
                // A leader that is cut off must not keep waiters hoping.
                return self.confirm_lead().await.map(|()| answer);
            }
        }
    }

    /// While this node leads, ends leases on time and drops the waiters of origins that have gone.
    pub async fn keep_time(&self, unix_ms: impl Fn() -> u64, has_failed: impl Fn(u64) -> bool) {
        loop {
            let changed = self.keyspace.changed.notified();
            if !self.is_in_use() {
                changed.await;
                continue;
            }
            match self.take_clock(&unix_ms).await.map(|()| self.due(&has_failed)) {
                Some(Due::Now(lapse)) => {
                    if self.commit_timed(lapse).await.is_none() {
                        sleep(ROUND).await;
                    }
                }
                Some(Due::After(pause)) => _ = timeout(pause, self.keyspace.alarm.notified()).await,
                None => sleep(ROUND).await,
            }
        }
    }

    fn due(&self, has_failed: impl Fn(u64) -> bool) -> Due {
        let (mut state, mut heard_at) = (self.keyspace.state(), self.heard_at.lock());
        let (locks, now_us) = (&state.locks, state.now_us());
        let ended = locks.leases().take_while(|lease| lease.ends_us <= now_us);
        let renewals: Vec<_> = ended.take(RENEWALS_PER_ENTRY).collect();
        let has_gone = |&origin: &u64| {
            let silence = heard_at.entry(origin).or_insert_with(Instant::now).elapsed();
            silence > SILENCE || silence > LISTEN_TIME && has_failed(origin)
        };
        let silent: Vec<_> = locks.origins_with_waiters().filter(has_gone).collect();
        let is_recorded = now_us < locks.stamp().now_us.saturating_add(RECORD_TIME_US);
        if !renewals.is_empty() || !silent.is_empty() || !is_recorded {
            return Due::Now(Action::Lapse { renewals, silent });
        }
        let next_us = locks.leases().next().map_or(u64::MAX, |next| next.ends_us - now_us);
        let pause = ROUND.min(Duration::from_micros(next_us));
        state.alarm_us = now_us + pause.as_micros() as u64;
        Due::After(pause)
    }

    async fn confirm_lead(&self) -> Option<()> {
        self.raft.ensure_linearizable(ReadPolicy::ReadIndex).await.ok().map(drop)
    }

    fn hear(&self, origin: u64) {
        // `due` adds the origins that matter, so a caller cannot make this grow.
        self.heard_at.lock().entry(origin).and_modify(|at| *at = Instant::now());
    }

    fn mail(&self, caller: &Caller) -> LockAnswer {
        self.keyspace.state().locks.mail(caller).map_or(LockAnswer::Superseded, LockAnswer::Mail)
    }

    fn stamp(&self) -> Option<Stamp> {
        self.keyspace.state().stamp()
    }

    async fn commit_timed(&self, action: Action) -> Option<Result<u64, Rejected>> {
        self.commit(Entry::Timed(self.stamp()?, action)).await
    }

    async fn commit(&self, entry: Entry) -> Option<Result<u64, Rejected>> {
        match self.raft.client_write(Command::Lock(entry)).await.ok()?.data {
            Applied::Lock(applied) => Some(applied),
            Applied::Change(_) => None,
        }
    }
}
