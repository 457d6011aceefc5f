//! What each process holds over time, and whether that grows.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::support::*;

struct Gauge {
    name: &'static str,
    read: fn(&Node) -> u64,
    /// A rise by no more than this is noise.
    slack: u64,
    outlives_process: bool,
}

const GAUGES: [Gauge; 5] = [
    Gauge {
        name: "allocated KB",
        read: |node| node.number("used_memory") >> 10,
        slack: 2 << 10,
        outlives_process: false,
    },
    Gauge {
        name: "resident KB",
        read: |node| node.number("used_memory_rss") >> 10,
        slack: 8 << 10,
        outlives_process: false,
    },
    Gauge {
        name: "descriptors",
        read: |node| count(node, "fd"),
        slack: 6,
        outlives_process: false,
    },
    Gauge { name: "threads", read: |node| count(node, "task"), slack: 3, outlives_process: false },
    Gauge {
        name: "disk KB",
        read: |node| disk_bytes(node.dir()) >> 10,
        slack: 4 << 10,
        outlives_process: true,
    },
];

fn count(node: &Node, what: &str) -> u64 {
    fs::read_dir(format!("/proc/{}/{what}", node.process.pid())).unwrap().count() as u64
}

/// Files may vanish meanwhile.
fn disk_bytes(path: &Path) -> u64 {
    let inside = fs::read_dir(path).into_iter().flatten().flatten();
    path.metadata().map_or(0, |file| file.blocks() * 512)
        + inside.map(|entry| disk_bytes(&entry.path())).sum::<u64>()
}

/// By time, node and gauge.
#[derive(Default)]
pub struct Record(Vec<Vec<[u64; GAUGES.len()]>>);

impl Record {
    pub fn sample(&mut self, nodes: &[Node]) {
        self.0.push(nodes.iter().map(|node| GAUGES.map(|gauge| (gauge.read)(node))).collect());
    }

    /// Prints every series, and names those that grew. The first `survivors` nodes never restarted.
    pub fn report(&self, survivors: usize) -> Vec<String> {
        let mut grown = Vec::new();
        println!("medians of each sixth of the run, and the peak:");
        for (index, gauge) in GAUGES.iter().enumerate() {
            for node in 0..self.0[0].len() {
                let series: Vec<_> = self.0.iter().map(|sample| sample[node][index]).collect();
                let name = format!("{} of node {node}", gauge.name);
                let peak = series.iter().max().unwrap();
                println!("{name:>24} {:6?} {peak:6}", medians::<6>(&series));
                if (node < survivors || gauge.outlives_process) && grows(&series, gauge.slack) {
                    grown.push(name);
                }
            }
        }
        grown
    }
}

fn medians<const PARTS: usize>(series: &[u64]) -> [u64; PARTS] {
    std::array::from_fn(|part| {
        let mut some =
            series[series.len() * part / PARTS..series.len() * (part + 1) / PARTS].to_vec();
        some.sort_unstable();
        some[some.len() / 2]
    })
}

/// The first third is for warming up. Logs and snapshots rise and fall, which a median ignores.
fn grows(series: &[u64], slack: u64) -> bool {
    let [_, middle, last] = medians(series);
    last > middle + slack
}

#[test]
fn a_slow_leak_counts_as_growth_and_a_sawtooth_does_not() {
    let sawtooth = |time: u64| time.min(200) * 9 + time % 50 * 20;
    assert!(!grows(&(0..900).map(sawtooth).collect::<Vec<_>>(), 100));
    assert!(grows(&(0..900).map(|time| sawtooth(time) + time / 2).collect::<Vec<_>>(), 100));
}
