//! One port, on each address of `bind`.

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::sockopt;
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use crate::config::Bind;

const BACKLOG: u32 = 4096;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Listeners {
    each: Vec<TcpListener>,
    /// Rotates, so that a busy address cannot starve the others.
    turn: AtomicUsize,
}

impl Listeners {
    /// Port 0 is switched off, and accepts nothing. An error comes with the address that has it.
    pub fn bind(binds: &[Bind], port: u16) -> Result<Self, (SocketAddr, io::Error)> {
        let (mut this, mut skipped) = (Self::default(), None);
        for &Bind { ip, is_optional } in binds.iter().filter(|_| port != 0) {
            let address = SocketAddr::new(ip, port);
            match listen(address) {
                Ok(listener) => this.each.push(listener),
                Err(error) if is_optional && is_absent(&error) => skipped = Some((address, error)),
                Err(error) => return Err((address, error)),
            }
        }
        skipped.filter(|_| this.each.is_empty()).map_or(Ok(this), Err)
    }

    pub fn addresses(&self) -> Vec<SocketAddr> {
        self.each.iter().flat_map(TcpListener::local_addr).collect()
    }

    pub async fn accept(&self) -> io::Result<(TcpStream, SocketAddr)> {
        poll_fn(|cx| self.poll_accept(cx)).await
    }

    fn poll_accept(&self, cx: &mut Context<'_>) -> Poll<io::Result<(TcpStream, SocketAddr)>> {
        let first = self.turn.fetch_add(1, Relaxed) % self.each.len().max(1);
        let in_turn = self.each[first..].iter().chain(&self.each[..first]);
        in_turn.map(|one| one.poll_accept(cx)).find(Poll::is_ready).unwrap_or(Poll::Pending)
    }

    /// As [`Self::accept`], trying again after each failure.
    pub async fn next(&self) -> (TcpStream, SocketAddr) {
        loop {
            match self.accept().await {
                Ok(accepted) => return accepted,
                Err(error) => pause_after_failed_accept(error).await,
            }
        }
    }

    /// Moves them to the current runtime.
    pub(super) fn adopt(self) -> io::Result<Self> {
        let each = self.each.into_iter().map(|one| TcpListener::from_std(one.into_std()?));
        Ok(Self { each: each.collect::<io::Result<_>>()?, turn: self.turn })
    }
}

/// Accepting fails when the process is out of descriptors, and would fail again at once.
pub async fn pause_after_failed_accept(error: io::Error) {
    tracing::warn!(%error, "cannot accept a connection");
    tokio::time::sleep(ACCEPT_PAUSE).await;
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    if address.is_ipv6() {
        // Or the two wildcards would clash.
        sockopt::set_ipv6_v6only(&socket, true)?;
    }
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Whether the machine lacks the address, or its whole family.
fn is_absent(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::ADDRNOTAVAIL | Errno::AFNOSUPPORT))
}
