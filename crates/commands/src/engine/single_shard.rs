//! How a replica of a single-shard cluster treats clients that take it for one Redis.

use super::plan::Step;
use crate::command::Flags;
use crate::{Role, Server, Session};

/// How long other nodes may go on naming a former master.
const NEWS_DELAY_MS: u64 = 2000;

/// Whether to run `steps`, rather than close the connection.
///
/// Such clients look for the master only when they connect, which is why Sentinel disconnects them
/// from a master that it demotes. Here that happens before a request runs, so it is safe to send again.
#[inline(never)]
pub fn welcomes(server: &Server, session: &mut Session, steps: &[Step]) -> bool {
    // They do not send `READONLY`. Without it, a request that is overtaken by the node's becoming a
    // replica waits, and so comes here again.
    let is_replica = matches!(server.duty.load().role, Role::Replica { .. });
    if session.readonly != is_replica {
        session.set_readonly(is_replica);
    }
    if !is_replica {
        return true;
    }
    let Some(led_until_ms) = server.replication.led_until_ms() else { return true };
    let came_for_the_master = |step: &Step| {
        let flags = step.command().map_or(Flags::empty(), |command| command.flags);
        let deadline_ms = match step {
            _ if flags.contains(Flags::READONLY) => led_until_ms,
            // A node that had yet to hear of the failover may have sent it here.
            _ if flags.contains(Flags::WRITE) || matches!(step, Step::Atomic(..)) => {
                led_until_ms + NEWS_DELAY_MS
            }
            _ => return false,
        };
        session.client.connected_at_ms <= deadline_ms
    };
    !steps.iter().any(came_for_the_master)
}
