//! A key as the commands that would build it, for values too large to travel as one.

use std::collections::BTreeSet;
use std::iter;

use mortise_resp::{encode_command, format_double};
use mortise_store::values::bloom::Bloom;
use mortise_store::values::hash::Hash;
use mortise_store::values::list::{Element, List};
use mortise_store::values::set::Set;
use mortise_store::values::sorted_set::SortedSet;
use mortise_store::values::stream::{Entries, Id, Stream};
use mortise_store::{Entry, View};

use crate::rdb::{Outlet, PIECE_BYTES, Pieces, dump};

/// Elements in one command, which holds a slot's lock for about a millisecond.
const MAX_WORDS: usize = 2000;

/// Whole commands in RESP, in pieces of about [`PIECE_BYTES`] or one element, for a node that does
/// not have the key. They lose only the times at which a stream's consumers were last seen.
pub fn rebuild(entry: Entry) -> Pieces {
    Pieces::from_task(async move |outlet| {
        let mut script = Script { key: entry.key(), outlet, piece: Vec::new(), words: Vec::new() };
        script.value(&entry).await;
        if let Some(expiry) = entry.expiry() {
            script.command(&[b"PEXPIREAT", script.key, expiry.to_string().as_bytes()]).await;
        }
        script.piece
    })
}

struct Script<'a> {
    key: &'a [u8],
    outlet: Outlet,
    piece: Vec<u8>,
    /// Arguments that are gathering for one command.
    words: Vec<Vec<u8>>,
}

