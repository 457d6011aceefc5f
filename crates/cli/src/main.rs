//! The `mortise` command.

mod access;
mod backup;
mod check;
mod cluster;
mod import;
mod interrupts;
mod job;
mod local;
mod lock;
mod replies;
mod serve;
mod top;
mod top_keys;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use mortise_client::Address;

use crate::access::DEFAULT_ADDRESS;

/// A sharded key-value store that speaks the Redis Cluster protocol.
#[derive(Parser)]
#[command(name = "mortise", version)]
enum Command {
    /// Run one node
    Serve(serve::Options),
    /// Start, form and inspect clusters
    #[command(subcommand)]
    Cluster(ClusterCommand),
    /// Verify the snapshot and the log of a stopped node
    Check {
        /// The node's data directory
        dir: PathBuf,
    },
    /// Watch a cluster: its nodes, their load, hot keys and locks
    Top(top::Options),
    /// List the keys that a cluster is asked for most
    Hotkeys {
        #[command(flatten)]
        options: top_keys::Options,
        /// How long to sample requests for
        #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
        seconds: u32,
    },
    /// List the keys of a cluster that take the most memory
    Bigkeys(top_keys::Options),
    /// Copy RDB files, or a running Redis or Valkey, into a cluster
    ///
    /// A running source is followed until the cut-over: stop its writers, then press Enter or send
    /// SIGUSR1. The import ends by comparing the source and the target.
    Import(import::Options),
    /// Write a whole cluster into a directory
    Backup(backup::Backup),
    /// Load a backup into an empty cluster of any size
    Restore(backup::Restore),
    /// Run a command while holding a lock
    Lock(lock::Options),
    /// Print a script that makes a shell complete these commands
    Completions { shell: clap_complete::Shell },
    #[command(flatten)]
    LockHelper(lock::Helper),
}

#[derive(Subcommand)]
enum ClusterCommand {
    /// Run a cluster on this machine until Ctrl-C
    Up(ClusterFile),
    /// Control a cluster that runs in the background on this machine
    Local {
        #[command(flatten)]
        file: ClusterFile,
        #[command(subcommand)]
        action: local::Action,
    },
    /// Form a cluster from nodes started with `--bootstrap no`
    Create {
        /// The number of replicas for each master
        #[arg(long, default_value_t = 0)]
        replicas: u16,
        /// HOST:PORT of each node, the masters first
        #[arg(required = true)]
        addresses: Vec<Address>,
    },
    /// Add nodes started with `--bootstrap no`
    ///
    /// New masters get equal shares of the slots. The other nodes become replicas of the shards that
    /// have the fewest, on other hosts than their masters where possible.
    Add(cluster::Add),
    /// Drain nodes, take them out of the cluster and reset them
    ///
    /// A master hands over to one of its replicas, and no slot moves. If none of its replicas stays,
    /// or with --shrink, its slots move to the other masters instead. The nodes keep running, empty.
    Remove(cluster::Remove),
    /// Even out the masters' slots and replicas, and move replicas off their masters' hosts
    Rebalance(cluster::Rebalance),
    /// Make a replica the master of its shard
    Failover(cluster::Failover),
    /// Found Raft anew after the permanent loss of most of its voters
    Recover(cluster::Recovery),
    /// Show a cluster's nodes; exit with 1 if it is not healthy
    Status {
        /// HOST:PORT of any node
        #[arg(default_value = DEFAULT_ADDRESS)]
        address: Address,
        /// Print JSON instead of a table
        #[arg(long)]
        json: bool,
    },
}

#[derive(clap::Args)]
struct ClusterFile {
    /// The cluster's description [default: cluster.toml if there is one, else three masters with a replica each]
    file: Option<PathBuf>,
}

fn main() -> ExitCode {
    let matches = access::with_flags(Command::command()).get_matches();
    let command = Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    if let Err(error) = access::configure(&matches) {
        complain(&error);
        return if matches!(command, Command::Lock(_)) { lock::FAILED } else { 1 }.into();
    }
    let outcome = match command {
        Command::Serve(options) => serve::run(&options),
        Command::Cluster(command) => administer(command),
        Command::Check { dir } => check::run(&dir),
        Command::Top(options) => top::run(&options),
        Command::Completions { shell } => print_completions(shell),
        Command::Hotkeys { options, seconds } => top_keys::hottest(&options, seconds),
        Command::Bigkeys(options) => top_keys::biggest(&options),
        Command::Import(options) => import::run(options),
        Command::Backup(options) => backup::back_up(options),
        Command::Restore(options) => backup::restore(options),
        Command::Lock(options) => return lock::run(&options),
        Command::LockHelper(helper) => return helper.run(),
    };
    if let Err(error) = outcome {
        complain(&error);
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

#[tokio::main(flavor = "current_thread")]
async fn administer(command: ClusterCommand) -> Result<()> {
    let plan =
        |ClusterFile { file }| local::Plan::load(file.as_deref()).inspect(local::Plan::lend_access);
    match command {
        ClusterCommand::Up(file) => local::run_in_foreground(&plan(file)?).await,
        ClusterCommand::Local { file, action } => local::act(&plan(file)?, action).await,
        ClusterCommand::Create { addresses, replicas } => {
            cluster::create(&addresses, replicas).await.map(say)
        }
        ClusterCommand::Add(add) => cluster::add(add).await,
        ClusterCommand::Remove(remove) => cluster::remove(remove).await,
        ClusterCommand::Rebalance(rebalance) => cluster::rebalance(rebalance).await,
        ClusterCommand::Failover(failover) => cluster::fail_over(failover).await,
        ClusterCommand::Recover(recovery) => cluster::recover(recovery).await,
        ClusterCommand::Status { address, json: true } => cluster::status_as_json(&[address]).await,
        ClusterCommand::Status { address, json: false } => cluster::status(&[address]).await,
    }
}

fn print_completions(shell: clap_complete::Shell) -> Result<()> {
    // It would panic if it wrote to a pipe that was closed.
    let mut script = Vec::new();
    clap_complete::generate(
        shell,
        &mut access::with_flags(Command::command()),
        "mortise",
        &mut script,
    );
    Ok(io::stdout().write_all(&script)?)
}

/// Prints a line. Unlike `println!`, it carries on when the reader has gone away.
fn say(text: impl std::fmt::Display) {
    let _ = writeln!(io::stdout(), "{text}");
}

fn complain(error: &anyhow::Error) {
    let _ = writeln!(io::stderr(), "mortise: {error:#}");
}
