//! A whole cluster on this machine, in the foreground or the background.

mod plan;
mod process;

use std::convert::Infallible;
use std::fs;

use anyhow::{Context, Result, bail, ensure};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use rustix::process::Signal;

pub use plan::Plan;
use process::{Lifetime, LocalNode, Started};

use crate::interrupts::Interrupts;
use crate::{cluster, say};

#[derive(clap::Subcommand)]
pub enum Action {
    /// Start the nodes, and return once the cluster is healthy
    Up,
    /// Stop every node, keeping its data directory
    Down,
    /// Show the nodes; exit with 1 if the cluster is not healthy
    Status,
    /// Crash a node with SIGKILL
    Kill {
        /// Its number, from 1, or its port
        node: u16,
    },
    /// Start a node again, stopping it first if it is running
    Restart {
        /// Its number, from 1, or its port
        node: u16,
    },
}

pub async fn run_in_foreground(plan: &Plan) -> Result<()> {
    let mut interrupts = Interrupts::listen()?;
    let mut started = Vec::new();
    let running = async {
        bring_up(plan, Lifetime::Attached, &mut started).await?;
        say("Ctrl-C stops every node.");
        report_exits(plan, &mut started).await
    };
    let outcome = tokio::select! {
        Err(error) = running => Err(error),
        () = interrupts.next() => Ok(()),
    };
    outcome.and(stop(started.iter().map(|started| started.node), &mut interrupts).await)
}

pub async fn act(plan: &Plan, action: Action) -> Result<()> {
    let find = |node| plan.port_of(node).map(|port| LocalNode { plan, port });
    match action {
        Action::Up => run_in_background(plan).await?,
        Action::Down => stop(recorded_nodes(plan), &mut Interrupts::listen()?).await?,
        Action::Status => cluster::status(&plan.addresses()).await?,
        Action::Kill { node } => {
            let node = find(node)?;
            ensure!(node.is_running(), "the node on port {} is not running", node.port);
            node.signal(Signal::KILL)?;
            node.stopped().await;
            say(format!("Killed the node on port {}.", node.port));
        }
        Action::Restart { node } => {
            let node = find(node)?;
            ensure!(node.log_path().exists(), "the cluster has never been up");
            let mut interrupts = Interrupts::listen()?;
            stop([node], &mut interrupts).await?;
            interrupts.guard(async { node.start(Lifetime::Detached).await?.ready().await }).await?;
            say(format!("Started the node on port {}.", node.port));
        }
    }
    Ok(())
}

async fn run_in_background(plan: &Plan) -> Result<()> {
    let mut interrupts = Interrupts::listen()?;
    let mut started = Vec::new();
    let outcome = interrupts.guard(bring_up(plan, Lifetime::Detached, &mut started)).await;
    if outcome.is_ok() {
        return outcome;
    }
    outcome.and(stop(started.iter().map(|started| started.node), &mut interrupts).await)
}

/// Each node goes into `started` at once, for the caller to stop whatever happens next.
async fn bring_up<'a>(
    plan: &'a Plan,
    lifetime: Lifetime,
    started: &mut Vec<Started<'a>>,
) -> Result<()> {
    let dir = &plan.dir;
    if let Some(LocalNode { port, .. }) = recorded_nodes(plan).find(|node| node.is_running()) {
        bail!("the directory {dir:?} is in use: its node on port {port} is still running");
    }
    for port in plan.ports.clone() {
        started.push(LocalNode { plan, port }.start(lifetime).await?);
    }
    for node in started {
        node.ready().await?;
    }
    let survey = cluster::create(&plan.addresses(), plan.replicas).await.with_context(|| {
        format!("cannot form the cluster in {dir:?} (to start afresh, delete that directory)")
    })?;
    say(survey);
    say(format!("Its data and logs are in {}.\n", dir.display()));
    say(format!("Connect with: redis-cli -c -h {} -p {}", plan.host, plan.ports.start()));
    Ok(())
}

/// The others carry on when a node exits: seeing that is one reason to run a local cluster.
async fn report_exits(plan: &Plan, started: &mut [Started<'_>]) -> Result<Infallible> {
    let exits = started.iter_mut().map(async |started| (started.node, started.child.wait().await));
    let mut exits: FuturesUnordered<_> = exits.collect();
    while let Some((node, status)) = exits.next().await {
        let (port, status, log) = (node.port, status?, node.log_path());
        say(format!("The node on port {port} stopped ({status}); see {}.", log.display()));
    }
    // A node that was restarted is no longer a child of this process.
    while let Some(node) = recorded_nodes(plan).find(|node| node.is_running()) {
        node.stopped().await;
    }
    bail!("every node has stopped")
}

/// Every node that has run in the plan's directory, even if the plan has since changed.
fn recorded_nodes(plan: &Plan) -> impl Iterator<Item = LocalNode<'_>> {
    fs::read_dir(&plan.dir).into_iter().flatten().filter_map(move |entry| {
        let port = entry.ok()?.file_name().to_str()?.strip_suffix(".pid")?.parse().ok()?;
        Some(LocalNode { plan, port })
    })
}

/// A clean stop may take as long as it needs, unless the operator interrupts it.
async fn stop<'a>(
    nodes: impl IntoIterator<Item = LocalNode<'a>>,
    interrupts: &mut Interrupts,
) -> Result<()> {
    let nodes: Vec<_> = nodes.into_iter().filter(|node| node.is_running()).collect();
    let end_with = async |signal| {
        for node in &nodes {
            node.signal(signal)?;
            // A frozen node could not act on it.
            node.signal(Signal::CONT)?;
        }
        for node in &nodes {
            node.stopped().await;
        }
        Ok(())
    };
    tokio::select! {
        outcome = end_with(Signal::TERM) => outcome,
        () = interrupts.next() => end_with(Signal::KILL).await,
    }
}
