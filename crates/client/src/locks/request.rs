//! Which lock is wanted, how, and for how long.

use std::time::Duration;

pub const DEFAULT_LEASE: Duration = Duration::from_secs(15);
/// The longest `WAIT` that a node accepts. A longer wait takes several.
const MAX_WAIT: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) type Words = Vec<Vec<u8>>;

/// Unless changed: exclusive, with a lease of [`DEFAULT_LEASE`], and no waiting.
#[derive(Clone, Debug)]
pub struct Request {
    name: Vec<u8>,
    owner: Option<Vec<u8>>,
    mode: Words,
    pub(super) lease: Duration,
    pub(super) wait: Duration,
}

impl Request {
    pub fn new(name: impl Into<Vec<u8>>) -> Self {
        let name = name.into();
        Self { name, owner: None, mode: Vec::new(), lease: DEFAULT_LEASE, wait: Duration::ZERO }
    }

    /// How long the lock outlives a holder that dies, in whole milliseconds.
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease: Duration::new(lease.as_secs(), lease.subsec_millis() * 1_000_000), ..self }
    }

    /// How long to queue for the lock. [`Duration::MAX`] is for ever.
    pub fn wait(self, wait: Duration) -> Self {
        Self { wait, ..self }
    }

    /// The read side of a read-write lock.
    pub fn shared(self) -> Self {
        Self { mode: vec!["SHARED".into()], ..self }
    }

    /// A semaphore with at most `count` holders.
    pub fn permits(self, count: u32) -> Self {
        Self { mode: vec!["PERMITS".into(), number(count)], ..self }
    }

    /// Guards with the same owner re-enter the lock, and share its token. Without this, each guard
    /// has an owner of its own.
    pub fn owner(self, owner: impl Into<Vec<u8>>) -> Self {
        Self { owner: Some(owner.into()), ..self }
    }
}

/// One attempt on a lock. Its commands name the same hold, which makes them safe to resend.
#[derive(Clone)]
pub(super) struct Claim {
    pub request: Request,
    owner: Vec<u8>,
    hold: Vec<u8>,
}

impl Claim {
    pub fn new(request: &Request) -> std::io::Result<Self> {
        let mut random = [0; 12];
        getrandom::fill(&mut random)?;
        let hold = hex::encode(random);
        let owner = request.owner.clone();
        let owner = owner.unwrap_or_else(|| format!("{}-{hold}", std::process::id()).into());
        Ok(Self { request: request.clone(), owner, hold: hold.into() })
    }

    pub fn acquire(&self, wait: Duration) -> Words {
        let wait_ms = number(wait.min(MAX_WAIT).as_micros().div_ceil(1000));
        let options = [self.lease_ms(), "WAIT".into(), wait_ms, "HOLD".into(), self.hold.clone()];
        [self.command("LOCK.ACQUIRE", options), self.request.mode.clone()].concat()
    }

    pub fn extend(&self, token: u64) -> Words {
        self.command("LOCK.EXTEND", [number(token), self.lease_ms()])
    }

    pub fn release(&self, token: u64) -> Words {
        self.command("LOCK.RELEASE", [number(token), "HOLD".into(), self.hold.clone()])
    }

    fn command(&self, name: &str, rest: impl IntoIterator<Item = Vec<u8>>) -> Words {
        let start = [name.into(), self.request.name.clone(), self.owner.clone()];
        start.into_iter().chain(rest).collect()
    }

    fn lease_ms(&self) -> Vec<u8> {
        number(self.request.lease.as_millis())
    }
}

fn number(value: impl ToString) -> Vec<u8> {
    value.to_string().into()
}
