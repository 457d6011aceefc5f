//! A reply as a tree: what a client decodes, and what commands off the hot path build.

use crate::parse_integer;

/// Deeper replies are refused rather than risk the stack.
const MAX_DEPTH: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    Simple(String),
    /// The message starts with its code, as in `ERR syntax error`.
    Error(String),
    Integer(i64),
    Bulk(Vec<u8>),
    Verbatim(Vec<u8>),
    Double(String),
    BigNumber(String),
    Boolean(bool),
    Null,
    Push(Vec<Value>),
    Array(Vec<Value>),
    Set(Vec<Value>),
    Map(Vec<(Value, Value)>),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the reply is not valid RESP")]
pub struct InvalidReply;

/// Why decoding stopped.
enum Stop {
    Partial,
    Invalid,
}

impl Value {
    pub fn ok() -> Self {
        Self::Simple("OK".into())
    }

    pub fn bulk(bytes: impl Into<Vec<u8>>) -> Self {
        Self::Bulk(bytes.into())
    }

    /// A map with string keys.
    pub fn fields<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        Self::Map(fields.into_iter().map(|(name, value)| (Self::bulk(name), value)).collect())
    }

    /// The first reply in `input` and its length in bytes, or `None` until it has all arrived.
    pub fn decode(input: &[u8]) -> Result<Option<(Self, usize)>, InvalidReply> {
        let mut rest = input;
        // Callers try again after each read, which must not copy the early elements every time.
        let is_aggregate = matches!(input.first(), Some(b'*' | b'~' | b'%' | b'>'));
        let arrived =
            if is_aggregate { decode::<false>(&mut { input }, 0).map(drop) } else { Ok(()) };
        match arrived.and_then(|()| decode::<true>(&mut rest, 0)) {
            Ok(value) => Ok(Some((value, input.len() - rest.len()))),
            Err(Stop::Partial) => Ok(None),
            Err(Stop::Invalid) => Err(InvalidReply),
        }
    }
}

/// Unless it `COPIES`, it leaves bulk strings out.
fn decode<const COPIES: bool>(input: &mut &[u8], depth: usize) -> Result<Value, Stop> {
    let end = memchr::memchr(b'\n', input).ok_or(Stop::Partial)?;
    let line = take(input, end.checked_sub(1).ok_or(Stop::Invalid)?)?;
    let (kind, text) = line.split_first().filter(|_| depth < MAX_DEPTH).ok_or(Stop::Invalid)?;
    let number = || parse_integer(text).ok_or(Stop::Invalid);
    let len = || usize::try_from(number()?).map_err(|_| Stop::Invalid);
    let mut element = || decode::<COPIES>(input, depth + 1);
    Ok(match (kind, text) {
        (b'_', b"") | (b'$' | b'*', b"-1") => Value::Null,
        (b'+', _) => Value::Simple(String::from_utf8_lossy(text).into()),
        (b'-', _) => Value::Error(String::from_utf8_lossy(text).into()),
        (b',', _) => Value::Double(String::from_utf8_lossy(text).into()),
        (b'(', _) => Value::BigNumber(String::from_utf8_lossy(text).into()),
        (b'#', b"t" | b"f") => Value::Boolean(text == b"t"),
        (b'>', _) => Value::Push((0..len()?).map(|_| element()).collect::<Result<_, _>>()?),
        (b':', _) => Value::Integer(number()?),
        (b'*', _) => Value::Array((0..len()?).map(|_| element()).collect::<Result<_, _>>()?),
        (b'~', _) => Value::Set((0..len()?).map(|_| element()).collect::<Result<_, _>>()?),
        (b'%', _) => {
            Value::Map((0..len()?).map(|_| Ok((element()?, element()?))).collect::<Result<_, _>>()?)
        }
        (b'$', _) if !COPIES => take(input, len()?).map(|_| Value::Null)?,
        (b'$', _) => Value::bulk(take(input, len()?)?),
        (b'=', _) => Value::Verbatim(take(input, len()?)?.get(4..).ok_or(Stop::Invalid)?.into()),
        _ => return Err(Stop::Invalid),
    })
}

/// Takes `len` bytes and the line end after them.
fn take<'a>(input: &mut &'a [u8], len: usize) -> Result<&'a [u8], Stop> {
    let taken = input.split_off(..len + 2).ok_or(Stop::Partial)?;
    taken.strip_suffix(b"\r\n").ok_or(Stop::Invalid)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Protocol, Replies};

    #[test]
    fn a_reply_decodes_only_once_it_is_whole() {
        let value = Value::fields([
            ("list", Value::Array(vec![Value::ok(), Value::Null, Value::Error("ERR no".into())])),
            ("push", Value::Push(vec![Value::Double("1.5".into()), Value::Boolean(false)])),
            ("big", Value::BigNumber("12345678901234567890".into())),
            ("set", Value::Set(vec![Value::Integer(-7), Value::Verbatim(b"a\r\nb".to_vec())])),
        ]);
        let mut replies = Replies::default();
        replies.protocol = Protocol::Resp3;
        replies.value(&value);
        let bytes: Vec<u8> = replies.chunks().flatten().copied().collect();
        for len in 0..bytes.len() {
            assert_eq!(Value::decode(&bytes[..len]), Ok(None));
        }
        assert_eq!(Value::decode(&bytes), Ok(Some((value, bytes.len()))));
    }

    #[test]
    fn malformed_replies_are_refused() {
        for reply in
            ["\n", "\r\n", "+OK\n", "?\r\n", "$1\r\nab\r\n", "*-2\r\n", &"*1\r\n".repeat(65)]
        {
            assert_eq!(Value::decode(reply.as_bytes()), Err(InvalidReply), "{reply:?}");
        }
    }
}
