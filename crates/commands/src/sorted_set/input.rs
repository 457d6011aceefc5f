//! A sorted set, or a plain set taken as one whose scores are all 1.

use mortise_store::values::set::{Member, Set};
use mortise_store::values::sorted_set::{Scored, SortedSet};
use mortise_store::{Entry, View, WrongType};

/// At least one of the two is empty.
#[derive(Default)]
pub struct Input<'a> {
    entry: Option<&'a Entry>,
    sorted: View<'a, SortedSet>,
    plain: View<'a, Set>,
    /// The members of a plain set that is packed as integers, which has no bytes to lend.
    numerals: Vec<String>,
}

impl<'a> Input<'a> {
    /// A missing key is an empty set.
    pub fn of(entry: Option<&'a Entry>) -> Result<Self, WrongType> {
        let Some(entry) = entry else { return Ok(Self::default()) };
        if let Some(sorted) = entry.view() {
            return Ok(Self { entry: Some(entry), sorted, ..Self::default() });
        }
        let plain = entry.view::<Set>().ok_or(WrongType)?;
        let numerals = plain.iter().map_while(|member| match member {
            Member::Integer(number) => Some(number.to_string()),
            Member::Bytes(_) => None,
        });
        Ok(Self { entry: Some(entry), plain, numerals: numerals.collect(), ..Self::default() })
    }

    /// Whether the two come from one key.
    #[inline]
    pub fn is(&self, other: &Self) -> bool {
        self.entry.map(std::ptr::from_ref) == other.entry.map(std::ptr::from_ref)
    }

    pub fn len(&self) -> usize {
        self.sorted.len() + self.plain.len()
    }

    #[inline]
    pub fn score(&self, member: &[u8]) -> Option<f64> {
        match self.sorted.is_empty() {
            true => self.plain.contains(member.into()).then_some(1.0),
            false => self.sorted.score_again(member),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Scored<'_>> {
        let strings = self.plain.iter().map_while(|member| match member {
            Member::Bytes(bytes) => Some(bytes),
            Member::Integer(_) => None,
        });
        let plain = strings.chain(self.numerals.iter().map(String::as_bytes));
        self.sorted.iter().chain(plain.map(|member| (member, 1.0)))
    }
}
