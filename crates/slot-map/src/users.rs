//! The users that a cluster shares. What their rules mean is no concern of the map.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use crate::{Refusal, Topology};

/// The names and rules of all users together, which travel with every copy of the map.
pub const MAX_USERS_BYTES: usize = 256 << 10;
const STAMPS_KEPT: usize = 64;

pub type UserName = Vec<u8>;
/// The arguments of `ACL SETUSER` that make a user from nothing, with passwords as hashes.
pub type Rules = Vec<Vec<u8>>;
/// Each user's new rules, or `None` to delete it.
pub type UserEdits = BTreeMap<UserName, Option<Rules>>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Account {
    /// The stamp of the change that created it, which tells it from a deleted one of that name.
    pub created_by: u64,
    pub rules: Rules,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Users {
    /// The stamp of the first change in this cluster. A node that has left keeps it until it makes
    /// a change of its own.
    origin: u64,
    /// How many changes there have been.
    revision: u64,
    /// Those of the latest changes, oldest first.
    stamps: VecDeque<u64>,
    accounts: BTreeMap<UserName, Account>,
}

/// A compare-and-set, so that neither a concurrent change nor a late copy undoes another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UsersChange {
    /// Chosen at random. It lets a repeat be told from a change that lost a race.
    pub stamp: u64,
    pub seen_revision: u64,
    pub edits: UserEdits,
}

impl Users {
    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn accounts(&self) -> &BTreeMap<UserName, Account> {
        &self.accounts
    }

    /// Whether a change that was refused as stale is sure not to have been made before that.
    pub fn remembers_since(&self, revision: u64) -> bool {
        self.revision.saturating_sub(revision) <= STAMPS_KEPT as u64
    }

    /// Whether these are what became of `earlier`.
    pub fn succeed(&self, earlier: &Self) -> bool {
        self.origin == earlier.origin && self.revision > earlier.revision
    }

    /// Whether a node with these users would lose none of its own by taking `others` instead.
    pub fn may_yield_to(&self, others: &Self) -> bool {
        self.accounts.is_empty()
            || others.succeed(self)
            || self.accounts.iter().all(|(name, own)| {
                others.accounts.get(name).is_some_and(|other| other.rules == own.rules)
            })
    }

    /// Returns whether anything changed.
    pub fn apply(&mut self, change: &UsersChange) -> Result<bool, Refusal> {
        let &UsersChange { stamp, seen_revision, ref edits } = change;
        if self.stamps.contains(&stamp) {
            return Ok(false);
        }
        if seen_revision != self.revision {
            return Err(Refusal::Stale);
        }
        let mut accounts = self.accounts.clone();
        for (name, rules) in edits {
            let created_by = accounts.remove(name).map_or(stamp, |account| account.created_by);
            accounts
                .extend(rules.clone().map(|rules| (name.clone(), Account { created_by, rules })));
        }
        let words = accounts.iter().flat_map(|(name, account)| account.rules.iter().chain([name]));
        if words.map(|word| word.len() + 1).sum::<usize>() > MAX_USERS_BYTES {
            return Err(Refusal::TooManyUsers);
        }
        if self.stamps.is_empty() {
            self.origin = stamp;
        }
        if self.stamps.len() == STAMPS_KEPT {
            self.stamps.pop_front();
        }
        self.stamps.push_back(stamp);
        (self.accounts, self.revision) = (accounts, self.revision + 1);
        Ok(true)
    }
}

impl Topology {
    pub fn users(&self) -> &Users {
        &self.users
    }

    /// For a cluster that is being founded.
    pub fn with_users(self, users: Users) -> Self {
        Self { users: Users { stamps: VecDeque::new(), ..users }, ..self }
    }

    pub(crate) fn set_users(&mut self, change: &UsersChange) -> Result<(), Refusal> {
        self.epoch += u64::from(self.users.apply(change)?);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change(stamp: u64, seen_revision: u64, name: &str, rule: Option<&str>) -> UsersChange {
        let edits = [(name.into(), rule.map(|rule| vec![rule.into()]))].into();
        UsersChange { stamp, seen_revision, edits }
    }

    #[test]
    fn neither_a_race_nor_a_late_copy_undoes_a_change() {
        let (mut users, first) = (Users::default(), change(7, 0, "a", Some("on")));
        assert_eq!(users.apply(&first), Ok(true));
        assert_eq!(users.apply(&change(8, 0, "a", Some("off"))), Err(Refusal::Stale));
        assert_eq!(users.apply(&change(9, 1, "a", None)), Ok(true));
        assert_eq!(users.apply(&first), Ok(false));
        for revision in 2..=STAMPS_KEPT as u64 {
            assert!(users.remembers_since(0));
            users.apply(&change(100 + revision, revision, "b", Some("on"))).unwrap();
        }
        assert_eq!(users.apply(&first), Err(Refusal::Stale));
        assert!(!users.remembers_since(0));
        assert_eq!(users.accounts.keys().collect::<Vec<_>>(), [b"b"]);
        assert_eq!(users.accounts[&b"b"[..]].created_by, 102);
    }

    #[test]
    fn a_change_past_the_limit_is_refused_whole() {
        let (mut users, rule) = (Users::default(), "x".repeat(MAX_USERS_BYTES - 3));
        users.apply(&change(1, 0, "a", Some(&rule))).unwrap();
        let full = users.clone();
        assert_eq!(users.apply(&change(2, 1, "b", Some(""))), Err(Refusal::TooManyUsers));
        assert_eq!(users, full);
    }

    #[test]
    fn users_yield_only_to_later_ones_or_to_those_that_include_them() {
        let after = |mut users: Users, stamp, name, rule| {
            users.apply(&change(stamp, users.revision, name, rule)).unwrap();
            users
        };
        let own = after(Users::default(), 1, "a", Some("on"));
        let later = after(own.clone(), 2, "a", Some("off"));
        assert!(own.may_yield_to(&later) && !later.may_yield_to(&own));
        assert!(Users::default().may_yield_to(&own) && !own.may_yield_to(&Users::default()));
        let fork = after(Users { stamps: VecDeque::new(), ..own.clone() }, 5, "a", None);
        assert!(!own.may_yield_to(&fork));
        let foreign = after(Users::default(), 3, "b", Some("on"));
        assert!(!own.may_yield_to(&foreign));
        assert!(own.may_yield_to(&after(foreign, 4, "a", Some("on"))));
    }
}
