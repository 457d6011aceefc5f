//! When two replies that are not the same bytes still count as the same.

use std::mem::discriminant;

use super::arguments::ABSOLUTE_FROM_MS;
use crate::support::{Reply, Value};

#[derive(Clone, Copy)]
pub enum Comparison {
    Exact,
    /// Keys and settings come in the order of a hash table.
    Unordered,
    /// The same for fields with their values: a map, a flat array, or the second half of a scan.
    UnorderedPairs,
    /// What was picked is a matter of chance, so only types and the lengths of arrays must match.
    Shape,
    /// Judges our reply and theirs, neither of which is an error.
    Custom(fn(&Value, &Value) -> bool),
    /// The two servers ran the command at different moments.
    Duration {
        unit_ms: i64,
    },
    /// The same, but only an expiry that was given as a duration may differ.
    Instant {
        unit_ms: i64,
    },
    /// The server's name, version and modules and the connection's id are each one's own.
    Hello,
    /// It describes the server's own state or internals, so only its RESP type must match.
    Kind,
}

impl Comparison {
    /// `skew_ms` is the longest that has passed between the two servers running one command.
    pub fn accepts(self, ours: &[u8], theirs: &[u8], skew_ms: i64) -> bool {
        if ours == theirs {
            return true;
        }
        let close =
            |a: i64, b: i64, unit_ms| a.min(b) > 0 && (a - b).abs() <= 2 * skew_ms / unit_ms + 1;
        match (self, decode(ours), decode(theirs)) {
            _ if ours[0] != theirs[0] => false,
            (_, Value::Error(_), _) => false,
            (Self::Unordered, ours, theirs) => sorted(ours) == sorted(theirs),
            (Self::UnorderedPairs, ours, theirs) => sorted_pairs(ours) == sorted_pairs(theirs),
            (Self::Shape, ours, theirs) => same_shape(&ours, &theirs),
            (Self::Custom(accepts), ours, theirs) => accepts(&ours, &theirs),
            (Self::Duration { unit_ms }, Value::Integer(a), Value::Integer(b)) => {
                close(a, b, unit_ms)
            }
            (Self::Instant { unit_ms }, Value::Integer(a), Value::Integer(b)) => {
                a < ABSOLUTE_FROM_MS / unit_ms && close(a, b, unit_ms)
            }
            (Self::Hello, ours, theirs) => shared_fields(ours) == shared_fields(theirs),
            (Self::Kind, ours, theirs) => (ours == Value::Null) == (theirs == Value::Null),
            _ => false,
        }
    }
}

pub fn decode(reply: &[u8]) -> Value {
    Value::decode(reply).unwrap().unwrap().0
}

fn sorted(mut value: Value) -> Value {
    match &mut value {
        Value::Array(items) | Value::Set(items) => {
            *items = items.drain(..).map(sorted).collect();
            items.sort();
        }
        Value::Map(pairs) => pairs.sort(),
        _ => {}
    }
    value
}

fn sorted_pairs(value: Value) -> Value {
    let Value::Array(mut items) = value else { return sorted(value) };
    match &mut items[..] {
        [Value::Bulk(_cursor), page @ Value::Array(_)] => *page = sorted_pairs(page.clone()),
        [Value::Array(_), ..] => items.sort(),
        flat => flat.as_chunks_mut::<2>().0.sort(),
    }
    Value::Array(items)
}

fn same_shape(ours: &Value, theirs: &Value) -> bool {
    match (ours, theirs) {
        (Value::Array(a), Value::Array(b)) | (Value::Set(a), Value::Set(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same_shape(a, b))
        }
        (Value::Map(a), Value::Map(b)) => a.len() == b.len(),
        _ => discriminant(ours) == discriminant(theirs),
    }
}

fn shared_fields(hello: Value) -> Vec<(Value, Value)> {
    let mut fields = match hello {
        Value::Map(pairs) => pairs,
        flat => flat.items().chunks(2).map(|pair| (pair[0].clone(), pair[1].clone())).collect(),
    };
    fields.retain(|(name, _)| !matches!(&*name.text(), "server" | "version" | "modules" | "id"));
    fields
}
