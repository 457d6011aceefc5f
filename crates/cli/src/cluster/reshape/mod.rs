//! `add`, `remove` and `rebalance`: looks at the cluster, plans, and takes the steps.

mod inspect;
mod migration;
mod placement;
mod plan;
mod progress;
mod shares;
mod steps;

use std::time::Duration;

use anyhow::{Result, bail};
use mortise_client::Address;

use super::settled;
use crate::access::DEFAULT_ADDRESS;
use crate::interrupts::Interrupts;
use crate::say;
use plan::{Goal, Shape, plan};
use steps::Worker;

#[derive(clap::Args)]
pub struct Change {
    /// HOST:PORT of any node of the cluster
    #[arg(long, short, default_value = DEFAULT_ADDRESS)]
    address: Address,
    /// Print the steps, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// How long clients get to learn of a new master, and to leave a drained node
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = humantime::parse_duration)]
    grace: Duration,
}

#[derive(clap::Args)]
pub struct Add {
    #[command(flatten)]
    change: Change,
    /// How many of the nodes become masters [default: one for each whole shard of the cluster's usual size]
    #[arg(long, value_name = "N")]
    masters: Option<usize>,
    /// HOST:PORT of each new node, the masters first
    #[arg(required = true)]
    nodes: Vec<Address>,
}

#[derive(clap::Args)]
pub struct Remove {
    #[command(flatten)]
    change: Change,
    /// End the nodes' shards: their slots and their other replicas go to the shards that remain
    #[arg(long)]
    shrink: bool,
    /// HOST:PORT of each node to remove
    #[arg(required = true)]
    nodes: Vec<Address>,
}

#[derive(clap::Args)]
pub struct Rebalance {
    #[command(flatten)]
    change: Change,
    /// Also give slots to masters that have none
    #[arg(long)]
    use_empty_masters: bool,
}

pub async fn add(Add { change, masters, nodes }: Add) -> Result<()> {
    let mut cluster = Shape::inspect(&change).await?;
    let nodes = cluster.admit(&nodes).await?;
    reshape(cluster, &Goal::Add { nodes, masters }, &change).await
}

pub async fn remove(Remove { change, shrink, nodes }: Remove) -> Result<()> {
    let cluster = Shape::inspect(&change).await?;
    let nodes = cluster.find(&nodes).await?;
    reshape(cluster, &Goal::Remove { nodes, shrink }, &change).await
}

pub async fn rebalance(Rebalance { change, use_empty_masters }: Rebalance) -> Result<()> {
    let cluster = Shape::inspect(&change).await?;
    reshape(cluster, &Goal::Rebalance { use_empty_masters }, &change).await
}

async fn reshape(cluster: Shape, goal: &Goal, change: &Change) -> Result<()> {
    let steps = plan(&cluster, goal)?;
    if steps.is_empty() {
        say("There is nothing to do.");
        return Ok(());
    }
    if change.dry_run {
        progress::print_plan(&cluster, &steps);
        return Ok(());
    }
    let (mut worker, mut interrupts) =
        (Worker::new(cluster, &steps, change.grace), Interrupts::listen()?);
    tokio::select! {
        outcome = worker.run() => outcome?,
        () = interrupts.next() => {
            interrupts.guard(worker.cancel()).await?;
            bail!("interrupted; run the same command again to finish");
        }
    }
    let members = worker.into_members();
    interrupts
        .guard(async { settled(&members[0], members.len()).await.map(|it| say(format!("\n{it}"))) })
        .await
}
