//! Accepts connections and gives each to an I/O thread for life.

use std::convert::Infallible;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use rustix::net::sockopt;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::{self, Runtime};

use super::Shared;
use super::connection::Connection;
use crate::NodeError;
use crate::clock::unix_ms;

const BACKLOG: u32 = 4096;
/// The pause after a failed accept, which usually means that descriptors have run out.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// Each thread has a runtime, and so an epoll set, of its own. Dropping this closes every connection.
pub struct IoThreads(Vec<Runtime>);

impl IoThreads {
    pub fn start(count: usize) -> io::Result<Self> {
        let start = |number| {
            runtime::Builder::new_multi_thread()
                .worker_threads(1)
                .thread_name(format!("io-{number}"))
                .enable_all()
                .build()
        };
        (0..count).map(start).collect::<Result<_, _>>().map(Self)
    }

    fn least_busy(&self) -> &Runtime {
        self.0
            .iter()
            .min_by_key(|runtime| runtime.metrics().num_alive_tasks())
            .expect("there is a thread")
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
    thread: &Runtime,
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
    let stream = {
        let _context = thread.enter();
        TcpStream::from_std(stream).inspect_err(|_| clients.remove(&client))?
    };
    let task = thread
        .spawn(Connection::new(stream, client.clone(), shared.clone()).serve())
        .abort_handle();
    client.on_disconnect(move || task.abort());
    Ok(())
}
