//! Whether two keys hold the same, whatever their encodings and the order of their members.

use std::fmt;

use mortise_persistence::rdb;
use mortise_store::values::hash::{Field, Hash};
use mortise_store::values::list::List;
use mortise_store::values::set::Set;
use mortise_store::values::sorted_set::SortedSet;
use mortise_store::values::stream::{Group, Id, Stream, StreamEntry};
use mortise_store::{Entry, Kind, View};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Difference {
    Missing,
    Extra,
    Type,
    Expiry,
    Value,
    Groups,
    /// What Redis does not always tell its followers about a group: how often and when an entry
    /// was delivered, how many have been read, and consumers that hold none.
    Deliveries,
}

impl fmt::Display for Difference {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Missing => "is missing from the target",
            Self::Extra => "is only in the target",
            Self::Type => "has another type",
            Self::Expiry => "has another expiry",
            Self::Value => "has another value",
            Self::Groups | Self::Deliveries => "has other consumer groups",
        })
    }
}

/// A key or a field whose time has passed counts as missing, and so does a cached miss.
pub fn difference(
    source: Option<&Entry>,
    target: Option<&Entry>,
    now_ms: u64,
) -> Option<Difference> {
    let is_there = |entry: &&Entry| {
        let has_fields = |hash| live_fields(hash, now_ms).next().is_some();
        !entry.is_absence()
            && is_live(entry.expiry(), now_ms)
            && entry.view().is_none_or(has_fields)
    };
    match (source.filter(is_there), target.filter(is_there)) {
        (None, None) => None,
        (Some(_), None) => Some(Difference::Missing),
        (None, Some(_)) => Some(Difference::Extra),
        (Some(a), Some(b)) if a.kind() != b.kind() => Some(Difference::Type),
        (Some(a), Some(b)) if a.expiry() != b.expiry() => Some(Difference::Expiry),
        (Some(a), Some(b)) if !is_same_value(a, b, now_ms) => Some(Difference::Value),
        (Some(a), Some(b)) => {
            groups_difference(a.view::<Stream>()?.stream(), b.view::<Stream>()?.stream())
        }
    }
}

fn is_live(expiry: Option<u64>, now_ms: u64) -> bool {
    expiry.is_none_or(|expiry| expiry > now_ms)
}

