//! The command's parent, which lets nothing of it outlive the lease.

use std::ffi::{OsStr, OsString};
use std::io::{ErrorKind, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, Command, ExitCode, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::process::{Pid, Signal, WaitOptions, getppid, kill_process, setsid, wait};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::sleep;

use super::family::Family;
use super::orders::{Inbox, Order, Outbox, clock};
use super::signals::{STOPPING, Signals};
use super::{CANNOT_RUN, NOT_FOUND, exit_code, pipe, shell_code};
use crate::complain;

/// The processes that `mortise lock` starts.
#[derive(clap::Subcommand)]
pub enum Helper {
    #[command(hide = true)]
    LockKeeper {
        orders_fd: i32,
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
    #[command(hide = true)]
    LockExec {
        keeper_pid: i32,
        start_fd: i32,
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
}

impl Helper {
    pub fn run(self) -> ExitCode {
        exit_code(match self {
            Self::LockKeeper { orders_fd, command } => keep(orders_fd, &command),
            Self::LockExec { keeper_pid, start_fd, command } => {
                become_command(keeper_pid, start_fd, &command)
            }
        })
    }
}

pub fn spawn(
    command: &[OsString],
    variables: &[(&str, &OsStr)],
) -> Result<(tokio::process::Child, Outbox)> {
    let (reader, writer) = pipe::to_child()?;
    let mut keeper = tokio::process::Command::from(this_program());
    keeper.args(["lock-keeper", &reader.as_raw_fd().to_string(), "--"]).args(command);
    keeper.envs(variables.iter().copied());
    Ok((keeper.spawn().context("cannot start the command's keeper")?, Outbox(writer)))
}

/// This very build, even if an upgrade has replaced its file during the wait for the lock.
fn this_program() -> Command {
    let mut program = Command::new("/proc/self/exe");
    program.arg0("mortise");
    program
}

/// Readies the command, which starts at a byte on the returned pipe.
///
/// It stays in the caller's process group, where it can use the terminal. The keeper leaves, so that
/// neither Ctrl-Z nor a kill of the whole job reaches it. Another group of the same session would not
/// do: the command's exit could then orphan the caller's group, and the kernel would hang it up.
fn ready_command(command: &[OsString]) -> Result<(Pid, PipeWriter)> {
    let (reader, start) = pipe::to_child()?;
    let numbers = [process::id().to_string(), reader.as_raw_fd().to_string()];
    let mut exec = this_program();
    let child =
        Pid::from_child(&exec.arg("lock-exec").args(numbers).arg("--").args(command).spawn()?);
    setsid()?;
    Ok((child, start))
}

#[tokio::main(flavor = "current_thread")]
async fn keep(orders_fd: i32, command: &[OsString]) -> Result<u8> {
    // Caught and never read: signals come as orders.
    let _signals = Signals::listen()?;
    let mut exits = signal(SignalKind::child())?;
    let family = Family::found()?;
    let mut orders = Inbox::new(pipe::from_parent(orders_fd)?)?;
    let (child, mut start) = ready_command(command)?;
    let mut deadline = match orders.next().await {
        Some(Order::KillAt(deadline)) if clock() < deadline => deadline,
        _ => {
            family.kill().await;
            bail!("the lease ran out before the command could start")
        }
    };
    // This fails only if the child has ended, which the loop reports.
    _ = start.write_all(&[0]);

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
fn become_command(keeper_pid: i32, start_fd: i32, command: &[OsString]) -> Result<u8> {
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    let is_started = pipe::from_parent(start_fd)?.read(&mut [0])? == 1;
    ensure!(is_started && Pid::as_raw(getppid()) == keeper_pid, "the command's keeper is gone");
    let error = Command::new(&command[0]).args(&command[1..]).exec();
    let code = if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN };
    complain(&anyhow!(error).context(format!("cannot run {:?}", command[0])));
    Ok(code)
}
