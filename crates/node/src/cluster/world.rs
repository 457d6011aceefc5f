//! Everything outside the control plane, apart from tokio's clock.

use std::any::Any;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use mortise_consensus::Disk;
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::net::{TcpListener, TcpStream};

pub trait Stream: AsyncRead + AsyncWrite + Any + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Any + Send + Unpin> Stream for T {}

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

pub struct RealWorld {
    pub listener: TcpListener,
    pub disk: Arc<dyn Disk>,
}

fn prepare(stream: TcpStream) -> io::Result<Connection> {
    stream.set_nodelay(true)?;
    // Enough for a heartbeat to take one read.
    Ok(Box::new(BufReader::with_capacity(1024, stream)))
}

impl World for RealWorld {
    fn accept(&self) -> BoxFuture<'_, io::Result<Connection>> {
        Box::pin(async { prepare(self.listener.accept().await?.0) })
    }

    fn connect(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<Connection>> {
        Box::pin(async move {
            let stream = TcpStream::connect(address).await?;
            // A dead local peer's port can be picked as the source port, and TCP then joins the
            // socket to itself, which would keep that peer from listening again.
            if stream.local_addr()? == address {
                return Err(io::ErrorKind::ConnectionRefused.into());
            }
            prepare(stream)
        })
    }

    fn adopt(&self, connection: Connection) -> io::Result<Connection> {
        let reader = (connection as Box<dyn Any>).downcast::<BufReader<TcpStream>>();
        let stream = reader.expect("this world made it").into_inner().into_std()?;
        Ok(Box::new(BufReader::with_capacity(16 * 1024, TcpStream::from_std(stream)?)))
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
