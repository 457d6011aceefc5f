//! What the view knows of the cluster, and what it has seen happen.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Instant, SystemTime};

use mortise_client::{Address, Health, Member};

use super::PERIOD;
use super::locks::Held;
use super::probe::Reading;
use crate::cluster::state;

const KEPT_EVENTS: usize = 50;
/// More than a terminal has columns.
const KEPT_SECONDS: usize = 1000;

pub enum News {
    Node(Address, Result<Box<Reading>, String>),
    Locks(Result<Held, String>),
}

pub struct Model {
    /// Each master, by its first slot, and then its replicas.
    pub members: Vec<Member>,
    /// The latest from each node, or why there is nothing.
    readings: BTreeMap<Address, Result<Box<Reading>, String>>,
    pub locks: Result<Held, String>,
    /// Both have the latest first.
    pub throughput: VecDeque<u64>,
    pub events: VecDeque<(SystemTime, String)>,
    noted_at: Option<Instant>,
    pub first_row: usize,
}

impl Model {
    pub fn new(members: Vec<Member>) -> Self {
        let (readings, throughput, events, noted_at, first_row) = Default::default();
        let (members, locks) = (by_shard(members), Ok(Held::default()));
        Self { members, readings, locks, throughput, events, noted_at, first_row }
    }

    pub fn take(&mut self, news: News) {
        let (address, reading) = match news {
            News::Node(address, reading) => (address, reading),
            News::Locks(locks) => return self.locks = locks,
        };
        match (self.readings.get(&address), &reading) {
            (None | Some(Ok(_)), Err(why)) => {
                self.tell(format!("{address} does not answer: {why}"))
            }
            (Some(Err(_)), Ok(_)) => self.tell(format!("{address} answers again")),
            _ => {}
        }
        self.readings.insert(address, reading);
        let members = self.informant().map(|(_, reading)| &reading.members);
        if let Some(members) = members.map(|members| by_shard(members.clone())) {
            for member in &members {
                let before = self.members.iter().find(|old| old.id == member.id);
                self.change(before, member).into_iter().for_each(|change| self.tell(change));
            }
            self.readings.retain(|address, _| members.iter().any(|it| it.address == *address));
            self.members = members;
        }
    }

    fn change(
        &self,
        before: Option<&Member>,
        now @ Member { address, .. }: &Member,
    ) -> Option<String> {
        let Some(before) = before else { return Some(format!("{address} has joined")) };
        match (self.master_of(before), now.master) {
            (Some(master), None) => Some(format!("{address} took over from {}", master.address)),
            (None, Some(_)) if before.master.is_none() => {
                Some(format!("{address} is now a replica"))
            }
            _ => None,
        }
    }

    fn tell(&mut self, event: String) {
        self.events.push_front((SystemTime::now(), event));
        self.events.truncate(KEPT_EVENTS);
    }

    /// The node with the newest slot map. One that has been reset, or replaced, speaks for another cluster.
    pub fn informant(&self) -> Option<(&Address, &Reading)> {
        let answers = self.members.iter().filter_map(|it| Some((&it.address, self.reading(it)?)));
        answers.max_by_key(|(_, reading)| {
            let epoch = reading.cluster.get("cluster_current_epoch");
            let reached = reading.members.iter().filter(|it| it.health == Health::Alive).count();
            (epoch.and_then(|epoch| epoch.parse::<u64>().ok()), reached)
        })
    }

    pub fn reading(&self, member: &Member) -> Option<&Reading> {
        let reading = self.readings.get(&member.address)?.as_deref().ok()?;
        reading.members.iter().any(|it| it.myself && it.id == member.id).then_some(reading)
    }

    pub fn master_of(&self, replica: &Member) -> Option<&Member> {
        self.members.iter().find(|member| Some(member.id) == replica.master)
    }

    pub fn state(&self, member: &Member) -> &'static str {
        match self.reading(member) {
            Some(reading) if reading.info.get("loading") == Some("1") => "loading",
            None if !self.readings.contains_key(&member.address) => "-",
            reading => state(member, reading.map(|reading| &reading.info)),
        }
    }

    /// How much of its master's stream a replica has yet to log, by one report of that master's.
    pub fn lag_bytes(&self, replica: &Member) -> Option<u64> {
        let info = &self.reading(self.master_of(replica)?)?.info;
        info.get(&format!("replica_lag_bytes_{}", replica.id))?.parse().ok()
    }

    pub fn per_second(&self) -> f64 {
        let loads = self.members.iter().filter_map(|member| self.reading(member)?.load);
        loads.fold(0.0, |sum, load| sum + load.per_second)
    }

    /// Call several times a second.
    pub fn note_throughput(&mut self, now: Instant) {
        if self.noted_at.is_none_or(|then| now - then >= PERIOD.mul_f32(0.9)) {
            self.noted_at = Some(now);
            self.throughput.push_front(self.per_second() as u64);
            self.throughput.truncate(KEPT_SECONDS);
        }
    }
}

fn by_shard(mut members: Vec<Member>) -> Vec<Member> {
    let first_slot =
        |member: &Member| member.slots.first().map_or(u16::MAX, |range| *range.start());
    let starts: BTreeMap<_, _> = members.iter().map(|it| (it.id, first_slot(it))).collect();
    members.sort_by_cached_key(|member| {
        let master = member.master.unwrap_or(member.id);
        (starts.get(&master).copied(), master, member.master.is_some(), member.address.clone())
    });
    members
}
