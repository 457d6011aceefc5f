//! `mortise cluster up` and `scripts/cluster.sh`.

use std::fs;
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::process::Command;

use mortise_slot_map::BUS_PORT_OFFSET;
use tempfile::TempDir;

use crate::support::*;

const NODES: u16 = 3;

/// A directory with a `cluster.toml`. Dropping it stops any node that runs from it.
struct Site {
    dir: TempDir,
    ports: Ports,
}

impl Site {
    fn new() -> Self {
        let site = Self { dir: TempDir::new().unwrap(), ports: Ports::reserve(2 * NODES) };
        site.describe("");
        site
    }

    fn file(&self) -> PathBuf {
        self.dir.path().join("cluster.toml")
    }

    fn describe(&self, rest: &str) {
        fs::write(self.file(), format!("port = {}\nreplicas = 0\n{rest}", self.ports.first()))
            .unwrap();
    }

    fn up_command(&self) -> Command {
        let mut command = mortise();
        command.current_dir(&self.dir).args(["cluster", "up"]);
        command
    }

    fn up(&self) -> Process {
        let mut up = Process::spawn(&mut self.up_command());
        up.wait_until("the cluster is up", |up| up.output().contains("Ctrl-C stops every node."));
        up
    }

    fn script(&self, arguments: &str) -> Finished {
        run(Command::new(repository().join("scripts/cluster.sh"))
            .env("MORTISE", mortise().get_program())
            .env("CLUSTER_FILE", self.file())
            .args(arguments.split_whitespace()))
    }

    fn address(&self, index: u16) -> SocketAddr {
        ([127, 0, 0, 1], self.ports.first() + index).into()
    }

    fn run(&self, index: u16, line: &str) -> Value {
        Connection::open(self.address(index)).unwrap().run(line)
    }

    fn ids(&self) -> Vec<String> {
        (0..NODES).map(|index| self.run(index, "CLUSTER MYID").text()).collect()
    }

    /// The nodes that accept connections.
    fn listening(&self) -> Vec<u16> {
        (0..NODES).filter(|&index| Connection::open(self.address(index)).is_ok()).collect()
    }

    fn assert_serves_every_shard(&self) {
        for (index, key) in (0..).zip(["b", "c", "a"]) {
            assert_eq!(self.run(index, &format!("SET {key} 1")), Value::ok());
        }
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.describe("");
        self.script("down");
    }
}

#[test]
fn up_serves_until_a_signal_and_comes_back_as_the_same_cluster() {
    let site = Site::new();
    let mut runs = Vec::new();
    for signal in [Signal::INT, Signal::TERM] {
        let mut up = site.up();
        site.assert_serves_every_shard();
        runs.push(site.ids());
        let output = up.output();
        let connect = format!("redis-cli -c -h 127.0.0.1 -p {}", site.ports.first());
        assert!(output.contains(&connect) && output.contains("10923-16383"), "{output}");

        up.signal(signal);
        assert!(up.wait().success());
        assert_eq!(site.listening(), [0u16; 0]);
    }
    assert_eq!(runs[0], runs[1]);
}

#[test]
fn by_default_up_waits_for_three_replicas_even_after_roles_have_switched() {
    let site = Site::new();
    let plan = format!("port = {}\n[settings]\ncluster-node-timeout = 20000", site.ports.first());
    fs::write(site.file(), plan).unwrap();
    let up = || {
        let output = site.script("up").success();
        assert_eq!(output.matches(" in-sync ").count(), 3, "{output}");
    };
    up();
    site.assert_serves_every_shard();
    run(mortise().args(["cluster", "failover", &site.address(3).to_string()])).success();
    site.script("down").success();

    up();
    let replies = [0, 3].map(|index| site.run(index, "GET b"));
    assert!(replies.contains(&Value::bulk("1")), "{replies:?}");
}

#[test]
fn no_node_outlives_a_killed_up() {
    let site = Site::new();
    site.up().kill();
    wait_until("every node stops", || site.listening().is_empty());
}

#[test]
fn up_reports_a_crash_and_keeps_the_other_nodes() {
    let site = Site::new();
    let mut up = site.up();
    site.script("kill 2").success();
    let report = format!("port {} stopped", site.address(1).port());
    up.wait_until("the crash is reported", |up| up.output().contains(&report));
    assert_eq!(site.listening(), [0, 2]);

    for node in [2, 1, 3] {
        site.script(&format!("restart {node}")).success();
    }
    assert_eq!(site.listening(), [0, 1, 2]);
    up.signal(Signal::INT);
    assert!(up.wait().success());
    assert_eq!(site.listening(), [0u16; 0]);
}

