//! When two replies that are not the same bytes still count as the same.

use super::arguments::ABSOLUTE_FROM_MS;
use crate::support::{Reply, Value};

#[derive(Clone, Copy)]
pub enum Comparison {
    Exact,
    /// Keys and settings come in the order of a hash table.
    Unordered,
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

/// Where Valkey now refuses a call differently from Redis 7.2: the command, the start of our reply
/// and the start of theirs. Neither server changes anything in these cases.
const LATER_ERRORS: &[(&str, &str, &str)] = &[
    // It allows several databases in a cluster.
    ("move", "-ERR MOVE is not allowed", "-ERR"),
    ("select", "-ERR SELECT is not allowed", "-ERR DB index is out of range"),
    // It judges the expiry of a missing key too.
    ("getex", "$-1", "-ERR"),
    ("getex", "_", "-ERR"),
    // It knows the types by name.
    ("scan", "", "-ERR unknown type name"),
    // It has more filters, and reads them otherwise.
    ("client", "-ERR Invalid client ID", "-ERR syntax error"),
    ("client", "-ERR client-id should be", "-ERR syntax error"),
    ("client", "-ERR syntax error", "-ERR Unknown client type"),
];

pub fn is_later_error(command: &[u8], ours: &[u8], theirs: &[u8]) -> bool {
    LATER_ERRORS.iter().any(|(name, our_start, their_start)| {
        command.eq_ignore_ascii_case(name.as_bytes())
            && ours.starts_with(our_start.as_bytes())
            && theirs.starts_with(their_start.as_bytes())
    })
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

fn shared_fields(hello: Value) -> Vec<(Value, Value)> {
    let mut fields = match hello {
        Value::Map(pairs) => pairs,
        flat => flat.items().chunks(2).map(|pair| (pair[0].clone(), pair[1].clone())).collect(),
    };
    fields.retain(|(name, _)| !matches!(&*name.text(), "server" | "version" | "modules" | "id"));
    fields
}
