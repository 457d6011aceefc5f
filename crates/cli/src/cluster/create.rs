//! Forms a cluster. Steps already taken are skipped, so an interrupted run can be repeated.

use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use mortise_client::{Address, Connection, Member};
use mortise_slot_map::SLOT_COUNT;

use super::{Survey, settled};

/// A change of topology waits for a Raft commit, and perhaps for an election before that.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(30);

struct Candidate<'a> {
    address: &'a Address,
    connection: Connection,
    me: Member,
    others: Vec<Member>,
    share: RangeInclusive<u16>,
}

/// Makes each node a master with an equal share of the slots, and waits until all is well.
pub async fn create(addresses: &[Address]) -> Result<Survey> {
    let count = addresses.len();
    ensure!((1..=SLOT_COUNT).contains(&count), "a cluster has 1 to {SLOT_COUNT} masters");
    let mut candidates = Vec::new();
    for (index, address) in addresses.iter().enumerate() {
        let candidate = Candidate::inspect(address, share(index, count)).await;
        candidates.push(candidate.with_context(|| format!("cannot inspect {address}"))?);
    }
    for candidate in &candidates {
        candidate.check(&candidates)?;
    }

    let host = candidates.iter().find(|candidate| !candidate.is_alone()).unwrap_or(&candidates[0]);
    let (host_id, host_address) = (host.me.id, host.connection.peer());
    let meet = format!("MEET {} {} {}", host_address.ip(), host_address.port(), host.me.bus_port);
    for candidate in candidates.iter_mut().filter(|candidate| candidate.lacks_its_share()) {
        let (first, last) = candidate.share.clone().into_inner();
        candidate.change(&format!("ADDSLOTSRANGE {first} {last}")).await?;
    }
    for candidate in &mut candidates {
        if candidate.is_alone() && candidate.me.id != host_id {
            candidate.change(&meet).await?;
        }
    }
    settled(&host_address.into(), count).await
}

/// The slots of one master out of `count`.
fn share(index: usize, count: usize) -> RangeInclusive<u16> {
    let boundary = |index: usize| ((index * SLOT_COUNT + count / 2) / count) as u16;
    boundary(index)..=boundary(index + 1) - 1
}

impl<'a> Candidate<'a> {
    async fn inspect(address: &'a Address, share: RangeInclusive<u16>) -> Result<Self> {
        let mut connection = Connection::open(address, CHANGE_TIMEOUT).await?;
        let mut others = connection.members().await?;
        let me = others.iter().position(|member| member.myself);
        let me = others.remove(me.context("it is missing from its own CLUSTER NODES")?);
        Ok(Self { address, connection, me, others, share })
    }

    fn is_alone(&self) -> bool {
        self.others.is_empty()
    }

    fn lacks_its_share(&self) -> bool {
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
            self.lacks_its_share() || self.me.slots == [self.share.clone()],
            "{address} already owns slots; start it with --bootstrap no on a new data directory"
        );
        let overlaps = |owned: &RangeInclusive<u16>| {
            owned.start() <= self.share.end() && self.share.start() <= owned.end()
        };
        let rival = |other: &&Self| {
            other.me.id != self.me.id && !other.is_alone() && other.me.slots.iter().any(overlaps)
        };
        if let Some(owner) = all.iter().find(rival) {
            bail!("{address} cannot join: {} already belongs to a formed cluster", owner.address);
        }
        Ok(())
    }

    async fn change(&mut self, subcommand: &str) -> Result<()> {
        let words: Vec<&str> = ["CLUSTER"].into_iter().chain(subcommand.split(' ')).collect();
        let reply = self.connection.call(&words).await;
        reply.map(drop).with_context(|| format!("CLUSTER {subcommand} failed on {}", self.address))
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
    fn shares_are_even_and_cover_every_slot_once() {
        for count in (1..100).chain([1000, SLOT_COUNT - 1, SLOT_COUNT]) {
            let shares = (0..count).map(|index| share(index, count));
            assert!(shares.clone().all(|share| share.len().abs_diff(SLOT_COUNT / count) <= 1));
            assert!(shares.flatten().eq(0..SLOT_COUNT as u16), "{count}");
        }
    }
}
