//! The process of one local node.
//!
//! Its log file is locked and handed to it as its output, so the lock is held exactly as long as
//! the process lives. That is how a later command knows that the recorded process id is still the
//! node's, and not some other program's.

use std::fs::{self, File, TryLockError};
use std::io::{Read, Seek, SeekFrom};
use std::net::{SocketAddr, TcpListener};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{env, io};

use anyhow::{Context, Result, anyhow, bail, ensure};
use mortise_client::Error;
use mortise_persistence::disk::create_private_dir;
use mortise_slot_map::BUS_PORT_OFFSET;
use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};
use tokio::time::sleep;

use super::Plan;
use crate::access::connect;
use crate::cluster::{POLL_INTERVAL, REPLY_TIMEOUT};
use crate::complain;
use crate::serve::STOP_WITH_STDIN;

/// A killed process gives up its lock and its ports in no fixed order.
const PORT_RELEASE_TIME: Duration = Duration::from_secs(1);
/// Errors that waiting does not cure.
const DENIALS: [&str; 4] = ["NOAUTH", "NOPERM", "WRONGPASS", "ERR AUTH"];

#[derive(Clone, Copy, PartialEq)]
pub enum Lifetime {
    /// The node stops when this process ends, even by SIGKILL.
    Attached,
    Detached,
}

#[derive(Clone, Copy)]
pub struct LocalNode<'a> {
    pub plan: &'a Plan,
    pub port: u16,
}

/// A node that this process started.
pub struct Started<'a> {
    pub node: LocalNode<'a>,
    pub child: Child,
    /// Where this run's lines begin in the log.
    log_offset: u64,
    /// Kept apart from `child`, which would close it when waited for.
    _stdin: Option<tokio::process::ChildStdin>,
}

impl<'a> LocalNode<'a> {
    pub fn log_path(self) -> PathBuf {
        self.path("log")
    }

    fn path(self, extension: &str) -> PathBuf {
        self.plan.dir.join(self.port.to_string()).with_extension(extension)
    }

    pub fn is_running(self) -> bool {
        let log = File::open(self.log_path());
        log.is_ok_and(|log| matches!(log.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Does nothing to a node that is not running.
    pub fn signal(self, signal: Signal) -> Result<()> {
        if !self.is_running() {
            return Ok(());
        }
        let path = self.path("pid");
        let text = fs::read_to_string(&path).with_context(|| format!("cannot read {path:?}"))?;
        let pid = text.trim().parse().ok().filter(|pid| *pid > 0).and_then(Pid::from_raw);
        match kill_process(pid.with_context(|| format!("{path:?} holds no process id"))?, signal) {
            Ok(()) | Err(Errno::SRCH) => Ok(()),
            Err(error) => bail!("cannot signal the node on port {}: {error}", self.port),
        }
    }

    pub async fn stopped(self) {
        while self.is_running() {
            sleep(POLL_INTERVAL).await;
        }
    }

    pub async fn start(self, lifetime: Lifetime) -> Result<Started<'a>> {
        let Plan { dir, settings, config, .. } = self.plan;
        ensure!(!self.is_running(), "{:?} is in use by a node that is running", self.path(""));
        self.require_free(self.port).await?;
        self.require_free(self.port + BUS_PORT_OFFSET).await?;

        let unusable = || format!("cannot use the directory {dir:?}");
        let is_own =
            |name: &str| name.split('.').next().is_some_and(|port| port.parse::<u16>().is_ok());
        if let Some(error) = create_private_dir(dir, is_own).with_context(unusable)? {
            complain(&anyhow!(error).context(format!("other users may be able to read {dir:?}")));
        }
        let open = |path| File::options().append(true).create(true).mode(0o600).open(path);
        let log = open(self.log_path()).with_context(unusable)?;
        log.try_lock().with_context(unusable)?;
        // Emptied first, so that the lock never vouches for an earlier run's process id.
        open(self.path("pid")).and_then(|file| file.set_len(0)).with_context(unusable)?;
        let log_offset = log.metadata()?.len();

        let mut command = Command::new(env::current_exe()?);
        command.args(["serve", "--bootstrap=no", &format!("--port={}", self.port), "--dir"]);
        command.arg(std::path::absolute(self.path(""))?);
        for (name, value) in settings {
            command.arg(format!("--{}={value}", name.to_ascii_lowercase()));
        }
        for (variable, secret) in config.secret_variables() {
            match secret {
                Some(secret) => command.env(variable, secret),
                None => command.env_remove(variable),
            };
        }
        match lifetime {
            Lifetime::Attached => command.env(STOP_WITH_STDIN, "1").stdin(Stdio::piped()),
            Lifetime::Detached => command.env_remove(STOP_WITH_STDIN).stdin(Stdio::null()),
        };
        // In a group of its own, the node gets none of the terminal's signals.
        let mut child = command.process_group(0).stdout(log.try_clone()?).stderr(log).spawn()?;
        if let Err(error) = fs::write(self.path("pid"), format!("{}\n", child.id().unwrap_or(0))) {
            child.kill().await?;
            return Err(error).with_context(unusable);
        }
        Ok(Started { node: self, _stdin: child.stdin.take(), child, log_offset })
    }

    async fn require_free(self, port: u16) -> Result<()> {
        let address = SocketAddr::new(self.plan.host, port);
        let deadline = Instant::now() + PORT_RELEASE_TIME;
        while let Err(error) = TcpListener::bind(address) {
            ensure!(
                error.kind() == io::ErrorKind::AddrInUse,
                "cannot listen on {address}: {error}"
            );
            ensure!(
                Instant::now() < deadline,
                "port {port} is already in use; stop what listens there, or set another port in \
                 cluster.toml"
            );
            sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }
}

impl Started<'_> {
    /// Waits until the node serves, however long it takes to load, or fails with its last words.
    pub async fn ready(&mut self) -> Result<()> {
        loop {
            match self.is_serving().await {
                Ok(true) => return Ok(()),
                Err(Error::Refused(why)) if DENIALS.iter().any(|start| why.starts_with(start)) => {
                    bail!(
                        "cannot sign in on port {}: {why:?}; see --user and --password-file",
                        self.node.port
                    )
                }
                _ => {}
            }
            if let Some(status) = self.child.try_wait()? {
                let mut log = File::open(self.node.log_path())?;
                log.seek(SeekFrom::Start(self.log_offset))?;
                let mut lines = String::new();
                log.read_to_string(&mut lines)?;
                bail!("the node on port {} stopped ({status}):\n{}", self.node.port, lines.trim());
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    /// The process id shows that the answer is not from a server that took the port first.
    async fn is_serving(&self) -> Result<bool, Error> {
        let address = self.node.plan.address(self.node.port);
        let mut connection = connect(&address, REPLY_TIMEOUT).await?;
        let pid = connection.info("server").await?.get("process_id").map(str::parse);
        Ok(pid == self.child.id().map(Ok) && connection.call(&["PING"]).await.is_ok())
    }
}
