//! One server on its own ports, in its own directory.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::{io, mem};

use tempfile::TempDir;

use super::{Connection, Ports, Process, Signal, Value, mortise, repository, run};

pub(super) const LONG_NODE_TIMEOUT: &str = "20000";

pub struct Node {
    /// Kept for their output.
    earlier: Vec<Process>,
    // Dropped in this order: the process must be gone before its directory and ports are.
    pub process: Process,
    dir: TempDir,
    ports: Ports,
    program: Box<dyn Fn() -> Command + Send + Sync>,
    flags: Vec<String>,
    /// What its connections sign in with. The flag `--requirepass` sets it.
    pub password: Option<String>,
}

impl Node {
    /// Runs `mortise serve` with `flags` and waits until it answers. Its node timeout is so long that a
    /// busy machine fails nobody: see [`super::heed_silence`].
    #[track_caller]
    pub fn start(flags: &[&str]) -> Self {
        Self::start_in(TempDir::new().unwrap(), flags)
    }

    /// The same, on a data directory that the test has prepared.
    #[track_caller]
    pub fn start_in(dir: TempDir, flags: &[&str]) -> Self {
        let serve = || {
            let mut command = mortise();
            command.args(["serve", "--cluster-node-timeout", LONG_NODE_TIMEOUT]);
            command
        };
        Self::start_program(serve, dir, flags)
    }

    /// The same, on a copy of a directory in `tests/fixtures`.
    #[track_caller]
    pub fn start_on_fixture(name: &str) -> Self {
        let dir = TempDir::new().unwrap();
        let fixture = repository().join("tests/fixtures").join(name).join(".");
        run(Command::new("cp").arg("-R").arg(fixture).arg(dir.path())).success();
        // Without this flag a node that lost its slots could take them anew.
        Self::start_in(dir, &["--bootstrap", "no"])
    }

    /// Runs any server that takes `--port` and `--dir`.
    #[track_caller]
    pub fn start_program(
        program: impl Fn() -> Command + Send + Sync + 'static,
        dir: TempDir,
        flags: &[&str],
    ) -> Self {
        let ports = Ports::reserve(1);
        let flags: Vec<String> = flags.iter().map(|flag| flag.to_string()).collect();
        let process = Process::spawn(&mut command(program(), &ports, &dir, &flags));
        let (program, password) = (Box::new(program), password_among(&flags));
        let mut node = Self { earlier: Vec::new(), process, dir, ports, program, flags, password };
        node.wait_until_it_answers();
        node
    }

    pub fn port(&self) -> u16 {
        self.ports.first()
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.port()).into()
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    #[track_caller]
    pub fn connect(&self) -> Connection {
        open(self.address(), self.password.as_deref()).unwrap()
    }

    /// Runs one command, split at spaces, on a new connection.
    #[track_caller]
    pub fn run(&self, line: &str) -> Value {
        self.connect().run(line)
    }

    /// The command that starts this node, for a test that expects it to fail.
    pub fn command(&self) -> Command {
        command((self.program)(), &self.ports, &self.dir, &self.flags)
    }

    /// SIGKILL.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// SIGTERM, then waits for the exit.
    #[track_caller]
    pub fn stop(&mut self) -> ExitStatus {
        self.process.signal(Signal::TERM);
        self.process.wait()
    }

    #[track_caller]
    pub fn freeze(&mut self) {
        self.process.signal(Signal::STOP);
    }

    #[track_caller]
    pub fn thaw(&mut self) {
        self.process.signal(Signal::CONT);
    }

    /// Kills the node if it is running, and starts it on the same ports and directory.
    #[track_caller]
    pub fn restart(&mut self) {
        self.kill();
        let process = Process::spawn(&mut self.command());
        self.earlier.push(mem::replace(&mut self.process, process));
        self.wait_until_it_answers();
    }

    /// The same, with `flags` in place of the earlier ones.
    #[track_caller]
    pub fn restart_with(&mut self, flags: &[&str]) {
        self.flags = flags.iter().map(|flag| flag.to_string()).collect();
        self.password = password_among(&self.flags).or(self.password.take());
        self.restart();
    }

    #[track_caller]
    fn wait_until_it_answers(&mut self) {
        let (address, password) = (self.address(), self.password.as_deref());
        self.process.wait_until("the node answers", |_| {
            let reply = open(address, password).and_then(|mut client| client.try_call(&["PING"]));
            reply.is_ok_and(|reply| reply == Value::Simple("PONG".into()))
        });
    }
}

fn password_among(flags: &[String]) -> Option<String> {
    flags.iter().skip_while(|flag| *flag != "--requirepass").nth(1).cloned()
}

/// If the password is wrong, the reply to the next command shows it.
fn open(address: SocketAddr, password: Option<&str>) -> io::Result<Connection> {
    let mut connection = Connection::open(address)?;
    if let Some(password) = password {
        connection.try_call(&["AUTH", password])?;
    }
    Ok(connection)
}

fn command(mut program: Command, ports: &Ports, dir: &TempDir, flags: &[String]) -> Command {
    program.args(["--port", &ports.first().to_string(), "--dir"]).arg(dir.path()).args(flags);
    program
}
