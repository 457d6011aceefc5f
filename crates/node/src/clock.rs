//! The wall clock, by which keys expire, and time as a running process sees it.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

#[inline]
pub fn unix_ms() -> u64 {
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    since_epoch.as_secs() * 1000 + u64::from(since_epoch.subsec_millis())
}

/// Time for which the process is frozen counts for next to nothing.
pub async fn sleep_awake(mut left: Duration) {
    while !left.is_zero() {
        let step = left.min(Duration::from_millis(100));
        tokio::time::sleep(step).await;
        left -= step;
    }
}
