//! A connection's encoded replies, from the handler that writes them to the socket that takes them.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;

use bytes::{Buf, Bytes};

use crate::integer::{put_bulk, put_line};
use crate::{Value, format_double};

/// The open buffer is sealed at this size, so that a long queue is freed as it is sent.
const CHUNK_BYTES: usize = 128 * 1024;
/// After a chunk of no more than this size, another is likely.
const NEXT_CHUNK_ROOM: usize = CHUNK_BYTES + CHUNK_BYTES / 2;
/// Less than this is cheaper to copy than to share.
const MIN_SHARED_BYTES: usize = 16 * 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Resp2,
    Resp3,
}

/// A queue of reply bytes. Each method writes the form that the connection's protocol expects.
#[derive(Debug)]
pub struct Replies {
    pub protocol: Protocol,
    /// Past this many queued bytes the queue has [`Self::overflowed`].
    pub limit_bytes: usize,
    overflowed: bool,
    sealed: VecDeque<Bytes>,
    sealed_bytes: usize,
    open: Vec<u8>,
    /// How much of `open` has been sent; nonzero only while nothing is sealed.
    open_sent: usize,
}

impl Default for Replies {
    fn default() -> Self {
        Self {
            protocol: Protocol::default(),
            limit_bytes: usize::MAX,
            overflowed: false,
            sealed: VecDeque::new(),
            sealed_bytes: 0,
            open: Vec::new(),
            open_sent: 0,
        }
    }
}

impl Replies {
    #[inline]
    pub fn ok(&mut self) {
        self.open.extend_from_slice(b"+OK\r\n");
    }

    pub fn simple(&mut self, text: &str) {
        self.line(b'+', text.as_bytes());
    }

    /// `message` starts with its code, as in `ERR syntax error`.
    pub fn error(&mut self, message: &[u8]) {
        self.line(b'-', message);
    }

    #[inline]
    pub fn integer(&mut self, number: i64) {
        put_line(&mut self.open, b':', number);
    }

    #[inline(always)]
    pub fn bulk(&mut self, bytes: &[u8]) {
        put_bulk(&mut self.open, bytes);
        if self.open.len() >= CHUNK_BYTES {
            self.seal();
            self.drop_if_overflowed();
        }
    }

    /// A bulk string that is sent from where it lies, without a copy.
    pub fn shared_bulk(&mut self, bytes: Bytes) {
        put_line(&mut self.open, b'$', bytes.len() as i64);
        self.seal();
        self.push_sealed(bytes);
        self.drop_if_overflowed();
        self.open.extend_from_slice(b"\r\n");
    }

    /// A bulk string in RESP2.
    #[inline]
    pub fn double(&mut self, number: f64) {
        self.number_text(b',', &format_double(number));
    }

    /// A double that is printed already, such as `1.5`.
    pub fn double_text(&mut self, text: &[u8]) {
        self.number_text(b',', text);
    }

    pub fn big_number(&mut self, digits: &[u8]) {
        self.number_text(b'(', digits);
    }

    #[inline]
    fn number_text(&mut self, kind: u8, text: &[u8]) {
        match self.protocol {
            Protocol::Resp2 => self.bulk(text),
            Protocol::Resp3 => self.line(kind, text),
        }
    }

    pub fn boolean(&mut self, truth: bool) {
        match self.protocol {
            Protocol::Resp2 => self.integer(truth.into()),
            Protocol::Resp3 => self.line(b'#', if truth { b"t" } else { b"f" }),
        }
    }

    /// Text for people to read, such as the reply to `INFO`.
    pub fn verbatim(&mut self, text: &[u8]) {
        if self.protocol == Protocol::Resp2 {
            return self.bulk(text);
        }
        put_line(&mut self.open, b'=', text.len() as i64 + 4);
        self.open.extend([&b"txt:"[..], text, b"\r\n"].into_iter().flatten());
    }

    /// A missing string.
    #[inline]
    pub fn null(&mut self) {
        self.open.extend_from_slice(self.by_protocol(b"$-1\r\n", b"_\r\n"));
    }

    /// A missing array.
    pub fn null_array(&mut self) {
        self.open.extend_from_slice(self.by_protocol(b"*-1\r\n", b"_\r\n"));
    }

    /// Starts an array; write its `len` elements next.
    #[inline]
    pub fn array(&mut self, len: usize) {
        put_line(&mut self.open, b'*', len as i64);
    }

    /// Starts a set; write its `len` members next.
    pub fn set(&mut self, len: usize) {
        let kind = self.by_protocol(b'*', b'~');
        put_line(&mut self.open, kind, len as i64);
    }

    /// Starts a map; write its keys and values next, in turn.
    pub fn map(&mut self, pairs: usize) {
        let (kind, len) = self.by_protocol((b'*', pairs * 2), (b'%', pairs));
        put_line(&mut self.open, kind, len as i64);
    }

