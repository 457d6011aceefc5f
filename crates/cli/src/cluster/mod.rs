//! Administration of any cluster, through the commands that its nodes answer.

mod create;
mod survey;
mod table;

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use mortise_client::Address;

pub use create::create;
pub use survey::Survey;

use crate::say;

/// How long one node has to answer.
pub const REPLY_TIMEOUT: Duration = Duration::from_secs(5);
pub const POLL_INTERVAL: Duration = Duration::from_millis(50);
const SETTLE_TIMEOUT: Duration = Duration::from_secs(60);

/// Prints the cluster as the first of `entries` that answers knows it.
pub async fn status(entries: &[Address]) -> Result<()> {
    let survey = Survey::take(entries).await?;
    say(&survey);
    ensure!(survey.problems().is_empty(), "the cluster is not healthy");
    Ok(())
}

/// Waits for a healthy cluster of `size` nodes.
async fn settled(entry: &Address, size: usize) -> Result<Survey> {
    let deadline = Instant::now() + SETTLE_TIMEOUT;
    loop {
        let obstacle = match Survey::take(std::slice::from_ref(entry)).await {
            Ok(survey) if survey.nodes.len() != size => {
                format!("it has {} nodes, not {size}\n{survey}", survey.nodes.len())
            }
            Ok(survey) if survey.problems().is_empty() => return Ok(survey),
            Ok(survey) => format!("\n{survey}"),
            Err(error) => format!("{error:#}"),
        };
        if Instant::now() >= deadline {
            bail!("the cluster did not settle within {SETTLE_TIMEOUT:?}: {obstacle}");
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
