//! Finds whole requests in the bytes received so far.

use std::ops::Range;

use crate::inline::split_words;
use crate::request::{Args, Batch, Request, Span};
use crate::{encode_command, parse_integer};

/// The longest inline command.
const MAX_INLINE_BYTES: usize = 64 * 1024;
/// The longest `*count` or `$length` line: room for any 64-bit integer.
const MAX_HEADER_BYTES: usize = 32;
/// Argument positions are kept in 32 bits.
const MAX_REQUEST_BYTES: usize = u32::MAX as usize;

/// The largest request that the parser accepts.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub bulk_bytes: usize,
    pub arguments: usize,
}

impl Limits {
    /// For commands that a server has made or accepted, which may exceed what a client can send.
    pub const NONE: Self = Self { bulk_bytes: usize::MAX, arguments: usize::MAX };
}

impl Default for Limits {
    fn default() -> Self {
        Self { bulk_bytes: 512 << 20, arguments: 16 << 20 }
    }
}

/// Why the rest of a connection's input cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProtocolError {
    #[error("invalid multibulk length")]
    ArgumentCount,
    #[error("invalid bulk length")]
    BulkLength,
    #[error("expected '$', got '{}'", .0.escape_ascii())]
    ExpectedBulk(u8),
    #[error("invalid CRLF in request")]
    LineEnd,
    #[error("too big inline request")]
    InlineTooLong,
    #[error("unbalanced quotes in request")]
    UnbalancedQuotes,
    #[error("this port does not speak HTTP")]
    Http,
}

/// How far a request has been checked.
#[derive(Clone, Copy, Debug, Default)]
struct Progress {
    bytes: usize,
    arguments_left: usize,
}

enum Scan {
    Whole { bytes: usize },
    Partial(Progress),
}

/// One connection's parser. It holds no input: only how far it has checked an unfinished request,
/// so that one arriving in many pieces is still read in linear time.
#[derive(Debug, Default)]
pub struct RequestParser {
    unfinished: Progress,
}