    /// Starts a message that answers no request; write its `len` elements next.
    pub fn push(&mut self, len: usize) {
        let kind = self.by_protocol(b'*', b'>');
        put_line(&mut self.open, kind, len as i64);
    }

    /// An empty queue with this one's protocol and limit, for elements whose count is not known yet.
    pub fn aside(&self) -> Self {
        Self { protocol: self.protocol, limit_bytes: self.limit_bytes, ..Self::default() }
    }

    /// Moves the replies of `other` here.
    pub fn append(&mut self, other: &mut Self) {
        self.overflowed |= mem::take(&mut other.overflowed);
        if !other.sealed.is_empty() {
            self.seal();
            self.sealed_bytes += mem::take(&mut other.sealed_bytes);
            self.sealed.append(&mut other.sealed);
        }
        self.encoded(&other.open[mem::take(&mut other.open_sent)..]);
        other.open.clear();
    }

    /// Adds replies that are already encoded.
    pub fn encoded(&mut self, bytes: &[u8]) {
        self.open.extend_from_slice(bytes);
    }

    /// Adds the part of `bytes` in `range`, which is encoded already. A large one is not copied.
    #[inline]
    pub fn encoded_part(&mut self, bytes: &Bytes, range: Range<usize>) {
        if range.len() >= MIN_SHARED_BYTES {
            self.seal();
            self.push_sealed(bytes.slice(range));
        } else {
            self.encoded(&bytes[range]);
            if self.open.len() < CHUNK_BYTES {
                return;
            }
            self.seal();
        }
        self.drop_if_overflowed();
    }

    /// Records that something which belongs in this queue was lost.
    pub fn overflow(&mut self) {
        self.overflowed = true;
    }

    /// Writes a reply that was built as a tree.
    pub fn value(&mut self, value: &Value) {
        match value {
            Value::Simple(text) => self.simple(text),
            Value::Error(message) => self.error(message.as_bytes()),
            Value::Integer(number) => self.integer(*number),
            Value::Bulk(bytes) => self.bulk(bytes),
            Value::Verbatim(text) => self.verbatim(text),
            Value::Double(text) => self.double_text(text.as_bytes()),
            Value::BigNumber(digits) => self.big_number(digits.as_bytes()),
            Value::Boolean(truth) => self.boolean(*truth),
            Value::Null => self.null(),
            Value::Push(items) => {
                self.push(items.len());
                items.iter().for_each(|item| self.value(item));
            }
            Value::Array(items) => {
                self.array(items.len());
                items.iter().for_each(|item| self.value(item));
            }
            Value::Set(members) => {
                self.set(members.len());
                members.iter().for_each(|member| self.value(member));
            }
            Value::Map(pairs) => {
                self.map(pairs.len());
                pairs
                    .iter()
                    .flat_map(|(key, value)| [key, value])
                    .for_each(|part| self.value(part));
            }
        }
    }

    #[inline]
    fn by_protocol<T>(&self, resp2: T, resp3: T) -> T {
        if self.protocol == Protocol::Resp2 { resp2 } else { resp3 }
    }

    /// A line end inside `text` would let a client's own words pass for another reply.
    fn line(&mut self, kind: u8, text: &[u8]) {
        self.open.push(kind);
        self.open.extend(text.iter().map(|&b| if b == b'\r' || b == b'\n' { b' ' } else { b }));
        self.open.extend_from_slice(b"\r\n");
    }

    #[cold]
    fn seal(&mut self) {
        let unsent = mem::take(&mut self.open_sent)..;
        let chunk = if self.open.len() >= CHUNK_BYTES {
            let room = if self.open.len() > NEXT_CHUNK_ROOM { 0 } else { NEXT_CHUNK_ROOM };
            let full = mem::replace(&mut self.open, Vec::with_capacity(room));
            Bytes::from(full.into_boxed_slice()).slice(unsent)
        } else {
            // The copy has no slack, and leaves the open buffer warm for the next replies.
            Bytes::copy_from_slice(&self.open[unsent])
        };
        self.open.clear();
        self.push_sealed(chunk);
    }

    fn push_sealed(&mut self, chunk: Bytes) {
        self.sealed_bytes += chunk.len();
        self.sealed.extend(Some(chunk).filter(|chunk| !chunk.is_empty()));
    }

    /// Keeps one long reply from growing far past the limit before anyone asks about it.
    #[cold]
    fn drop_if_overflowed(&mut self) {
        self.overflowed = self.overflowed();
        if self.overflowed {
            (self.sealed, self.sealed_bytes) = (VecDeque::new(), 0);
        }
    }
}

