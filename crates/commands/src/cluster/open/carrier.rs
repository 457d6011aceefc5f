//! How keys and inquiries reach other servers.

use std::pin::Pin;
use std::time::Duration;

use mortise_resp::{Value, encode_command};
use mortise_slot_map::{Change, Finding, Inquiry, NodeId};

use crate::Error;
use crate::cluster::Pending;

pub type Later<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// A link, with the replies to its greeting.
pub type Greeted = (Box<dyn Link>, Vec<Value>);

pub trait Carrier: Send + Sync {
    /// Asks another node of the cluster. Silence comes back as [`Finding::Unknown`].
    fn inquire(&self, node: NodeId, inquiry: Inquiry) -> Later<'static, Finding>;

    /// Completes once the change is committed and this node routes by it.
    fn propose(&self, change: Change) -> Pending<()>;

    /// Connects to a client port.
    fn dial(&self, to: Destination) -> Later<'_, Result<Greeted, Error>>;
}

pub trait Link: Send {
    /// Adds each reply to `replies`, so those that came before a failure are known.
    fn call<'a>(
        &'a mut self,
        requests: &'a Exchange,
        replies: &'a mut Vec<Value>,
    ) -> Later<'a, Result<(), Error>>;
}

#[derive(Clone, PartialEq, Eq)]
pub struct Destination {
    pub host: String,
    pub port: u16,
    pub uses_tls: bool,
    /// The longest that the other side may make no progress.
    pub timeout: Duration,
    /// It is safe to repeat.
    pub greeting: Exchange,
}

/// Requests that are sent together.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Exchange {
    pub bytes: Vec<u8>,
    pub count: usize,
}

impl Exchange {
    pub(super) fn push<W: AsRef<[u8]>>(&mut self, words: &[W]) {
        encode_command(&mut self.bytes, words);
        self.count += 1;
    }
}
