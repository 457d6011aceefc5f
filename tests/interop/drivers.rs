//! Client libraries keep their promises through a planned failover and the loss of a master.
//!
//! A driver in `clients/` is run as `DRIVER SUBJECT PORTS TAG...`, with commas between the ports.
//! It checks the subject's features, and fails if one is wrong. Then it repeats its tasks on the
//! keys of each hash tag until its input ends, and tells what happens as [`report`] describes.

mod report;
mod sentinel;

use std::collections::BTreeMap;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use crate::peers::installed;
use crate::support::*;
use report::Report;

/// How often every task must succeed before, between and after the faults.
const STEPS: usize = 10;

/// BullMQ takes up to 90 s to recover a job that was handed out in a reply that never arrived.
const RECOVERY: Duration = Duration::from_secs(150);

struct Driver(Process);

impl Driver {
    fn start(mut program: Command, subject: &str, seeds: &[Node], tags: &[String]) -> Self {
        let ports: Vec<_> = seeds.iter().map(|node| node.port().to_string()).collect();
        let mut driver = Self(Process::spawn(program.args([subject, &ports.join(",")]).args(tags)));
        driver.wait("the features to be checked", |report| report.ready);
        driver.wait("every lock to change hands", Report::every_lock_changed_hands);
        driver.make_progress();
        driver
    }

    fn report(&self) -> Report {
        Report::read(&self.0.output())
    }

    fn wait(&mut self, what: &str, condition: impl Fn(&Report) -> bool) -> Report {
        let deadline = Instant::now() + RECOVERY;
        loop {
            assert!(self.0.is_running(), "the driver exited");
            let report = self.report();
            if condition(&report) {
                return report;
            }
            assert!(Instant::now() < deadline, "timed out waiting for {what}: {:?}", report.steps);
            thread::sleep(Duration::from_millis(200));
        }
    }

    fn make_progress(&mut self) -> Report {
        let before = self.report().steps;
        self.wait("every task to succeed", |now| {
            before.iter().all(|(task, steps)| now.steps[task] >= steps + STEPS)
        })
    }

    fn expect_progress_without_errors(&mut self) {
        let errors = self.make_progress().errors;
        assert!(errors.is_empty(), "errors reached the application: {errors:#?}");
    }

    /// Waits until the tasks have recovered, and all that was owed by then is paid.
    fn finish(&mut self) -> Report {
        let owed = self.make_progress().owed;
        self.wait("what is owed", |now| owed.is_subset(&now.paid))
    }
}

fn survives_failovers(program: Command, subject: &str) {
    let mut cluster = Cluster::replicated(3, 1, &[]);
    tolerate_silence(&cluster.nodes);
    // The client is told only of the third master, and works on the shards of the other two.
    let tags = [shard_tag(0, 3), shard_tag(1, 3)];
    let mut driver = Driver::start(program, subject, &cluster.nodes[2..3], &tags);

    cluster.nodes[3].ok("CLUSTER FAILOVER");
    wait_until("the replica leads", || cluster.nodes[3].is_master());
    wait_until_in_sync(&cluster.nodes, 3);
    driver.expect_progress_without_errors();

    cluster.nodes[1].kill();
    let killed = Instant::now();
    wait_until("the replica leads", || cluster.nodes[4].is_master());
    driver.make_progress();
    let recovery = killed.elapsed();
    let report = driver.finish();

    assert!(!report.written.is_empty());
    let mut masters = [3, 4, 2].map(|index| cluster.nodes[index].connect());
    for key in &report.written {
        let stored = Value::Integer(1);
        let found = masters.iter_mut().any(|master| master.call(&["EXISTS", key]) == stored);
        assert!(found, "{key} was acknowledged, and is lost");
    }
    let mut errors = BTreeMap::<&str, usize>::new();
    report.errors.iter().for_each(|error| *errors.entry(error).or_default() += 1);
    let writes = report.written.len();
    println!("{subject}: {writes} writes; recovered from the kill in {recovery:.1?}: {errors:#?}");
}

fn python() -> Command {
    let mut python = Command::new(installed("PYTHON_BIN").join("python"));
    python.arg("-B").arg(repository().join("tests/interop/clients/redis_py_driver.py"));
    python
}

#[test]
fn redis_py() {
    survives_failovers(python(), "redis-py");
}

#[test]
fn redis_rs() {
    survives_failovers(Command::new(installed("REDIS_RS_DRIVER")), "redis-rs");
}

#[test]
fn go_redis() {
    survives_failovers(Command::new(installed("GO_DRIVER")), "go-redis");
}

fn node() -> Command {
    let mut node = Command::new("node");
    node.env("NODE_PATH", installed("NODE_MODULES"));
    node.arg(repository().join("tests/interop/clients/node/main.js"));
    node
}

#[test]
fn ioredis() {
    survives_failovers(node(), "ioredis");
}

#[test]
fn node_redis() {
    survives_failovers(node(), "node-redis");
}

#[test]
fn bullmq() {
    survives_failovers(node(), "bullmq");
}

#[test]
fn redlock_over_five_clusters() {
    let mut nodes: Vec<_> = (0..5).map(|_| Node::start(&[])).collect();
    let mut driver = Driver::start(node(), "redlock", &nodes, &["{any}".into()]);
    assert!(nodes[0].stop().success());
    driver.expect_progress_without_errors();
    nodes[1].kill();
    driver.finish();
}

fn java() -> Command {
    let mut java = Command::new("java");
    // These halve the processor time of a short run.
    java.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]);
    java.arg("-cp").arg(installed("JAVA_CLASSES")).arg("Driver");
    java
}

#[test]
fn jedis() {
    survives_failovers(java(), "jedis");
}

#[test]
fn lettuce() {
    survives_failovers(java(), "lettuce");
}

#[test]
fn redisson() {
    survives_failovers(java(), "redisson");
}
