//! Looks up host names without holding up any thread that has other work.

use std::net::{IpAddr, ToSocketAddrs};
use std::{io, thread};

use tokio::sync::{Semaphore, oneshot};

/// A look-up cannot be cancelled, so each holds its permit for as long as the resolver takes.
static LOOKUPS: Semaphore = Semaphore::const_new(32);

/// Nothing is cached. The thread is not one of tokio's, which a stopping runtime would wait for.
pub async fn resolve(host: &str) -> io::Result<Vec<IpAddr>> {
    if let Ok(ip) = host.parse() {
        return Ok(vec![ip]);
    }
    let permit = LOOKUPS.acquire().await.map_err(io::Error::other)?;
    let (host, (done, found)) = (host.to_owned(), oneshot::channel());
    thread::Builder::new().name("resolver".into()).spawn(move || {
        done.send((host, 0).to_socket_addrs()).ok();
        drop(permit);
    })?;
    Ok(found.await.map_err(io::Error::other)??.map(|address| address.ip()).collect())
}
