//! Which master serves which slots, as a cluster tells its clients.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::future::select_ok;
use mortise_client::{Address, Options};
use mortise_resp::Value;
use mortise_slot_map::SlotSet;

use crate::Endpoint;
use crate::wire::{Wire, array, first, integer};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    Mortise,
    RedisCluster,
    Standalone,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shard {
    pub master: Address,
    pub slots: SlotSet,
}

impl Shard {
    /// Routes a request that has no key to this shard.
    pub fn any_slot(&self) -> u16 {
        self.slots.first().unwrap_or(0)
    }
}

/// Every slot is in exactly one shard.
#[derive(Clone, Debug)]
pub struct Layout {
    pub flavor: Flavor,
    pub options: Options,
    /// In the order of their first slots.
    pub shards: Vec<Shard>,
    /// Replicas included.
    pub nodes: Vec<Address>,
}

impl Layout {
    pub async fn discover(Endpoint { address, options }: &Endpoint) -> Result<Self> {
        let mut wire = Wire::open(address, options).await?;
        let flavor = flavor(&mut wire).await.with_context(|| format!("cannot use {address}"))?;
        let shards = vec![Shard { master: address.clone(), slots: SlotSet::all() }];
        let alone = Self { flavor, options: options.clone(), shards, nodes: vec![address.clone()] };
        alone.as_seen_by(address).await
    }

    pub async fn of_mortise(endpoint: &Endpoint) -> Result<Self> {
        let layout = Self::discover(endpoint).await?;
        ensure!(layout.flavor == Flavor::Mortise, "{} is not a Mortise node", endpoint.address);
        Ok(layout)
    }

    /// Takes the word of the first node to answer. Each call asks them in another order.
    pub async fn refresh(&mut self) -> Result<()> {
        const ASKED_AT_ONCE: usize = 3;
        let count = ASKED_AT_ONCE.min(self.nodes.len());
        self.nodes.rotate_left(1);
        let views = self.nodes[..count].iter().map(|node| Box::pin(self.as_seen_by(node)));
        let fresh = select_ok(views).await.map(|(view, _)| view)?;
        *self = fresh;
        Ok(())
    }

    async fn as_seen_by(&self, node: &Address) -> Result<Self> {
        if self.flavor == Flavor::Standalone {
            return Ok(self.clone());
        }
        let reply = Wire::open(node, &self.options).await?.call(&["CLUSTER", "SLOTS"]).await?;
        let (shards, listed) = parse_slots(reply, node)
            .with_context(|| format!("cannot use the cluster of {node}"))?;
        // A node that has left may by now be in another cluster.
        let mut nodes: Vec<_> =
            self.nodes.iter().filter(|it| listed.contains(it)).cloned().collect();
        for node in listed {
            if !nodes.contains(&node) {
                nodes.push(node);
            }
        }
        Ok(Self { flavor: self.flavor, options: self.options.clone(), shards, nodes })
    }

    /// For each slot, its shard's place.
    pub fn owners(&self) -> Vec<u16> {
        let mut owners = vec![0; mortise_slot_map::SLOT_COUNT];
        for (place, shard) in self.shards.iter().enumerate() {
            shard.slots.iter().for_each(|slot| owners[usize::from(slot)] = place as u16);
        }
        owners
    }
}

async fn flavor(wire: &mut Wire) -> Result<Flavor> {
    let server = wire.info("server").await?;
    if server.get("mortise_version").is_some() {
        return Ok(Flavor::Mortise);
    }
    let version = server.get("redis_version").unwrap_or_default();
    let major = version.split('.').next().and_then(|major| major.parse::<u32>().ok());
    ensure!(major >= Some(7), "it runs version {version:?}; before 7.0, import its RDB file");
    Ok(match wire.info("cluster").await?.get("cluster_enabled") {
        Some("1") => Flavor::RedisCluster,
        _ => Flavor::Standalone,
    })
}

