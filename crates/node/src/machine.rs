//! What the data path needs from the computer that it runs on. A simulation supplies its own.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use tokio::sync::oneshot;

pub trait Machine: Send + Sync + 'static {
    /// The clock that leases run on.
    fn monotonic(&self) -> Duration;
    fn unix_ms(&self) -> u64;
    fn random_id(&self) -> [u8; 20];
    /// Runs `work` where it may wait for the disk or take seconds.
    fn run_blocking(&self, work: Box<dyn FnOnce() + Send>);
    /// Runs `task`, which uses no socket, where it may wait for a slot.
    fn spawn_aside(&self, task: BoxFuture<'static, ()>) {
        self.run_blocking(Box::new(|| {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
            runtime.expect("timers need nothing from the system").block_on(task);
        }));
    }
}

impl dyn Machine {
    /// `work` starts now and runs to its end, whether or not anyone waits for it.
    pub fn blocking<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
        &self,
        work: F,
    ) -> impl Future<Output = T> + use<T, F> {
        let (done, outcome) = oneshot::channel();
        self.run_blocking(Box::new(move || drop(done.send(work()))));
        async {
            match outcome.await {
                Ok(outcome) => outcome,
                // The node is stopping.
                Err(_) => std::future::pending().await,
            }
        }
    }
}

pub struct RealMachine {
    pub runtime: tokio::runtime::Handle,
}

#[inline]
pub fn monotonic() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}

/// The computer's memory, whatever share of it the process may use.
pub fn installed_bytes() -> u64 {
    let system = rustix::system::sysinfo();
    system.totalram * u64::from(system.mem_unit)
}

impl Machine for RealMachine {
    fn monotonic(&self) -> Duration {
        monotonic()
    }

    fn unix_ms(&self) -> u64 {
        crate::clock::unix_ms()
    }

    fn random_id(&self) -> [u8; 20] {
        let mut id = [0; 20];
        getrandom::fill(&mut id).expect("the system gave random bytes at start-up");
        id
    }

    fn run_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        self.runtime.spawn_blocking(work);
    }
}
