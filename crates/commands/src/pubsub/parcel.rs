//! Messages, encoded once for every subscriber and every node.

use std::sync::Arc;

use bytes::Bytes;
use mortise_resp::{Protocol, Replies, encode_command};

use crate::Gate;

/// The commit that a message must wait for.
#[derive(Clone)]
pub struct Condition {
    pub gate: Arc<Gate>,
    pub offset: u64,
}

impl Condition {
    pub fn new(gate: &Arc<Gate>, offset: u64) -> Self {
        Self { gate: gate.clone(), offset }
    }

    pub fn is_committed(&self) -> bool {
        self.gate.committed() >= self.offset
    }

    /// Whether `other` is met once this is.
    pub fn covers(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.gate, &other.gate) && self.offset >= other.offset
    }
}

/// Who may hear a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// A keyspace event.
    Node,
    Shard,
    Cluster,
}

impl Reach {
    /// The first word of the message.
    pub(crate) fn verb(self) -> &'static [u8] {
        if self == Self::Shard { b"smessage" } else { b"message" }
    }

    /// The length of what comes before the channel in the message.
    pub(super) fn head_bytes(self) -> usize {
        "*3\r\n$7\r\n\r\n".len() + self.verb().len()
    }
}

/// Consecutive messages on one channel, as a RESP2 subscriber gets them.
pub(crate) struct Parcel {
    pub bytes: Bytes,
    /// Where each message but the first starts.
    pub later_starts: Vec<usize>,
    pub reach: Reach,
    pub condition: Option<Condition>,
}

/// The words that come before the channel in a message that matched a pattern, encoded.
#[derive(Clone)]
pub(crate) struct PatternHead(Bytes);

impl PatternHead {
    pub(super) fn new(pattern: &[u8]) -> Self {
        let mut encoded = Vec::new();
        encode_command(&mut encoded, &[b"pmessage", pattern]);
        Self(Bytes::from(encoded).slice("*2\r\n".len()..))
    }
}

impl Parcel {
    /// Writes the messages for a subscriber of their channel, or of a pattern.
    pub fn write(&self, pattern: Option<&PatternHead>, out: &mut Replies) {
        if pattern.is_none() && out.protocol == Protocol::Resp2 {
            return out.encoded_part(&self.bytes, 0..self.bytes.len());
        }
        let mut start = 0;
        for &end in self.later_starts.iter().chain([&self.bytes.len()]) {
            let skipped = match pattern {
                None => {
                    out.encoded(b">");
                    1
                }
                Some(PatternHead(head)) => {
                    out.push(4);
                    out.encoded_part(head, 0..head.len());
                    self.reach.head_bytes()
                }
            };
            out.encoded_part(&self.bytes, start + skipped..end);
            start = end;
        }
    }
}
