//! A stream with a history.

use super::{Node, Value};

/// Leaves gaps, several groups, and entries that are pending, claimed, and pending though deleted.
#[track_caller]
pub fn work_on_stream(node: &Node, key: &str) {
    let mut lines: Vec<_> = (1..=600)
        .map(|ms| match ms % 50 {
            0 => format!("XADD @ {ms} other {} 7 -{ms}", "long".repeat(10 * ms)),
            _ => format!("XADD @ {ms}-* name n{ms} count {}", ms * ms * ms),
        })
        .collect();
    lines.extend(
        [
            "XGROUP CREATE @ workers 0",
            "XREADGROUP GROUP workers ann COUNT 300 STREAMS @ >",
            "XREADGROUP GROUP workers bob COUNT 100 STREAMS @ >",
            "XACK @ workers 1 2 3 150 301",
            "XDEL @ 5 220 221 350",
            "XREADGROUP GROUP workers bob COUNT 70 STREAMS @ 0",
            "XAUTOCLAIM @ workers cy 0 200 COUNT 40",
            "XCLAIM @ workers cy 0 399 500 IDLE 100000 RETRYCOUNT 9 FORCE",
            "XGROUP CREATECONSUMER @ workers idle",
            "XADD @ MAXLEN ~ 450 * name last count 0",
            "XREADGROUP GROUP workers ann COUNT 5 NOACK STREAMS @ >",
            "XGROUP CREATE @ late $",
        ]
        .map(String::from),
    );
    let mut client = node.connect();
    lines
        .iter()
        .for_each(|line| client.send(&line.replace('@', key).split(' ').collect::<Vec<_>>()));
    lines.iter().for_each(|line| assert!(!matches!(client.reply(), Value::Error(_)), "{line}"));
}
