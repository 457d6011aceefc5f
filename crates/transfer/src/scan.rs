//! The keys of some slots, across failovers and slot moves.

use anyhow::{Context, Result};
use mortise_slot_map::{SlotSet, key_slot};

use crate::reading::Key;
use crate::requests::Requests;
use crate::router::Router;
use crate::wire::{array, bulk, first};

const START: &[u8] = b"0";

/// A key comes again if its shard has to be started over.
pub struct Scan {
    /// Nothing else uses it, so a cursor only ever goes back on the connection that it came from.
    router: Router,
    left: SlotSet,
    cursor: Vec<u8>,
}

impl Scan {
    pub fn new(router: Router, slots: SlotSet) -> Self {
        Self { router, left: slots, cursor: START.into() }
    }

    pub async fn next(&mut self) -> Result<Option<Vec<Key>>> {
        let Some(slot) = self.left.first() else { return Ok(None) };
        let shard = self.router.shard_of(slot).clone();
        let page = self.page(slot).await;
        let mut keys = page.with_context(|| format!("cannot list the keys of {}", shard.master))?;
        let wanted = shard.slots.intersection(&self.left);
        keys.iter_mut().for_each(|keys| keys.retain(|key| wanted.contains(key_slot(key))));
        if keys.is_some() && self.cursor == START {
            // A node lists no keys for a slot that it has given away, and does not say so.
            self.router.refresh().await;
            let now = self.router.layout.shards.iter().find(|now| now.master == shard.master);
            let kept = now.map(|now| now.slots.intersection(&wanted));
            self.left = self.left.without(&kept.unwrap_or_default());
        }
        Ok(Some(keys.unwrap_or_default()))
    }

    /// `None` if the shard is to be started over.
    async fn page(&mut self, slot: u16) -> Result<Option<Vec<Key>>> {
        let cursor = std::mem::replace(&mut self.cursor, START.into());
        let request = Requests::of(slot, &[&b"SCAN"[..], &cursor, b"COUNT", b"2000"]);
        let Some(page) = self.router.send(&request).await.remove(0) else {
            return self.router.recover().await.map(|()| None);
        };
        let [cursor, keys] = first(page)?;
        self.cursor = bulk(cursor)?;
        array(keys)?.into_iter().map(bulk).collect::<Result<_>>().map(Some)
    }
}