impl RequestParser {
    /// Fills `batch` with up to `most` whole requests from the front of `input`.
    ///
    /// The caller drops the requests that it has dealt with from its input, and calls again. A
    /// malformed request is reported once it is at the front, so those before it get their replies.
    pub fn parse(
        &mut self,
        input: &[u8],
        limits: &Limits,
        most: usize,
        batch: &mut Batch,
    ) -> Result<(), ProtocolError> {
        batch.clear();
        if self.unfinished.bytes > 0 && !self.resume(input, limits)? {
            return Ok(());
        }
        let mut at = 0;
        while at < input.len() && batch.len() < most {
            match push_request(input, at, limits, batch) {
                Ok(Scan::Whole { bytes }) => at += bytes,
                _ if at > 0 => break,
                Ok(Scan::Partial(progress)) => {
                    self.unfinished = progress;
                    break;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Where the argument that is arriving will lie in `input`, which begins as at the last call.
    pub fn awaited_argument(&self, input: &[u8]) -> Option<Range<usize>> {
        let Progress { bytes, arguments_left: 1.. } = self.unfinished else { return None };
        let (length, header_bytes) =
            read_header(input.get(bytes..)?, ProtocolError::BulkLength).ok()??;
        let start = bytes + header_bytes;
        Some(start..start + usize::try_from(length).ok()?.min(MAX_REQUEST_BYTES))
    }

    /// Whether the unfinished request is now worth parsing from its start.
    #[cold]
    fn resume(&mut self, input: &[u8], limits: &Limits) -> Result<bool, ProtocolError> {
        let scan = match input[0] {
            b'*' => scan_arguments(input, self.unfinished, limits, |_| {})?,
            _ => scan_line(input, self.unfinished.bytes)?,
        };
        self.unfinished = match scan {
            Scan::Whole { .. } => Progress::default(),
            Scan::Partial(progress) => progress,
        };
        Ok(matches!(scan, Scan::Whole { .. }))
    }
}

/// Visits the requests at the front of `input`, under no limits, each with its place there. Returns
/// what is left, which is cut short or malformed unless it is empty.
pub fn for_each_request<E>(
    input: &[u8],
    mut visit: impl FnMut(Args<'_>, Range<usize>) -> Result<(), E>,
) -> Result<&[u8], E> {
    const PARSED_AT_ONCE: usize = 256;
    let (mut batch, mut start) = (Batch::default(), 0);
    loop {
        let rest = &input[start..];
        let parsed =
            RequestParser::default().parse(rest, &Limits::NONE, PARSED_AT_ONCE, &mut batch);
        if parsed.is_err() || batch.is_empty() {
            return Ok(rest);
        }
        for index in 0..batch.len() {
            let place = start + batch.input_len(index)..start + batch.input_len(index + 1);
            visit(batch.args(index, rest), place)?;
        }
        start += batch.input_len(batch.len());
    }
}

#[inline]
fn push_request(
    input: &[u8],
    at: usize,
    limits: &Limits,
    batch: &mut Batch,
) -> Result<Scan, ProtocolError> {
    if input[at] != b'*' {
        return push_inline(input, at, limits, batch);
    }
    let first_span = batch.spans.len();
    let scan = scan_array(&input[at..], limits, &mut batch.spans)?;
    if let Scan::Whole { bytes } = scan {
        let spans = first_span..batch.spans.len();
        let input_end = at + bytes;
        batch.requests.push(Request { encoded: at..input_end, inline: false, spans, input_end });
    }
    Ok(scan)
}

#[cold]
fn push_inline(
    input: &[u8],
    at: usize,
    limits: &Limits,
    batch: &mut Batch,
) -> Result<Scan, ProtocolError> {
    let scan = scan_line(&input[at..], 0)?;
    if let Scan::Whole { bytes } = scan {
        let (start, first_span) = (batch.rewritten.len(), batch.spans.len());
        if is_http(&input[at..at + bytes]) {
            return Err(ProtocolError::Http);
        }
        let words = split_words(&input[at..at + bytes])?;
        encode_command(&mut batch.rewritten, &words);
        scan_array(&batch.rewritten[start..], limits, &mut batch.spans)?;
        batch.requests.push(Request {
            encoded: start..batch.rewritten.len(),
            inline: true,
            spans: first_span..batch.spans.len(),
            input_end: at + bytes,
        });
    }
    Ok(scan)
}

/// Any web page can make a browser post to a local port, and the body's lines would run as commands.
/// The first line is known by its shape, since a method can be a command too, as `GET` is.
fn is_http(line: &[u8]) -> bool {
    let words = || line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let is_version =
        |word: &[u8]| matches!(word.strip_prefix(b"HTTP/"), Some([b'0'..=b'9', b'.', b'0'..=b'9']));
    let is_telltale =
        |word: &[u8]| word.eq_ignore_ascii_case(b"POST") || word.eq_ignore_ascii_case(b"Host:");
    words().next().is_some_and(is_telltale)
        || words().count() == 3 && words().next_back().is_some_and(is_version)
}

fn scan_line(request: &[u8], checked: usize) -> Result<Scan, ProtocolError> {
    let allowed = &request[..request.len().min(MAX_INLINE_BYTES)];
    match memchr::memchr(b'\n', &allowed[checked..]) {
        Some(end) => Ok(Scan::Whole { bytes: checked + end + 1 }),
        None if allowed.len() == MAX_INLINE_BYTES => Err(ProtocolError::InlineTooLong),
        None => Ok(Scan::Partial(Progress { bytes: allowed.len(), arguments_left: 0 })),
    }
}

#[inline(always)]
fn scan_array(
    request: &[u8],
    limits: &Limits,
    spans: &mut Vec<Span>,
) -> Result<Scan, ProtocolError> {
    let Some((count, bytes)) = read_header(request, ProtocolError::ArgumentCount)? else {
        return Ok(Scan::Partial(Progress::default()));
    };
    // Redis reads a negative count as a blank request.
    let arguments_left = usize::try_from(count).unwrap_or(0);
    if arguments_left > limits.arguments {
        return Err(ProtocolError::ArgumentCount);
    }
    scan_arguments(request, Progress { bytes, arguments_left }, limits, |span| spans.push(span))
}

#[inline(always)]
fn scan_arguments(
    request: &[u8],
    mut progress: Progress,
    limits: &Limits,
    mut found: impl FnMut(Span),
) -> Result<Scan, ProtocolError> {
    while progress.arguments_left > 0 {
        let rest = &request[progress.bytes..];
        let header = match rest.first() {
            Some(b'$') => read_header(rest, ProtocolError::BulkLength)?,
            Some(&other) => return Err(ProtocolError::ExpectedBulk(other)),
            None => None,
        };
        let Some((length, header_bytes)) = header else { return Ok(Scan::Partial(progress)) };
        let start = progress.bytes + header_bytes;
        let len = usize::try_from(length)
            .ok()
            .filter(|&len| len <= limits.bulk_bytes && start + len < MAX_REQUEST_BYTES)
            .ok_or(ProtocolError::BulkLength)?;
        match request.get(start + len..start + len + 2) {
            Some(b"\r\n") => found(Span { start: start as u32, len: len as u32 }),
            Some(_) => return Err(ProtocolError::LineEnd),
            None => return Ok(Scan::Partial(progress)),
        }
        progress = Progress { bytes: start + len + 2, arguments_left: progress.arguments_left - 1 };
    }
    Ok(Scan::Whole { bytes: progress.bytes })
}

/// The number in a line such as `$12\r\n` and the line's length, if it has all arrived.
#[inline(always)]
fn read_header(line: &[u8], invalid: ProtocolError) -> Result<Option<(i64, usize)>, ProtocolError> {
    let digit = |byte: u8| byte.wrapping_sub(b'0');
    if let Some(&[_, a, b, c, d]) = line.first_chunk() {
        if digit(a) < 10 && [b, c] == *b"\r\n" {
            return Ok(Some((digit(a).into(), 4)));
        }
        if (1..10).contains(&digit(a)) && digit(b) < 10 && [c, d] == *b"\r\n" {
            return Ok(Some(((digit(a) * 10 + digit(b)).into(), 5)));
        }
    }
    read_long_header(line, invalid)
}

fn read_long_header(
    line: &[u8],
    invalid: ProtocolError,
) -> Result<Option<(i64, usize)>, ProtocolError> {
    let allowed = &line[..line.len().min(MAX_HEADER_BYTES)];
    match allowed.iter().position(|&byte| byte == b'\n') {
        Some(end) => {
            let number = allowed.get(1..end).and_then(|it| parse_integer(it.strip_suffix(b"\r")?));
            Ok(Some((number.ok_or(invalid)?, end + 1)))
        }
        None if allowed.len() == MAX_HEADER_BYTES => Err(invalid),
        None => Ok(None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Words = Vec<Vec<u8>>;

    /// Feeds `stream` in pieces, taking a random share of each batch as a server may.
    fn read_all(stream: &[u8], rng: &mut fastrand::Rng) -> (Vec<Words>, Option<ProtocolError>) {
        let (mut parser, mut batch) = (RequestParser::default(), Batch::default());
        let (mut start, mut end, mut requests) = (0, 0, Vec::new());
        loop {
            let input = &stream[start..end];
            let awaited = parser.awaited_argument(input);
            assert!(awaited.is_none_or(|place| input[..place.start].ends_with(b"\r\n")));
            if let Err(error) = parser.parse(input, &Limits::default(), 4, &mut batch) {
                return (requests, Some(error));
            }
            if batch.is_empty() {
                if end == stream.len() {
                    return (requests, None);
                }
                end = stream.len().min(end + rng.usize(1..40));
                continue;
            }
            let taken = rng.usize(1..=batch.len());
            requests
                .extend((0..taken).map(|i| batch.args(i, input).from(0).map(Vec::from).collect()));
            start += batch.input_len(taken);
        }
    }

    fn random_stream(rng: &mut fastrand::Rng) -> (Vec<u8>, Vec<Words>) {
        let (mut stream, mut requests) = (Vec::new(), Vec::new());
        for _ in 0..rng.usize(1..12) {
            let inline = rng.bool();
            let word = |rng: &mut fastrand::Rng| match inline {
                true => (0..rng.usize(1..9)).map(|_| rng.alphanumeric() as u8).collect(),
                false => (0..rng.usize(..130)).map(|_| rng.u8(..)).collect(),
            };
            let words: Words = (0..rng.usize(..12)).map(|_| word(rng)).collect();
            if inline {
                stream.extend(words.join(&b' '));
                stream.extend(if rng.bool() { &b"\r\n"[..] } else { b"\n" });
            } else {
                encode_command(&mut stream, &words);
            }
            requests.push(words);
        }
        (stream, requests)
    }

    #[test]
    fn requests_survive_any_split() {
        for seed in 0..500 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let (stream, requests) = random_stream(rng);
            assert_eq!(read_all(&stream, rng), (requests, None), "seed {seed}");
        }
    }

    #[test]
    fn damaged_input_reads_the_same_however_it_is_split() {
        for seed in 0..2000 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let (mut stream, _) = random_stream(rng);
            for _ in 0..3 {
                let at = rng.usize(..stream.len());
                stream[at] = *rng.choice(b"*$-09\r\n\"x").unwrap();
            }
            assert_eq!(read_all(&stream, rng), read_all(&stream, rng), "seed {seed}");
        }
    }

    #[test]
    fn malformed_requests_fail_after_the_good_ones() {
        let endless_header = format!("*1\r\n${}", "1".repeat(40));
        let endless_line = "x".repeat(MAX_INLINE_BYTES);
        for (bad, error) in [
            ("*x\r\n", ProtocolError::ArgumentCount),
            ("*16777217\r\n", ProtocolError::ArgumentCount),
            ("*1\r\n+PING\r\n", ProtocolError::ExpectedBulk(b'+')),
            ("*1\r\n$-1\r\n", ProtocolError::BulkLength),
            ("*1\r\n$04\r\nPING\r\n", ProtocolError::BulkLength),
            ("*1\r\n$536870913\r\n", ProtocolError::BulkLength),
            ("*1\r\n$3\r\nPING\r\n", ProtocolError::LineEnd),
            ("POST / HTTP/1.1\r\n", ProtocolError::Http),
            ("DEL /key HTTP/1.0\r\n\r\nFLUSHALL\r\n", ProtocolError::Http),
            ("GET /it's HTTP/1.1\n", ProtocolError::Http),
            ("PRI * HTTP/2.0\r\n", ProtocolError::Http),
            ("host: localhost\r\n", ProtocolError::Http),
            (&endless_header, ProtocolError::BulkLength),
            (&endless_line, ProtocolError::InlineTooLong),
        ] {
            let outcome =
                read_all(format!("PING\r\n{bad}").as_bytes(), &mut fastrand::Rng::with_seed(1));
            assert_eq!(outcome, (vec![vec![b"PING".to_vec()]], Some(error)), "{bad:.40}");
        }
    }

    #[test]
    fn an_argument_is_awaited_once_its_header_has_come() {
        let (mut parser, start) = (RequestParser::default(), "*2\r\n$3\r\nGET\r\n");
        parser.parse(start.as_bytes(), &Limits::default(), 1, &mut Batch::default()).unwrap();
        let awaited = |more| parser.awaited_argument(format!("{start}{more}").as_bytes());
        assert_eq!(awaited("$100\r\nab"), Some(19..119));
        assert_eq!(["", "$100", "\n", "$-1\r\n"].map(awaited), [const { None }; 4]);
    }

    #[test]
    fn a_walk_visits_each_whole_request_and_leaves_the_rest() {
        for tail in ["", "*1\r\n$4\r\nPI", "*x\r\n"] {
            let (mut stream, mut seen) = (Vec::new(), 0..);
            (0..600).for_each(|number| encode_command(&mut stream, &[number.to_string()]));
            stream.extend(tail.bytes());
            let rest = for_each_request(&stream, |args, place| {
                let is_next = parse_integer(&args[0]) == seen.next();
                (is_next && args.encoded() == &stream[place]).then_some(()).ok_or(())
            });
            assert_eq!((rest, seen.start), (Ok(tail.as_bytes()), 600));
        }
    }

    #[test]
    fn claimed_sizes_allocate_nothing() {
        let mut batch = Batch::default();
        let input = b"*16777216\r\n$536870912\r\nabc";
        RequestParser::default().parse(input, &Limits::default(), 4, &mut batch).unwrap();
        assert_eq!((batch.len(), batch.spans.capacity()), (0, 0));
    }
}
