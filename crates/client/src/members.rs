//! The lines of `CLUSTER NODES`.

use std::ops::RangeInclusive;
use std::str::FromStr;

use mortise_slot_map::{NodeId, SLOT_COUNT, is_host_name};

use crate::{Address, Error};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub id: NodeId,
    /// Under its host name if it announces one, which is what its certificate is likely to have.
    pub address: Address,
    pub bus_port: u16,
    /// Whether this is the node that answered.
    pub myself: bool,
    /// The master that it follows, if it is a replica.
    pub master: Option<NodeId>,
    pub health: Health,
    pub slots: Vec<RangeInclusive<u16>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Alive,
    Suspected,
    Failed,
}

impl FromStr for Member {
    type Err = Error;

    fn from_str(line: &str) -> Result<Self, Error> {
        parse(line).ok_or_else(|| Error::Unexpected(format!("{line:?} in CLUSTER NODES")))
    }
}

fn parse(line: &str) -> Option<Member> {
    let fields: Vec<&str> = line.split(' ').collect();
    let ([id, endpoint, flags, master, _ping, _pong, _epoch, _link], slots) =
        fields.split_first_chunk()?;
    let mut details = endpoint.split(',');
    let (address, bus_port) = details.next()?.split_once('@')?;
    let mut address: Address = address.parse().ok()?;
    if let Some(name) = details.next().filter(|name| is_host_name(name)) {
        address.host = name.into();
    }
    let flagged = |flag| flags.split(',').any(|found| found == flag);
    // Brackets mark a slot on the move, which its owner also lists.
    let owned = slots.iter().filter(|token| !token.starts_with('['));
    Some(Member {
        id: id.parse().ok()?,
        address,
        bus_port: bus_port.parse().ok()?,
        myself: flagged("myself"),
        master: if *master == "-" { None } else { Some(master.parse().ok()?) },
        health: match (flagged("fail"), flagged("fail?")) {
            (true, _) => Health::Failed,
            (_, true) => Health::Suspected,
            _ => Health::Alive,
        },
        slots: owned.map(|token| slot_range(token)).collect::<Option<_>>()?,
    })
}

fn slot_range(token: &str) -> Option<RangeInclusive<u16>> {
    let (first, last) = token.split_once('-').unwrap_or((token, token));
    let (first, last) = (first.parse().ok()?, last.parse().ok()?);
    (first <= last && usize::from(last) < SLOT_COUNT).then_some(first..=last)
}

#[cfg(test)]
mod tests {
    use super::*;

    const A: NodeId = NodeId([0xaa; 20]);
    const B: NodeId = NodeId([0xbb; 20]);

    #[test]
    fn masters_and_replicas_are_read() {
        let line = format!("{A} ::1:7000@17000 myself,master - 0 0 1 connected 0-9 12 [12->-{B}]");
        let master = Member {
            id: A,
            address: Address { host: "::1".into(), port: 7000 },
            bus_port: 17000,
            myself: true,
            master: None,
            health: Health::Alive,
            slots: vec![0..=9, 12..=12],
        };
        assert_eq!(line.parse::<Member>().unwrap(), master);

        let line = format!("{B} 127.0.0.1:7001@17001,db slave,fail? {A} 5 4 1 disconnected");
        let Member { master, health, myself, address, .. } = line.parse().unwrap();
        assert_eq!(address.to_string(), "db:7001");
        assert_eq!((master, health, myself), (Some(A), Health::Suspected, false));
    }

    #[test]
    fn impossible_slots_are_refused() {
        for slots in ["16384", "9-8", "x", "-1"] {
            let line = format!("{A} 127.0.0.1:7000@17000 master - 0 0 1 connected {slots}");
            assert!(line.parse::<Member>().is_err(), "{slots}");
        }
    }
}
