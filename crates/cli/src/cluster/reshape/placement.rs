//! Which master each replica should follow.

/// A node that is or is to be a replica.
#[derive(Clone, Copy)]
pub struct Replica<'a> {
    pub host: &'a str,
    /// The index of its master, unless it needs one.
    pub shard: Option<usize>,
}

/// The shard of each replica, given the host of each shard's master.
///
/// The shards' numbers of replicas differ by one at most. Within that, no exchange would leave
/// fewer replicas on their master's host, or else fewer on one host with each other. A replica
/// changes shards only for those aims.
pub fn place(masters: &[&str], replicas: &[Replica]) -> Vec<usize> {
    let mut seating = Seating { masters, replicas, shards: vec![Vec::new(); masters.len()] };
    for (index, replica) in replicas.iter().enumerate() {
        replica.shard.inspect(|&shard| seating.shards[shard].push(index));
    }
    for index in (0..replicas.len()).filter(|&index| replicas[index].shard.is_none()) {
        seating.seat(index);
    }
    while seating.level() {}
    while seating.improve() {}
    let mut placed = vec![0; replicas.len()];
    for (shard, members) in seating.shards.iter().enumerate() {
        members.iter().for_each(|&index| placed[index] = shard);
    }
    placed
}

/// Replicas on their master's host, pairs of replicas on one host, and replicas that have to move.
type Cost = [usize; 3];

struct Seating<'a> {
    masters: &'a [&'a str],
    replicas: &'a [Replica<'a>],
    shards: Vec<Vec<usize>>,
}

impl Seating<'_> {
    /// What `replica` costs in `shard`, once `absent` has left it.
    fn cost(&self, replica: usize, shard: usize, absent: Option<usize>) -> Cost {
        let Replica { host, shard: home } = self.replicas[replica];
        let others = self.shards[shard].iter().filter(|&&it| it != replica && Some(it) != absent);
        [
            usize::from(self.masters[shard] == host),
            others.filter(|&&other| self.replicas[other].host == host).count(),
            usize::from(home.is_some_and(|home| home != shard)),
        ]
    }

    fn seat(&mut self, replica: usize) {
        let fit = |&shard: &usize| (self.shards[shard].len(), self.cost(replica, shard, None));
        if let Some(shard) = (0..self.shards.len()).min_by_key(fit) {
            self.shards[shard].push(replica);
        }
    }

    /// Takes a replica from the fullest shard, if another has two fewer.
    fn level(&mut self) -> bool {
        let fewest = self.shards.iter().map(Vec::len).min().unwrap_or(0);
        let fullest = self.shards.iter_mut().max_by_key(|members| members.len());
        let spare = fullest.filter(|members| members.len() > fewest + 1).and_then(Vec::pop);
        spare.map(|replica| self.seat(replica)).is_some()
    }

    /// Returns whether any exchange lowered the cost.
    fn improve(&mut self) -> bool {
        let mut has_improved = false;
        for from in 0..self.shards.len() {
            for replica in self.shards[from].clone() {
                let Some((to, other)) = self.exchange_for(replica, from) else { continue };
                self.shards[from].retain(|&member| member != replica);
                self.shards[from].extend(other);
                self.shards[to].retain(|&member| Some(member) != other);
                self.shards[to].push(replica);
                has_improved = true;
            }
        }
        has_improved
    }

    /// A better shard for `replica`, and the one that must leave it to keep the numbers even.
    fn exchange_for(&self, replica: usize, from: usize) -> Option<(usize, Option<usize>)> {
        let own = self.cost(replica, from, None);
        if own == Cost::default() {
            return None;
        }
        let with = |cost: Cost, other: Option<Cost>| -> Cost {
            std::array::from_fn(|kind| cost[kind] + other.map_or(0, |other| other[kind]))
        };
        let exchanges = (0..self.shards.len()).filter(|&to| to != from).flat_map(|to| {
            let has_room = self.shards[to].len() < self.shards[from].len();
            let others = self.shards[to].iter().copied().map(Some);
            has_room.then_some(None).into_iter().chain(others).map(move |other| (to, other))
        });
        let gains = exchanges.filter_map(|(to, other)| {
            let before = with(own, other.map(|other| self.cost(other, to, None)));
            let swapped = other.map(|other| self.cost(other, from, Some(replica)));
            let after = with(self.cost(replica, to, other), swapped);
            (after < before).then_some((after, (to, other)))
        });
        gains.min().map(|(_, exchange)| exchange)
    }
}
