//! The bytes to and from one node, with or without TLS.

use std::io;
use std::net::SocketAddr;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use crate::{Address, Tls};

pub trait Duplex: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Duplex for T {}

/// TLS holds back what is written until it is flushed.
pub type Stream = Box<dyn Duplex>;

/// Also returns what the host resolved to. The caller sets the deadline.
pub async fn dial(address: &Address, tls: Option<&Tls>) -> io::Result<(Stream, SocketAddr)> {
    let stream = TcpStream::connect((address.host.as_str(), address.port)).await?;
    stream.set_nodelay(true)?;
    let peer = stream.peer_addr()?;
    match tls {
        Some(tls) => Ok((Box::new(tls.secure(&address.host, stream).await?), peer)),
        None => Ok((Box::new(stream), peer)),
    }
}
