//! The limits on what clients may leave in their buffers, each and all together.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use mortise_commands::Client;
use parking_lot::Mutex;

use crate::config::Config;

/// Less than this is not counted, so that ordinary traffic never touches the ledger.
const UNIT_BYTES: usize = 4 * 1024;
/// A client that holds less is never closed for want of time to close larger ones.
const LARGE_BYTES: usize = 1 << 20;
pub const TOTAL_LIMIT: &str = "maxmemory-clients";

#[derive(Default)]
pub struct ClientMemory(Mutex<Ledger>);

#[derive(Default)]
struct Ledger {
    /// By their bytes and their id.
    holders: BTreeMap<(usize, u64), Arc<Client>>,
    held_bytes: usize,
    /// Of clients that were evicted, and whose threads have yet to close them.
    leaving_bytes: usize,
}

/// One connection's part of the total.
#[derive(Default)]
pub struct Share {
    bytes: usize,
    pub is_evicted: bool,
}

impl ClientMemory {
    /// Records what `client` holds. If it must be closed, names the limit that it passed. If the
    /// total is too high, clients that hold more are closed first. Room that is `reserved` for
    /// input counts only towards the total.
    #[inline]
    pub fn account(
        &self,
        share: &mut Share,
        client: &Arc<Client>,
        reserved: usize,
        config: &Config,
    ) -> Result<(), &'static str> {
        let input_bytes = client.input_bytes.load(Relaxed);
        if input_bytes > config.client_query_buffer_limit {
            return Err("client-query-buffer-limit");
        }
        let bytes = input_bytes + reserved + client.output_bytes.load(Relaxed);
        let bytes = bytes / UNIT_BYTES * UNIT_BYTES;
        if bytes == share.bytes {
            return Ok(());
        }
        self.0.lock().record(share, client, bytes, config.maxmemory_clients)
    }

    pub fn release(&self, share: &mut Share, client: &Client) {
        self.0.lock().strike_out(share, client);
    }
}

impl Ledger {
    fn strike_out(&mut self, share: &mut Share, client: &Client) {
        let bytes = std::mem::take(&mut share.bytes);
        if self.holders.remove(&(bytes, client.id)).is_some() {
            self.held_bytes -= bytes;
        } else {
            self.leaving_bytes -= bytes;
            share.is_evicted |= bytes > 0;
        }
    }

    #[inline(never)]
    fn record(
        &mut self,
        share: &mut Share,
        client: &Arc<Client>,
        bytes: usize,
        limit: usize,
    ) -> Result<(), &'static str> {
        let grew = bytes > share.bytes;
        self.strike_out(share, client);
        if share.is_evicted {
            return Err(TOTAL_LIMIT);
        }
        let is_spared = client.no_evict.load(Relaxed);
        while grew && self.held_bytes + bytes > limit {
            let mut largest_first = self.holders.iter().rev();
            let largest = largest_first.find(|(_, other)| !other.no_evict.load(Relaxed));
            // An evicted client keeps its memory until its thread gets to it.
            let must_free_now = self.leaving_bytes > limit && bytes >= LARGE_BYTES;
            match largest.map(|(&key, _)| key) {
                Some(key) if is_spared || key.0 >= bytes && !must_free_now => self.evict(key),
                _ if is_spared => break,
                _ => return Err(TOTAL_LIMIT),
            }
        }
        if bytes > 0 {
            self.holders.insert((bytes, client.id), client.clone());
            (self.held_bytes, share.bytes) = (self.held_bytes + bytes, bytes);
        }
        Ok(())
    }

    fn evict(&mut self, key @ (bytes, _): (usize, u64)) {
        self.holders.remove(&key).inspect(|client| client.disconnect());
        self.held_bytes -= bytes;
        self.leaving_bytes += bytes;
    }
}

#[cfg(test)]
mod tests {
    use mortise_commands::Clients;

    use super::*;

    #[test]
    fn the_total_stays_bounded_however_late_evicted_clients_close() {
        const LIMIT: usize = 16 * LARGE_BYTES;
        let config = Config { maxmemory_clients: LIMIT, ..Config::default() };
        let (memory, clients) = (ClientMemory::default(), Clients::default());
        let (address, mut rng) = (([127, 0, 0, 1], 1).into(), fastrand::Rng::with_seed(1));
        let connect =
            || (clients.admit(address, address, 0, usize::MAX).unwrap(), Share::default());
        let mut open: Vec<_> = (0..200).map(|_| connect()).collect();
        for _ in 0..5000 {
            let (client, share) = rng.choice(&mut open).unwrap();
            client.output_bytes.store(rng.usize(LARGE_BYTES..LIMIT), Relaxed);
            if memory.account(share, client, 0, &config).is_err() {
                memory.release(share, client);
                (*client, *share) = connect();
            }
            let held = |is_leaving| -> usize {
                let some = open.iter().filter(|(client, _)| client.is_disconnected() == is_leaving);
                some.map(|(_, share)| share.bytes).sum()
            };
            assert!(held(false) <= LIMIT && held(true) <= 2 * LIMIT);
        }
        open.iter_mut().for_each(|(client, share)| memory.release(share, client));
        let ledger = memory.0.lock();
        assert_eq!((ledger.holders.len(), ledger.held_bytes, ledger.leaving_bytes), (0, 0, 0));
    }
}
