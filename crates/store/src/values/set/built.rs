//! Making a whole set at once, in the smallest form that holds it.

use super::integers::{self, MAX_INTEGERS};
use super::{MAX_PACKED_STRINGS, Member};
use crate::values::dict::{Dict, Item};
use crate::values::tagged::{Builder, MAX_RECORD_BYTES, tag};

pub(super) enum Built {
    Packed(Vec<u8>),
    Large(Dict),
}

impl Built {
    /// The members must all differ.
    pub fn of(members: &[Member]) -> Self {
        let packed = as_integers(members).or_else(|| as_strings(members));
        packed.map_or_else(|| Self::Large(as_dict(members)), Self::Packed)
    }
}

fn as_integers(members: &[Member]) -> Option<Vec<u8>> {
    if members.is_empty() || members.len() > MAX_INTEGERS {
        return None;
    }
    let mut numbers: Vec<_> =
        members.iter().map(|member| member.integer()).collect::<Option<_>>()?;
    numbers.sort_unstable();
    let width = numbers.iter().copied().map(integers::width_of).max()?;
    Some(integers::pack(numbers.into_iter(), width))
}

fn as_strings(members: &[Member]) -> Option<Vec<u8>> {
    let mut builder = (members.len() <= MAX_PACKED_STRINGS).then(|| Builder::new(members.len()))?;
    for member in members {
        member.with_bytes(|bytes| {
            (bytes.len() <= MAX_RECORD_BYTES).then(|| builder.push(tag(bytes), bytes))
        })?;
    }
    Some(builder.finish(0))
}

fn as_dict(members: &[Member]) -> Dict {
    let size = |key: &[u8]| Item { key, value: &[], expiry: None }.stored_bytes();
    let bytes = members.iter().map(|member| member.with_bytes(size)).sum();
    let mut dict = Dict::with_room(members.len(), bytes);
    members.iter().for_each(|member| _ = member.with_bytes(|bytes| dict.insert(bytes, &[])));
    dict
}