impl Script<'_> {
    async fn value(&mut self, entry: &Entry) {
        if let Some(string) = entry.as_string().filter(|_| is_plain(entry)) {
            self.command(&[b"SET", self.key, b""]).await;
            for part in string.chunks(PIECE_BYTES) {
                self.command(&[b"APPEND", self.key, part]).await;
            }
        } else if let Some(list) = entry.view::<List>() {
            let text = |element| match element {
                Element::Bytes(bytes) => [bytes.to_vec()],
                Element::Shared(shared) => [shared.as_ref().to_vec()],
                Element::Integer(number) => [number.to_string().into_bytes()],
            };
            self.batches(&[b"RPUSH", self.key], list.iter().map(text)).await;
        } else if let Some(set) = entry.view::<Set>() {
            let members = set.iter().map(|member| [member.with_bytes(<[u8]>::to_vec)]);
            self.batches(&[b"SADD", self.key], members).await;
        } else if let Some(set) = entry.view::<SortedSet>() {
            let pair =
                |(member, score): (&[u8], f64)| [format_double(score).to_vec(), member.into()];
            self.batches(&[b"ZADD", self.key], set.iter().map(pair)).await;
        } else if let Some(hash) = entry.view::<Hash>() {
            self.hash(hash).await;
        } else if let Some(stream) = entry.view::<Stream>() {
            self.stream(stream.stream()).await;
        } else if let Some(filter) = entry.view::<Bloom>().and_then(View::filter) {
            for (number, chunk) in (1u64..).map_while(|at| Some((at, filter.chunk(at)?))) {
                let number = number.to_string();
                self.command(&[b"BF.LOADCHUNK", self.key, number.as_bytes(), &chunk]).await;
            }
        } else {
            let expiry = entry.expiry().unwrap_or(0).to_string();
            self.command(&[b"RESTORE", self.key, expiry.as_bytes(), &dump(entry), b"ABSTTL"]).await;
        }
    }

    async fn hash(&mut self, hash: View<'_, Hash>) {
        let texts = hash.iter().map(|field| [field.name, field.value]);
        let pairs = texts.map(|pair| pair.map(|text| text.with_bytes(<[u8]>::to_vec)));
        self.batches(&[b"HSET", self.key], pairs).await;
        if hash.due().is_none() {
            return;
        }
        for field in hash.iter() {
            if let Some(expiry) = field.expiry {
                let (at, name) = (expiry.to_string(), field.name.with_bytes(<[u8]>::to_vec));
                self.command(&[b"HPEXPIREAT", self.key, at.as_bytes(), b"FIELDS", b"1", &name])
                    .await;
            }
        }
    }

    /// Only an entry that exists can be claimed, so one that is pending but gone gets a stand-in.
    async fn stream(&mut self, stream: &Stream) {
        let (key, entries) = (self.key, &stream.entries);
        let pending = stream.groups().flat_map(|(_, group)| group.pending_from(Id::ZERO));
        let gone: BTreeSet<_> =
            pending.map(|(id, _)| id).filter(|&id| entries.get(id).is_none()).collect();
        self.command(&[b"XGROUP", b"CREATE", key, b"", b"0", b"MKSTREAM"]).await;
        self.command(&[b"XGROUP", b"DESTROY", key, b""]).await;
        self.entries(entries, &gone).await;
        for (name, group) in stream.groups() {
            self.command(&[b"XGROUP", b"CREATE", key, name, b"0"]).await;
            for (consumer, _) in group.consumers() {
                self.command(&[b"XGROUP", b"CREATECONSUMER", key, name, consumer]).await;
            }
            for (id, pending) in group.pending_from(Id::ZERO) {
                let [at, count] =
                    [pending.delivery.at_ms, pending.delivery.count].map(|n| n.to_string());
                let claim = [b"XCLAIM", key, name, pending.owner(), b"0", &text(id), b"TIME"];
                let rest = [at.as_bytes(), b"RETRYCOUNT", count.as_bytes(), b"FORCE", b"JUSTID"];
                self.command(&[&claim[..], &rest].concat()).await;
            }
        }
        // Trimming leaves no trace in the stream's counters, as deleting does.
        let Some(first) = entries.first().map(|entry| entry.id) else {
            self.command(&[b"XTRIM", key, b"MAXLEN", b"0"]).await;
            return self.stream_counters(stream).await;
        };
        self.command(&[b"XTRIM", key, b"MINID", &text(first)]).await;
        self.batches(&[b"XDEL", key], gone.range(first..).map(|&id| [text(id)])).await;
        self.stream_counters(stream).await;
    }

    async fn entries(&mut self, entries: &Entries, gone: &BTreeSet<Id>) {
        let mut gone = gone.iter().copied().peekable();
        let present = entries.nodes().flat_map(|node| node.entries());
        for entry in present.map(Some).chain(iter::once(None)) {
            while let Some(id) = gone.next_if(|&id| entry.is_none_or(|entry| id < entry.id)) {
                self.command(&[b"XADD", self.key, &text(id), b"", b""]).await;
            }
            let Some(entry) = entry else { break };
            self.words.push(text(entry.id));
            entry.for_each_field(|name, value| self.words.extend([name, value].map(Vec::from)));
            self.send_words(&[b"XADD", self.key]).await;
        }
    }

    async fn stream_counters(&mut self, stream: &Stream) {
        let (key, entries) = (self.key, &stream.entries);
        let (last, deleted) = (text(entries.last_id), text(entries.max_deleted_id));
        let added = entries.added.to_string();
        let counters = [b"ENTRIESADDED", added.as_bytes(), b"MAXDELETEDID", &deleted];
        self.command(&[&[b"XSETID", key, &last], &counters[..]].concat()).await;
        for (name, group) in stream.groups() {
            let last = text(group.position.last_id);
            let read = group.position.entries_read.unwrap_or(-1).to_string();
            self.command(&[b"XGROUP", b"SETID", key, name, &last, b"ENTRIESREAD", read.as_bytes()])
                .await;
        }
    }

    /// Sends `head` with as many items at a time as fit.
    async fn batches<const N: usize>(
        &mut self,
        head: &[&[u8]],
        items: impl Iterator<Item = [Vec<u8>; N]>,
    ) {
        let mut bytes = 0;
        for item in items {
            bytes += item.iter().map(Vec::len).sum::<usize>();
            self.words.extend(item);
            if bytes >= PIECE_BYTES || self.words.len() >= MAX_WORDS {
                self.send_words(head).await;
                bytes = 0;
            }
        }
        if !self.words.is_empty() {
            self.send_words(head).await;
        }
    }

    async fn send_words(&mut self, head: &[&[u8]]) {
        let words = std::mem::take(&mut self.words);
        let all: Vec<_> = head.iter().copied().chain(words.iter().map(Vec::as_slice)).collect();
        self.command(&all).await;
    }

    async fn command(&mut self, words: &[&[u8]]) {
        encode_command(&mut self.piece, words);
        if self.piece.len() >= PIECE_BYTES {
            self.outlet.pass(std::mem::take(&mut self.piece)).await;
        }
    }
}

/// Whether a string has nothing that only `RESTORE` can give it.
fn is_plain(entry: &Entry) -> bool {
    !entry.is_pinned() && entry.stale_at().is_none()
}

fn text(id: Id) -> Vec<u8> {
    format!("{}-{}", id.ms, id.seq).into_bytes()
}
