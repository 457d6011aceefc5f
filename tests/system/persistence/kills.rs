//! SIGKILL at random moments, under load and while the log is being compacted.
//!
//! `MORTISE_KILLS` sets how many, and `MORTISE_SEED` chooses the writes and the delays.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use std::{env, thread};

use fastrand::Rng;
use mortise_resp::encode_command;

use super::fill;
use crate::support::*;

const WRITERS: usize = 3;
const KEYS_PER_WRITER: usize = 100;
/// Enough that a snapshot takes a while.
const FILLER_KEYS: usize = 10_000;

/// An append that is applied twice shows as plainly as one that is lost.
enum Change {
    Set(Vec<u8>),
    Append(Vec<u8>),
    Delete,
}

/// One client, with keys of its own.
struct Writer {
    keys: Vec<String>,
    acknowledged: Vec<Option<Vec<u8>>>,
    unanswered: VecDeque<(usize, Change)>,
    rng: Rng,
}

impl Writer {
    fn new(number: usize, rng: Rng) -> Self {
        let keys = (0..KEYS_PER_WRITER).map(|key| format!("{number}:{key}")).collect();
        Self { keys, acknowledged: vec![None; KEYS_PER_WRITER], unanswered: VecDeque::new(), rng }
    }

    fn write_until_killed(&mut self, mut client: Connection, replies: &AtomicU64) {
        loop {
            let mut pipeline = Vec::new();
            (0..self.rng.usize(1..40)).for_each(|_| self.add_change(&mut pipeline));
            if client.stream.write_all(&pipeline).is_err() {
                return;
            }
            while !self.unanswered.is_empty() {
                let Ok(reply) = client.try_reply() else { return };
                assert!(!matches!(reply, Value::Error(_)), "{reply:?}");
                self.apply_oldest();
                replies.fetch_add(1, Relaxed);
            }
        }
    }

    fn add_change(&mut self, pipeline: &mut Vec<u8>) {
        let repeats = if self.rng.u8(..) == 0 { 5000 } else { self.rng.usize(1..20) };
        let value = self.rng.u64(..).to_string().repeat(repeats).into_bytes();
        let index = self.rng.usize(..KEYS_PER_WRITER);
        let key = self.keys[index].as_bytes();
        let change = match self.rng.u8(..10) {
            0 => Change::Delete,
            1..4 => Change::Set(value),
            _ => Change::Append(value),
        };
        match &change {
            Change::Set(value) => encode_command(pipeline, &[b"SET", key, value]),
            Change::Append(value) => encode_command(pipeline, &[b"APPEND", key, value]),
            Change::Delete => encode_command(pipeline, &[b"DEL", key]),
        }
        self.unanswered.push_back((index, change));
    }

    fn apply_oldest(&mut self) {
        let (index, change) = self.unanswered.pop_front().unwrap();
        let value = &mut self.acknowledged[index];
        match change {
            Change::Set(new) => *value = Some(new),
            Change::Append(more) => value.get_or_insert_default().extend(more),
            Change::Delete => *value = None,
        }
    }

    /// The node must hold every acknowledged write, and of the others only the oldest few.
    fn verify(&mut self, node: &Node, moment: &str) {
        let mut client = node.connect();
        let read = |key: &String| match client.call(&["GET", key]) {
            Value::Null => None,
            Value::Bulk(bytes) => Some(bytes.to_vec()),
            other => panic!("{other:?}"),
        };
        let found: Vec<_> = self.keys.iter().map(read).collect();
        while found != self.acknowledged {
            assert!(!self.unanswered.is_empty(), "an acknowledged write is missing {moment}");
            self.apply_oldest();
        }
        self.unanswered.clear();
    }
}

#[test]
fn every_acknowledged_write_survives_a_kill() {
    let setting = |name, default| env::var(name).map_or(default, |text| text.parse().expect(name));
    let (wanted, seed) = (setting("MORTISE_KILLS", 8), setting("MORTISE_SEED", 1));
    let mut rng = Rng::with_seed(seed);
    let mut node = Node::start(&["--auto-aof-rewrite-min-size", "256kb"]);
    fill(&node, FILLER_KEYS);
    let mut writers: Vec<_> = (0..WRITERS).map(|number| Writer::new(number, rng.fork())).collect();
    let (mut kills, mut in_compaction, replies) = (0, 0, AtomicU64::new(0));
    while kills < wanted || in_compaction == 0 {
        assert!(kills < wanted + 100, "no kill fell inside a compaction");
        thread::scope(|scope| {
            let before = replies.load(Relaxed);
            for writer in &mut writers {
                let (client, replies) = (node.connect(), &replies);
                scope.spawn(move || writer.write_until_killed(client, replies));
            }
            wait_until("writes are acknowledged", || replies.load(Relaxed) > before);
            if rng.bool() {
                node.run("BGREWRITEAOF").text();
            }
            thread::sleep(Duration::from_micros(rng.u64(..400_000) >> rng.u8(..4)));
            node.kill();
        });
        kills += 1;
        in_compaction += u64::from(node.dir().join("dump.rdb.tmp").exists());
        node.restart();
        let moment = format!("after kill {kills} with MORTISE_SEED={seed}");
        writers.iter_mut().for_each(|writer| writer.verify(&node, &moment));
        let written = writers.iter().flat_map(|writer| &writer.acknowledged).flatten().count();
        assert_eq!(node.run("DBSIZE").integer() as usize, FILLER_KEYS + written, "{moment}");
    }
    let replies = replies.into_inner();
    println!("{kills} kills, {in_compaction} during a compaction; {replies} writes, none lost");
}
