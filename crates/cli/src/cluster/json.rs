//! A survey as programs read it.

use serde_json::{Value, json};

use super::survey::{Survey, Surveyed};
use super::table::raft_role;

pub fn describe(survey: &anyhow::Result<Survey>) -> Value {
    let (nodes, problems) = match survey {
        Ok(survey) => (survey.nodes.iter().map(|it| node(survey, it)).collect(), survey.problems()),
        Err(error) => (Vec::new(), vec![format!("{error:#}")]),
    };
    json!({ "healthy": problems.is_empty(), "problems": problems, "nodes": nodes })
}

fn node(survey: &Survey, node @ Surveyed { member, answer }: &Surveyed) -> Value {
    let raft = raft_role(member, survey.cluster_info());
    json!({
        "id": member.id.to_string(),
        "address": member.address.to_string(),
        "role": if member.master.is_some() { "replica" } else { "master" },
        "master": member.master.map(|id| id.to_string()),
        "raft": (raft != "-").then_some(raft),
        "state": node.state(),
        "keys": answer.as_ref().ok().map(|answer| answer.keys),
        "slots": Vec::from_iter(member.slots.iter().map(|range| [range.start(), range.end()])),
    })
}
