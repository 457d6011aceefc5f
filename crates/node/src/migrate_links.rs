//! The connections that `MIGRATE` makes to client ports. Tools call it for every ten keys, so each
//! is kept for a while.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use mortise_client::{Address, Stream, Tls};
use mortise_commands::Error;
use mortise_commands::cluster::open::{Destination, Exchange, Greeted, Later, Link};
use mortise_resp::Value;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, timeout};

use crate::net::Certificates;

const IDLE_TIME: Duration = Duration::from_secs(10);
const MAX_IDLE: usize = 64;
/// The timeout applies to each piece.
const PIECE_BYTES: usize = 64 << 10;
/// Every reply that is expected is one short line.
const MAX_REPLY_BYTES: usize = 4 << 10;

const CANNOT_CONNECT: Error = Error::fixed("IOERR error or timeout connecting to the client");
const CANNOT_WRITE: Error = Error::fixed("IOERR error or timeout writing to target instance");
const CANNOT_READ: Error = Error::fixed("IOERR error or timeout reading to target instance");
const NO_AUTHORITIES: Error = Error::fixed("ERR MIGRATE over TLS needs tls-ca-cert-file");

pub struct Links {
    certificates: Option<Arc<Certificates>>,
    /// A connection is used again only with the same greeting, and so the same credentials.
    idle: Mutex<Vec<(Destination, Stream, Instant)>>,
}

struct Borrowed {
    links: Arc<Links>,
    to: Destination,
    /// Empty during a call, so that one that fails or is dropped closes the connection.
    connection: Option<Stream>,
}

impl Links {
    pub fn new(certificates: Option<Arc<Certificates>>) -> Self {
        Self { certificates, idle: Mutex::default() }
    }

    pub async fn dial(self: &Arc<Self>, to: Destination) -> Result<Greeted, Error> {
        let mut kept = self.idle.lock().extract_if(.., |(idle, ..)| *idle == to).next();
        loop {
            let is_new = kept.is_none();
            let connection = match kept.take() {
                Some((_, connection, _)) => connection,
                None => self.connect(&to).await?,
            };
            let (links, started, mut replies) = (self.clone(), Instant::now(), Vec::new());
            let mut link = Borrowed { links, to: to.clone(), connection: Some(connection) };
            match link.call(&to.greeting, &mut replies).await {
                Ok(()) => return Ok((Box::new(link), replies)),
                Err(error) if is_new || started.elapsed() >= to.timeout => return Err(error),
                // It broke while it lay idle.
                Err(_) => {}
            }
        }
    }

    pub fn close_idle(&self) {
        self.idle.lock().retain(|(.., since)| since.elapsed() < IDLE_TIME);
    }

    async fn connect(&self, to: &Destination) -> Result<Stream, Error> {
        let as_node = || Some(Tls::from(self.certificates.as_ref()?.between_nodes()?.calling));
        let tls = to.uses_tls.then(|| as_node().ok_or(NO_AUTHORITIES)).transpose()?;
        let address = Address { host: to.host.clone(), port: to.port };
        let dialled = within(to.timeout, mortise_client::dial(&address, tls.as_ref())).await;
        Ok(dialled.ok_or(CANNOT_CONNECT)?.0)
    }
}

async fn within<T>(patience: Duration, work: impl Future<Output = io::Result<T>>) -> Option<T> {
    timeout(patience, work).await.ok()?.ok()
}

impl Link for Borrowed {
    fn call<'a>(
        &'a mut self,
        requests: &'a Exchange,
        replies: &'a mut Vec<Value>,
    ) -> Later<'a, Result<(), Error>> {
        Box::pin(async move {
            let (mut stream, patience) =
                (self.connection.take().ok_or(CANNOT_WRITE)?, self.to.timeout);
            for piece in requests.bytes.chunks(PIECE_BYTES) {
                within(patience, stream.write_all(piece)).await.ok_or(CANNOT_WRITE)?;
            }
            within(patience, stream.flush()).await.ok_or(CANNOT_WRITE)?;
            let (mut input, mut used) = (Vec::with_capacity(MAX_REPLY_BYTES), 0);
            while replies.len() < requests.count {
                if let Some((reply, len)) = Value::decode(&input[used..]).or(Err(CANNOT_READ))? {
                    replies.push(reply);
                    used += len;
                    continue;
                }
                input.drain(..std::mem::take(&mut used));
                if input.len() >= MAX_REPLY_BYTES {
                    return Err(CANNOT_READ);
                }
                let read = within(patience, stream.read_buf(&mut input)).await;
                read.filter(|&len| len > 0).ok_or(CANNOT_READ)?;
            }
            self.connection = (used == input.len()).then_some(stream);
            Ok(())
        })
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        let mut idle = self.links.idle.lock();
        if let Some(connection) = self.connection.take().filter(|_| idle.len() < MAX_IDLE) {
            idle.push((self.to.clone(), connection, Instant::now()));
        }
    }
}
