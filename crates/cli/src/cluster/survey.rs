//! What every node says about the cluster, and what is wrong with that.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use anyhow::{Result, bail};
use futures_util::{StreamExt, stream};
use mortise_client::{Address, Error, Health, Info, Member};
use mortise_slot_map::{NodeId, SLOT_COUNT};

use super::REPLY_TIMEOUT;
use crate::access::connect;

/// Well within the usual limit on open files.
const NODES_ASKED_AT_ONCE: usize = 128;

pub struct Survey {
    /// In the order of their addresses.
    pub nodes: Vec<Surveyed>,
}

pub struct Surveyed {
    /// The node as the one that was asked first describes it.
    pub member: Member,
    pub answer: Result<Answer, Error>,
}

/// A node's own account.
pub struct Answer {
    members: Vec<Member>,
    pub info: Info,
    pub replication: Info,
    pub keys: i64,
}

impl Survey {
    /// Learns the members from the first of `entries` that answers, then asks each of them.
    pub async fn take(entries: &[Address]) -> Result<Self> {
        let mut members = first_view(entries).await?;
        members.sort_by(|a, b| a.address.cmp(&b.address));
        let asking = stream::iter(members)
            .map(async |member| Surveyed { answer: ask(&member).await, member });
        Ok(Self::of(asking.buffered(NODES_ASKED_AT_ONCE).collect().await))
    }

    /// Renews the members' health from the first node's answer, so that what is shown and the
    /// verdict rest on the same account.
    fn of(mut nodes: Vec<Surveyed>) -> Self {
        let first = nodes.iter().find(|node| node.member.myself);
        let members = first.iter().flat_map(|node| &node.answer).flat_map(|answer| &answer.members);
        let health: BTreeMap<_, _> = members.map(|member| (member.id, member.health)).collect();
        for Surveyed { member, .. } in &mut nodes {
            member.health = *health.get(&member.id).unwrap_or(&member.health);
        }
        Self { nodes }
    }

    /// Whether a node knows the same members, roles and slots as the one that was asked first.
    pub fn agrees_with(&self, answer: &Answer) -> bool {
        slot_map(&answer.members) == slot_map(self.nodes.iter().map(|node| &node.member))
    }

    /// Empty for a healthy cluster.
    pub fn problems(&self) -> Vec<String> {
        let map = slot_map(self.nodes.iter().map(|node| &node.member));
        let mut problems = Vec::new();
        let mut owned = vec![false; SLOT_COUNT];
        for slot in map.values().flat_map(|(_, slots)| *slots).cloned().flatten() {
            owned[usize::from(slot)] = true;
        }
        match owned.iter().filter(|owned| !**owned).count() {
            0 => {}
            count => problems.push(format!("{count} of {SLOT_COUNT} slots have no owner")),
        }
        for Surveyed { member, answer } in &self.nodes {
            let problem = match answer {
                Ok(answer) => answer.problem(&map),
                Err(error) => Some(format!("is unreachable: {error}")),
            };
            problems.extend(problem.map(|problem| format!("{} {problem}", member.address)));
        }
        problems
    }
}

/// Each node's master, or its slots.
type SlotMap<'a> = BTreeMap<NodeId, (Option<NodeId>, &'a [RangeInclusive<u16>])>;

fn slot_map<'a>(members: impl IntoIterator<Item = &'a Member>) -> SlotMap<'a> {
    members.into_iter().map(|member| (member.id, (member.master, &member.slots[..]))).collect()
}

/// Whether this `INFO replication` is of a replica that could not take over from its master now.
pub fn is_lagging(replication: &Info) -> bool {
    let says = |name, value| replication.get(name) == Some(value);
    says("role", "slave") && !(says("in_sync", "1") && says("master_link_status", "up"))
}

