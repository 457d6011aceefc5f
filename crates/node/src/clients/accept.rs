//! Accepts connections and gives each to an I/O thread for life.

use std::convert::Infallible;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};

use rustix::net::sockopt;
use tokio::net::TcpStream;

use super::io_thread::IoThread;
use super::mailbox::{Letter, Mailbox};
use super::ports::Ports;
use super::socket::Socket;
use super::tls::Tls;
use super::{Shared, descriptors};
use crate::clock::unix_ms;
use crate::net::pause_after_failed_accept;

const KEEPALIVE_PROBES: u32 = 3;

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

pub async fn accept(ports: Ports, threads: &IoThreads, shared: &Arc<Shared>) -> Infallible {
    let room = || {
        let nodes = shared.server.cluster.map().topology.nodes().len();
        descriptors::room_for_clients(&shared.config.load(), nodes)
    };
    if room() < shared.config.load().maxclients {
        tracing::warn!(clients = room(), "the limit on open files allows fewer than maxclients");
    }
    let mut spare = descriptors::spare();
    loop {
        match ports.accept().await {
            Ok((stream, address, tls)) => {
                spare = spare.or_else(descriptors::spare);
                let room = if spare.is_some() { room() } else { 0 };
                if let Err(error) = admit(stream, address, tls, threads.least_busy(), shared, room)
                {
                    tracing::debug!(%address, %error, "lost a new connection");
                }
            }
            Err(error) if descriptors::have_run_out(&error) && spare.is_some() => spare = None,
            Err(error) => pause_after_failed_accept(error).await,
        }
    }
}

fn admit(
    stream: TcpStream,
    address: SocketAddr,
    tls: Option<Box<Tls>>,
    thread: &Mailbox,
    shared: &Arc<Shared>,
    room: usize,
) -> io::Result<()> {
    let config = shared.config.load();
    let stream = stream.into_std()?;
    stream.set_nodelay(true)?;
    if !config.tcp_keepalive.is_zero() {
        sockopt::set_socket_keepalive(&stream, true)?;
        sockopt::set_tcp_keepidle(&stream, config.tcp_keepalive)?;
        sockopt::set_tcp_keepintvl(&stream, config.tcp_keepalive / KEEPALIVE_PROBES)?;
        sockopt::set_tcp_keepcnt(&stream, KEEPALIVE_PROBES)?;
    }
    let (clients, local, is_tls) = (&shared.server.clients, stream.local_addr()?, tls.is_some());
    let mut socket = Socket::new(mio::net::TcpStream::from_std(stream), tls);
    let Some(client) = clients.admit(address, local, unix_ms(), room.min(config.maxclients)) else {
        return socket.write(&[IoSlice::new(b"-ERR max number of clients reached\r\n")]).map(drop);
    };
    client.uses_tls.store(is_tls, Relaxed);
    thread.post(Letter::Adopt(socket, client));
    Ok(())
}
