//! Keeps the control thread awake through a commit that is likely to be quick. A CPU that has gone
//! idle can take as long to wake as a fast disk takes to sync, and a commit wakes it several times.

use std::future::pending;
use std::time::Duration;

use tokio::time::Instant;

use crate::cluster::world::World;

/// The most CPU time that one commit spends on this.
const WATCH_TIME: Duration = Duration::from_micros(500);
const QUICK: Duration = Duration::from_millis(1);
/// Slow disks, distant voters and busy CPUs all break such a run, and gain nothing from a vigil.
const QUICK_IN_A_ROW: u8 = 8;

#[derive(Default)]
pub struct Vigil {
    quick_commits: u8,
}

impl Vigil {
    /// Other tasks and threads run meanwhile.
    pub async fn keep<T>(&mut self, world: &dyn World, commit: impl Future<Output = T>) -> T {
        let (began, is_worthwhile) = (Instant::now(), self.quick_commits >= QUICK_IN_A_ROW);
        let watch = async {
            while is_worthwhile && began.elapsed() < WATCH_TIME {
                tokio::task::yield_now().await;
                if !world.yield_cpu() {
                    break;
                }
            }
            pending().await
        };
        let result = tokio::select! {
            biased;
            result = commit => result,
            never = watch => never,
        };
        let is_quick = began.elapsed() < QUICK;
        self.quick_commits = if is_quick { self.quick_commits.saturating_add(1) } else { 0 };
        result
    }
}
