//! `mortise lock`: runs a command while holding a lock.
//!
//! This process holds the lease. A second one, the keeper, is the command's parent and kills it at
//! the last deadline that it was told, so that happens even if this one is frozen or killed.

mod family;
mod keeper;
mod orders;
mod pipe;
mod signals;

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use mortise_client::{Address, DEFAULT_LEASE, Guard, Locks, Lost, Request};
use rustix::process::Signal;

use crate::access::{self, DEFAULT_ADDRESS};
use crate::complain;
use family::Family;
pub use keeper::Helper;
use orders::Order;
use signals::Signals;

// The last four are those of `timeout`.
const LOST: u8 = 123;
const NOT_GRANTED: u8 = 124;
pub const FAILED: u8 = 125;
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

#[derive(clap::Args)]
pub struct Options {
    /// HOST:PORT of any node; repeat it in case that one is down
    #[arg(long = "address", short, value_name = "ADDRESS", default_value = DEFAULT_ADDRESS)]
    addresses: Vec<Address>,
    /// How long the lock outlives a holder that dies
    #[arg(long, value_name = "TIME", default_value_t = DEFAULT_LEASE.into())]
    lease: humantime::Duration,
    /// Give up if the lock is not granted in this time, such as 0 or 5min [default: never]
    #[arg(long, value_name = "TIME")]
    wait: Option<humantime::Duration>,
    /// Hold the lock together with other shared holders
    #[arg(long, conflicts_with = "permits")]
    shared: bool,
    /// Be one of at most N holders
    #[arg(long, value_name = "N")]
    permits: Option<u32>,
    /// The lock's name
    name: OsString,
    /// The command and its arguments. It finds its fencing token in MORTISE_LOCK_TOKEN
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Options {
    fn request(&self) -> Request {
        let wait = self.wait.map_or(Duration::MAX, Into::into);
        let request = Request::new(self.name.as_bytes()).lease(*self.lease).wait(wait);
        match self.permits {
            Some(permits) => request.permits(permits),
            None if self.shared => request.shared(),
            None => request,
        }
    }
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(options: &Options) -> ExitCode {
    exit_code(hold(options).await)
}

fn exit_code(outcome: Result<u8>) -> ExitCode {
    outcome.inspect_err(complain).unwrap_or(FAILED).into()
}

async fn hold(options: &Options) -> Result<u8> {
    let name = &options.name;
    let locks = Locks::with_options(options.addresses.clone(), access::options());
    let granted = locks.acquire(&options.request()).await;
    let Some(guard) = granted.with_context(|| format!("cannot take the lock {name:?}"))? else {
        complain(&anyhow!("the lock {name:?} was not granted in time"));
        return Ok(NOT_GRANTED);
    };
    let outcome = supervise(options, &guard).await;
    if let Err(error) = guard.release().await {
        complain(&anyhow!(error).context(format!("the lock {name:?} is left to lapse")));
    }
    outcome
}

/// Returns once the command and all that it started have ended.
async fn supervise(options: &Options, guard: &Guard) -> Result<u8> {
    let mut signals = Signals::listen()?;
    let family = Family::found()?;
    let token = guard.token().to_string();
    let variables = [("MORTISE_LOCK_NAME", &*options.name), ("MORTISE_LOCK_TOKEN", token.as_ref())];
    let (mut keeper, mut orders) = keeper::spawn(&options.command, &variables)?;

    let mut deadline = guard.deadline();
    orders.send(Order::kill_at(deadline));
    let mut stopping = false;
    let status = loop {
        tokio::select! {
            status = keeper.wait() => break status,
            signal = signals.next() => orders.send(Order::Signal(signal)),
            moved = guard.deadline_moved_from(deadline) => {
                deadline = moved;
                orders.send(Order::kill_at(deadline));
            }
            _ = guard.lost(), if !stopping => {
                stopping = true;
                orders.send(Order::Signal(Signal::TERM));
            }
        }
    };
    if !status.as_ref().is_ok_and(|status| status.code().is_some()) {
        // The keeper did not see its work through.
        family.kill().await;
    }
    match guard.check() {
        Ok(()) => Ok(shell_code(status?)),
        Err(lost) => Ok(report(lost, options)),
    }
}

fn report(lost: Lost, Options { name, .. }: &Options) -> u8 {
    complain(&anyhow!(lost).context(format!("lost the lock {name:?} and stopped the command")));
    LOST
}

/// As a shell reports it.
fn shell_code(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).map_or(FAILED, |code| code as u8)
}
