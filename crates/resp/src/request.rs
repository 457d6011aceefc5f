//! Parsed requests, whose arguments borrow from the bytes that were read.

use std::ops::{Index, Range};

use crate::integer::{put_bulk, put_line};

/// Appends a command as an array of bulk strings.
#[inline]
pub fn encode_command<W: AsRef<[u8]>>(out: &mut Vec<u8>, words: &[W]) {
    put_line(out, b'*', words.len() as i64);
    for word in words {
        put_bulk(out, word.as_ref());
    }
}

/// Where an argument lies in its request.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub start: u32,
    pub len: u32,
}

/// The words of one request; index 0 is the command's name.
#[derive(Clone, Copy, Debug)]
pub struct Args<'a> {
    encoded: &'a [u8],
    spans: &'a [Span],
}

impl<'a> Args<'a> {
    #[inline]
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<&'a [u8]> {
        self.spans.get(index).map(|span| self.word(span))
    }

    /// The words from `first` on.
    #[inline]
    pub fn from(self, first: usize) -> impl ExactSizeIterator<Item = &'a [u8]> + Clone {
        self.spans[first.min(self.len())..].iter().map(move |span| self.word(span))
    }

    /// The whole request as an array of bulk strings, even if it arrived inline.
    #[inline]
    pub fn encoded(&self) -> &'a [u8] {
        self.encoded
    }

    #[inline]
    fn word(&self, span: &Span) -> &'a [u8] {
        &self.encoded[span.start as usize..span.start as usize + span.len as usize]
    }
}

impl Index<usize> for Args<'_> {
    type Output = [u8];

    #[inline]
    fn index(&self, index: usize) -> &[u8] {
        self.word(&self.spans[index])
    }
}

/// A request that outlives its input, or that the server made itself. It must stay below 4 GB.
#[derive(Clone, Debug, Default)]
pub struct OwnedRequest {
    encoded: Vec<u8>,
    spans: Vec<Span>,
}

impl OwnedRequest {
    pub fn of<W: AsRef<[u8]>>(words: &[W]) -> Self {
        let mut request = Self::default();
        request.start(words.len());
        words.iter().for_each(|word| request.push(word.as_ref()));
        request
    }

    /// Begins afresh; push `word_count` words next.
    #[inline]
    pub fn start(&mut self, word_count: usize) {
        self.encoded.clear();
        self.spans.clear();
        put_line(&mut self.encoded, b'*', word_count as i64);
    }

    #[inline]
    pub fn push(&mut self, word: &[u8]) {
        put_bulk(&mut self.encoded, word);
        let end = u32::try_from(self.encoded.len() - 2).expect("a request is below 4 GB");
        self.spans.push(Span { start: end - word.len() as u32, len: word.len() as u32 });
    }

    #[inline]
    pub fn args(&self) -> Args<'_> {
        Args { encoded: &self.encoded, spans: &self.spans }
    }

    pub fn memory_bytes(&self) -> usize {
        size_of::<Self>() + self.encoded.capacity() + self.spans.capacity() * size_of::<Span>()
    }
}

impl From<Args<'_>> for OwnedRequest {
    fn from(args: Args<'_>) -> Self {
        Self { encoded: args.encoded.into(), spans: args.spans.into() }
    }
}

#[derive(Debug)]
pub(crate) struct Request {
    /// Its encoding: a range of the input, or of [`Batch::rewritten`] if it arrived inline.
    pub encoded: Range<usize>,
    pub inline: bool,
    pub spans: Range<usize>,
    pub input_end: usize,
}

/// The requests that one call to the parser found. Reuse it to avoid allocating.
#[derive(Debug, Default)]
pub struct Batch {
    pub(crate) requests: Vec<Request>,
    pub(crate) spans: Vec<Span>,
    /// Inline requests, unquoted and encoded as arrays.
    pub(crate) rewritten: Vec<u8>,
}

impl Batch {
    /// A request with more arguments than this does not keep its memory for the next batch.
    const KEPT_SPANS: usize = 4096;

    #[inline]
    pub fn len(&self) -> usize {
        self.requests.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    /// The words of request `index`, given the input that was parsed. A blank request has none.
    #[inline(always)]
    pub fn args<'a>(&'a self, index: usize, input: &'a [u8]) -> Args<'a> {
        let request = &self.requests[index];
        let source = if request.inline { &self.rewritten } else { input };
        Args {
            encoded: &source[request.encoded.clone()],
            spans: &self.spans[request.spans.clone()],
        }
    }

    /// How many bytes of the input the first `count` requests took.
    #[inline]
    pub fn input_len(&self, count: usize) -> usize {
        self.requests[..count].last().map_or(0, |request| request.input_end)
    }

    pub(crate) fn clear(&mut self) {
        self.requests.clear();
        self.rewritten.clear();
        self.spans.clear();
        self.spans.shrink_to(Self::KEPT_SPANS);
    }
}
