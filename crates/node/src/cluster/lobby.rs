//! Bus connections that have yet to show that they come from this cluster.
//!
//! There are few places, and newcomers take those of the oldest. So strangers hold a bounded number
//! of descriptors and frames, and cannot keep a peer out by holding them.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::task::AbortHandle;
use tokio::time::{Instant, timeout_at};

const PLACES: usize = 64;
/// Even in a crowd a connection gets this long.
const GRACE: Duration = Duration::from_millis(150);

/// A connection leaves the lobby by closing or dropping this.
pub type Place = oneshot::Receiver<()>;

struct Stranger {
    arrived: Instant,
    place: oneshot::Sender<()>,
    task: AbortHandle,
}

#[derive(Default)]
pub struct Lobby(VecDeque<Stranger>);

impl Lobby {
    /// Waits for a place, and gives it to the task that `spawn` starts.
    pub async fn admit(&mut self, spawn: impl FnOnce(Place) -> AbortHandle) {
        self.0.retain(|stranger| !stranger.place.is_closed());
        if self.0.len() == PLACES
            && let Some(mut oldest) = self.0.pop_front()
            && timeout_at(oldest.arrived + GRACE, oldest.place.closed()).await.is_err()
        {
            oldest.task.abort();
        }
        let (place, held) = oneshot::channel();
        self.0.push_back(Stranger { arrived: Instant::now(), place, task: spawn(held) });
    }
}