fn live_fields(hash: View<'_, Hash>, now_ms: u64) -> impl Iterator<Item = Field<'_>> {
    hash.iter().filter(move |field| is_live(field.expiry, now_ms))
}

fn is_same_value(a: &Entry, b: &Entry, now_ms: u64) -> bool {
    let is_same = match a.kind() {
        Kind::String => a.as_string().zip(b.as_string()).map(|(x, y)| {
            let is_same_sketch = || registers(x).is_some_and(|x| Some(x) == registers(y));
            (a.is_pinned(), a.stale_at()) == (b.is_pinned(), b.stale_at())
                && (x == y || is_same_sketch())
        }),
        Kind::List => a.view::<List>().zip(b.view::<List>()).map(|(a, b)| {
            let mut pairs = a.iter().zip(b.iter());
            a.len() == b.len() && pairs.all(|(x, y)| x.with_bytes(|x| y.with_bytes(|y| x == y)))
        }),
        Kind::Set => (a.view::<Set>().zip(b.view::<Set>()))
            .map(|(a, b)| a.len() == b.len() && a.iter().all(|member| b.contains(member))),
        Kind::SortedSet => {
            a.view::<SortedSet>().zip(b.view::<SortedSet>()).map(|(a, b)| a.iter().eq(b.iter()))
        }
        Kind::Hash => a.view::<Hash>().zip(b.view::<Hash>()).map(|(a, b)| {
            let is_in_b = |x: Field| {
                let y = x.name.with_bytes(|name| b.get(name));
                let has_value = |y: Field| x.value.with_bytes(|x| y.value.with_bytes(|y| x == y));
                y.is_some_and(|y| x.expiry == y.expiry && has_value(y))
            };
            live_fields(a, now_ms).count() == live_fields(b, now_ms).count()
                && live_fields(a, now_ms).all(is_in_b)
        }),
        Kind::Stream => a.view::<Stream>().zip(b.view::<Stream>()).map(|(a, b)| {
            let [a, b] = [a, b].map(|view| &view.stream().entries);
            let [x, y] = [a, b].map(|it| it.range(Id::ZERO, Id::MAX, usize::MAX).map(contents));
            (a.last_id, a.max_deleted_id, a.added) == (b.last_id, b.max_deleted_id, b.added)
                && x.eq(y)
        }),
        Kind::Bloom | Kind::Absence => Some(rdb::dump(a) == rdb::dump(b)),
    };
    is_same == Some(true)
}

fn contents(entry: StreamEntry) -> (Id, Vec<[Vec<u8>; 2]>) {
    let mut fields = Vec::new();
    entry.for_each_field(|name, value| fields.push([name.to_vec(), value.to_vec()]));
    (entry.id, fields)
}

/// When a consumer was last seen is each server's own, and is not compared.
fn groups_difference(a: &Stream, b: &Stream) -> Option<Difference> {
    fn owners(group: &Group) -> (Id, Vec<(Id, &[u8])>) {
        let pending = group.pending_from(Id::ZERO).map(|(id, pending)| (id, pending.owner()));
        (group.position.last_id, pending.collect())
    }
    let has_same_deliveries = |x: &Group, y: &Group| {
        let [p, q] = [x, y].map(|it| it.pending_from(Id::ZERO).map(|(_, it)| it.delivery));
        let [m, n] = [x, y].map(|it| it.consumers().map(|(name, _)| name));
        x.position == y.position && p.eq(q) && m.eq(n)
    };
    let [x, y] = [a, b].map(|stream| stream.groups().map(|(name, group)| (name, owners(group))));
    if !x.eq(y) {
        return Some(Difference::Groups);
    }
    let mut pairs = a.groups().zip(b.groups());
    pairs.any(|((_, x), (_, y))| !has_same_deliveries(x, y)).then_some(Difference::Deliveries)
}

/// A HyperLogLog has two encodings, of which a setting chooses one, and a cached count.
fn registers(string: &[u8]) -> Option<Vec<u8>> {
    const COUNT: usize = 1 << 14;
    let (header, body) = string.strip_prefix(b"HYLL")?.split_first_chunk::<12>()?;
    let (mut registers, mut bytes) = (Vec::with_capacity(COUNT), body.iter().copied());
    while let Some(byte) = bytes.next().filter(|_| registers.len() <= COUNT) {
        let (value, run) = match (header[0], byte) {
            (0, _) => {
                let bits = u32::from_le_bytes([byte, bytes.next()?, bytes.next()?, 0]);
                registers.extend([0, 6, 12, 18].map(|shift| (bits >> shift) as u8 & 63));
                continue;
            }
            (1, ..0x40) => (0, usize::from(byte)),
            (1, 0x40..0x80) => (0, usize::from(u16::from_be_bytes([byte & 63, bytes.next()?]))),
            (1, _) => ((byte >> 2 & 31) + 1, usize::from(byte & 3)),
            _ => return None,
        };
        registers.resize(registers.len() + run + 1, value);
    }
    (registers.len() == COUNT).then_some(registers)
}

#[cfg(test)]
mod tests {
    use mortise_store::values::list::End;
    use mortise_store::values::stream::{Delivery, Position};

    use super::Difference::*;
    use super::*;

    const NOW: u64 = 100;

    fn differ(a: &Entry, b: &Entry) -> Option<Difference> {
        difference(Some(a), Some(b), NOW)
    }

    fn hash(fields: &[(&str, &str, Option<u64>)]) -> Entry {
        Entry::build::<Hash>(b"k", None, |hash| {
            for (name, value, expiry) in fields {
                hash.put(name.as_bytes(), value.as_bytes().into(), *expiry);
            }
        })
    }

    fn stream(value: &str, owner: &str, count: i64) -> Entry {
        Entry::build::<Stream>(b"k", None, |editor| {
            let (stream, id) = (editor.stream_mut(), Id::new(1, 1));
            stream.entries.append(id, [(&b"f"[..], value.as_bytes())].into_iter(), 100);
            let mut group = Group::new(Position { last_id: id, entries_read: Some(1) });
            group.see_consumer(owner.as_bytes(), 0);
            group.assign(owner.as_bytes(), [(id, Delivery { at_ms: 5, count })]);
            stream.insert_group(b"g", group);
        })
    }

    #[test]
    fn order_counts_only_in_a_list() {
        let list = |text: &[u8]| {
            Entry::build::<List>(b"k", None, |it| {
                text.chunks(1).for_each(|x| _ = it.push(End::Tail, x))
            })
        };
        let set = |text: &[u8]| {
            Entry::build::<Set>(b"k", None, |it| text.chunks(1).for_each(|x| _ = it.add(x.into())))
        };
        let scored = |score| Entry::build::<SortedSet>(b"k", None, |it| _ = it.insert(b"a", score));
        assert_eq!(differ(&list(b"a1"), &list(b"a1")), None);
        assert_eq!(differ(&list(b"a1"), &list(b"1a")), Some(Value));
        assert_eq!(differ(&list(b"a"), &list(b"a1")), Some(Value));
        assert_eq!(differ(&set(b"a1"), &set(b"1a")), None);
        assert_eq!(differ(&set(b"a"), &set(b"1a")), Some(Value));
        assert_eq!(differ(&set(b"a"), &list(b"a")), Some(Type));
        assert_eq!(differ(&scored(1.0), &scored(1.0)), None);
        assert_eq!(differ(&scored(1.0), &scored(1.5)), Some(Value));
    }

    #[test]
    fn expiries_count_until_they_pass() {
        let string = |expiry| Entry::string(b"k", b"v", expiry);
        assert_eq!(differ(&string(Some(101)), &string(Some(102))), Some(Expiry));
        assert_eq!(difference(Some(&string(Some(99))), None, NOW), None);
        assert_eq!(difference(Some(&string(None)), None, NOW), Some(Missing));
        assert_eq!(differ(&string(Some(99)), &string(None)), Some(Extra));
        let plain = hash(&[("a", "1", None)]);
        assert_eq!(differ(&plain, &hash(&[("b", "2", Some(99)), ("a", "1", None)])), None);
        assert_eq!(differ(&plain, &hash(&[("b", "2", None), ("a", "1", None)])), Some(Value));
        assert_eq!(differ(&plain, &hash(&[("a", "1", Some(101))])), Some(Value));
        assert_eq!(differ(&plain, &hash(&[("a", "2", None)])), Some(Value));
        assert_eq!(difference(None, Some(&hash(&[("a", "1", Some(99))])), NOW), None);
    }

    #[test]
    fn a_streams_groups_are_compared() {
        let usual = stream("v", "ann", 1);
        assert_eq!(differ(&usual, &stream("v", "ann", 1)), None);
        assert_eq!(differ(&usual, &stream("w", "ann", 1)), Some(Value));
        assert_eq!(differ(&usual, &stream("v", "bob", 1)), Some(Groups));
        assert_eq!(differ(&usual, &stream("v", "ann", 2)), Some(Deliveries));
    }

    #[test]
    fn a_hyperloglog_is_its_registers() {
        let sketch = |encoding, body: &[u8]| {
            Entry::string(b"k", &[&b"HYLL"[..], &[encoding], &[0; 11], body].concat(), None)
        };
        let mut dense = vec![0; 12288];
        dense[0] = 3 << 6;
        assert_eq!(differ(&sketch(0, &dense), &sketch(1, &[0, 0x88, 0x7f, 0xfd])), None);
        assert_eq!(differ(&sketch(0, &dense), &sketch(1, &[0, 0x84, 0x7f, 0xfd])), Some(Value));
        assert_eq!(differ(&sketch(1, &[0]), &sketch(1, &[1])), Some(Value));
    }
}