#[test]
fn a_file_saved_on_windows_gives_its_settings_to_every_node() {
    let site = Site::new();
    let port = site.ports.first();
    let text = format!(
        "\u{feff}port = {port}\r\nreplicas = 0\r\n[settings]\r\nMaxmemory-Clients = \"1GB\"\r\n"
    );
    fs::write(site.file(), text).unwrap();
    let _up = site.up();
    for index in 0..NODES {
        assert_eq!(site.run(index, "CONFIG GET maxmemory-clients").items()[1].text(), "1073741824");
    }
}

#[test]
fn a_bad_file_is_explained_and_nothing_starts() {
    let site = Site::new();
    for (text, phrases) in [
        ("masters = 0", ["masters", "1 to 100"]),
        ("masters = \"three\"", ["line 3", "masters"]),
        ("master = 3", ["unknown field `master`", "`masters`"]),
        ("dir = \"\"", ["dir", "a path"]),
        ("[settings]\ntimeout = \"soon\"", ["timeout", "seconds"]),
        ("[settings]\nport = 1", ["port", "for each node"]),
        ("[settings]\nbind = \"here\"", ["bind", "IP addresses"]),
    ] {
        site.describe(text);
        run(&mut site.up_command()).fails_with(&[&["cluster.toml"], &phrases[..]].concat());
    }
    fs::write(site.file(), "port = 55534").unwrap();
    run(&mut site.up_command()).fails_with(&["port", "1 to 55530"]);
    run(site.up_command().arg("other.toml")).fails_with(&["cannot read", "other.toml"]);
    assert!(!site.dir.path().join("data").exists());
}

#[test]
fn a_busy_port_says_so_and_leaves_no_node_running() {
    for offset in [0, BUS_PORT_OFFSET] {
        // A child that another test is spawning may keep the last round's listener open.
        let site = Site::new();
        let port = site.address(2).port() + offset;
        let _listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
        let message = format!("port {port} is already in use");
        run(&mut site.up_command()).fails_with(&[&message]);
        site.script("up").fails_with(&[&message]);
        assert!(!site.listening().contains(&0) && !site.listening().contains(&1));
    }
}

#[test]
fn a_node_that_cannot_start_has_its_reason_shown() {
    let site = Site::new();
    let dir = site.dir.path().join(format!("data/cluster/{}", site.address(1).port()));
    let _holder = Node::start(&["--dir", dir.to_str().unwrap()]);
    run(&mut site.up_command()).fails_with(&["data directory", "in use"]);
    assert_eq!(site.listening(), [0u16; 0]);
}

#[test]
fn a_directory_that_holds_another_cluster_is_refused() {
    let site = Site::new();
    site.script("up").success();
    site.script("down").success();
    site.describe("masters = 2");
    site.script("up").fails_with(&["already belongs to a cluster", "delete that directory"]);
    assert_eq!(site.listening(), [0u16; 0]);
}

#[test]
fn the_script_runs_a_cluster_in_the_background() {
    let site = Site::new();
    site.script("up").success();
    site.assert_serves_every_shard();
    let ids = site.ids();
    let healthy = || wait_until("status succeeds", || site.script("status").status.success());
    healthy();

    site.script("up").fails_with(&["in use", "still running"]);
    site.script("kill 4").fails_with(&["no node 4", "1 to 3"]);
    site.script("").fails_with(&["usage"]);
    assert_eq!(site.listening(), [0, 1, 2]);

    site.script("kill 1").success();
    site.script("status").fails_with(&[&format!("{} is unreachable", site.address(0))]);
    site.script("kill 1").fails_with(&["not running"]);
    site.script("restart 1").success();
    site.script(&format!("restart {}", site.address(2).port())).success();
    healthy();
    assert_eq!(site.ids(), ids);

    for _ in 0..2 {
        site.script("down").success();
        assert_eq!(site.listening(), [0u16; 0]);
    }
}

#[test]
fn a_stale_process_id_is_never_signalled() {
    let site = Site::new();
    let mut bystander = Node::start(&[]);
    let stem = site.dir.path().join(format!("data/cluster/{}", site.ports.first()));
    fs::create_dir_all(&stem).unwrap();
    fs::write(stem.with_extension("log"), "").unwrap();
    fs::write(stem.with_extension("pid"), bystander.process.pid().to_string()).unwrap();
    site.script("kill 1").fails_with(&["not running"]);
    site.script("down").success();
    assert_eq!(bystander.run("PING").text(), "PONG");
    assert!(bystander.process.is_running());
}
