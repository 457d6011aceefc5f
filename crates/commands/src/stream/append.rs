//! Adding entries at one end of a stream, and trimming the other.

use mortise_resp::Args;
use mortise_store::Editor;
use mortise_store::values::stream::{Id, Keep, Stream};

use super::ids;
use crate::Error;
use crate::args::{integer, keyword, pairs};
use crate::call::SlotCall;
use crate::error::Outcome;
use crate::outbox::Class;

/// The most that Redis stores in one entry.
const MAX_ENTRY_BYTES: usize = 1 << 30;

pub fn xadd(call: &mut SlotCall, args: Args) -> Outcome {
    let node_entries = call.limits.stream_node_entries();
    let options = Options::parse(args, true, node_entries)?;
    let (key, first_field) = (&args[1], options.id_at + 1);
    let words = args.from(first_field);
    if words.len() == 0 || words.len() % 2 == 1 {
        return Err(Error::arity("xadd"));
    }
    if matches!(options.id, NewId::Exactly(Id::ZERO)) {
        return Err(Error::fixed("ERR The ID specified in XADD must be greater than 0-0"));
    }
    if !options.creates && call.db.peek(key).is_none() {
        call.out.null();
        return Ok(());
    }
    let now_ms = call.db.now().unix_ms;
    let (id, trimmed) = call.db.edit_or_create::<Stream, _>(key, |editor| {
        let id = options.id.after(editor.stream().entries.last_id, now_ms)?;
        if words.clone().map(<[u8]>::len).sum::<usize>() > MAX_ENTRY_BYTES {
            return Err(Error::fixed("ERR Elements are too large to be stored"));
        }
        let node_entries = if node_entries == 0 { usize::MAX } else { node_entries };
        editor.stream_mut().entries.append(id, pairs(args, first_field), node_entries);
        Ok((id, options.trim.and_then(|trim| trim.apply(editor))))
    })??;
    let id = ids::text(id);
    call.out.bulk(&id);
    call.notify(Class::STREAM, "xadd", key);
    if trimmed.is_some() {
        call.notify(Class::STREAM, "xtrim", key);
    }
    if call.is_logged() {
        let (mut digits, mut effect) = (itoa::Buffer::new(), Vec::with_capacity(6 + words.len()));
        effect.extend([b"XADD", key]);
        effect.extend(trimmed.map(|trimmed| trimmed.exactly(&mut digits)).into_iter().flatten());
        effect.push(&id);
        words.for_each(|word| effect.push(word));
        call.log(&effect);
    }
    Ok(())
}

pub fn xtrim(call: &mut SlotCall, args: Args) -> Outcome {
    let (key, options) =
        (&args[1], Options::parse(args, false, call.limits.stream_node_entries())?);
    let trimmed = call.db.edit::<Stream, _>(key, |editor| options.trim?.apply(editor))?.flatten();
    call.out.integer(trimmed.map_or(0, |trimmed| trimmed.removed as i64));
    if let Some(trimmed) = trimmed {
        call.notify(Class::STREAM, "xtrim", key);
        let mut digits = itoa::Buffer::new();
        call.log(&[&[b"XTRIM", key][..], &trimmed.exactly(&mut digits)].concat());
    }
    Ok(())
}

#[derive(Clone, Copy)]
enum NewId {
    Now,
    At { ms: u64 },
    Exactly(Id),
}

impl NewId {
    #[inline]
    fn after(self, last: Id, now_ms: u64) -> Result<Id, Error> {
        const EXHAUSTED: &str =
            "ERR The stream has exhausted the last possible ID, unable to add more items";
        const TOO_LOW: &str =
            "ERR The ID specified in XADD is equal or smaller than the target stream top item";
        let next = last.next().ok_or(Error::fixed(EXHAUSTED))?;
        let id = match self {
            Self::Now => next.max(Id::new(now_ms, 0)),
            Self::At { ms } if ms == next.ms => next,
            Self::At { ms } => Id::new(ms, 0),
            Self::Exactly(id) => id,
        };
        if id > last { Ok(id) } else { Err(Error::fixed(TOO_LOW)) }
    }
}

