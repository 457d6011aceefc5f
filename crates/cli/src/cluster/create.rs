//! Forms a cluster. Steps already taken are skipped, so an interrupted run can be repeated.

use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;

use anyhow::{Context, Result, bail, ensure};
use mortise_client::{Address, Connection, Member};
use mortise_slot_map::{NodeId, SLOT_COUNT};

use super::{CHANGE_TIMEOUT, Survey, change, eventually, introductions, settled};
use crate::access::connect;

struct Candidate<'a> {
    address: &'a Address,
    connection: Connection,
    bus: SocketAddr,
    me: Member,
    others: Vec<Member>,
    /// A replica has none.
    share: Option<RangeInclusive<u16>>,
}

/// Makes the first nodes masters with equal shares of the slots, gives each of them `replicas` of
/// the rest, and waits until all is well.
pub async fn create(addresses: &[Address], replicas: u16) -> Result<Survey> {
    let (count, shard_size) = (addresses.len(), usize::from(replicas) + 1);
    ensure!(
        count.is_multiple_of(shard_size),
        "with --replicas {replicas} the number of nodes must be a multiple of {shard_size}, not {count}"
    );
    let masters = count / shard_size;
    ensure!((1..=SLOT_COUNT).contains(&masters), "a cluster has 1 to {SLOT_COUNT} masters");
    let mut candidates = Vec::new();
    for (index, address) in addresses.iter().enumerate() {
        let share = (index < masters).then(|| share(index, masters));
        let candidate = Candidate::inspect(address, share).await;
        candidates.push(candidate.with_context(|| format!("cannot inspect {address}"))?);
    }
    for candidate in &candidates {
        candidate.check(&candidates)?;
    }

    let host = candidates.iter().find(|candidate| !candidate.is_alone()).unwrap_or(&candidates[0]);
    let (host_id, host_address) = (host.me.id, host.address);
    let meet = format!("MEET {} {} {}", host.bus.ip(), host_address.port, host.bus.port());
    for candidate in candidates.iter_mut().filter(|candidate| candidate.is_blank()) {
        if let Some((first, last)) = candidate.share.clone().map(RangeInclusive::into_inner) {
            change(&mut candidate.connection, &format!("ADDSLOTSRANGE {first} {last}")).await?;
        }
    }
    for candidate in &mut candidates {
        if candidate.is_alone() && candidate.me.id != host_id {
            change(&mut candidate.connection, &meet).await?;
        }
    }
    let hosts: Vec<_> = candidates.iter().map(|it| it.bus.ip()).collect();
    let (first, rest) = candidates.split_at_mut(masters);
    for (replica, master) in rest.iter_mut().zip(pairing(&hosts, masters)) {
        // Roles may have switched since an earlier run.
        if replica.me.master.is_none() && replica.me.slots.is_empty() {
            let Member { id, master, .. } = first[master].me;
            replica.follow(master.unwrap_or(id)).await?;
        }
    }
    settled(host_address, count).await
}

/// The index of each replica's master. They are dealt in turn, starting with whichever master
/// leaves the fewest replicas on their own master's host.
fn pairing(hosts: &[IpAddr], masters: usize) -> Vec<usize> {
    let dealt = |start: usize| (masters..hosts.len()).map(move |node| (node + start) % masters);
    let clashes = |&start: &usize| {
        dealt(start).zip(&hosts[masters..]).filter(|&(master, host)| hosts[master] == *host).count()
    };
    dealt((0..masters).min_by_key(clashes).unwrap_or(0)).collect()
}

/// The slots of one master out of `count`.
fn share(index: usize, count: usize) -> RangeInclusive<u16> {
    let boundary = |index: usize| ((index * SLOT_COUNT + count / 2) / count) as u16;
    boundary(index)..=boundary(index + 1) - 1
}

impl<'a> Candidate<'a> {
    async fn inspect(address: &'a Address, share: Option<RangeInclusive<u16>>) -> Result<Self> {
        let mut connection = connect(address, CHANGE_TIMEOUT).await?;
        let (me, others) = introductions(&mut connection).await?;
        let bus = connection.bus_address(&me).await?;
        Ok(Self { address, connection, bus, me, others, share })
    }

    fn is_alone(&self) -> bool {
        self.others.is_empty()
    }

    fn is_blank(&self) -> bool {
        self.is_alone() && self.me.slots.is_empty()
    }

    /// Refuses, before anything is changed, a node that cannot take its place among `all`.
    fn check(&self, all: &[Self]) -> Result<()> {
        let address = self.address;
        let listed = |id| all.iter().filter(|candidate| candidate.me.id == id).count();
        ensure!(listed(self.me.id) == 1, "the node at {address} is listed twice");
        if let Some(stranger) = self.others.iter().find(|other| listed(other.id) == 0) {
            bail!(
                "{address} already belongs to a cluster with another node, {} at {}",
                stranger.id,
                stranger.address
            );
        }
        if !self.is_alone() {
            return Ok(());
        }
        ensure!(
            self.is_blank() || self.me.slots == self.share.as_slice(),
            "{address} already owns slots; start it with --bootstrap no on a new data directory"
        );
        let overlaps = |owned: &RangeInclusive<u16>| {
            self.share.iter().any(|own| owned.start() <= own.end() && own.start() <= owned.end())
        };
        let rival = |other: &&Self| {
            other.me.id != self.me.id && !other.is_alone() && other.me.slots.iter().any(overlaps)
        };
        if let Some(owner) = all.iter().find(rival) {
            bail!("{address} cannot join: {} already belongs to a formed cluster", owner.address);
        }
        Ok(())
    }

    async fn follow(&mut self, master: NodeId) -> Result<()> {
        eventually("the nodes did not meet", async || {
            let members = self.connection.members().await?;
            let is_known = members.iter().any(|member| member.id == master);
            ensure!(is_known, "{} does not know its master, {master}", self.address);
            Ok(())
        })
        .await?;
        change(&mut self.connection, &format!("REPLICATE {master}")).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn three_masters_get_the_slots_that_redis_cli_gives_them() {
        assert_eq!([0, 1, 2].map(|index| share(index, 3)), [0..=5460, 5461..=10922, 10923..=16383]);
    }

    #[test]
    fn replicas_are_dealt_evenly_and_away_from_their_masters_hosts() {
        let pairs = |hosts: &[u8], masters| {
            pairing(&hosts.iter().map(|&n| [127, 0, 0, n].into()).collect::<Vec<_>>(), masters)
        };
        assert_eq!(pairs(&[1; 6], 3), [0, 1, 2]);
        assert_eq!(pairs(&[1; 6], 2), [0, 1, 0, 1]);
        assert_eq!(pairs(&[1, 2, 3, 1, 2, 3], 3), [1, 2, 0]);
    }

    #[test]
    fn shares_are_even_and_cover_every_slot_once() {
        for count in (1..100).chain([1000, SLOT_COUNT - 1, SLOT_COUNT]) {
            let shares = (0..count).map(|index| share(index, count));
            assert!(shares.clone().all(|share| share.len().abs_diff(SLOT_COUNT / count) <= 1));
            assert!(shares.flatten().eq(0..SLOT_COUNT as u16), "{count}");
        }
    }
}
