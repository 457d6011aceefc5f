//! Mortise as a lock service.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use futures_util::future::try_join_all;
use mortise_client::Connection;

use crate::load::Client;
use crate::support::Value;

/// The tests' nodes would otherwise get a far longer one.
pub const DEFAULT_TIMEOUT: [&str; 2] = ["--cluster-node-timeout", "1000"];
/// Enough to fill a batch while another is in flight.
const LOADERS: usize = 500;

pub struct MortiseClient {
    connection: Connection,
    owner: String,
    token: i64,
}

impl Client for MortiseClient {
    async fn connect(address: SocketAddr) -> Result<Self> {
        let connection = Connection::open(&address.into(), Duration::from_secs(60)).await?;
        Ok(Self { connection, owner: format!("{:016x}", fastrand::u64(..)), token: 0 })
    }

    async fn lock(&mut self, name: &str) -> Result<()> {
        let command = ["LOCK.ACQUIRE", name, &self.owner, "600000", "WAIT", "30000"];
        match self.connection.call(&command).await? {
            Value::Integer(token) if token > self.token => self.token = token,
            reply => bail!("LOCK.ACQUIRE gave {reply:?} after the token {}", self.token),
        }
        Ok(())
    }

    async fn unlock(&mut self, name: &str) -> Result<()> {
        let command = ["LOCK.RELEASE", name, &self.owner, &self.token.to_string()];
        let reply = self.connection.call(&command).await?;
        ensure!(reply == Value::Integer(1), "LOCK.RELEASE gave {reply:?}");
        Ok(())
    }
}

/// Takes `count` locks, for ten minutes.
pub async fn hold_locks(address: SocketAddr, count: usize) -> Result<()> {
    let load = async |first| {
        let mut client = MortiseClient::connect(address).await?;
        for number in (first..count).step_by(LOADERS) {
            client.lock(&format!("held:{number}")).await?;
        }
        anyhow::Ok(())
    };
    try_join_all((0..LOADERS.min(count)).map(load)).await.map(drop)
}
