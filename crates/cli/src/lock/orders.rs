//! What the holder of the lease tells the keeper, through a pipe.

use std::fs::File;
use std::io::{self, PipeWriter, Write};
use std::time::{Duration, Instant};

use rustix::process::Signal;
use rustix::time::{ClockId, clock_gettime};
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::net::unix::pipe;

pub enum Order {
    /// A time by [`clock`], so that a delay in the pipe does not put it off.
    KillAt(Duration),
    Signal(Signal),
}

impl Order {
    pub fn kill_at(deadline: Instant) -> Self {
        // Read in this order, a pause between the two clocks makes the time earlier.
        Self::KillAt(clock() + deadline.saturating_duration_since(Instant::now()))
    }

    fn parse(line: &str) -> Option<Self> {
        match line.split_once(' ')? {
            ("kill-at", micros) => micros.parse().ok().map(Duration::from_micros).map(Self::KillAt),
            ("signal", number) => Signal::from_named_raw(number.parse().ok()?).map(Self::Signal),
            _ => None,
        }
    }
}

/// The monotonic clock, in a form that another process can read too.
pub fn clock() -> Duration {
    clock_gettime(ClockId::Monotonic).try_into().expect("the monotonic clock is not negative")
}

pub struct Outbox(pub PipeWriter);

impl Outbox {
    /// This fails only if the keeper has exited, which its parent finds out anyway.
    pub fn send(&mut self, order: Order) {
        let line = match order {
            Order::KillAt(time) => format!("kill-at {}\n", time.as_micros()),
            Order::Signal(signal) => format!("signal {}\n", signal.as_raw()),
        };
        _ = self.0.write_all(line.as_bytes());
    }
}

pub struct Inbox(Lines<BufReader<pipe::Receiver>>);

impl Inbox {
    pub fn new(pipe: File) -> io::Result<Self> {
        Ok(Self(BufReader::new(pipe::Receiver::from_file(pipe)?).lines()))
    }

    /// Returns `None` once the holder is gone.
    pub async fn next(&mut self) -> Option<Order> {
        Order::parse(&self.0.next_line().await.ok()??)
    }
}
