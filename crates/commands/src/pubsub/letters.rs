//! Messages that have been published, and have yet to be handed to their subscribers.

use std::ops::Range;

use mortise_resp::encode_command;

use super::Reach;

/// More than this is not kept for the next messages.
const KEPT_BYTES: usize = 256 * 1024;

pub(super) struct Letter {
    pub reach: Reach,
    /// Both are ranges of [`Letters::bytes`].
    pub encoded: Range<usize>,
    channel: Range<usize>,
}

#[derive(Default)]
pub(crate) struct Letters {
    pub(super) bytes: Vec<u8>,
    pub(super) list: Vec<Letter>,
}

impl Letters {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    /// Whether a request that may never end should add no more.
    pub(super) fn is_full(&self) -> bool {
        self.bytes.len() > 1 << 30
    }

    pub(super) fn add(&mut self, reach: Reach, channel: &[u8], payload: &[u8]) {
        let start = self.bytes.len();
        encode_command(&mut self.bytes, &[reach.verb(), channel, payload]);
        let digits = channel.len().max(1).ilog10() as usize + 1;
        let channel_start = start + reach.head_bytes() + "$\r\n".len() + digits;
        let channel = channel_start..channel_start + channel.len();
        self.list.push(Letter { reach, encoded: start..self.bytes.len(), channel });
    }

    pub(super) fn channel(&self, letter: &Letter) -> &[u8] {
        &self.bytes[letter.channel.clone()]
    }

    pub fn clear(&mut self) {
        self.list.clear();
        self.list.shrink_to(KEPT_BYTES / size_of::<Letter>());
        self.bytes.clear();
        self.bytes.shrink_to(KEPT_BYTES);
    }
}

/// The part of [`Letters::bytes`] that consecutive letters take.
pub(super) fn span(run: &[Letter]) -> Range<usize> {
    run[0].encoded.start..run[run.len() - 1].encoded.end
}
