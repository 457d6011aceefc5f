//! A child process that cannot outlive its test.

use std::fs::{self, File};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::{env, thread};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use tempfile::NamedTempFile;

use super::{wait_for, wait_until};

/// The `mortise` under test: the one built with these tests, or else the one that `MORTISE` names.
/// If it serves, it stops when the test process dies.
pub fn mortise() -> Command {
    let built = option_env!("CARGO_BIN_EXE_mortise").map(Into::into);
    let mut command = Command::new(built.or(env::var_os("MORTISE")).expect("MORTISE is not set"));
    command.env("MORTISE_STOP_WITH_STDIN", "1");
    command
}

/// Runs a command to its end.
#[track_caller]
pub fn run(command: &mut Command) -> Finished {
    let mut process = Process::spawn(command);
    Finished { status: process.wait(), output: process.output() }
}

pub struct Finished {
    pub status: ExitStatus,
    /// Standard output and standard error.
    pub output: String,
}

impl Finished {
    /// The output of a command that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.status.success(), "{}:\n{}", self.status, self.output);
        self.output
    }

    /// Asserts an orderly failure whose message has each of `phrases`.
    #[track_caller]
    pub fn fails_with(&self, phrases: &[&str]) {
        assert!(matches!(self.status.code(), Some(1 | 2)), "{}:\n{}", self.status, self.output);
        for phrase in phrases {
            assert!(self.output.contains(phrase), "{phrase:?} is not in:\n{}", self.output);
        }
    }
}

/// Killed when dropped. Its output is printed if the test fails.
pub struct Process {
    child: Child,
    description: String,
    output: NamedTempFile,
}

impl Process {
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Self {
        let output = NamedTempFile::new().unwrap();
        let sink = || File::options().append(true).open(&output).unwrap();
        let description = format!("{command:?}");
        match command.stdin(Stdio::piped()).stdout(sink()).stderr(sink()).spawn() {
            Ok(child) => Self { child, description, output },
            Err(error) => panic!("cannot start {description}: {error}"),
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Standard output and standard error so far.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.output).unwrap()).into()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    #[track_caller]
    pub fn signal(&mut self, signal: Signal) {
        assert!(self.is_running(), "the process has already exited");
        let pid = Pid::from_child(&self.child);
        kill_process(pid, signal).unwrap();
        if signal == Signal::STOP {
            // Its other threads run on until the one that gets the signal has had the CPU.
            let options = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            waitid(WaitId::Pid(pid), options).unwrap();
        }
    }

    /// Polls `condition`, failing at once if the process exits first.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut condition: impl FnMut(&Self) -> bool) {
        wait_until(what, || {
            assert!(self.is_running(), "the process exited before: {what}");
            condition(self)
        });
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        wait_for("the process to exit", || self.child.try_wait().unwrap())
    }

    /// SIGKILL, unless it has already exited.
    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            eprintln!("---- output of {}\n{}", self.description, self.output());
        }
    }
}
