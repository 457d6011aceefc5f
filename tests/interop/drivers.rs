//! Client libraries keep their promises through a planned failover, the growing and shrinking of
//! the cluster, a rolling restart, and the loss of a master.
//!
//! A driver in `clients/` is run as `DRIVER SUBJECT PORTS TAG...`, with commas between the ports.
//! It checks the subject's features, and fails if one is wrong. Then it repeats its tasks on the
//! keys of each hash tag until its input ends, and tells what happens as [`report`] describes.
//!
//! The drivers share one cluster, so they wait out their timeouts and leases side by side.
//! `MORTISE_DRIVERS=jedis,lettuce` runs only those.

mod driver;
mod flood;
mod report;
mod sentinel;

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Instant;
use std::{env, thread};

use mortise_slot_map::key_slot;

use crate::support::*;
use driver::Driver;
use report::Report;

/// Those that are slow to start go first, while the others make no load yet.
const SUBJECTS: [&str; 9] = [
    "lettuce",
    "redisson",
    "jedis",
    "bullmq",
    "node-redis",
    "ioredis",
    "redis-py",
    "redis-rs",
    "go-redis",
];

/// Slots of the first two of three shards, all of which a fourth is given.
const SLOTS: [Range<u16>; 2] = [5000..5461, 5461..6000];

/// A loaded machine must not look like a failure. A killed node is noticed at once all the same.
const FLAGS: [&str; 2] = ["--cluster-node-timeout", "20000"];

struct Trial {
    // Dropped first, so that the drivers' output does not end in their complaints.
    drivers: Vec<Driver>,
    nodes: Vec<Node>,
    began: Instant,
    /// The errors that should not have reached an application.
    complaints: Vec<String>,
}

/// A hash tag in each range of [`SLOTS`], which no other `user` gets.
fn tags(user: usize) -> [String; 2] {
    SLOTS.map(|slots| {
        let tags = (0..).map(|number| format!("{{{number}}}"));
        tags.filter(|tag| slots.contains(&key_slot(tag.as_bytes()))).nth(user).unwrap()
    })
}

impl Trial {
    /// `redisson` names the driver to run for that library.
    fn start(redisson: &'static str) -> Self {
        let (began, nodes) = (Instant::now(), Cluster::replicated(3, 1, &FLAGS).nodes);
        let chosen = env::var("MORTISE_DRIVERS").unwrap_or(SUBJECTS.join(","));
        let start = |(user, name)| {
            let subject = SUBJECTS.into_iter().find(|&subject| subject == name);
            let subject = subject.map(|it| if it == "redisson" { redisson } else { it });
            // The client is told only of the third master, and works on the shards of the other two.
            let driver = Driver::start(subject.expect("no such driver"), &nodes[2..3], &tags(user));
            // Every driver checks its features on these keys.
            for key in (0..30).map(|n| format!("key:{n}")).chain(["{t}a".into(), "{t}b".into()]) {
                assert!(
                    nodes
                        .iter()
                        .any(|node| matches!(node.run(&format!("DEL {key}")), Value::Integer(_)))
                );
            }
            driver
        };
        let drivers = chosen.split(',').enumerate().map(start).collect();
        let mut trial = Self { drivers, nodes, began, complaints: Vec::new() };
        trial.each(|driver| {
            driver.wait("every lock to change hands", Report::every_lock_changed_hands)
        });
        trial
    }

    fn each(&mut self, action: impl Fn(&mut Driver) + Sync) {
        thread::scope(|scope| {
            for driver in &mut self.drivers {
                let thread = thread::Builder::new().name(driver.subject.into());
                thread.spawn_scoped(scope, || action(driver)).unwrap();
            }
        });
    }

    /// Ends a phase in which only the `excused` may have raised errors.
    fn conclude(&mut self, phase: &str, excused: &[&str]) {
        self.each(Driver::make_progress);
        println!("{:5.1?} {phase}", self.began.elapsed());
        for driver in &mut self.drivers {
            for (error, count) in driver.take_errors() {
                let line = format!("{phase}: {} raised {count} x {error}", driver.subject);
                println!("       {line}");
                if !excused.contains(&driver.subject) {
                    self.complaints.push(line);
                }
            }
        }
    }

