//! Machines joined by connections that are slow by a seeded amount, and can be cut.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::{BoxFuture, pending};
use mortise_consensus::{Disk, MemoryDisk};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, duplex, split};
use tokio::sync::mpsc;
use tokio::time::sleep;

use crate::cluster::world::{Connection, World};

const BUFFER_BYTES: usize = 4096;

#[derive(Default)]
pub struct Network(Mutex<BTreeMap<SocketAddr, Arc<Machine>>>);

pub struct Machine {
    pub disk: MemoryDisk,
    /// Nothing gets in or out, and nothing is refused.
    pub is_cut_off: AtomicBool,
    address: SocketAddr,
    network: Arc<Network>,
    rng: Mutex<fastrand::Rng>,
    arrivals: mpsc::UnboundedSender<Connection>,
    backlog: tokio::sync::Mutex<mpsc::UnboundedReceiver<Connection>>,
}

impl Network {
    pub fn plug_in(
        self: &Arc<Self>,
        address: SocketAddr,
        disk: MemoryDisk,
        rng: fastrand::Rng,
    ) -> Arc<Machine> {
        let (arrivals, backlog) = mpsc::unbounded_channel();
        let machine = Arc::new(Machine {
            disk,
            is_cut_off: false.into(),
            address,
            network: self.clone(),
            rng: rng.into(),
            arrivals,
            backlog: backlog.into(),
        });
        self.0.lock().insert(address, machine.clone());
        machine
    }

    #[cfg(feature = "fuzzing")]
    pub fn unplug_all(&self) {
        self.0.lock().clear();
    }
}

impl Machine {
    pub fn power_off(&self) {
        self.disk.reboot();
        self.network.0.lock().remove(&self.address);
    }

    fn delay(&self) -> Duration {
        Duration::from_millis(self.rng.lock().u64(..4))
    }
}

/// Copies one direction of a connection, holding bytes back for as long as either end is cut off.
async fn relay(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    ends: &[Arc<Machine>; 2],
) -> io::Result<()> {
    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        let length = from.read(&mut buffer).await?;
        sleep(ends[0].delay()).await;
        while ends.iter().any(|end| end.is_cut_off.load(Relaxed)) {
            sleep(Duration::from_millis(200)).await;
        }
        if length == 0 || ends.iter().any(|end| end.disk.has_lost_power()) {
            return Ok(());
        }
        to.write_all(&buffer[..length]).await?;
    }
}

impl World for Machine {
    fn accept(&self) -> BoxFuture<'_, io::Result<Connection>> {
        Box::pin(async { Ok(self.backlog.lock().await.recv().await.expect("it holds a sender")) })
    }

    fn connect(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<Connection>> {
        Box::pin(async move {
            sleep(self.delay()).await;
            let ends = [self.address, address].map(|end| self.network.0.lock().get(&end).cloned());
            if self.disk.has_lost_power()
                || ends.iter().flatten().any(|end| end.is_cut_off.load(Relaxed))
            {
                return pending().await;
            }
            let [Some(near), Some(far)] = ends else {
                return Err(io::ErrorKind::ConnectionRefused.into());
            };
            let ((client, left), (right, server)) = (duplex(BUFFER_BYTES), duplex(BUFFER_BYTES));
            far.arrivals.send(Box::new(server)).ok();
            tokio::spawn(async move {
                let ((left_in, left_out), (right_in, right_out)) = (split(left), split(right));
                let ends = [near, far];
                tokio::select! {
                    biased;
                    _ = relay(left_in, right_out, &ends) => {}
                    _ = relay(right_in, left_out, &ends) => {}
                }
            });
            Ok(Box::new(client) as Connection)
        })
    }

    fn disk(&self) -> Arc<dyn Disk> {
        Arc::new(self.disk.clone())
    }

    fn fill_random(&self, bytes: &mut [u8]) -> io::Result<()> {
        self.rng.lock().fill(bytes);
        Ok(())
    }

    fn unix_ms(&self) -> u64 {
        0
    }
}
