//! Runs handshakes on threads of their own, and bounds what those who never finish one can hold.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{Mutex, mpsc};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, sleep_until, timeout};

use super::Listeners;

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
/// Beyond this many at once, callers wait in the kernel's queue.
pub const MAX_HANDSHAKES: usize = 256;
/// When others are waiting, a handshake that has had this long gives up its place.
const CROWDED_HANDSHAKE_TIME: Duration = Duration::from_secs(1);

pub struct Doorway<T> {
    arrivals: Mutex<mpsc::Receiver<T>>,
    runtime: Option<Runtime>,
}

impl<T: Send + 'static> Doorway<T> {
    /// Whatever `handshake` returns still belongs to the doorway's runtime.
    pub fn open<F: Future<Output = Option<T>> + Send + 'static>(
        name: &str,
        threads: usize,
        listeners: Listeners,
        handshake: impl Fn(TcpStream, SocketAddr) -> F + Send + 'static,
    ) -> io::Result<Self> {
        let runtime = Builder::new_multi_thread()
            .worker_threads(threads)
            .thread_name(name)
            .enable_all()
            .build()?;
        let (handle, (arrived, arrivals)) =
            (runtime.handle().clone(), mpsc::channel(MAX_HANDSHAKES));
        let this = Self { arrivals: arrivals.into(), runtime: Some(runtime) };
        let _context = handle.enter();
        handle.spawn(admit(listeners.adopt()?, handshake, arrived));
        Ok(this)
    }

    pub async fn next(&self) -> T {
        self.arrivals.lock().await.recv().await.expect("it admits for as long as it lives")
    }
}

impl<T> Drop for Doorway<T> {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

async fn admit<T: Send + 'static, F: Future<Output = Option<T>> + Send + 'static>(
    listeners: Listeners,
    handshake: impl Fn(TcpStream, SocketAddr) -> F,
    arrived: mpsc::Sender<T>,
) {
    let (mut tasks, mut oldest_first) = (JoinSet::new(), VecDeque::<(Instant, AbortHandle)>::new());
    loop {
        let (stream, address) = listeners.next().await;
        while tasks.try_join_next().is_some() {}
        oldest_first.retain(|(_, task)| !task.is_finished());
        if oldest_first.len() >= MAX_HANDSHAKES {
            tokio::select! {
                _ = tasks.join_next() => {}
                () = sleep_until(oldest_first[0].0 + CROWDED_HANDSHAKE_TIME) => {
                    oldest_first[0].1.abort();
                    tasks.join_next().await;
                }
            }
        }
        // A handshake takes several small writes.
        stream.set_nodelay(true).ok();
        let (handshake, arrived) = (handshake(stream, address), arrived.clone());
        let task = tasks.spawn(async move {
            if let Ok(Some(arrival)) = timeout(HANDSHAKE_TIME, handshake).await {
                arrived.send(arrival).await.ok();
            }
        });
        oldest_first.push_back((Instant::now(), task));
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;
    use crate::config::Config;

    #[tokio::test]
    async fn callers_that_stay_silent_give_way_to_one_that_speaks() {
        let free = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let listeners = Listeners::bind(&Config::default().bind, free.port()).unwrap();
        let first_byte = async |mut stream: TcpStream, _| stream.read_u8().await.ok();
        let doorway = Doorway::open("doorway", 1, listeners, first_byte).unwrap();
        let mut callers = Vec::new();
        for _ in 0..=MAX_HANDSHAKES {
            callers.push(TcpStream::connect(free).await.unwrap());
        }
        callers[MAX_HANDSHAKES].write_u8(7).await.unwrap();
        assert_eq!(doorway.next().await, 7);
        assert_eq!(callers[0].read(&mut [0]).await.unwrap(), 0);
        // Only as many lose their place as must.
        callers[1].write_u8(8).await.unwrap();
        assert_eq!(timeout(HANDSHAKE_TIME, doorway.next()).await, Ok(8));
    }
}
