//! Everything outside the control plane, apart from tokio's clock.

mod guarded;

use std::any::Any;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use mortise_consensus::Disk;
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::net::TcpStream;

use self::guarded::{Guarded, GuardedBus, move_here};
use crate::net::{self, Guard, Listeners};

pub trait Stream: AsyncRead + AsyncWrite + Any + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Any + Send + Unpin> Stream for T {}

/// What is written may be held back until it is flushed.
pub type Connection = Box<dyn Stream>;

pub trait World: Send + Sync + 'static {
    /// The next connection to this node's bus.
    fn accept(&self) -> BoxFuture<'_, io::Result<Connection>>;
    /// Fails with [`io::ErrorKind::ConnectionRefused`] only if nothing listens at `address`.
    fn connect(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<Connection>>;
    /// Moves a connection with nothing unread to the calling thread, for bulk traffic.
    fn adopt(&self, connection: Connection) -> io::Result<Connection> {
        Ok(connection)
    }
    fn resolve<'a>(&self, _host: &'a str) -> BoxFuture<'a, io::Result<Vec<IpAddr>>> {
        Box::pin(async { Err(io::ErrorKind::Unsupported.into()) })
    }
    fn disk(&self) -> Arc<dyn Disk>;
    fn fill_random(&self, bytes: &mut [u8]) -> io::Result<()>;
    fn unix_ms(&self) -> u64;
    /// Lets other threads run, without sleeping. False where time stands still until this one sleeps.
    fn yield_cpu(&self) -> bool {
        false
    }
}

impl dyn World {
    pub fn random<const N: usize>(&self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.fill_random(&mut bytes)?;
        Ok(bytes)
    }
}

enum Entrance {
    Open(Listeners),
    Guarded(Box<GuardedBus>),
}

pub struct RealWorld {
    entrance: Entrance,
    disk: Arc<dyn Disk>,
}

impl RealWorld {
    pub fn new(
        listeners: Listeners,
        guard: Option<Guard>,
        disk: Arc<dyn Disk>,
    ) -> io::Result<Self> {
        let entrance = match guard {
            Some(guard) => Entrance::Guarded(GuardedBus::open(listeners, guard)?.into()),
            None => Entrance::Open(listeners),
        };
        Ok(Self { entrance, disk })
    }
}

fn plain(stream: TcpStream) -> Connection {
    // Enough for a heartbeat to take one read.
    Box::new(BufReader::with_capacity(1024, stream))
}

async fn dial(address: SocketAddr) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(address).await?;
    // A dead local peer's port can be picked as the source port, and TCP then joins the socket to
    // itself, which would keep that peer from listening again.
    if stream.local_addr()? == address {
        return Err(io::ErrorKind::ConnectionRefused.into());
    }
    stream.set_nodelay(true)?;
    Ok(stream)
}

impl World for RealWorld {
    fn accept(&self) -> BoxFuture<'_, io::Result<Connection>> {
        match &self.entrance {
            Entrance::Open(listeners) => Box::pin(async {
                let (stream, _) = listeners.accept().await?;
                stream.set_nodelay(true)?;
                Ok(plain(stream))
            }),
            Entrance::Guarded(bus) => Box::pin(bus.accept()),
        }
    }

    fn connect(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<Connection>> {
        match &self.entrance {
            Entrance::Open(_) => Box::pin(async move { dial(address).await.map(plain) }),
            Entrance::Guarded(bus) => Box::pin(bus.connect(address, dial(address))),
        }
    }

    fn adopt(&self, connection: Connection) -> io::Result<Connection> {
        let reader = match (connection as Box<dyn Any>).downcast::<Guarded>() {
            Ok(guarded) => return move_here(guarded, 64 * 1024),
            Err(plain) => plain.downcast::<BufReader<TcpStream>>(),
        };
        let stream = reader.expect("this world made it").into_inner().into_std()?;
        Ok(Box::new(BufReader::with_capacity(16 * 1024, TcpStream::from_std(stream)?)))
    }

    fn resolve<'a>(&self, host: &'a str) -> BoxFuture<'a, io::Result<Vec<IpAddr>>> {
        Box::pin(net::resolve(host))
    }

    fn disk(&self) -> Arc<dyn Disk> {
        self.disk.clone()
    }

    fn fill_random(&self, bytes: &mut [u8]) -> io::Result<()> {
        Ok(getrandom::fill(bytes)?)
    }

    fn unix_ms(&self) -> u64 {
        crate::clock::unix_ms()
    }

    fn yield_cpu(&self) -> bool {
        std::thread::yield_now();
        true
    }
}
