//! Accepts connections and gives each to an I/O thread for life.

use std::convert::Infallible;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use rustix::net::sockopt;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use super::Shared;
use super::io_thread::IoThread;
use super::mailbox::{Letter, Mailbox};
use crate::NodeError;
use crate::clock::unix_ms;

const BACKLOG: u32 = 4096;
/// The pause after a failed accept, which usually means that descriptors have run out.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// Dropping this closes every connection.
pub struct IoThreads {
    mailboxes: Vec<Arc<Mailbox>>,
    /// Disconnects once every loop has ended, whichever threads they have moved to.
    running: mpsc::Receiver<Infallible>,
}

impl IoThreads {
    /// The current runtime drives the timers of the threads' deferred replies.
    pub fn start(count: usize, shared: &Arc<Shared>) -> io::Result<Self> {
        let (alive, running) = mpsc::channel();
        let start = |number| IoThread::start(format!("io-{number}"), shared.clone(), alive.clone());
        Ok(Self { mailboxes: (0..count).map(start).collect::<io::Result<_>>()?, running })
    }

    fn least_busy(&self) -> &Mailbox {
        let load = |mailbox: &&Arc<Mailbox>| mailbox.load.load(Relaxed);
        self.mailboxes.iter().min_by_key(load).expect("there is a thread")
    }
}

impl Drop for IoThreads {
    fn drop(&mut self) {
        self.mailboxes.iter().for_each(|mailbox| mailbox.post(Letter::Stop));
        let Err(mpsc::RecvError) = self.running.recv();
    }
}

pub fn listen(address: SocketAddr) -> Result<TcpListener, NodeError> {
    let files = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }) {
        tracing::warn!(%error, limit = files.current, "cannot raise the limit on open files");
    }
    let bind = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    bind().map_err(|cause| match cause.kind() {
        io::ErrorKind::AddrInUse => NodeError::PortInUse(address),
        _ => NodeError::Listen { address, cause },
    })
}

pub async fn accept(
    listener: TcpListener,
    threads: &IoThreads,
    shared: &Arc<Shared>,
) -> Infallible {
    loop {
        match listener.accept().await {
            Ok((stream, address)) => {
                if let Err(error) = admit(stream, address, threads.least_busy(), shared) {
                    tracing::debug!(%address, %error, "lost a new connection");
                }
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(ACCEPT_RETRY).await;
            }
        }
    }
}

fn admit(
    stream: TcpStream,
    address: SocketAddr,
    thread: &Mailbox,
    shared: &Arc<Shared>,
) -> io::Result<()> {
    let config = shared.config.load();
    let stream = stream.into_std()?;
    stream.set_nodelay(true)?;
    if !config.tcp_keepalive.is_zero() {
        sockopt::set_socket_keepalive(&stream, true)?;
        sockopt::set_tcp_keepidle(&stream, config.tcp_keepalive)?;
    }
    let clients = &shared.server.clients;
    let Some(client) = clients.admit(address, stream.local_addr()?, unix_ms(), config.maxclients)
    else {
        return (&stream).write_all(b"-ERR max number of clients reached\r\n");
    };
    thread.post(Letter::Adopt(mio::net::TcpStream::from_std(stream), client));
    Ok(())
}
