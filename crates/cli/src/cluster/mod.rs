//! Administration of any cluster, through the commands that its nodes answer.

mod create;
mod failover;
mod json;
mod recover;
mod reshape;
mod survey;
mod table;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use mortise_client::{Address, Connection, Member};

pub use create::create;
pub use failover::{Failover, fail_over};
pub use recover::{Recovery, recover};
pub use reshape::{Add, Rebalance, Remove, add, rebalance, remove};
pub use survey::Survey;
pub use table::{raft_role, slots, state};

use crate::access::connect;
use crate::say;

/// How long one node has to answer.
pub const REPLY_TIMEOUT: Duration = Duration::from_secs(5);
/// A change of topology waits for a Raft commit, and perhaps for an election before that.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(30);
pub const POLL_INTERVAL: Duration = Duration::from_millis(50);
const SETTLE_TIMEOUT: Duration = Duration::from_secs(60);

/// Prints the cluster as the first of `entries` that answers knows it.
pub async fn status(entries: &[Address]) -> Result<()> {
    let survey = Survey::take(entries).await?;
    say(&survey);
    ensure!(survey.problems().is_empty(), "the cluster is not healthy");
    Ok(())
}

/// The same as JSON, which is printed even if no node answers.
pub async fn status_as_json(entries: &[Address]) -> Result<()> {
    let status = json::describe(&Survey::take(entries).await);
    say(format_args!("{status:#}"));
    ensure!(status["healthy"] == true, "the cluster is not healthy");
    Ok(())
}

pub async fn members_known_to(address: &Address) -> Result<Vec<Member>> {
    let members = async { connect(address, REPLY_TIMEOUT).await?.members().await };
    members.await.with_context(|| format!("cannot ask {address} for its cluster"))
}

/// The node that answers, and the others that it knows.
async fn introductions(connection: &mut Connection) -> Result<(Member, Vec<Member>)> {
    let mut others = connection.members().await?;
    let me = others.iter().position(|member| member.myself);
    Ok((others.remove(me.context("it is missing from its own CLUSTER NODES")?), others))
}

/// Waits for a healthy cluster of `size` nodes.
async fn settled(entry: &Address, size: usize) -> Result<Survey> {
    eventually("the cluster did not settle", async || {
        let survey = Survey::take(std::slice::from_ref(entry)).await?;
        let count = survey.nodes.len();
        ensure!(count == size, "it has {count} nodes, not {size}\n{survey}");
        ensure!(survey.problems().is_empty(), "\n{survey}");
        Ok(survey)
    })
    .await
}

/// Repeats `check` until it passes, or reports `failure` with its last error.
async fn eventually<T>(failure: &str, mut check: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + SETTLE_TIMEOUT;
    loop {
        match check().await {
            Err(_) if Instant::now() < deadline => tokio::time::sleep(POLL_INTERVAL).await,
            last => return last.with_context(|| format!("{failure} within {SETTLE_TIMEOUT:?}")),
        }
    }
}

/// Sends a `CLUSTER` subcommand that waits for Raft.
async fn change(connection: &mut Connection, subcommand: &str) -> Result<()> {
    let words: Vec<&str> = ["CLUSTER"].into_iter().chain(subcommand.split(' ')).collect();
    let reply = connection.call_within(CHANGE_TIMEOUT, &words).await;
    reply.map(drop).with_context(|| format!("CLUSTER {subcommand} failed on {}", connection.peer()))
}
