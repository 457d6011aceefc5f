//! A survey as people read it.

use std::fmt;

use mortise_client::{Health, Info, Member};

use super::survey::{Survey, Surveyed, is_lagging};

const HEADINGS: [&str; 7] = ["ADDRESS", "ID", "ROLE", "RAFT", "STATE", "KEYS", "SLOTS"];

impl fmt::Display for Survey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = vec![HEADINGS.map(String::from)];
        rows.extend(self.nodes.iter().map(|node| self.row(node)));
        let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
        let widths: [usize; HEADINGS.len()] = std::array::from_fn(width);
        for row in &rows {
            let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
            writeln!(f, "{}", cells.collect::<String>().trim_end())?;
        }
        match &self.problems()[..] {
            [] => write!(f, "\nThe cluster is healthy."),
            problems => write!(f, "\nProblems:\n  {}", problems.join("\n  ")),
        }
    }
}

impl Survey {
    fn row(&self, node @ Surveyed { member, answer }: &Surveyed) -> [String; HEADINGS.len()] {
        [
            member.address.to_string(),
            member.id.to_string()[..8].into(),
            if member.master.is_some() { "replica" } else { "master" }.into(),
            raft_role(member, self.cluster_info()).into(),
            node.state().into(),
            answer.as_ref().map_or("-".into(), |answer| answer.keys.to_string()),
            self.master_of(member).map_or_else(|| slots(member), |it| format!("of {}", it.address)),
        ]
    }

    fn master_of(&self, replica: &Member) -> Option<&Member> {
        self.nodes.iter().map(|node| &node.member).find(|it| Some(it.id) == replica.master)
    }

    /// By the account of the first node that answered.
    pub(super) fn cluster_info(&self) -> Option<&Info> {
        self.nodes.iter().find_map(|node| Some(&node.answer.as_ref().ok()?.info))
    }
}

impl Surveyed {
    pub(super) fn state(&self) -> &'static str {
        state(&self.member, self.answer.as_ref().ok().map(|answer| &answer.replication))
    }
}

/// `replication` is that section of the node's own `INFO`, if it answers.
pub fn state(member: &Member, replication: Option<&Info>) -> &'static str {
    match (member.health, replication) {
        (Health::Failed, _) => "failed",
        (Health::Suspected, _) => "suspected",
        (Health::Alive, None) => "unreachable",
        (Health::Alive, Some(replication)) if is_lagging(replication) => "syncing",
        (Health::Alive, Some(_)) if member.master.is_some() => "in-sync",
        (Health::Alive, Some(_)) => "ok",
    }
}

pub fn raft_role(member: &Member, cluster_info: Option<&Info>) -> &'static str {
    let id = member.id.to_string();
    let named_in = |field| cluster_info.and_then(|it| it.get(field)).unwrap_or("").contains(&id);
    match (named_in("cluster_raft_leader"), named_in("cluster_raft_voters")) {
        (true, _) => "leader",
        (_, true) => "voter",
        _ => "-",
    }
}

pub fn slots(member: &Member) -> String {
    let ranges = member.slots.iter().map(|range| match range.clone().into_inner() {
        (first, last) if first == last => first.to_string(),
        (first, last) => format!("{first}-{last}"),
    });
    if member.slots.is_empty() { "-".into() } else { ranges.collect::<Vec<_>>().join(" ") }
}
