//! Keeping the process within `maxmemory`: measuring it, evicting, compacting and freeing.

mod compactor;
pub mod huge_pages;
pub mod reclaim;
mod regions;

use std::convert::Infallible;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{io, thread};

use compactor::Compactor;
use mortise_commands::{Evictor, Server};

use crate::allocator;
use crate::clock::unix_ms;
use crate::data::Stream;

/// How often memory is measured while it is limited and changing, and otherwise.
const BUSY_PERIOD: Duration = Duration::from_millis(10);
const IDLE_PERIOD: Duration = Duration::from_millis(100);
/// Between turns of work that no client is waiting for.
const REST: Duration = Duration::from_millis(1);

/// What counts against the limit. It is a range while values are being freed or a snapshot holds some.
pub fn measure(stream: &Stream) -> RangeInclusive<usize> {
    // Read first: what is freed meanwhile then makes the figure too low, which evicts nothing.
    let (buffers, leaving) =
        (stream.buffer_bytes(), reclaim::pending_bytes() + stream.pinned_bytes());
    let most = allocator::Totals::read().allocated.saturating_sub(buffers);
    most.saturating_sub(leaving)..=most
}

/// The `memory` thread, which ends when this is dropped.
pub struct Keeper {
    _stop: mpsc::Sender<Infallible>,
}

impl Keeper {
    pub fn start(server: Arc<Server>) -> io::Result<Self> {
        reclaim::start()?;
        let (stop, stopped) = mpsc::channel();
        thread::Builder::new().name("memory".into()).spawn(move || keep(&server, &stopped))?;
        Ok(Self { _stop: stop })
    }
}

fn keep(server: &Server, stopped: &mpsc::Receiver<Infallible>) {
    let memory = &server.limits.memory;
    let (mut evictor, mut compactor) = (Evictor::default(), Compactor::new());
    let (mut review_at, mut pause) = (Instant::now(), Duration::ZERO);
    while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
        if Instant::now() >= review_at {
            let is_changing = memory.is_limited() && memory.correct(&*server.host);
            compactor.review(server);
            let is_busy = is_changing || compactor.is_running();
            review_at = Instant::now() + if is_busy { BUSY_PERIOD } else { IDLE_PERIOD };
        }
        let is_evicting = evictor.run(server, unix_ms());
        server.journal.flush();
        compactor.take_turn(&server.keyspace);
        pause = match is_evicting || compactor.is_running() {
            true if compactor.is_urgent() => Duration::ZERO,
            true => REST,
            false => review_at.saturating_duration_since(Instant::now()),
        };
    }
}
