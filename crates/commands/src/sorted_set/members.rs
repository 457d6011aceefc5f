//! The commands on members that they name or come across.

use mortise_resp::{Args, Replies, format_double};
use mortise_store::values::sorted_set::{Direction, SortedSet};

use crate::call::SlotCall;
use crate::error::Outcome;
use crate::outbox::Class;
use crate::{Error, glob, scan};

pub fn zcard(call: &mut SlotCall, args: Args) -> Outcome {
    call.out.integer(call.db.view::<SortedSet>(&args[1])?.unwrap_or_default().len() as i64);
    Ok(())
}

#[inline]
fn reply_score(out: &mut Replies, score: Option<f64>) {
    match score {
        Some(score) => out.double(score),
        None => out.null(),
    }
}

pub fn zscore(call: &mut SlotCall, args: Args) -> Outcome {
    let set = call.db.view::<SortedSet>(&args[1])?.unwrap_or_default();
    reply_score(call.out, set.score(&args[2]));
    Ok(())
}

pub fn zmscore(call: &mut SlotCall, args: Args) -> Outcome {
    let set = call.db.view::<SortedSet>(&args[1])?.unwrap_or_default();
    call.out.array(args.len() - 2);
    args.from(2).for_each(|member| reply_score(call.out, set.score(member)));
    Ok(())
}

pub fn rank(call: &mut SlotCall, args: Args, direction: Direction) -> Outcome {
    let is_reversed = direction == Direction::Descending;
    let with_score = match args.len() {
        3 => false,
        4 if args[3].eq_ignore_ascii_case(b"WITHSCORE") => true,
        4 => return Err(Error::SYNTAX),
        _ => return Err(Error::arity(if is_reversed { "zrevrank" } else { "zrank" })),
    };
    let set = call.db.view::<SortedSet>(&args[1])?.unwrap_or_default();
    let counted = |rank| if is_reversed { set.len() - 1 - rank } else { rank } as i64;
    match (set.rank(&args[2]), with_score) {
        (None, false) => call.out.null(),
        (None, true) => call.out.null_array(),
        (Some((rank, _)), false) => call.out.integer(counted(rank)),
        (Some((rank, score)), true) => {
            call.out.array(2);
            call.out.integer(counted(rank));
            call.out.double(score);
        }
    }
    Ok(())
}

pub fn zrem(call: &mut SlotCall, args: Args) -> Outcome {
    let key = &args[1];
    let removed = call.db.edit::<SortedSet, _>(key, |set| {
        args.from(2).filter(|member| set.remove(member)).count()
    })?;
    if removed > Some(0) {
        call.notify(Class::SORTED_SET, "zrem", key);
        call.notify_if_removed(key);
    }
    call.out.integer(removed.unwrap_or(0) as i64);
    Ok(())
}

pub fn zscan(call: &mut SlotCall, args: Args) -> Outcome {
    let cursor = scan::cursor(&args[2])?;
    let (mut found, mut next, mut with_scores) = (Vec::new(), 0, true);
    if let Some(set) = call.db.view::<SortedSet>(&args[1])? {
        let options = scan::Options::parse(args, 3, b"NOSCORES")?;
        with_scores = !options.no_values;
        (found, next) = set.scan(cursor, options.count);
        found.retain(|(member, _)| {
            options.pattern == b"*" || glob::matches(options.pattern, member)
        });
    }
    scan::reply_cursor(call.out, next);
    call.out.array(found.len() * (1 + usize::from(with_scores)));
    for (member, score) in found {
        call.out.bulk(member);
        if with_scores {
            call.out.bulk(&format_double(score));
        }
    }
    Ok(())
}
