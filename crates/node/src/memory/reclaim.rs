//! Freeing huge values on a thread that serves no client, and counting them as gone meanwhile.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{OnceLock, mpsc};
use std::{io, thread};

use mortise_store::Garbage;

use crate::allocator;

/// While this much is waiting, values that are quick to free are freed where they are dropped, so
/// that writers cannot outrun the thread.
const CROWDED_BYTES: usize = 64 << 20;
const QUICK_BYTES: usize = 8 << 20;
const NICENESS: i32 = 10;

static PENDING_BYTES: AtomicUsize = AtomicUsize::new(0);
static PENDING_OBJECTS: AtomicUsize = AtomicUsize::new(0);
static FREED_OBJECTS: AtomicUsize = AtomicUsize::new(0);
static QUEUE: OnceLock<mpsc::Sender<(Garbage, Pending)>> = OnceLock::new();

thread_local! {
    static HANDED_OVER_BYTES: Cell<i64> = const { Cell::new(0) };
}

/// Memory that is on its way back, until this is dropped.
pub struct Pending(usize);

impl Pending {
    /// The calling thread counts as having freed it.
    pub fn new(bytes: usize) -> Self {
        HANDED_OVER_BYTES.set(HANDED_OVER_BYTES.get().wrapping_add(bytes as i64));
        PENDING_BYTES.fetch_add(bytes, SeqCst);
        PENDING_OBJECTS.fetch_add(1, SeqCst);
        Self(bytes)
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        PENDING_BYTES.fetch_sub(self.0, SeqCst);
        FREED_OBJECTS.fetch_add(1, SeqCst);
        PENDING_OBJECTS.fetch_sub(1, SeqCst);
    }
}

pub fn pending_bytes() -> usize {
    PENDING_BYTES.load(SeqCst)
}

/// How many values and flushed keyspaces are waiting to be freed, and how many have been.
pub fn counts() -> (usize, usize) {
    (PENDING_OBJECTS.load(SeqCst), FREED_OBJECTS.load(SeqCst))
}

/// What this thread has allocated, less what it has freed or handed over to be freed.
#[inline]
pub fn thread_bytes() -> i64 {
    allocator::thread_bytes().wrapping_sub(HANDED_OVER_BYTES.get())
}

pub(super) fn start() -> io::Result<()> {
    let (queue, queued) = mpsc::channel();
    thread::Builder::new().name("reclaim".into()).spawn(|| {
        // Or, on being woken, it would take the core from the thread that has yet to reply. On
        // Linux each thread has a priority of its own.
        if let Err(error) = rustix::process::nice(NICENESS) {
            tracing::debug!(%error, "freeing keeps its priority");
        }
        queued.into_iter().for_each(drop);
    })?;
    QUEUE.get_or_init(|| queue);
    mortise_store::dispose_with(dispose);
    Ok(())
}

fn dispose(garbage: Garbage) {
    if garbage.bytes > QUICK_BYTES || pending_bytes() < CROWDED_BYTES {
        let (queue, pending) = (QUEUE.get().expect("it is set first"), Pending::new(garbage.bytes));
        queue.send((garbage, pending)).expect("the thread runs as long as the process");
    }
}
