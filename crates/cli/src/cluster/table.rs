//! A survey as people read it.

use std::fmt;

use mortise_client::{Health, Member};

use super::survey::{Survey, Surveyed};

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
    fn row(&self, Surveyed { member, answer }: &Surveyed) -> [String; HEADINGS.len()] {
        let state = match (member.health, answer) {
            (Health::Failed, _) => "failed",
            (Health::Suspected, _) => "suspected",
            (Health::Alive, Err(_)) => "unreachable",
            (Health::Alive, Ok(answer)) if answer.is_lagging() => "syncing",
            (Health::Alive, Ok(_)) if member.master.is_some() => "in-sync",
            (Health::Alive, Ok(_)) => "ok",
        };
        [
            member.address.to_string(),
            member.id.to_string()[..8].into(),
            if member.master.is_some() { "replica" } else { "master" }.into(),
            self.raft_role(member).into(),
            state.into(),
            answer.as_ref().map_or("-".into(), |answer| answer.keys.to_string()),
            self.master_of(member).map_or_else(|| slots(member), |it| format!("of {}", it.address)),
        ]
    }

    fn master_of(&self, replica: &Member) -> Option<&Member> {
        self.nodes.iter().map(|node| &node.member).find(|it| Some(it.id) == replica.master)
    }

    /// By the account of the first node that answered.
    fn raft_role(&self, member: &Member) -> &'static str {
        let id = member.id.to_string();
        let answer = self.nodes.iter().find_map(|node| node.answer.as_ref().ok());
        let named_in = |field| answer.and_then(|it| it.info.get(field)).unwrap_or("").contains(&id);
        match (named_in("cluster_raft_leader"), named_in("cluster_raft_voters")) {
            (true, _) => "leader",
            (_, true) => "voter",
            _ => "-",
        }
    }
}

fn slots(member: &Member) -> String {
    let ranges = member.slots.iter().map(|range| match range.clone().into_inner() {
        (first, last) if first == last => first.to_string(),
        (first, last) => format!("{first}-{last}"),
    });
    if member.slots.is_empty() { "-".into() } else { ranges.collect::<Vec<_>>().join(" ") }
}
