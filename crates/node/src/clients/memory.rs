//! The limits on what clients may leave in their buffers, each and all together.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use mortise_commands::{Client, Clients};

use crate::config::Config;

/// Less than this is not counted, so that ordinary traffic never touches the shared total.
const UNIT_BYTES: usize = 64 * 1024;

#[derive(Default)]
pub struct ClientMemory {
    total_bytes: AtomicUsize,
}

/// One connection's part of the total.
#[derive(Default)]
pub struct Share {
    bytes: usize,
}

impl ClientMemory {
    /// Records what `client` holds. If it must be closed, names the limit that it passed. If the
    /// total is too high and another client holds more, that one is closed instead.
    #[inline]
    pub fn account(
        &self,
        share: &mut Share,
        client: &Client,
        clients: &Clients,
        config: &Config,
    ) -> Result<(), &'static str> {
        let bytes = held_bytes(client) / UNIT_BYTES * UNIT_BYTES;
        if bytes == share.bytes {
            return Ok(());
        }
        let grew = bytes > share.bytes;
        let change = bytes.wrapping_sub(std::mem::replace(&mut share.bytes, bytes));
        let total = self.total_bytes.fetch_add(change, Relaxed).wrapping_add(change);
        if client.input_bytes.load(Relaxed) > config.client_query_buffer_limit {
            return Err("client-query-buffer-limit");
        }
        if grew && total > config.maxmemory_clients {
            // The total still counts clients that are on their way out.
            let staying = clients.list();
            if staying.iter().map(|other| held_bytes(other)).sum::<usize>()
                <= config.maxmemory_clients
            {
                return Ok(());
            }
            let evictable = |other: &&Arc<Client>| {
                !other.no_evict.load(Relaxed) && held_bytes(other) >= UNIT_BYTES
            };
            match staying.iter().filter(evictable).max_by_key(|other| held_bytes(other)) {
                Some(largest) if largest.id != client.id => {
                    tracing::warn!(client = %largest.address, "closing the largest client, over maxmemory-clients");
                    largest.disconnect();
                }
                _ if client.no_evict.load(Relaxed) => {}
                _ => return Err("maxmemory-clients"),
            }
        }
        Ok(())
    }

    pub fn release(&self, share: &Share) {
        self.total_bytes.fetch_sub(share.bytes, Relaxed);
    }
}

#[inline]
fn held_bytes(client: &Client) -> usize {
    client.input_bytes.load(Relaxed) + client.output_bytes.load(Relaxed)
}
