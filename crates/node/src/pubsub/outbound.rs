//! From the one queue to the queues of the links.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future::poll_fn;
use std::task::Poll;

use mortise_commands::pubsub::{Condition, Reach};
use mortise_slot_map::NodeId;

use super::Dispatcher;
use super::link::Link;

pub async fn run(dispatcher: &Dispatcher) -> Infallible {
    let (mut queue, peers) = (dispatcher.queue.lock().await, &dispatcher.peers);
    let mut map_changes = peers.map_changes();
    map_changes.mark_changed();
    // Each with whether its node is in this shard.
    let mut links = BTreeMap::<NodeId, (Link, bool)>::new();
    loop {
        let shipment = queue.recv().await.expect("the dispatcher holds the sender");
        if let Some(condition) = &shipment.condition
            && !commits(condition).await
        {
            continue;
        }
        if map_changes.has_changed().unwrap_or(false) {
            map_changes.mark_unchanged();
            let keep_or_open = |(node, is_in_shard)| {
                let kept = links.remove(&node).map(|(link, _)| link);
                let link = kept.unwrap_or_else(|| Link::to(node, peers, &dispatcher.pressure));
                (node, (link, is_in_shard))
            };
            links = peers.others().into_iter().map(keep_or_open).collect();
        }
        for (link, is_in_shard) in links.values() {
            if *is_in_shard || shipment.reach == Reach::Cluster {
                link.send(&shipment.messages);
            }
        }
    }
}

/// Waits for the commit. False if the term ends first.
async fn commits(condition: &Condition) -> bool {
    let verdict = || {
        let is_closed = condition.gate.is_closed();
        let is_committed = condition.is_committed();
        (is_committed || is_closed).then_some(is_committed)
    };
    let mut is_registered = false;
    poll_fn(|context| {
        if verdict().is_none() && !std::mem::replace(&mut is_registered, true) {
            condition.gate.wake_at(condition.offset, context.waker());
        }
        verdict().map_or(Poll::Pending, Poll::Ready)
    })
    .await
}
