//! How a leader gets from the voters that it has to those that are wanted, one safe step at a time.
//!
//! Each step is decided from the group's present state alone, so a new leader simply carries on.

use std::collections::BTreeSet;
use std::fmt;

use mortise_slot_map::Seat;

/// The group as its leader sees it.
pub(crate) struct Roster {
    pub leader: Seat,
    /// The voters; in a joint configuration, the new ones.
    pub voters: BTreeSet<Seat>,
    pub is_joint: bool,
    /// Voters and learners.
    pub all: BTreeSet<Seat>,
    /// Those that answer, and have the log up to the latest change of membership.
    pub ready: BTreeSet<Seat>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Step {
    AddLearners(BTreeSet<Seat>),
    /// Former voters become learners, so that they hear of it and stop campaigning.
    SetVoters(BTreeSet<Seat>),
    RemoveLearners(BTreeSet<Seat>),
    HandOver(Seat),
    Wait,
    Done,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (action, seats) = match self {
            Self::AddLearners(seats) => ("adding the learners", seats),
            Self::SetVoters(seats) => ("giving the votes to", seats),
            Self::RemoveLearners(seats) => ("removing the learners", seats),
            Self::HandOver(seat) => return write!(f, "handing the lead to {}", seat.node),
            Self::Wait => return f.write_str("waiting"),
            Self::Done => return f.write_str("done"),
        };
        f.write_str(action)?;
        seats.iter().try_for_each(|seat| write!(f, " {}", seat.node))
    }
}

impl Roster {
    /// Once the voters are the `wanted` ones, the leader hands over to any of `better_leaders`.
    pub fn next_step(&self, wanted: &BTreeSet<Seat>, better_leaders: &BTreeSet<Seat>) -> Step {
        if self.is_joint {
            return Step::SetVoters(self.voters.clone());
        }
        if !wanted.is_subset(&self.all) {
            return Step::AddLearners(wanted - &self.all);
        }
        let mut target = wanted.clone();
        let fit = |seat: &&Seat| self.voters.contains(seat) && self.ready.contains(seat);
        let better = better_leaders.intersection(wanted).find(fit);
        if !wanted.contains(&self.leader) {
            if let Some(&successor) = better.or(wanted.iter().find(fit)) {
                return Step::HandOver(successor);
            }
            target.insert(self.leader);
        }
        if target != self.voters {
            // A change cannot be taken back, and stops the group if its new majority is not there.
            let has_majority = target.intersection(&self.ready).count() > target.len() / 2;
            let is_safe = has_majority && (&target - &self.voters).is_subset(&self.ready);
            return if is_safe { Step::SetVoters(target) } else { Step::Wait };
        }
        match &self.all - &target {
            spare if !spare.is_empty() => Step::RemoveLearners(spare),
            _ if target == *wanted => better.copied().map_or(Step::Done, Step::HandOver),
            _ => Step::Wait,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::{seat, seats};

    fn step(voters: &[u8], all: &[u8], ready: &[u8], wanted: &[u8]) -> Step {
        let (voters, all, ready) = (seats(voters), seats(all), seats(ready));
        Roster { leader: seat(0), voters, is_joint: false, all, ready }
            .next_step(&seats(wanted), &seats(&[]))
    }

    #[test]
    fn newcomers_vote_only_once_they_have_caught_up() {
        let three = [0, 1, 2];
        assert_eq!(step(&[0], &[0], &[0], &three), Step::AddLearners(seats(&[1, 2])));
        assert_eq!(step(&[0], &three, &[0, 1], &three), Step::Wait);
        assert_eq!(step(&[0], &three, &three, &three), Step::SetVoters(seats(&three)));
        assert_eq!(step(&three, &three, &[0], &three), Step::Done);
    }

    #[test]
    fn the_group_does_not_shrink_to_a_silent_majority() {
        let five = [0, 1, 2, 3, 4];
        assert_eq!(step(&five, &five, &[0, 3, 4], &[0, 1, 2]), Step::Wait);
        assert_eq!(
            step(&[0, 1, 2], &five, &five, &[0, 1, 2]),
            Step::RemoveLearners(seats(&[3, 4]))
        );
    }

    #[test]
    fn an_unwanted_leader_first_gets_a_successor() {
        let both = [0, 1];
        assert_eq!(step(&[0], &both, &both, &[1]), Step::SetVoters(seats(&both)));
        assert_eq!(step(&both, &both, &[0], &[1]), Step::Wait);
        assert_eq!(step(&both, &both, &both, &[1]), Step::HandOver(seat(1)));
    }

    #[test]
    fn the_lead_goes_only_to_a_better_voter_that_answers() {
        let all = seats(&[0, 1, 2]);
        let (voters, ready) = (all.clone(), seats(&[0, 2]));
        let roster = Roster { leader: seat(0), voters, is_joint: false, ready, all: all.clone() };
        assert_eq!(roster.next_step(&all, &seats(&[1])), Step::Done);
        assert_eq!(roster.next_step(&all, &seats(&[1, 2])), Step::HandOver(seat(2)));
    }

    #[test]
    fn a_change_that_a_crash_left_halfway_is_finished_first() {
        let (voters, all) = (seats(&[0, 1, 2]), seats(&[0, 1, 2]));
        let roster = Roster { leader: seat(0), voters, is_joint: true, ready: all.clone(), all };
        assert_eq!(roster.next_step(&seats(&[0]), &seats(&[])), Step::SetVoters(seats(&[0, 1, 2])));
    }
}
