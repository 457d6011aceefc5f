//! Sets: packed as sorted integers, packed as strings in the order they were added, or a [`Dict`].

mod built;
mod integers;
#[cfg(test)]
mod tests;

use built::Built;
use integers::{Integers, MAX_INTEGERS};

use super::dict::{Dict, Text};
use super::tagged::{Found, MAX_RECORD_BYTES, Tagged, tag};
use crate::Probe;
use crate::compaction::Mover;
use crate::entry::{Collection, Editor, Kind, View};

const MAX_PACKED_STRINGS: usize = 128;

#[derive(Clone)]
pub struct Set(Dict);

impl Collection for Set {
    const KIND: Kind = Kind::Set;

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn memory_bytes(&self) -> usize {
        self.0.memory_bytes()
    }

    fn relocate(&mut self, position: u128, mover: &mut Mover) -> Option<u128> {
        self.0.relocate(position, mover)
    }

    fn prefetch(&self, probe: &mut Probe) -> bool {
        self.0.prefetch(probe)
    }
}

pub type Member<'a> = Text<'a>;

enum Form<'a> {
    Integers(Integers<'a>),
    Strings(Tagged<'a>),
    Large(&'a Dict),
}

#[inline(always)]
fn find_string(strings: Tagged, member: Member) -> Option<Found> {
    member.with_bytes(|bytes| strings.find(tag(bytes), |record| record == bytes))
}

impl<'a> View<'a, Set> {
    #[inline(always)]
    fn form(self) -> Form<'a> {
        match self {
            Self::Packed(bytes) => {
                Integers::of(bytes).map_or(Form::Strings(Tagged(bytes)), Form::Integers)
            }
            Self::Large(set) => Form::Large(&set.0),
        }
    }

    #[inline]
    pub fn len(self) -> usize {
        match self.form() {
            Form::Integers(integers) => integers.len(),
            Form::Strings(strings) => strings.len(),
            Form::Large(dict) => dict.len(),
        }
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    pub fn encoding(self) -> &'static str {
        match self.form() {
            Form::Integers(_) => "intset",
            Form::Strings(_) => "listpack",
            Form::Large(_) => "hashtable",
        }
    }

    #[inline]
    pub fn contains(self, member: Member) -> bool {
        match self.form() {
            Form::Integers(integers) => {
                member.integer().is_some_and(|number| integers.search(number).is_ok())
            }
            Form::Strings(strings) => find_string(strings, member).is_some(),
            Form::Large(dict) => member.with_bytes(|bytes| dict.item(bytes).is_some()),
        }
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Member<'a>> + Clone {
        let (integers, strings) = match self.form() {
            Form::Integers(integers) => (integers, Tagged(&[])),
            Form::Strings(strings) => (Integers::default(), strings),
            Form::Large(_) => (Integers::default(), Tagged(&[])),
        };
        let large = self.large_form().into_iter().flat_map(|set| set.0.iter()).map(|item| item.key);
        integers
            .iter()
            .map(Member::Integer)
            .chain(strings.records().chain(large).map(Member::Bytes))
    }

    /// As [`Dict::scan`]. A packed set is visited whole.
    pub fn scan(self, cursor: u64, count: usize, mut visit: impl FnMut(Member<'a>)) -> u64 {
        if let Self::Large(set) = self {
            return set.0.scan(cursor, count, |item| visit(item.key.into()));
        }
        self.iter().for_each(visit);
        0
    }

    pub fn random(self, rng: &mut fastrand::Rng) -> Option<Member<'a>> {
        Some(match self.form() {
            Form::Integers(integers) => Member::Integer(integers.at(rng.choice(0..self.len())?)),
            Form::Strings(strings) => strings.record(strings.at(rng.choice(0..self.len())?)).into(),
            Form::Large(dict) => dict.random(rng)?.key.into(),
        })
    }
}

impl Editor<'_, Set> {
    /// Returns whether the member is new.
    #[inline]
    pub fn add(&mut self, member: Member) -> bool {
        // Once the set has been written to, a member that is there already may count as a write too.
        if self.has_changed()
            && let Some(set) = self.large_mut()
        {
            return member.with_bytes(|bytes| set.0.insert(bytes, &[]));
        }
        if let Form::Integers(integers) = self.view().form()
            && let Some(number) = member.integer()
        {
            match integers.search(number) {
                Ok(_) => return false,
                Err(index) if integers.len() < MAX_INTEGERS => self.insert_integer(index, number),
                Err(_) => member.with_bytes(|bytes| self.add_string(bytes)),
            }
        } else if self.view().contains(member) {
            return false;
        } else {
            member.with_bytes(|bytes| self.add_string(bytes));
        }
        true
    }

    /// Returns whether the member was there.
    #[inline]
    pub fn remove(&mut self, member: Member) -> bool {
        match self.view().form() {
            Form::Integers(integers) => {
                let index = member.integer().and_then(|number| integers.search(number).ok());
                index.map(|index| self.remove_integer(index)).is_some()
            }
            Form::Strings(strings) => {
                find_string(strings, member).map(|found| self.remove_record(found, 0)).is_some()
            }
            Form::Large(_) => member.with_bytes(|bytes| {
                (self.has_changed() || self.view().contains(bytes.into()))
                    && self.large_mut().is_some_and(|set| set.0.remove(bytes))
            }),
        }
    }

    /// Removes any member, each as likely as another, after showing it to `taken`.
    pub fn remove_random(&mut self, rng: &mut fastrand::Rng, taken: impl FnOnce(Member)) {
        if let Some(set) = self.large_mut() {
            return set.0.remove_random(rng, |item| taken(item.key.into()));
        }
        let Some(index) = rng.choice(0..self.view().len()) else { return };
        match self.view().form() {
            Form::Integers(integers) => {
                taken(Member::Integer(integers.at(index)));
                self.remove_integer(index);
            }
            Form::Strings(strings) => {
                let found = strings.at(index);
                taken(strings.record(found).into());
                self.remove_record(found, 0);
            }
            Form::Large(_) => unreachable!("a large set has a large form"),
        }
    }

    /// Makes this a copy of `other`, which shares its pieces if it is large.
    pub fn copy_from(&mut self, other: View<Set>) {
        match other {
            View::Packed(bytes) => self.set_packed(bytes),
            View::Large(set) => self.set_large(set.clone()),
        }
    }

    /// Makes this the set of `members`, which all differ. That is quicker than adding each.
    pub fn fill_with(&mut self, members: &[Member]) {
        self.set_built(Built::of(members));
    }

    /// Adds a member that is not here, and that cannot go among packed integers.
    fn add_string(&mut self, bytes: &[u8]) {
        if let Some(set) = self.large_mut() {
            set.0.insert(bytes, &[]);
            return;
        }
        match self.view().form() {
            Form::Integers(integers) if integers.len() > 0 => {}
            _ if self.view().len() >= MAX_PACKED_STRINGS || bytes.len() > MAX_RECORD_BYTES => {}
            _ => return self.push_record(tag(bytes), bytes, 0),
        }
        let members: Vec<_> = self.view().iter().chain([bytes.into()]).collect();
        self.set_built(Built::of(&members));
    }

    fn set_built(&mut self, built: Built) {
        match built {
            Built::Packed(bytes) => self.set_packed(&bytes),
            Built::Large(dict) => self.set_large(Set(dict)),
        }
    }
}