/// The sending side.
impl Replies {
    /// The number of bytes not yet sent.
    #[inline]
    pub fn len(&self) -> usize {
        self.sealed_bytes + self.open.len() - self.open_sent
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether the limit was passed. Replies may have been dropped, so what is left must not be sent.
    #[inline]
    pub fn overflowed(&self) -> bool {
        self.overflowed || self.len() > self.limit_bytes
    }

    /// The unsent bytes, in order.
    #[inline]
    pub fn chunks(&self) -> impl Iterator<Item = &[u8]> {
        self.sealed.iter().map(|chunk| &chunk[..]).chain([&self.open[self.open_sent..]])
    }

    /// Drops the first `sent` bytes.
    #[inline]
    pub fn advance(&mut self, mut sent: usize) {
        while let Some(chunk) = self.sealed.front_mut() {
            let taken = sent.min(chunk.len());
            chunk.advance(taken);
            self.sealed_bytes -= taken;
            sent -= taken;
            if !chunk.is_empty() {
                return;
            }
            self.sealed.pop_front();
        }
        self.open_sent += sent;
        if self.open_sent == self.open.len() {
            self.open.clear();
            self.open_sent = 0;
        } else if self.open.len() >= CHUNK_BYTES {
            // A queue that never quite empties would otherwise keep all that it ever sent.
            self.seal();
        }
    }

    /// The open buffer while it holds nothing, so that idle connections can share their buffers.
    #[inline]
    pub fn spare_buffer(&mut self) -> Option<&mut Vec<u8>> {
        self.open.is_empty().then_some(&mut self.open)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encoded(protocol: Protocol, value: &Value) -> String {
        let mut replies = Replies { protocol, ..Replies::default() };
        replies.value(value);
        String::from_utf8(replies.chunks().flatten().copied().collect()).unwrap()
    }

    #[test]
    fn each_protocol_gets_its_own_forms() {
        let set = Value::Set(vec![Value::Null, Value::Verbatim(b"hi".to_vec())]);
        let map = Value::Map(vec![(Value::Integer(-3), set)]);
        assert_eq!(encoded(Protocol::Resp2, &map), "*2\r\n:-3\r\n*2\r\n$-1\r\n$2\r\nhi\r\n");
        assert_eq!(encoded(Protocol::Resp3, &map), "%1\r\n:-3\r\n~2\r\n_\r\n=6\r\ntxt:hi\r\n");
    }

    #[test]
    fn an_error_stays_on_one_line() {
        let error = Value::Error("ERR no 'a\r\n+OK'".into());
        assert_eq!(encoded(Protocol::Resp2, &error), "-ERR no 'a  +OK'\r\n");
    }

    #[test]
    fn bytes_leave_in_order_however_they_are_taken() {
        for seed in 0..30 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut replies, mut model) = (Replies::default(), Vec::new());
            for _ in 0..60 {
                let value = vec![rng.u8(..); *rng.choice(&[0, 9, 5000, 70_000]).unwrap()];
                put_bulk(&mut model, &value);
                if rng.u8(..4) == 0 {
                    replies.shared_bulk(value.into())
                } else {
                    replies.bulk(&value)
                }
                let sent = rng.usize(..=model.len());
                replies.advance(sent);
                model.drain(..sent);
                assert_eq!(replies.len(), model.len(), "seed {seed}");
                assert!(replies.chunks().collect::<Vec<_>>().concat() == model, "seed {seed}");
            }
        }
    }

    #[test]
    fn one_reply_cannot_outgrow_the_limit() {
        let mut replies = Replies { limit_bytes: 1 << 20, ..Replies::default() };
        for _ in 0..1000 {
            replies.bulk(&[0; 10_000]);
            assert!(replies.len() <= (1 << 20) + CHUNK_BYTES);
        }
        assert!(replies.overflowed());
    }

    #[test]
    fn small_replies_count_towards_the_limit() {
        let mut replies = Replies { limit_bytes: 10, ..Replies::default() };
        (0..2).for_each(|_| replies.ok());
        assert!(!replies.overflowed());
        replies.ok();
        assert!(replies.overflowed());
    }

    #[test]
    fn sending_drops_nothing_even_after_the_limit_is_lowered() {
        let mut replies = Replies::default();
        (0..CHUNK_BYTES).for_each(|_| replies.ok());
        replies.limit_bytes = 10;
        replies.advance(5);
        assert!(
            replies.chunks().collect::<Vec<_>>().concat() == b"+OK\r\n".repeat(CHUNK_BYTES - 1)
        );
    }

    #[test]
    fn a_large_reply_leaves_no_large_buffer_behind() {
        let mut replies = Replies::default();
        replies.bulk(&vec![0; 2 * NEXT_CHUNK_ROOM]);
        assert_eq!(replies.spare_buffer().unwrap().capacity(), 0);
    }
}
