//! The two client ports, as one source of connections.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::TcpStream;

use super::tls::{self, Tls};
use crate::NodeError;
use crate::config::Config;
use crate::net::{Certificates, Doorway, Listeners};

/// A new connection, past its handshake if it has one.
pub type Arrival = (TcpStream, SocketAddr, Option<Box<Tls>>);

pub struct Ports {
    plain: Listeners,
    secure: Option<Doorway<Arrival>>,
    /// The plain ones first.
    pub addresses: Vec<SocketAddr>,
}

impl Ports {
    pub fn open(
        config: &Config,
        certificates: Option<Arc<Certificates>>,
    ) -> Result<Self, NodeError> {
        super::descriptors::raise_limit();
        let listen = |port| {
            Listeners::bind(&config.bind, port).map_err(|(address, cause)| match cause.kind() {
                io::ErrorKind::AddrInUse if port == config.port => NodeError::PortInUse(address),
                _ => NodeError::Listen { address, cause },
            })
        };
        let (plain, secure) = (listen(config.port)?, listen(config.tls_port)?);
        let addresses = [plain.addresses(), secure.addresses()].concat();
        // A storm of new connections leaves half of the CPUs to the old ones.
        let open =
            |certificates| tls::open_doorway(secure, certificates, config.threads.div_ceil(2));
        let secure = certificates.filter(|_| config.tls_port != 0).map(open).transpose()?;
        Ok(Self { plain, secure, addresses })
    }

    pub async fn accept(&self) -> io::Result<Arrival> {
        let secured = async { Some(self.secure.as_ref()?.next().await) };
        tokio::select! {
            Some(arrival) = secured => Ok(arrival),
            plain = self.plain.accept() => plain.map(|(stream, address)| (stream, address, None)),
        }
    }
}
