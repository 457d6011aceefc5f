//! Encoded commands that travel together, each with the slot that routes it.

use mortise_resp::encode_command;

/// A round is sent once it has this much.
const ROUND_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Requests {
    bytes: Vec<u8>,
    /// Each one's slot, and where it ends.
    ends: Vec<(u16, usize)>,
}

impl Requests {
    pub fn of<W: AsRef<[u8]>>(slot: u16, words: &[W]) -> Self {
        let mut requests = Self::default();
        requests.push(slot, words);
        requests
    }

    pub fn push<W: AsRef<[u8]>>(&mut self, slot: u16, words: &[W]) {
        encode_command(&mut self.bytes, words);
        self.ends.push((slot, self.bytes.len()));
    }

    pub fn push_encoded(&mut self, slot: u16, command: &[u8]) {
        self.bytes.extend_from_slice(command);
        self.ends.push((slot, self.bytes.len()));
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_full(&self) -> bool {
        self.bytes.len() >= ROUND_BYTES
    }

    pub fn iter(&self) -> impl Iterator<Item = (u16, &[u8])> {
        let mut start = 0;
        self.ends
            .iter()
            .map(move |&(slot, end)| (slot, &self.bytes[std::mem::replace(&mut start, end)..end]))
    }

    pub fn encoded(&self) -> &[u8] {
        &self.bytes
    }
}