    fn fail_over(&mut self) {
        self.nodes[3].ok("CLUSTER FAILOVER");
        wait_until("the replica leads", || self.nodes[3].is_master());
        wait_until_in_sync(&self.nodes, 3);
        self.conclude("planned failover", &[]);
    }

    fn grow_and_shrink(&mut self) {
        let mut new = Cluster::unformed(2, &FLAGS);
        let (entry, flooded) = (self.nodes[2].address(), tags(SUBJECTS.len()));
        let administer = |verb| {
            run(mortise().args(["cluster", verb, "-a", &entry.to_string()]).args(new.addresses()))
                .success()
        };
        let writes = flood::during(entry, &flooded, || {
            administer("add");
            for tag in (0..=SUBJECTS.len()).flat_map(tags) {
                assert_eq!(new.nodes[0].run(&format!("EXISTS {tag}none")), Value::Integer(0));
            }
            self.conclude("growing", &[]);
            administer("remove");
        });
        new.nodes.iter_mut().for_each(|node| assert!(node.stop().success()));
        self.conclude(&format!("shrinking, after {writes} writes in a flood"), &[]);
    }

    fn restart_every_node(&mut self) {
        for index in 0..self.nodes.len() {
            assert!(self.nodes[index].stop().success());
            self.nodes[index].restart();
            wait_until_in_sync(&self.nodes, 3);
            self.conclude(&format!("restart of node {index}"), &[]);
        }
    }

    fn kill_a_master(&mut self) {
        let [victim, heir] = if self.nodes[1].is_master() { [1, 4] } else { [4, 1] };
        self.nodes[victim].kill();
        let killed = Instant::now();
        wait_until("the replica leads", || self.nodes[heir].is_master());
        self.each(|driver| {
            driver.make_progress();
            println!("       {} recovered in {:.1?}", driver.subject, killed.elapsed());
            driver.settle_debts();
        });
        self.nodes.remove(victim);
        self.conclude("kill", &SUBJECTS);
    }

    fn assert_nothing_is_lost(&mut self) {
        let masters: Vec<_> = self.nodes.iter().filter(|node| node.is_master()).collect();
        let mut stored = BTreeSet::new();
        for master in masters {
            stored.extend(master.run("KEYS *").items().iter().map(Reply::text));
        }
        for Driver { subject, report, .. } in &self.drivers {
            assert!(!report.written.is_empty());
            let lost = report.written.iter().find(|&key| !stored.contains(key));
            assert_eq!(lost, None, "a write of {subject} was acknowledged, and is lost");
            println!("{subject}: {} writes", report.written.len());
        }
    }

    /// Runs `phases`, and judges what the clients saw.
    fn hold(redisson: &'static str, phases: &[fn(&mut Self)]) {
        let mut trial = Self::start(redisson);
        trial.conclude("start", &[]);
        phases.iter().for_each(|phase| phase(&mut trial));
        trial.assert_nothing_is_lost();
        let complaints = std::mem::take(&mut trial.complaints);
        drop(trial);
        assert!(complaints.is_empty(), "errors reached the application: {complaints:#?}");
    }
}

#[test]
fn cluster_clients_through_failovers() {
    Trial::hold("redisson", &[Trial::fail_over, Trial::kill_a_master]);
}

#[test]
fn cluster_clients_through_resharding_and_restarts() {
    Trial::hold("redisson-tuned", &[Trial::grow_and_shrink, Trial::restart_every_node]);
}

#[test]
fn redlock_over_five_clusters() {
    let mut nodes: Vec<_> = (0..5).map(|_| Node::start(&[])).collect();
    let mut driver = Driver::start("redlock", &nodes, &["{any}".into()]);
    driver.wait("every lock to change hands", Report::every_lock_changed_hands);
    assert!(nodes[0].stop().success());
    driver.make_progress();
    assert_eq!(driver.take_errors(), [].into());
    nodes[1].kill();
    driver.make_progress();
}
