//! Guides an operator back from the permanent loss of a Raft majority.

use std::slice;

use anyhow::{Context, Result, ensure};
use mortise_client::Address;

use super::survey::Surveyed;
use super::{CHANGE_TIMEOUT, Survey, eventually};
use crate::access::connect;
use crate::say;

#[derive(clap::Args)]
pub struct Recovery {
    /// HOST:PORT of any surviving node
    address: Address,
    /// State that the nodes that do not answer are stopped, and not just cut off
    #[arg(long)]
    confirm: bool,
}

pub async fn recover(Recovery { address, confirm }: Recovery) -> Result<()> {
    let entry = slice::from_ref(&address);
    if !confirm {
        say(Survey::take(entry).await?);
    }
    ensure!(
        confirm,
        "make sure that the unreachable nodes are stopped, then add --confirm: if they are only \
         cut off, they carry on as a second cluster whose writes will be lost"
    );
    let found = async {
        let mut connection = connect(&address, CHANGE_TIMEOUT).await?;
        connection.call(&["CLUSTER", "RECOVER"]).await?;
        connection.cluster_info().await
    };
    let info = found.await.with_context(|| format!("cannot recover through {address}"))?;
    let survey = eventually("the new Raft group did not reach every survivor", async || {
        let survey = Survey::take(entry).await?;
        for Surveyed { member, answer } in &survey.nodes {
            let field = "cluster_raft_founded_at";
            let is_behind = answer.as_ref().is_ok_and(|it| it.info.get(field) != info.get(field));
            ensure!(!is_behind, "{} has an older map", member.address);
        }
        Ok(survey)
    })
    .await?;
    say(&survey);
    say("\nThe survivors have a new Raft group. A lost node that is started again joins it.");
    for lost in survey.nodes.iter().filter(|node| node.answer.is_err()) {
        advise(&survey, lost);
    }
    Ok(())
}

fn advise(survey: &Survey, Surveyed { member: lost, .. }: &Surveyed) {
    say(format!("If {} is gone for good:", lost.address));
    let replicas = survey.nodes.iter().filter(|node| node.member.master == Some(lost.id));
    let offsets = replicas.filter_map(|node| {
        let offset = node.answer.as_ref().ok()?.replication.get("master_repl_offset")?;
        Some((offset.parse::<u64>().ok()?, &node.member.address))
    });
    if let Some((_, heir)) = offsets.max() {
        say(format!("  mortise cluster failover --takeover {heir}"));
    }
    say(format!("  CLUSTER FORGET {}", lost.id));
}
