//! Readers of a master's stream other than its replicas. No write ever waits for one.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use bytes::Bytes;
use mortise_commands::{Gate, Journal};

use super::Dataset;

/// While it lives, effects are encoded and the backlog keeps them from its position on, unless it
/// falls as far behind as would make writers wait for a replica.
pub struct Tap {
    data: Arc<Dataset>,
    gate: Arc<Gate>,
    position: Arc<AtomicU64>,
}

impl Dataset {
    /// Starts at the end of the stream, and lasts no longer than the term that `gate` belongs to.
    pub async fn tap(self: &Arc<Self>, gate: Arc<Gate>) -> Tap {
        let data = self.clone();
        let begin = move || {
            let mut all = data.keyspace.lock_all();
            let position = Arc::new(AtomicU64::new(data.stream.end()));
            data.stream.edit_taps(|taps| taps.push(position.clone()));
            data.review_readers(&mut all);
            Tap { data: data.clone(), gate, position }
        };
        self.machine.blocking(begin).await
    }
}

impl Tap {
    pub fn position(&self) -> u64 {
        self.position.load(SeqCst)
    }

    /// The next whole effects short of `limit`, which is an offset that an append has returned or
    /// `u64::MAX`. Empty at the end of the stream; [`super::Stream::news`] signals more.
    pub fn read(&mut self, limit: u64) -> io::Result<Bytes> {
        let (stream, position) = (&self.data.stream, self.position());
        let bytes = stream.read(position);
        // From then on the backlog may hold another master's stream.
        if self.gate.is_closed() {
            return Err(io::Error::other("the node is no longer a master"));
        }
        let mut bytes =
            bytes.ok_or_else(|| io::Error::other("it fell too far behind the writes"))?;
        bytes.truncate(limit.saturating_sub(position).try_into().unwrap_or(usize::MAX));
        stream.edit_taps(|_| self.position.store(position + bytes.len() as u64, SeqCst));
        Ok(bytes)
    }
}

impl Drop for Tap {
    fn drop(&mut self) {
        let data = self.data.clone();
        data.stream.edit_taps(|taps| taps.retain(|tap| !Arc::ptr_eq(tap, &self.position)));
        if !data.has_replicas.load(SeqCst) {
            let review = move || data.review_readers(&mut data.keyspace.lock_all());
            self.data.machine.run_blocking(Box::new(review));
        }
    }
}
