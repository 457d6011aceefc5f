//! The signals that are passed on to the command.

use std::fs::{self, File};
use std::future::poll_fn;
use std::io;
use std::task::Poll;

use rustix::process::Signal;
use tokio::signal::unix::{self, SignalKind};

/// These go to the command's descendants too. A shell that dies of one leaves its children running.
pub const STOPPING: [Signal; 4] = [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM];
const OTHERS: [Signal; 2] = [Signal::USR1, Signal::USR2];

pub struct Signals(Vec<(Signal, unix::Signal)>);

impl Signals {
    /// Leaves alone those that are ignored, as under `nohup`, so that the command ignores them too.
    pub fn listen() -> io::Result<Self> {
        let ignored = ignored_mask().unwrap_or(0);
        let heeded = |signal: &Signal| ignored >> (signal.as_raw() - 1) & 1 == 0;
        let listen =
            |signal: Signal| Ok((signal, unix::signal(SignalKind::from_raw(signal.as_raw()))?));
        let signals = STOPPING.into_iter().chain(OTHERS).filter(heeded);
        signals.map(listen).collect::<io::Result<_>>().map(Self)
    }

    /// The next signal that the command has not had already.
    pub async fn next(&mut self) -> Signal {
        poll_fn(|context| {
            for (signal, stream) in &mut self.0 {
                while stream.poll_recv(context).is_ready() {
                    if !is_from_keyboard(*signal) {
                        return Poll::Ready(*signal);
                    }
                }
            }
            Poll::Pending
        })
        .await
    }
}

fn ignored_mask() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
    u64::from_str_radix(mask.trim(), 16).ok()
}

/// A terminal signals its whole foreground group, and many programs skip their cleanup at a second
/// Ctrl-C.
fn is_from_keyboard(signal: Signal) -> bool {
    matches!(signal, Signal::INT | Signal::QUIT)
        && File::open("/dev/tty").and_then(crate::job::is_in_foreground).unwrap_or(false)
}
