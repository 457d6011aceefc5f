//! The process that drives one library.

use std::collections::BTreeMap;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use super::report::Report;
use crate::peers::{installed, python};
use crate::support::*;

/// How often every task must succeed before, between and after the faults.
const STEPS: usize = 3;

/// BullMQ takes up to 90 s to recover a job that was handed out in a reply that never arrived.
const RECOVERY: Duration = Duration::from_secs(150);

pub struct Driver {
    pub subject: &'static str,
    process: Process,
    pub report: Report,
    /// How much of the output the report covers.
    read: usize,
}

impl Driver {
    /// Returns once the subject's features have been checked.
    pub fn start(subject: &'static str, seeds: &[Node], tags: &[String]) -> Self {
        let ports: Vec<_> = seeds.iter().map(|node| node.port().to_string()).collect();
        let process = Process::spawn(program(subject).args([subject, &ports.join(",")]).args(tags));
        let mut driver = Self { subject, process, report: Report::default(), read: 0 };
        driver.wait("the features to be checked", |report| report.ready);
        driver
    }

    pub fn wait(&mut self, what: &str, condition: impl Fn(&Report) -> bool) {
        let (subject, deadline) = (self.subject, Instant::now() + RECOVERY);
        while !condition(self.catch_up()) {
            assert!(
                Instant::now() < deadline,
                "{subject} waited in vain for {what}: {:?}",
                self.report.steps
            );
            thread::sleep(Duration::from_millis(200));
        }
    }

    pub fn catch_up(&mut self) -> &Report {
        assert!(self.process.is_running(), "the driver of {} exited", self.subject);
        self.read += self.report.extend(&self.process.output()[self.read..]);
        &self.report
    }

    pub fn make_progress(&mut self) {
        let before = self.catch_up().steps.clone();
        self.wait("every task to succeed", |now| {
            before.iter().all(|(task, steps)| now.steps[task] >= steps + STEPS)
        });
    }

    /// Waits until all that is owed by now is paid.
    pub fn settle_debts(&mut self) {
        let owed = self.catch_up().owed.clone();
        self.wait("what is owed", |now| owed.is_subset(&now.paid));
    }

    /// How often each error has reached the application since the last call.
    pub fn take_errors(&mut self) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        self.report.errors.drain(..).for_each(|error| *counts.entry(error).or_default() += 1);
        counts
    }
}

fn program(subject: &str) -> Command {
    let source = repository().join("tests/interop/clients");
    match subject {
        "redis-rs" => Command::new(installed("REDIS_RS_DRIVER")),
        "go-redis" => Command::new(installed("GO_DRIVER")),
        "redis-py" => python("redis_py_driver.py"),
        "sentinel-redis-py" => python("redis_py_sentinel.py"),
        "ioredis" | "node-redis" | "bullmq" | "redlock" => {
            let mut node = Command::new("node");
            node.env("NODE_PATH", installed("NODE_MODULES")).arg(source.join("node/main.js"));
            node
        }
        _ => {
            let mut java = Command::new("java");
            // These halve the processor time of a short run.
            java.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]);
            java.arg("-cp").arg(installed("JAVA_CLASSES")).arg("Driver");
            java
        }
    }
}
