//! Messages on their way to and from other nodes. They travel as RESP2 subscribers get them.

use bytes::Bytes;
use mortise_resp::{Batch, RequestParser};

use super::letters::Letters;
use super::{Condition, Hub, Reach};
use crate::Wait;

/// Messages that are delivered together.
const BATCH_MESSAGES: usize = 256;

/// Its methods are called under slot locks, so none may wait.
pub trait Courier: Send + Sync {
    fn has_peers(&self) -> bool;

    /// Takes whole messages to the other nodes within `reach`, in the order of the calls, once
    /// `condition` is committed.
    fn carry(&self, messages: Bytes, reach: Reach, condition: Option<Condition>);

    /// If publishers are ahead of the links, what they should wait for before they ask again.
    fn congestion(&self) -> Option<Wait>;

    /// How much it has dropped because a node could not be reached or did not keep up.
    fn dropped_bytes(&self) -> u64;
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("another node sent something that is not a message")]
pub struct NotAMessage;

/// Reads what one other node's courier brings.
#[derive(Default)]
pub struct Arrivals {
    parser: RequestParser,
    batch: Batch,
    letters: Letters,
}

impl Arrivals {
    /// Delivers the whole messages at the front of `input`, and returns their length.
    pub fn deliver(&mut self, hub: &Hub, input: &[u8]) -> Result<usize, NotAMessage> {
        let mut consumed = 0;
        loop {
            let rest = &input[consumed..];
            let parsed =
                self.parser.parse(rest, &Default::default(), BATCH_MESSAGES, &mut self.batch);
            parsed.map_err(|_| NotAMessage)?;
            if self.batch.is_empty() {
                return Ok(consumed);
            }
            for words in (0..self.batch.len()).map(|index| self.batch.args(index, rest)) {
                let is_meant = |reach: &Reach| words.len() == 3 && reach.verb() == &words[0];
                let reach = [Reach::Cluster, Reach::Shard].into_iter().find(is_meant);
                self.letters.add(reach.ok_or(NotAMessage)?, &words[1], &words[2]);
            }
            hub.dispatch_here(&mut self.letters);
            consumed += self.batch.input_len(self.batch.len());
        }
    }
}