#[derive(Clone, Copy)]
struct Trim {
    keep: Keep,
    /// An approximate trim takes whole nodes, and at most this many entries.
    approximate_limit: Option<usize>,
}

#[derive(Clone, Copy)]
struct Trimmed {
    removed: usize,
    left: usize,
}

impl Trim {
    #[inline]
    fn apply(self, editor: &mut Editor<Stream>) -> Option<Trimmed> {
        let entries = &editor.stream().entries;
        let removed = match self.approximate_limit {
            Some(limit) => entries.excess_in_nodes(self.keep, limit),
            None => entries.excess(self.keep),
        };
        let left = entries.len() - removed;
        (removed > 0).then(|| {
            editor.stream_mut().entries.remove_oldest(removed);
            Trimmed { removed, left }
        })
    }
}

impl Trimmed {
    /// The option that does the same on a node whose entries are split differently.
    fn exactly(self, digits: &mut itoa::Buffer) -> [&[u8]; 3] {
        [b"MAXLEN", b"=", digits.format(self.left).as_bytes()]
    }
}

struct Options {
    trim: Option<Trim>,
    creates: bool,
    id: NewId,
    id_at: usize,
}

impl Options {
    #[inline]
    fn parse(args: Args, is_add: bool, node_entries: usize) -> Result<Self, Error> {
        let refuse = |message| Err(Error::fixed(message));
        let (mut keep, mut is_approximate, mut limit) = (None, false, None);
        let (mut creates, mut id, mut at) = (true, NewId::Now, 2);
        while let Some(word) = args.get(at).filter(|word| !(is_add && *word == b"*")) {
            let following = args.len() - at - 1;
            match &*keyword(word) {
                b"MAXLEN" | b"MINID" if following > 0 && keep.is_some() => {
                    return refuse(
                        "ERR syntax error, MAXLEN and MINID options at the same time are not compatible",
                    );
                }
                strategy @ (b"MAXLEN" | b"MINID") if following > 0 => {
                    let exactness = if following > 1 { &args[at + 1] } else { b"" };
                    is_approximate = exactness == b"~";
                    at += if is_approximate || exactness == b"=" { 2 } else { 1 };
                    keep = Some(match strategy {
                        b"MINID" => Keep::From(ids::parse(&args[at])?),
                        _ => {
                            Keep::Newest(count(&args[at], "ERR The MAXLEN argument must be >= 0.")?)
                        }
                    });
                }
                b"LIMIT" if following > 0 => {
                    at += 1;
                    limit = Some(count(&args[at], "ERR The LIMIT argument must be >= 0.")?);
                }
                _ if !is_add => return Err(Error::SYNTAX),
                b"NOMKSTREAM" => creates = false,
                _ => {
                    id = match ids::time_only(word) {
                        Some(ms) => NewId::At { ms },
                        None => NewId::Exactly(ids::parse(word)?),
                    };
                    break;
                }
            }
            at += 1;
        }
        let limit = match (keep, limit) {
            (None, Some(1..)) => {
                return refuse(
                    "ERR syntax error, LIMIT cannot be used without specifying a trimming strategy",
                );
            }
            (None, _) if !is_add => {
                return refuse("ERR syntax error, XTRIM must be called with a trimming strategy");
            }
            (_, Some(_)) if !is_approximate => {
                return refuse(
                    "ERR syntax error, LIMIT cannot be used without the special ~ option",
                );
            }
            (_, Some(0)) => usize::MAX,
            (_, Some(limit)) => limit,
            (_, None) if node_entries == 0 => 10_000,
            (_, None) => node_entries.saturating_mul(100).min(1_000_000),
        };
        let trim =
            keep.map(|keep| Trim { keep, approximate_limit: is_approximate.then_some(limit) });
        Ok(Self { trim, creates, id, id_at: at })
    }
}

fn count(word: &[u8], if_negative: &'static str) -> Result<usize, Error> {
    integer(word)?.try_into().map_err(|_| Error::fixed(if_negative))
}
