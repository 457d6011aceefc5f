//! Promotes a replica on request.

use anyhow::{Context, Result, ensure};
use mortise_client::Address;

use super::{CHANGE_TIMEOUT, eventually};
use crate::access::connect;
use crate::say;

#[derive(clap::Args)]
pub struct Failover {
    /// HOST:PORT of the replica to promote
    address: Address,
    /// Do not wait for the master to hand over; the replica must be in sync
    #[arg(long, conflicts_with = "takeover")]
    force: bool,
    /// Promote it even if it is not in sync, which may lose acknowledged writes
    #[arg(long)]
    takeover: bool,
}

/// Returns once the replica is a master.
pub async fn fail_over(Failover { address, force, takeover }: Failover) -> Result<()> {
    let mut words = vec!["CLUSTER", "FAILOVER"];
    words.extend(force.then_some("FORCE").or(takeover.then_some("TAKEOVER")));
    let begin = async { connect(&address, CHANGE_TIMEOUT).await?.call(&words).await };
    begin.await.with_context(|| format!("cannot fail over to {address}"))?;
    eventually("the failover did not finish", async || {
        let info = connect(&address, CHANGE_TIMEOUT).await?.info("replication").await?;
        ensure!(info.get("role") == Some("master"), "{address} is still a replica; see its log");
        Ok(())
    })
    .await?;
    say(format!("{address} is now a master."));
    Ok(())
}
