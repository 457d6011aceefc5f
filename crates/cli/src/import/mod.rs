//! `mortise import`.

mod display;
mod source;

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{process, thread};

use anyhow::{Result, ensure};
use mortise_client::Address;
use mortise_transfer::{Destination, Endpoint, Progress, import_files, import_live};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

pub use self::display::Display;
use crate::access::DEFAULT_ADDRESS;
use crate::job::is_in_foreground;

#[derive(clap::Args)]
pub struct Options {
    /// RDB files, or the redis:// or rediss:// URL of a server or of any node of a cluster
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<PathBuf>,
    #[command(flatten)]
    target: Target,
    /// Cut over without being told to, once the source has had no write for a second
    #[arg(long)]
    cut_over: bool,
    #[command(flatten)]
    access: source::Access,
}

#[derive(clap::Args)]
pub struct Cluster {
    /// HOST:PORT of any node of the Mortise cluster
    #[arg(long, short, default_value = DEFAULT_ADDRESS)]
    address: Address,
}

#[derive(clap::Args)]
pub struct Target {
    #[command(flatten)]
    cluster: Cluster,
    /// Write into a cluster that has keys, and replace those of the same names
    #[arg(long)]
    merge: bool,
    /// Do not end by comparing the source and the target
    #[arg(long)]
    no_compare: bool,
}

impl From<Cluster> for Endpoint {
    fn from(Cluster { address }: Cluster) -> Self {
        Self { address, options: crate::access::options() }
    }
}

impl From<Target> for Destination {
    fn from(Target { cluster, merge, no_compare }: Target) -> Self {
        Self { endpoint: cluster.into(), merges: merge, compares: !no_compare }
    }
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(Options { sources, target, cut_over, access }: Options) -> Result<()> {
    let (destination, display) = (target.into(), Display::new());
    // The error for a missing file would repeat the password in a mistyped URL.
    let is_url = |it: &&str| it.contains("://") || it.contains('@') && !Path::new(it).exists();
    let Some(url) = sources.iter().filter_map(|it| it.to_str()).find(is_url) else {
        return import_files(&sources, &destination, &display).await;
    };
    ensure!(sources.len() == 1, "give either RDB files or one URL");
    let (source, mut told) = (access.endpoint(url)?, signal(SignalKind::user_defined1())?);
    let wait = async {
        if cut_over {
            return;
        }
        let (pid, is_terminal) = (process::id(), is_in_foreground(io::stdin()).is_ok());
        let enter = if is_terminal { "press Enter or " } else { "" };
        display.note(format!(
            "To cut over, stop the source's writers, then {enter}run: kill -USR1 {pid}"
        ));
        tokio::select! {
            _ = told.recv() => {}
            Ok(()) = enter_key() => {}
        }
    };
    import_live(&source, &destination, wait, &display).await
}

/// Fails if there is no terminal to read. A job that read one from the background would be stopped.
fn enter_key() -> oneshot::Receiver<()> {
    let (pressed, receiver) = oneshot::channel();
    thread::spawn(move || {
        while !is_in_foreground(io::stdin()).ok()? {
            thread::sleep(Duration::from_millis(200));
        }
        io::stdin().lines().next()?.ok()?;
        pressed.send(()).ok()
    });
    receiver
}
