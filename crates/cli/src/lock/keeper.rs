//! The command's parent, which lets nothing of it outlive the lease.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};
use std::time::Duration;
use std::{env, process};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Pid, Signal, WaitOptions, getppid, kill_process, wait};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::sleep;

use super::family::Family;
use super::orders::{Inbox, Order, Outbox, clock};
use super::signals::{STOPPING, Signals};
use super::{CANNOT_RUN, NOT_FOUND, exit_code, shell_code};
use crate::{complain, job};

/// The processes that `mortise lock` starts.
#[derive(clap::Subcommand)]
pub enum Helper {
    #[command(hide = true)]
    LockKeeper {
        orders_fd: i32,
        process_group: i32,
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
    #[command(hide = true)]
    LockExec {
        keeper_pid: i32,
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
}

impl Helper {
    pub fn run(self) -> ExitCode {
        exit_code(match self {
            Self::LockKeeper { orders_fd, process_group, command } => {
                keep(orders_fd, process_group, &command)
            }
            Self::LockExec { keeper_pid, command } => become_command(keeper_pid, &command),
        })
    }
}

/// The command stays in the caller's process group, where it can use the terminal. The keeper
/// leaves it, so that neither Ctrl-Z nor a kill of the whole job reaches it.
pub fn spawn(
    mut mortise: tokio::process::Command,
    command: &[OsString],
) -> Result<(tokio::process::Child, Outbox)> {
    let (reader, writer) = io::pipe()?;
    fcntl_setfd(&reader, FdFlags::empty())?;
    let numbers = [reader.as_raw_fd(), job::process_group()].map(|number| number.to_string());
    mortise.arg("lock-keeper").args(numbers).arg("--").args(command).process_group(0);
    Ok((mortise.spawn().context("cannot start the command's keeper")?, Outbox(writer)))
}

#[tokio::main(flavor = "current_thread")]
async fn keep(orders_fd: i32, process_group: i32, command: &[OsString]) -> Result<u8> {
    // Caught and never read: signals come as orders.
    let _signals = Signals::listen()?;
    let mut exits = signal(SignalKind::child())?;
    let family = Family::found()?;
    let mut orders = Inbox::open(orders_fd)?;
    let mut deadline = match orders.next().await {
        Some(Order::KillAt(deadline)) if clock() < deadline => deadline,
        _ => bail!("the lease ran out before the command could start"),
    };
    let mut exec = Command::new(env::current_exe()?);
    exec.args(["lock-exec", &process::id().to_string(), "--"]).args(command);
    let child = Pid::from_child(&exec.process_group(process_group).spawn()?);

    let (mut status, mut holder_lives) = (None, true);
    while reap(child, &mut status) {
        tokio::select! {
            biased;
            order = orders.next(), if holder_lives => match order {
                Some(Order::KillAt(time)) => deadline = time,
                Some(Order::Signal(signal)) if STOPPING.contains(&signal) => _ = family.signal(signal),
                Some(Order::Signal(signal)) if status.is_none() => _ = kill_process(child, signal),
                Some(Order::Signal(_)) => {}
                None => {
                    holder_lives = false;
                    family.signal(Signal::TERM);
                }
            },
            () = sleep(deadline.saturating_sub(clock())) => {
                family.kill().await;
                // Only a process that may not be signalled is left for the next try.
                deadline = clock() + Duration::from_secs(1);
            }
            _ = exits.recv() => {}
        }
    }
    status.map(shell_code).context("the command's exit status is unknown")
}

/// Collects the children that have ended, adopted ones too, and returns whether any are left.
fn reap(command: Pid, status: &mut Option<ExitStatus>) -> bool {
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some((pid, ended))) if pid == command && status.is_none() => {
                *status = Some(ExitStatus::from_raw(ended.as_raw()));
            }
            Ok(Some(_)) => {}
            Ok(None) => return true,
            Err(_) => return false,
        }
    }
}

/// Has the kernel kill the command if the keeper dies. Asking that between fork and exec would
/// take unsafe code.
fn become_command(keeper_pid: i32, command: &[OsString]) -> Result<u8> {
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    ensure!(Pid::as_raw(getppid()) == keeper_pid, "the command's keeper is gone");
    let error = Command::new(&command[0]).args(&command[1..]).exec();
    let code = if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN };
    complain(&anyhow!(error).context(format!("cannot run {:?}", command[0])));
    Ok(code)
}
