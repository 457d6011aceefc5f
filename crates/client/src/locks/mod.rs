//! Fenced locks, held through a [`Guard`].

mod guard;
mod nodes;
mod request;
mod sender;

use std::time::{Duration, Instant};

use mortise_resp::Value;

use crate::{Address, Error, Options};
use guard::Grant;
pub use guard::{Guard, Lost};
use request::Claim;
pub use request::{DEFAULT_LEASE, Request};
use sender::{Answer, Pace, Sender};

/// How long an outage may delay an acquisition beyond its wait, or a release.
const PATIENCE: Duration = Duration::from_secs(10);
/// A second copy of an acquisition can arrive after the release and take the lock for a lease, so
/// it is sent later than that of a renewal.
const ACQUIRE_STAGGER: Duration = Duration::from_secs(2);
/// A grant that is gone by its first renewal is bad luck, but not time after time.
const MAX_LAPSED_GRANTS: u8 = 3;

/// A cluster's locks. Clones share their connections.
#[derive(Clone)]
pub struct Locks(Sender);

impl Locks {
    /// Any one node will do: the others are learned from it. Nothing is sent yet.
    pub fn new(addresses: impl IntoIterator<Item = Address>) -> Self {
        Self::with_options(addresses, Options::default())
    }

    /// For a cluster that needs credentials.
    pub fn with_options(addresses: impl IntoIterator<Item = Address>, options: Options) -> Self {
        Self(Sender::new(addresses.into_iter().collect(), options))
    }

    /// Returns `None` if the lock was not granted within the request's wait.
    ///
    /// Dropping the future leaves the queue. After that or an error, the lock may have been granted
    /// unseen, and is then free again after one lease.
    pub async fn acquire(&self, request: &Request) -> Result<Option<Guard>, Error> {
        let (began, claim) = (Instant::now(), Claim::new(request)?);
        let limit = || request.wait.saturating_add(PATIENCE).saturating_sub(began.elapsed());
        let mut lapsed_grants = 0;
        while lapsed_grants < MAX_LAPSED_GRANTS {
            let wait = request.wait.saturating_sub(began.elapsed());
            let pace = Pace { wait, stagger: ACQUIRE_STAGGER, limit: limit() };
            let Answer { value, sent_at } = self.0.ask(pace, |wait| claim.acquire(wait)).await?;
            match value {
                Value::Integer(token @ 0..) => {
                    let (sender, claim) = (self.0.clone(), claim.clone());
                    let grant = Grant { sender, claim, token: token.unsigned_abs() };
                    if let Some(guard) = grant.guard(sent_at, limit().min(PATIENCE)).await? {
                        return Ok(Some(guard));
                    }
                    lapsed_grants += 1;
                }
                Value::Null if began.elapsed() >= request.wait => return Ok(None),
                Value::Null => {}
                _ => return Err(Error::Unexpected("not a token".into())),
            }
        }
        Err(Error::LeaseTooShort(request.lease))
    }
}
