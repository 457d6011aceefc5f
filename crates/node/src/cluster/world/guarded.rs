//! Bus connections that have been through the [`Guard`]'s handshake.

use std::io;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::io::BufReader;
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio::time::sleep;

use super::Connection;
use crate::net::{Doorway, Guard, Listeners, Secured};

/// TLS reads 4 KB at a time, so only bulk traffic gains from a buffer below it.
pub type Guarded = Secured<BufReader<TcpStream>>;
/// Every read bypasses a buffer of this size, which can therefore be replaced at any time.
const UNBUFFERED: usize = 1;
/// How long a handshake goes on without its caller, and how long its connection then waits.
const SPARE_TIME: Duration = Duration::from_secs(1);

pub struct GuardedBus {
    guard: Arc<Guard>,
    /// The control thread hears of a caller only once that has proved itself.
    doorway: Doorway<Guarded>,
    /// Connections whose callers gave up. A handshake takes two more round trips than TCP's, which
    /// on a long link is more than Raft waits for a heartbeat, however often it starts again.
    spares: Arc<Mutex<Vec<(SocketAddr, Instant, Guarded)>>>,
}

impl GuardedBus {
    pub fn open(listeners: Listeners, guard: Guard) -> io::Result<Self> {
        let guard = Arc::new(guard);
        let at_door = guard.clone();
        let doorway = Doorway::open("bus-handshakes", 1, listeners, move |stream, peer| {
            let guard = at_door.clone();
            async move { guard.answer(BufReader::with_capacity(UNBUFFERED, stream), peer).await.ok() }
        })?;
        Ok(Self { guard, doorway, spares: Arc::default() })
    }

    pub async fn accept(&self) -> io::Result<Connection> {
        move_here(self.doorway.next().await.into(), UNBUFFERED)
    }

    pub async fn connect(
        &self,
        address: SocketAddr,
        dial: impl Future<Output = io::Result<TcpStream>>,
    ) -> io::Result<Connection> {
        if let Some(spare) = self.take_spare(address) {
            return move_here(spare, UNBUFFERED);
        }
        let stream = BufReader::with_capacity(UNBUFFERED, dial.await?);
        let (guard, spares, (mut done, outcome)) =
            (self.guard.clone(), self.spares.clone(), oneshot::channel());
        tokio::spawn(async move {
            let abandoned = async {
                done.closed().await;
                sleep(SPARE_TIME).await;
            };
            let outcome = tokio::select! {
                outcome = guard.call(stream, address) => outcome,
                () = abandoned => return,
            };
            if let Err(Ok(spare)) = done.send(outcome) {
                spares.lock().push((address, Instant::now(), spare));
            }
        });
        Ok(Box::<Guarded>::new(outcome.await.map_err(io::Error::other)??))
    }

    fn take_spare(&self, address: SocketAddr) -> Option<Box<Guarded>> {
        let mut spares = self.spares.lock();
        spares.retain(|(_, since, _)| since.elapsed() < SPARE_TIME);
        let index = spares.iter().position(|&(to, ..)| to == address)?;
        Some(spares.swap_remove(index).2.into())
    }
}

/// Moves it to the calling thread. TLS only lends its socket, so a duplicate takes its place.
pub fn move_here(mut connection: Box<Guarded>, buffer_bytes: usize) -> io::Result<Connection> {
    let reader = connection.get_mut().0;
    let stream = TcpStream::from_std(reader.get_ref().as_fd().try_clone_to_owned()?.into())?;
    *reader = BufReader::with_capacity(buffer_bytes, stream);
    Ok(connection)
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;
    use tokio::time::timeout;

    use super::*;
    use crate::config::Config;

    #[tokio::test]
    async fn a_caller_that_never_waits_out_a_handshake_gets_through_all_the_same() {
        const DELAY: Duration = Duration::from_millis(100);
        let mut config = Config::default();
        config.apply(None, &[("cluster-secret".into(), "s".repeat(16))]).unwrap();
        let guard = || Guard::new(&config, None).unwrap().unwrap();
        let bus = GuardedBus::open(Listeners::default(), guard()).unwrap();
        let (listener, far) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), guard());
        let address = listener.local_addr().unwrap();
        let answering = async {
            let mut open = Vec::new();
            loop {
                let (stream, peer) = listener.accept().await.unwrap();
                sleep(DELAY).await;
                open.push(far.answer(stream, peer).await);
            }
        };
        let call = || timeout(DELAY / 2, bus.connect(address, TcpStream::connect(address)));
        let calling = async {
            while !matches!(call().await, Ok(Ok(_))) {
                sleep(2 * DELAY).await;
            }
        };
        tokio::select! {
            _ = answering => {}
            called = timeout(Duration::from_secs(60), calling) => called.unwrap(),
        }
    }
}