fn parse_slots(reply: Value, asked: &Address) -> Result<(Vec<Shard>, Vec<Address>)> {
    let (mut owned, mut nodes) = (BTreeMap::<_, Vec<RangeInclusive<u16>>>::new(), Vec::new());
    for range in array(reply)? {
        let mut parts = array(range)?.into_iter();
        let mut slot = || anyhow::Ok(u16::try_from(integer(parts.next().unwrap_or(Value::Null))?)?);
        let slots = slot()?..=slot()?;
        let members = parts.map(|node| parse_node(node, asked)).collect::<Result<Vec<_>>>()?;
        let master = members.first().context("some slots have no master")?;
        owned.entry(master.clone()).or_default().push(slots);
        nodes.extend(members);
    }
    let shard = |(master, ranges)| Shard { master, slots: SlotSet::from_iter(ranges) };
    let mut shards: Vec<_> = owned.into_iter().map(shard).collect();
    shards.sort_by_key(Shard::any_slot);
    check_partition(shards.iter().map(|shard| shard.slots.clone()))?;
    Ok((shards, nodes))
}

fn parse_node(node: Value, asked: &Address) -> Result<Address> {
    let [host, port] = first(node)?;
    let host = match host {
        Value::Bulk(host) if !host.is_empty() => String::from_utf8_lossy(&host).into(),
        _ => asked.host.clone(),
    };
    let address = format!("{host}:{}", integer(port)?);
    address.parse().map_err(|_| anyhow!("a node has the address {address:?}"))
}

/// Fails unless each slot is in exactly one of `parts`.
pub fn check_partition(parts: impl Iterator<Item = SlotSet>) -> Result<()> {
    let mut covered = SlotSet::default();
    for part in parts {
        let doubled = covered.intersection(&part).first();
        ensure!(doubled.is_none(), "slot {} is in two shards", doubled.unwrap_or(0));
        covered = covered.union(&part);
    }
    let missing = covered.complement().first();
    ensure!(missing.is_none(), "slot {} is in no shard", missing.unwrap_or(0));
    Ok(())
}

/// A slot that this master is handing over or taking in key by key.
pub async fn open_slot(master: &mut Wire) -> Result<Option<u16>> {
    let nodes = master.text(&["CLUSTER", "NODES"]).await?;
    let mut markers = nodes.split_ascii_whitespace().filter_map(|word| word.strip_prefix('['));
    Ok(markers.find_map(|marker| marker.split_once('-')?.0.parse().ok()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn range(first: i64, last: i64, host: &str, port: i64) -> Value {
        let node = Value::Array(vec![Value::bulk(host), Value::Integer(port), Value::bulk("id")]);
        Value::Array(vec![Value::Integer(first), Value::Integer(last), node])
    }

    fn parse(ranges: Vec<Value>) -> Result<Vec<Shard>, String> {
        let parsed = parse_slots(Value::Array(ranges), &"asked:1".parse().unwrap());
        parsed.map(|(shards, _)| shards).map_err(|error| error.to_string())
    }

    #[test]
    fn ranges_are_gathered_by_master_and_a_missing_host_is_the_one_asked() {
        let ranges = vec![range(10, 19, "a", 2), range(0, 9, "", 3), range(20, 16383, "", 3)];
        let shards = parse(ranges).unwrap();
        let found: Vec<_> =
            shards.iter().map(|it| (it.master.to_string(), it.slots.len())).collect();
        assert_eq!(found, [("asked:3".into(), 16374), ("a:2".into(), 10)]);
    }

    #[test]
    fn holes_and_overlaps_are_refused() {
        assert_eq!(parse(vec![range(1, 16383, "a", 1)]).unwrap_err(), "slot 0 is in no shard");
        let overlapping = vec![range(0, 16383, "a", 1), range(7, 7, "b", 1)];
        assert_eq!(parse(overlapping).unwrap_err(), "slot 7 is in two shards");
    }
}
