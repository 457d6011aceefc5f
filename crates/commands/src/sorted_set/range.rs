//! Reading, counting, storing and removing a range.
//!
//! Among unequal scores, where a range of members falls depends on the shape of the tree, which
//! differs between nodes. So a write to one is logged by its ranks.

use std::ops::Range;

use mortise_resp::Args;
use mortise_store::View;
use mortise_store::values::sorted_set::{Direction, SortedSet};

use super::bounds::{Bounds, By, part};
use super::reply::{Layout, build, store};
use crate::Error;
use crate::args::{integer, keyword};
use crate::call::SlotCall;
use crate::error::Outcome;
use crate::outbox::Class;

struct Query<'a> {
    by: By,
    direction: Direction,
    bounds: Bounds<'a>,
    offset: i64,
    /// A negative count is no limit.
    count: i64,
    with_scores: bool,
}

impl<'a> Query<'a> {
    /// Reads the words after the key at `source`. `form` is what the command's name fixes.
    #[inline]
    fn parse(args: Args<'a>, source: usize, form: Option<(By, Direction)>) -> Result<Self, Error> {
        let ((mut by, mut direction), is_stored) = (form.unzip(), source == 2);
        let (mut offset, mut count, mut with_scores) = (0, -1, false);
        let mut words = args.from(source + 1);
        let (from, to) = words.next().zip(words.next()).ok_or(Error::SYNTAX)?;
        while let Some(option) = words.next() {
            match &*keyword(option) {
                b"WITHSCORES" if !is_stored => with_scores = true,
                b"LIMIT" => {
                    let limit = words.next().zip(words.next()).ok_or(Error::SYNTAX)?;
                    (offset, count) = (integer(limit.0)?, integer(limit.1)?);
                }
                b"REV" if direction.is_none() => direction = Some(Direction::Descending),
                b"BYSCORE" if by.is_none() => by = Some(By::Score),
                b"BYLEX" if by.is_none() => by = Some(By::Member),
                _ => return Err(Error::SYNTAX),
            }
        }
        let (by, direction) = (by.unwrap_or(By::Rank), direction.unwrap_or(Direction::Ascending));
        match by {
            By::Rank if count != -1 => Err(Error::fixed(
                "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX",
            )),
            By::Member if with_scores => Err(Error::fixed(
                "ERR syntax error, WITHSCORES not supported in combination with BYLEX",
            )),
            _ => {
                let bounds = Bounds::parse(by, direction, from, to)?;
                let offset = if by == By::Rank { 0 } else { offset };
                Ok(Self { by, direction, bounds, offset, count, with_scores })
            }
        }
    }

    #[inline]
    fn ranks(&self, set: View<SortedSet>) -> Range<usize> {
        let [offset, count] = [self.offset, self.count].map(|n| n.try_into().unwrap_or(usize::MAX));
        part(self.bounds.ranks(set), self.direction, offset, count)
    }
}

pub fn read(call: &mut SlotCall, args: Args, form: Option<(By, Direction)>) -> Outcome {
    let query = Query::parse(args, 1, form)?;
    let set = call.db.view::<SortedSet>(&args[1])?.unwrap_or_default();
    let (ranks, layout) = (query.ranks(set), Layout::of(query.with_scores, call.out));
    layout.start(call.out, ranks.len());
    set.visit(ranks, query.direction, |element| layout.write(call.out, element));
    Ok(())
}

pub fn count(call: &mut SlotCall, args: Args, by: By) -> Outcome {
    let bounds = Bounds::parse(by, Direction::Ascending, &args[2], &args[3])?;
    let set = call.db.view::<SortedSet>(&args[1])?.unwrap_or_default();
    call.out.integer(bounds.ranks(set).len() as i64);
    Ok(())
}

pub fn zrangestore(call: &mut SlotCall, args: Args) -> Outcome {
    let (query, destination, source) = (Query::parse(args, 2, None)?, &args[1], &args[2]);
    let set = call.db.view::<SortedSet>(source)?.unwrap_or_default();
    let ranks = query.ranks(set);
    let value = build(destination, &set.range(ranks.clone()).collect::<Vec<_>>());
    if store(call, destination, value, "zrangestore") && query.by == By::Member {
        match ranks.is_empty() {
            true => call.log(&[b"DEL", destination]),
            false => log_ranks(call, &[b"ZRANGESTORE", destination, source], ranks),
        }
    }
    Ok(())
}

pub fn remove(call: &mut SlotCall, args: Args, by: By) -> Outcome {
    let (key, bounds) = (&args[1], Bounds::parse(by, Direction::Ascending, &args[2], &args[3])?);
    let removed = call.db.edit::<SortedSet, _>(key, |set| {
        let ranks = bounds.ranks(set.view());
        set.remove_range(ranks.clone());
        ranks
    })?;
    let ranks = removed.unwrap_or_default();
    call.out.integer(ranks.len() as i64);
    if !ranks.is_empty() {
        let event = match by {
            By::Rank => "zremrangebyrank",
            By::Score => "zremrangebyscore",
            By::Member => {
                log_ranks(call, &[b"ZREMRANGEBYRANK", key], ranks);
                "zremrangebylex"
            }
        };
        call.notify(Class::SORTED_SET, event, key);
        call.notify_if_removed(key);
    }
    Ok(())
}

fn log_ranks(call: &mut SlotCall, command: &[&[u8]], ranks: Range<usize>) {
    if call.is_logged() {
        let (mut first, mut last) = (itoa::Buffer::new(), itoa::Buffer::new());
        let ranks = [first.format(ranks.start), last.format(ranks.end - 1)].map(str::as_bytes);
        call.log(&[command, &ranks].concat());
    }
}
