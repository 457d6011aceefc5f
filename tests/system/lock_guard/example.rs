use std::time::Duration;

use anyhow::{Context, Result};
use mortise_client::{Locks, Request};

/// Runs `work` under the lock, and cancels it if the lock is lost.
pub async fn exclusively<T>(locks: &Locks, work: impl AsyncFnOnce(u64) -> T) -> Result<T> {
    let request = Request::new("job").wait(Duration::from_secs(60));
    let guard = locks.acquire(&request).await?.context("the lock is busy")?;
    let result = tokio::select! {
        result = work(guard.token()) => result,
        lost = guard.lost() => return Err(lost.into()),
    };
    guard.release().await?;
    Ok(result)
}
