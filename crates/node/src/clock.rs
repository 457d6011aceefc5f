//! The wall clock, by which keys expire.

use std::time::{SystemTime, UNIX_EPOCH};

#[inline]
pub fn unix_ms() -> u64 {
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    since_epoch.as_secs() * 1000 + u64::from(since_epoch.subsec_millis())
}
