//! Writes as fast as the cluster takes them, and accepts no error but `MOVED`.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use crate::support::*;

const PIPELINE: usize = 64;

/// Floods the slot of each tag for as long as `action` runs. Returns the number of writes.
pub fn during(entry: SocketAddr, tags: &[String], action: impl FnOnce()) -> i64 {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let is_over = &AtomicBool::new(false);
    thread::scope(|scope| {
        let stop = Stop(is_over);
        let floods: Vec<_> =
            tags.iter().map(|tag| scope.spawn(move || flood(entry, tag, is_over))).collect();
        action();
        drop(stop);
        floods.into_iter().map(|flood| flood.join().unwrap()).sum()
    })
}

/// A counter shows a write that was lost, or applied twice.
fn flood(entry: SocketAddr, tag: &str, is_over: &AtomicBool) -> i64 {
    let (mut connection, mut counts) = (Connection::open(entry).unwrap(), [0; PIPELINE]);
    let requests: String = (0..PIPELINE).map(|n| format!("INCR {tag}flood{n}\r\n")).collect();
    while !is_over.load(Relaxed) {
        connection.send_bytes(requests.as_bytes());
        let mut moved_to = None;
        for count in &mut counts {
            match connection.reply() {
                Value::Error(error) if error.starts_with("MOVED ") => {
                    moved_to = error.rsplit(' ').next().map(|address| address.parse().unwrap());
                }
                reply => {
                    *count += 1;
                    assert_eq!(reply, Value::Integer(*count));
                }
            }
        }
        if let Some(address) = moved_to {
            connection = Connection::open(address).unwrap();
        }
    }
    counts.iter().sum()
}
