//! One move of slots, as its source reports it.

use anyhow::{Context, Result, bail};
use mortise_client::Connection;
use mortise_resp::Value;
use mortise_slot_map::{NodeId, SlotSet};

use crate::replies::{field, plain};

pub struct Export {
    pub name: String,
    pub target: NodeId,
    pub state: String,
    pub message: String,
    pub keys_sent: u64,
    pub keys_total: u64,
}

impl Export {
    pub fn is_under_way(&self) -> bool {
        !["success", "failed", "cancelled"].contains(&self.state.as_str())
    }
}

pub async fn start(source: &mut Connection, slots: &SlotSet, target: NodeId) -> Result<()> {
    let bounds = slots.ranges().flat_map(|range| [*range.start(), *range.end()]);
    let mut words = ["CLUSTER", "MIGRATESLOTS", "SLOTSRANGE"].map(String::from).to_vec();
    words.extend(bounds.map(|slot| slot.to_string()).chain(["NODE".into(), target.to_string()]));
    source.call(&words).await?;
    Ok(())
}

/// The newest first.
pub async fn exports(source: &mut Connection) -> Result<Vec<Export>> {
    let Value::Array(moves) = source.call(&["CLUSTER", "GETSLOTMIGRATIONS"]).await? else {
        bail!("CLUSTER GETSLOTMIGRATIONS did not return a list");
    };
    let is_export = |fields: &&Value| text(fields, "operation").is_some_and(|it| it == "EXPORT");
    let exports = moves.iter().filter(is_export).map(parse).collect::<Option<_>>();
    exports.context("CLUSTER GETSLOTMIGRATIONS lacks a field")
}

fn parse(fields: &Value) -> Option<Export> {
    Some(Export {
        name: text(fields, "name")?,
        target: text(fields, "target_node")?.parse().ok()?,
        state: text(fields, "state")?,
        message: text(fields, "message")?,
        keys_sent: text(fields, "keys_sent")?.parse().ok()?,
        keys_total: text(fields, "keys_total")?.parse().ok()?,
    })
}

fn text(fields: &Value, name: &str) -> Option<String> {
    match field(fields, name)? {
        Value::Bulk(bytes) => Some(plain(&String::from_utf8_lossy(bytes))),
        Value::Integer(number) => Some(number.to_string()),
        _ => None,
    }
}