impl Answer {
    /// The gravest thing that this node reports.
    fn problem(&self, map: &SlotMap) -> Option<String> {
        let doubted = self.members.iter().find(|member| member.health != Health::Alive);
        if slot_map(&self.members) != *map {
            Some("disagrees about the members or their slots".into())
        } else if let Some(Member { address, health, .. }) = doubted {
            let certainty = if *health == Health::Failed { "reports" } else { "suspects" };
            Some(format!("{certainty} that {address} has failed"))
        } else if self.info.get("cluster_state") != Some("ok") {
            Some("reports that the cluster is down".into())
        } else if is_lagging(&self.replication) {
            Some("is not in sync with its master".into())
        } else if self.info.get("cluster_raft_settled") != Some("1") {
            Some("does not see a Raft leader with all its voters".into())
        } else {
            None
        }
    }
}

async fn first_view(entries: &[Address]) -> Result<Vec<Member>> {
    let mut failures = Vec::new();
    for entry in entries {
        match async { connect(entry, REPLY_TIMEOUT).await?.members().await }.await {
            Ok(members) => return Ok(members),
            Err(error) => failures.push(format!("{entry}: {error}")),
        }
    }
    bail!("cannot read the cluster from {}", failures.join("; "))
}

async fn ask(member: &Member) -> Result<Answer, Error> {
    let mut connection = connect(&member.address, REPLY_TIMEOUT).await?;
    let members = connection.members().await?;
    if !members.iter().any(|found| found.myself && found.id == member.id) {
        return Err(Error::Unexpected("another node has taken its address".into()));
    }
    Ok(Answer {
        members,
        info: connection.cluster_info().await?,
        replication: connection.info("replication").await?,
        keys: connection.key_count().await?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const WELL: &str = "cluster_state:ok\r\ncluster_raft_settled:1\r\n";

    fn member(number: u8, flags: &str, slots: &str) -> Member {
        let id = NodeId([number; 20]);
        format!("{id} 127.0.0.1:{number}@1 {flags} - 0 0 1 connected {slots}").parse().unwrap()
    }

    /// The problems of two masters when the second gives this account of the first.
    fn problems(first: Member, info: &str) -> Vec<String> {
        let members = [member(1, "master", "0-99"), member(2, "master", "100-16383")];
        let answers = [(members[0].clone(), WELL), (first, info)].map(|(first, info)| Answer {
            members: vec![first, members[1].clone()],
            info: Info(info.into()),
            replication: Info(info.into()),
            keys: 0,
        });
        let nodes = members.into_iter().zip(answers);
        let nodes = nodes.map(|(member, answer)| Surveyed { member, answer: Ok(answer) });
        Survey { nodes: nodes.collect() }.problems()
    }

    #[test]
    fn a_suspicion_that_ends_during_the_survey_is_not_shown() {
        let view = |flags| vec![member(1, "myself,master", "0-99"), member(2, flags, "100-16383")];
        let nodes = view("master,fail?").into_iter().map(|member| {
            let (info, replication) = (Info(WELL.into()), Info(WELL.into()));
            let answer = Ok(Answer { members: view("master"), info, replication, keys: 0 });
            Surveyed { member, answer }
        });
        let survey = Survey::of(nodes.collect());
        assert_eq!((survey.nodes[1].state(), survey.problems()), ("ok", vec![]));
    }

    #[test]
    fn any_one_node_can_make_the_cluster_unhealthy() {
        assert_eq!(problems(member(1, "master", "0-99"), WELL), [""; 0]);
        for (flags, slots, info, problem) in [
            ("master", "0-98", WELL, "disagrees about the members or their slots"),
            ("master,fail?", "0-99", WELL, "suspects that 127.0.0.1:1 has failed"),
            ("master,fail", "0-99", WELL, "reports that 127.0.0.1:1 has failed"),
            (
                "master",
                "0-99",
                "cluster_state:ok\nrole:slave\nin_sync:0",
                "is not in sync with its master",
            ),
            ("master", "0-99", "cluster_state:fail", "reports that the cluster is down"),
            (
                "master",
                "0-99",
                "cluster_state:ok",
                "does not see a Raft leader with all its voters",
            ),
        ] {
            assert_eq!(problems(member(1, flags, slots), info), [format!("127.0.0.1:2 {problem}")]);
        }
    }
}
