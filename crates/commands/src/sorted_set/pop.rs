//! Taking the members with the lowest or highest scores.

use std::ops::Range;

use mortise_resp::Args;
use mortise_store::Kind;
use mortise_store::values::sorted_set::{Direction, SortedSet};

use super::bounds::part;
use super::reply::Layout;
use crate::Error;
use crate::args::{self, keyword, multiple_pop, timeout_seconds};
use crate::block::Block;
use crate::call::SlotCall;
use crate::error::Outcome;
use crate::outbox::Class;

#[derive(Clone, Copy)]
enum Shape {
    Elements(Layout),
    /// The key, a member and its score.
    KeyAndOne,
    /// The key, and an array of pairs.
    KeyAndPairs,
}

#[derive(Clone, Copy)]
struct Pop {
    /// The way that it goes through the set, so ascending takes the lowest.
    direction: Direction,
    count: usize,
    shape: Shape,
}

impl Pop {
    /// Pops and replies, unless the key is missing. Returns how many it took.
    #[inline]
    fn take(self, call: &mut SlotCall, key: &[u8]) -> Result<Option<usize>, Error> {
        let out = &mut *call.out;
        let taken = call.db.edit::<SortedSet, _>(key, |set| {
            let ranks = part(0..set.view().len(), self.direction, 0, self.count);
            let layout = match self.shape {
                Shape::Elements(layout) => {
                    layout.start(out, ranks.len());
                    layout
                }
                Shape::KeyAndOne => {
                    out.array(3);
                    out.bulk(key);
                    Layout::Flat
                }
                Shape::KeyAndPairs => {
                    out.array(2);
                    out.bulk(key);
                    out.array(ranks.len());
                    Layout::Pairs
                }
            };
            set.view().visit(ranks.clone(), self.direction, |element| layout.write(out, element));
            set.remove_range(ranks.clone());
            ranks.len()
        })?;
        if let Some(1..) = taken {
            let event = if self.direction == Direction::Ascending { "zpopmin" } else { "zpopmax" };
            call.notify(Class::SORTED_SET, event, key);
            call.notify_if_removed(key);
        }
        Ok(taken)
    }

    /// Pops from the first of the words at `keys` that is a key, and returns whether one was.
    fn take_first(
        self,
        call: &mut SlotCall,
        args: Args,
        keys: Range<usize>,
    ) -> Result<bool, Error> {
        for key in args.from(keys.start).take(keys.len()) {
            if let Some(taken) = self.take(call, key)? {
                let name =
                    if self.direction == Direction::Ascending { b"ZPOPMIN" } else { b"ZPOPMAX" };
                call.log(&[name, key, itoa::Buffer::new().format(taken).as_bytes()]);
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn take_or_block(
        self,
        call: &mut SlotCall,
        args: Args,
        keys: Range<usize>,
        timeout: &[u8],
    ) -> Outcome {
        let timeout = timeout_seconds(timeout, call.db.now().unix_ms)?;
        match self.take_first(call, args, keys.clone())? {
            true => Ok(()),
            false => call.block(Block::on(keys, Kind::SortedSet, timeout)),
        }
    }
}

pub fn pop(call: &mut SlotCall, args: Args, direction: Direction) -> Outcome {
    let (count, layout) = match args.len() {
        2 => (1, Layout::Flat),
        3 => (args::count(&args[2])?, Layout::of(true, call.out)),
        _ => return Err(Error::SYNTAX),
    };
    if (Pop { direction, count, shape: Shape::Elements(layout) }).take(call, &args[1])?.is_none() {
        call.out.array(0);
    }
    Ok(())
}

pub fn pop_or_block(call: &mut SlotCall, args: Args, direction: Direction) -> Outcome {
    let (pop, last) = (Pop { direction, count: 1, shape: Shape::KeyAndOne }, args.len() - 1);
    pop.take_or_block(call, args, 1..last, &args[last])
}

pub fn zmpop(call: &mut SlotCall, args: Args) -> Outcome {
    let (keys, pop) = parse_multiple(args, 1)?;
    if !pop.take_first(call, args, keys)? {
        call.out.null_array();
    }
    Ok(())
}

pub fn bzmpop(call: &mut SlotCall, args: Args) -> Outcome {
    let (keys, pop) = parse_multiple(args, 2)?;
    pop.take_or_block(call, args, keys, &args[1])
}

fn parse_multiple(args: Args, first: usize) -> Result<(Range<usize>, Pop), Error> {
    let (keys, direction, count) = multiple_pop(args, first, |word| match &*keyword(word) {
        b"MIN" => Ok(Direction::Ascending),
        b"MAX" => Ok(Direction::Descending),
        _ => Err(Error::SYNTAX),
    })?;
    Ok((keys, Pop { direction, count, shape: Shape::KeyAndPairs }))
}
