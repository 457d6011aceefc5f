//! `XREAD`, and the options that `XREADGROUP` shares with it.

use std::ops::Range;
use std::time::Duration;

use mortise_resp::{Args, OwnedRequest};
use mortise_store::Kind;
use mortise_store::values::stream::{Entries, Id, Stream};

use super::ids;
use super::reply::{self, ByKey};
use crate::Error;
use crate::args::{integer, keyword, timeout_ms};
use crate::block::Block;
use crate::call::SlotCall;
use crate::error::Outcome;

pub fn xread(call: &mut SlotCall, args: Args) -> Outcome {
    let read = Read::parse(args, false, call.db.now().unix_ms)?;
    let mut seen_ids = Vec::with_capacity(read.keys.len());
    for (key, word) in read.streams(args) {
        let stream = call.db.view::<Stream>(key)?.unwrap_or_default().stream();
        seen_ids.push(last_seen(word, &stream.entries)?);
    }
    let mut by_key = ByKey::new(call.out, read.keys.len());
    for ((key, _), seen) in read.streams(args).zip(&seen_ids) {
        let entries = &call.db.peek_view::<Stream>(key)?.unwrap_or_default().stream().entries;
        if let Some(unread) = entries.after(*seen, read.limit) {
            reply::entries(by_key.section(call.out, key), unread);
        }
    }
    if by_key.finish(call.out) {
        return Ok(());
    }
    // `$` must go on meaning the id that it meant when the wait began.
    read.wait(call, |block| {
        let mut retry = OwnedRequest::default();
        retry.start(args.len());
        args.from(0).take(read.keys.end).for_each(|word| retry.push(word));
        seen_ids.iter().for_each(|&id| retry.push(&ids::text(id)));
        Block { retry: Some(retry), ..block }
    })
}

/// The id that `word` asks to read on from.
fn last_seen(word: &[u8], entries: &Entries) -> Result<Id, Error> {
    match word {
        b"$" => Ok(entries.last_id),
        b"+" => Ok(entries.last().and_then(|last| last.id.previous()).unwrap_or(entries.last_id)),
        b">" => Err(Error::fixed(
            "ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> \
             <consumer> option.",
        )),
        _ => ids::parse(word),
    }
}

pub fn find_keys(args: Args) -> Range<usize> {
    let mut at = 1;
    while let Some(word) = args.get(at) {
        at += match &*keyword(word) {
            b"NOACK" => 1,
            b"BLOCK" | b"COUNT" => 2,
            b"GROUP" => 3,
            b"STREAMS" => return keys_after(args, at).unwrap_or_default(),
            _ => break,
        };
    }
    0..0
}

/// The first half of the words that follow, if they come in pairs.
#[inline]
fn keys_after(args: Args, at: usize) -> Option<Range<usize>> {
    let following = args.len() - at - 1;
    following.is_multiple_of(2).then_some(at + 1..at + 1 + following / 2)
}

pub struct Read<'a> {
    pub keys: Range<usize>,
    /// For each stream.
    pub limit: usize,
    pub group_and_consumer: Option<(&'a [u8], &'a [u8])>,
    pub awaits_acks: bool,
    blocks: bool,
    timeout: Option<Duration>,
}

impl<'a> Read<'a> {
    #[inline]
    pub fn parse(args: Args<'a>, in_group: bool, now_ms: u64) -> Result<Self, Error> {
        let (group_and_consumer, timeout) = (None, None);
        let mut read = Self {
            keys: 0..0,
            limit: usize::MAX,
            group_and_consumer,
            awaits_acks: true,
            blocks: false,
            timeout,
        };
        let needs_group = |option| {
            Error::new(format!(
                "ERR The {option} option is only supported by XREADGROUP. You called XREAD instead."
            ))
        };
        let mut words = args.from(1);
        loop {
            let option = keyword(words.next().ok_or(Error::SYNTAX)?);
            let following = words.len();
            let mut value = || words.next().ok_or(Error::SYNTAX);
            match &*option {
                b"BLOCK" => (read.blocks, read.timeout) = (true, timeout_ms(value()?, now_ms)?),
                b"COUNT" => read.limit = limit(integer(value()?)?),
                b"GROUP" if in_group => read.group_and_consumer = Some((value()?, value()?)),
                b"GROUP" if following >= 2 => return Err(needs_group("GROUP")),
                b"NOACK" if in_group => read.awaits_acks = false,
                b"NOACK" => return Err(needs_group("NOACK")),
                b"STREAMS" if following > 0 => {
                    let keys = keys_after(args, args.len() - following - 1);
                    return Ok(Self { keys: keys.ok_or_else(|| unbalanced(in_group))?, ..read });
                }
                _ => return Err(Error::SYNTAX),
            }
        }
    }

    /// Each key with the word that says where to read from.
    #[inline]
    pub fn streams(&self, args: Args<'a>) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        args.from(self.keys.start).zip(args.from(self.keys.end))
    }

    /// Ends a read that found nothing.
    pub fn wait(&self, call: &mut SlotCall, adjust: impl FnOnce(Block) -> Block) -> Outcome {
        if self.blocks {
            return call.block(adjust(Block::on(self.keys.clone(), Kind::Stream, self.timeout)));
        }
        call.out.null_array();
        Ok(())
    }
}

/// A `COUNT` for which zero means all.
pub fn limit(count: i64) -> usize {
    if count > 0 { count as usize } else { usize::MAX }
}

fn unbalanced(in_group: bool) -> Error {
    let (command, symbol) = if in_group { ("xreadgroup", '>') } else { ("xread", '$') };
    Error::new(format!(
        "ERR Unbalanced '{command}' list of streams: for each stream key an ID or '{symbol}' must \
         be specified."
    ))
}
