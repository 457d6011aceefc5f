//! Finds the shape of a cluster, and the place in it of the nodes that the user named.

use std::collections::BTreeSet;
use std::slice;

use anyhow::{Context, Result, bail, ensure};
use mortise_client::{Address, Member};
use mortise_slot_map::NodeId;

use super::plan::{Node, Shape};
use super::{Change, migration};
use crate::access::connect;
use crate::cluster::{POLL_INTERVAL, REPLY_TIMEOUT, Survey, eventually, introductions};
use crate::say;

impl Shape {
    /// Waits until the nodes that answer hold one map, and for moves that an earlier run left.
    pub async fn inspect(Change { address, dry_run, .. }: &Change) -> Result<Self> {
        let mut has_said = false;
        let survey = loop {
            let survey = agreed_survey(address).await?;
            let Some(source) = exporter(&survey).await? else { break survey };
            if *dry_run {
                say(format!("{source} is moving slots, so the steps may change."));
                break survey;
            }
            if !std::mem::replace(&mut has_said, true) {
                say(format!("Waiting for the move of slots that {source} has under way."));
            }
            tokio::time::sleep(POLL_INTERVAL * 10).await;
        };
        let nodes = survey.nodes.into_iter();
        let nodes = nodes.map(|it| (it.member.id, describe(it.member, true, it.answer.is_ok())));
        Ok(Self(nodes.collect()))
    }

    /// Adds the nodes that have yet to join to the shape, and refuses those that cannot.
    pub async fn admit(&mut self, addresses: &[Address]) -> Result<Vec<NodeId>> {
        let mut ids = Vec::new();
        for address in addresses {
            let context = || format!("cannot inspect {address}");
            let Account { me, is_alone, keys } =
                Account::of(address).await.with_context(context)?;
            ensure!(!ids.contains(&me.id), "the node at {address} is listed twice");
            ids.push(me.id);
            if self.0.contains_key(&me.id) {
                continue;
            }
            ensure!(is_alone, "{address} already belongs to another cluster");
            ensure!(
                me.slots.is_empty() && keys == 0,
                "{address} has slots or keys; start it with --bootstrap no on a new data directory"
            );
            self.0.insert(me.id, describe(me, false, true));
        }
        Ok(ids)
    }

    /// The members at `addresses`. A node that has already left is passed over.
    pub async fn find(&self, addresses: &[Address]) -> Result<BTreeSet<NodeId>> {
        let mut ids = BTreeSet::new();
        for address in addresses {
            let account = Account::of(address).await;
            // After a lost disk, the address is that of a dead member and of a new node.
            let dead = self.0.iter().find(|(_, it)| !it.is_reachable && it.address == *address);
            match (dead, account) {
                (Some((&id, _)), _) => _ = ids.insert(id),
                (_, Ok(it)) if self.0.contains_key(&it.me.id) => _ = ids.insert(it.me.id),
                (_, Ok(it)) if it.is_alone && it.me.slots.is_empty() => {
                    say(format!("{address} is not in the cluster."));
                }
                (_, Ok(_)) => bail!("{address} belongs to another cluster"),
                (_, Err(error)) => {
                    return Err(error.context(format!("no member has the address {address}")));
                }
            }
        }
        Ok(ids)
    }
}

fn describe(
    Member { address, master, slots, .. }: Member,
    is_member: bool,
    is_reachable: bool,
) -> Node {
    Node { address, master, slots: slots.into_iter().collect(), is_member, is_reachable }
}

/// An entry that does not answer is an error at once.
async fn agreed_survey(entry: &Address) -> Result<Survey> {
    let survey = eventually("the nodes did not agree", async || {
        let survey = Survey::take(slice::from_ref(entry)).await;
        if let Ok(survey) = &survey {
            let mut answers = survey.nodes.iter().filter_map(|node| node.answer.as_ref().ok());
            ensure!(answers.all(|answer| survey.agrees_with(answer)), "\n{survey}");
        }
        Ok(survey)
    });
    survey.await?
}

/// A master that is moving slots away.
async fn exporter(survey: &Survey) -> Result<Option<Address>> {
    for node in survey.nodes.iter().filter(|it| it.answer.is_ok() && !it.member.slots.is_empty()) {
        let address = &node.member.address;
        let listed =
            async { migration::exports(&mut connect(address, REPLY_TIMEOUT).await?).await };
        let exports =
            listed.await.with_context(|| format!("cannot list the moves of {address}"))?;
        if exports.iter().any(migration::Export::is_under_way) {
            return Ok(Some(address.clone()));
        }
    }
    Ok(None)
}

/// What a node says of itself.
pub struct Account {
    me: Member,
    is_alone: bool,
    keys: i64,
}

impl Account {
    pub async fn of(address: &Address) -> Result<Self> {
        let mut connection = connect(address, REPLY_TIMEOUT).await?;
        let (me, others) = introductions(&mut connection).await?;
        let is_alone = others.is_empty();
        // A member may be loading its data.
        let keys = if is_alone { connection.key_count().await? } else { 0 };
        Ok(Self { me, is_alone, keys })
    }
}
