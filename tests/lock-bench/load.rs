//! The workloads, which are the same for both systems. Each client has one request in flight.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::try_join_all;

pub trait Client: Sized {
    async fn connect(address: SocketAddr) -> Result<Self>;
    /// Waits for as long as another client holds the lock.
    async fn lock(&mut self, name: &str) -> Result<()>;
    async fn unlock(&mut self, name: &str) -> Result<()>;
}

pub struct Figures {
    /// A second, by 64 clients with a lock each.
    pub cycles: f64,
    /// The longest that one of those waited for a lock.
    slowest: Duration,
    /// A second, among 16 clients.
    pub hand_overs: f64,
    /// The median time that a lone client takes to lock.
    pub latency: Duration,
}

impl Figures {
    pub const HEADING: &str =
        "                          cycles/s    slowest  hand-overs/s  one client";

    pub fn print(&self, title: &str) {
        let Self { cycles, slowest, hand_overs, latency } = self;
        println!("{title:<25}{cycles:>9.0}{slowest:>11.1?}{hand_overs:>14.0}{latency:>12.0?}");
    }
}

pub async fn measure<C: Client>(address: SocketAddr, time: Duration) -> Result<Figures> {
    let (cycles, waits) = cycle::<C>(address, 64, 64, time).await?;
    let (hand_overs, _) = cycle::<C>(address, 16, 1, time).await?;
    let (_, alone) = cycle::<C>(address, 1, 1, time / 2).await?;
    let (slowest, latency) = (waits[waits.len() - 1], alone[alone.len() / 2]);
    Ok(Figures { cycles, slowest, hand_overs, latency })
}

/// Returns the lock-and-unlock cycles a second, and the sorted times that locking took.
async fn cycle<C: Client>(
    address: SocketAddr,
    clients: usize,
    locks: usize,
    time: Duration,
) -> Result<(f64, Vec<Duration>)> {
    let clients = try_join_all((0..clients).map(|_| C::connect(address))).await?;
    let began = Instant::now();
    let work = clients.into_iter().enumerate().map(async |(number, mut client)| {
        let (name, mut waits) = (&format!("bench:{}", number % locks), Vec::new());
        while began.elapsed() < time {
            let asked = Instant::now();
            client.lock(name).await?;
            waits.push(asked.elapsed());
            client.unlock(name).await?;
        }
        anyhow::Ok(waits)
    });
    let mut waits = try_join_all(work).await?.concat();
    let rate = waits.len() as f64 / began.elapsed().as_secs_f64();
    waits.sort();
    Ok((rate, waits))
}
