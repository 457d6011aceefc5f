//! The messages by which Sentinel's clients learn of a change.

use super::shard::{Member, Shard};
use crate::Server;

/// Clients connect to the addresses in these, and sign in there.
const TRUSTED_CHANNELS: [&str; 6] =
    ["+reboot", "+sdown", "+sentinel", "+slave", "+switch-master", "-sdown"];

/// Whether clients would take a message on `channel` for this node's own word.
#[inline]
pub(crate) fn is_reserved(server: &Server, channel: &[u8]) -> bool {
    matches!(channel, [b'+' | b'-', ..])
        && TRUSTED_CHANNELS.iter().any(|trusted| trusted.as_bytes() == channel)
        && server.is_single_shard()
}

/// Each node tells its own subscribers, once its own answers have changed.
#[derive(Default)]
pub struct Announcer(Option<Shard>);

impl Announcer {
    /// Call whenever the map or a node's health may have changed.
    pub fn update(&mut self, server: &Server) {
        let Some(now) = Shard::of(server, false) else { return };
        for (channel, message) in self.0.iter().flat_map(|before| events(before, &now)) {
            server.hub.announce(channel.as_bytes(), message.as_bytes());
        }
        self.0 = Some(now);
    }
}

pub(super) fn events(before: &Shard, now: &Shard) -> Vec<(&'static str, String)> {
    let place = |member: &Member| format!("{} {}", member.host, member.port);
    let (name, old, new) = (&now.name, place(&before.master), place(&now.master));
    let health = |was_down, member: &Member| match (was_down, member.is_down()) {
        (false, true) => Some("+sdown"),
        (true, false) => Some("-sdown"),
        _ => None,
    };
    let mut events = Vec::new();
    if old != new {
        events.push(("+switch-master", format!("{name} {old} {new}")));
    } else if let Some(channel) = health(before.master.is_down(), &now.master) {
        events.push((channel, format!("master {name} {new}")));
    }
    for replica in &now.replicas {
        let known = before.replicas.iter().find(|known| known.name() == replica.name());
        let channels = [
            known.is_none().then_some("+slave"),
            health(known.is_some_and(Member::is_down), replica),
        ];
        let message = format!("slave {} {} @ {name} {new}", replica.name(), place(replica));
        events.extend(channels.into_iter().flatten().map(|channel| (channel, message.clone())));
    }
    events
}
