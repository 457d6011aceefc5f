//! TLS for clients. Handshakes have threads of their own; I/O threads only seal and open records.

use std::io::{self, BufRead, ErrorKind, IoSlice, Write};
use std::sync::Arc;

use rustls::ServerConnection;
use tokio_rustls::TlsAcceptor;

use super::ports::Arrival;
use crate::net::{Certificates, Doorway, Listeners};

pub fn open_doorway(
    listeners: Listeners,
    certificates: Arc<Certificates>,
    threads: usize,
) -> io::Result<Doorway<Arrival>> {
    Doorway::open("handshakes", threads, listeners, move |stream, address| {
        let handshake = TlsAcceptor::from(certificates.for_clients()).accept(stream);
        async move {
            let failed = |error: &_| tracing::debug!(%address, %error, "a TLS handshake failed");
            let (stream, session) = handshake.await.inspect_err(failed).ok()?.into_inner();
            Some((
                stream,
                address,
                Some(Box::new(Tls { session, unreported: 0, has_ended: false })),
            ))
        }
    })
}

/// It holds at most one record of input and 64 KB of output.
pub struct Tls {
    session: ServerConnection,
    /// Bytes that were sealed, but do not count as written until the socket has taken all of them.
    unreported: usize,
    has_ended: bool,
}

impl Tls {
    /// Appends what `records` complete, and what came along with the handshake.
    pub fn open(&mut self, mut records: &[u8], plain: &mut Vec<u8>) -> io::Result<()> {
        loop {
            let mut reader = self.session.reader();
            match reader.fill_buf() {
                Ok([]) => {
                    self.has_ended = true;
                    return Ok(());
                }
                Ok(chunk) => {
                    let length = chunk.len();
                    plain.extend_from_slice(chunk);
                    reader.consume(length);
                }
                Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
                Err(_) if records.is_empty() => return Ok(()),
                Err(_) => {
                    self.session.read_tls(&mut records)?;
                    self.session.process_new_packets().map_err(io::Error::other)?;
                }
            }
        }
    }

    /// The client has said that it will send no more.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// `None` if the socket is full, and the next call must then start with the same bytes. The
    /// caller thus never takes a reply for sent while some of it is still here.
    #[inline(never)]
    pub fn write(
        &mut self,
        slices: &[IoSlice<'_>],
        socket: &mio::net::TcpStream,
    ) -> io::Result<Option<usize>> {
        if self.unreported == 0 {
            self.unreported = self.session.writer().write_vectored(slices)?;
        }
        Ok(self.flush(socket)?.then(|| std::mem::take(&mut self.unreported)))
    }

    pub fn end_output(&mut self, socket: &mio::net::TcpStream) -> io::Result<()> {
        self.session.send_close_notify();
        self.flush(socket).map(drop)
    }

    /// Returns whether the socket took everything.
    fn flush(&mut self, mut socket: &mio::net::TcpStream) -> io::Result<bool> {
        while self.session.wants_write() {
            match self.session.write_tls(&mut socket) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
                Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
                _ => {}
            }
        }
        Ok(true)
    }
}
