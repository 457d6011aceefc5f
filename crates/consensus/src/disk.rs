//! A directory of small files, real or simulated.

mod file;
mod memory;

use std::io;

use futures_util::future::BoxFuture;
use tokio::sync::oneshot;

pub use self::file::FileDisk;
pub use self::memory::MemoryDisk;

type Io<T> = BoxFuture<'static, io::Result<T>>;

/// Every write is durable once its future is ready. Callers write to a file one at a time.
pub trait Disk: Send + Sync + 'static {
    fn list(&self) -> Io<Vec<String>>;
    /// `None` if there is no such file.
    fn read(&self, name: &str) -> Io<Option<Vec<u8>>>;
    /// A crash leaves either the old contents or the new.
    fn replace(&self, name: &str, bytes: Vec<u8>) -> Io<()>;
    /// For a file that was replaced since the disk was opened. Zeros may follow its last append,
    /// and a crash may leave any part of `bytes`.
    fn append(&self, name: &str, bytes: Vec<u8>) -> Io<()>;
    fn remove(&self, name: &str) -> Io<()>;
    /// Starts work that takes time in proportion to a file's size, where it delays no heartbeat.
    fn run_aside(&self, work: Box<dyn FnOnce() + Send>) {
        work();
    }
}

impl dyn Disk {
    /// The result of `work`, which starts at once.
    pub(crate) fn aside<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
        &self,
        work: F,
    ) -> impl Future<Output = io::Result<T>> + use<T, F> {
        let (done, result) = oneshot::channel();
        self.run_aside(Box::new(move || drop(done.send(work()))));
        async { result.await.map_err(io::Error::other) }
    }

    pub(crate) fn drop_aside(&self, large: impl Send + 'static) {
        self.run_aside(Box::new(move || drop(large)));
    }
}
