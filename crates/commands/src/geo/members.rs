//! The commands on members that they name.

use mortise_resp::{Args, Replies};
use mortise_store::values::sorted_set::SortedSet;

use super::grid::Position;
use super::sphere::Point;
use super::text::{position, reply_distance, reply_position, unit};
use crate::Error;
use crate::args::keyword;
use crate::call::SlotCall;
use crate::error::Outcome;
use crate::sorted_set::{Conditions, add_all};

pub fn geoadd(call: &mut SlotCall, args: Args) -> Outcome {
    let (mut conditions, mut first) = (Conditions::default(), 2);
    for word in args.from(2) {
        match &*keyword(word) {
            b"NX" => conditions.only_new = true,
            b"XX" => conditions.only_existing = true,
            b"CH" => conditions.counts_changes = true,
            _ => break,
        }
        first += 1;
    }
    let words = args.len() - first;
    if words == 0 || !words.is_multiple_of(3) || conditions.only_new && conditions.only_existing {
        return Err(Error::SYNTAX);
    }
    let element = |at: usize| Ok((&args[at + 2], position(&args[at], &args[at + 1])?.score()));
    let elements: Result<Vec<_>, Error> = (first..args.len()).step_by(3).map(element).collect();
    add_all(call, &args[1], conditions, &elements?)
}

pub fn geodist(call: &mut SlotCall, args: Args) -> Outcome {
    let unit = match args.len() {
        4 => 1.0,
        5 => unit(&args[4])?,
        _ => return Err(Error::SYNTAX),
    };
    let set = call.db.view::<SortedSet>(&args[1])?.unwrap_or_default();
    let point = |at: usize| set.score(&args[at]).map(Position::of_score).map(Point::new);
    match point(2).zip(point(3)) {
        Some((from, to)) => reply_distance(call.out, from.metres_to(to) / unit),
        None => call.out.null(),
    }
    Ok(())
}

pub fn geopos(call: &mut SlotCall, args: Args) -> Outcome {
    reply_each(call, args, reply_position, Replies::null_array)
}

pub fn geohash(call: &mut SlotCall, args: Args) -> Outcome {
    reply_each(call, args, |out, position| out.bulk(&position.geohash()), Replies::null)
}

fn reply_each(
    call: &mut SlotCall,
    args: Args,
    found: fn(&mut Replies, Position),
    missing: fn(&mut Replies),
) -> Outcome {
    let set = call.db.view::<SortedSet>(&args[1])?.unwrap_or_default();
    call.out.array(args.len() - 2);
    for member in args.from(2) {
        match set.score(member) {
            Some(score) => found(call.out, Position::of_score(score)),
            None => missing(call.out),
        }
    }
    Ok(())
}
