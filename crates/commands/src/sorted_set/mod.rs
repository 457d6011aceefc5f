//! The sorted-set commands.

mod add;
mod algebra;
mod bounds;
mod input;
mod members;
mod pop;
mod random;
mod range;
mod reply;
#[cfg(test)]
mod tests;

pub use add::{Conditions, add_all};
use mortise_store::values::sorted_set::Direction::{Ascending, Descending};
pub use reply::{build, store};

use self::algebra::Operation;
use self::bounds::By;
use crate::command::{Access, Command, Flags, KeySpec, SlotHandler, Tip};

const fn remover(name: &'static str, arity: i32, handler: SlotHandler) -> Command {
    Command::slot(name, arity, handler)
        .flags(&[Flags::WRITE])
        .keys(&const { [KeySpec::at(1).to(Access::RW.union(Access::DELETE))] })
}

const fn popper(name: &'static str, handler: SlotHandler) -> Command {
    Command::slot(name, -2, handler)
        .flags(&[Flags::WRITE, Flags::FAST, Flags::SCALES])
        .keys(&const { [KeySpec::at(1).to(Access::TAKE)] })
}

const fn blocking_popper(name: &'static str, handler: SlotHandler) -> Command {
    Command::slot(name, -3, handler)
        .flags(&[Flags::WRITE, Flags::BLOCKING, Flags::FAST])
        .keys(&const { [KeySpec::all_but_last(1).to(Access::TAKE)] })
}

const fn combiner(name: &'static str, handler: SlotHandler) -> Command {
    Command::slot(name, -3, handler)
        .flags(&[Flags::READONLY, Flags::ALONE])
        .keys(&const { [KeySpec::counted(1).to(Access::READ)] })
}

const fn storing_combiner(name: &'static str, handler: SlotHandler) -> Command {
    Command::slot(name, -4, handler).flags(&[Flags::WRITE, Flags::DENYOOM, Flags::ALONE]).keys(
        &const { [KeySpec::at(1).to(Access::OVERWRITE), KeySpec::counted(2).to(Access::READ)] },
    )
}

const COMBINE: &str =
    "numkeys key ... [WEIGHTS weight ...] [AGGREGATE <SUM | MIN | MAX>] [WITHSCORES]";
const COMBINE_AND_STORE: &str =
    "destination-key numkeys key ... [WEIGHTS weight ...] [AGGREGATE <SUM | MIN | MAX>]";

pub const COMMANDS: &[Command] = &[
    Command::writer("zadd", -4, add::zadd)
        .flags(&[Flags::FAST])
        .keys(&[KeySpec::at(1).to(Access::CHANGE)])
        .docs(
            "key [NX | XX] [GT | LT] [CH] [INCR] <score member> ...",
            "Adds members to a sorted set, or changes their scores.",
        ),
    Command::writer("zincrby", 4, add::zincrby)
        .flags(&[Flags::FAST])
        .docs("key increment member", "Adds to a member's score."),
    Command::inspector("zcard", 2, members::zcard)
        .docs("key", "Counts the members of a sorted set."),
    Command::reader("zscore", 3, members::zscore)
        .flags(&[Flags::FAST])
        .docs("key member", "Returns a member's score."),
    Command::reader("zmscore", -3, members::zmscore)
        .flags(&[Flags::FAST])
        .docs("key member ...", "Returns the scores of several members."),
    Command::reader("zrank", -3, |call, args| members::rank(call, args, Ascending))
        .flags(&[Flags::FAST])
        .docs("key member [WITHSCORE]", "Returns a member's rank, from the lowest score."),
    Command::reader("zrevrank", -3, |call, args| members::rank(call, args, Descending))
        .flags(&[Flags::FAST])
        .docs("key member [WITHSCORE]", "Returns a member's rank, from the highest score."),
    Command::reader("zrandmember", -2, random::zrandmember)
        .flags(&[Flags::ALONE])
        .tips(&[Tip::Nondeterministic])
        .docs("key [count [WITHSCORES]]", "Returns members at random."),
    Command::reader("zscan", -3, members::zscan).tips(&[Tip::Nondeterministic]).docs(
        "key cursor [MATCH pattern] [COUNT count] [NOSCORES]",
        "Goes through the members and their scores, a few at a time.",
    ),
    remover("zrem", -3, members::zrem)
        .flags(&[Flags::FAST])
        .docs("key member ...", "Removes members from a sorted set."),
    Command::reader("zcount", 4, |call, args| range::count(call, args, By::Score))
        .flags(&[Flags::FAST])
        .docs("key min max", "Counts the members in a range of scores."),
    Command::reader("zlexcount", 4, |call, args| range::count(call, args, By::Member))
        .flags(&[Flags::FAST])
        .docs("key min max", "Counts the members between two strings."),
    Command::reader("zrange", -4, |call, args| range::read(call, args, None)).docs(
        "key start stop [BYSCORE | BYLEX] [REV] [LIMIT offset count] [WITHSCORES]",
        "Returns the members in a range of ranks, scores or strings.",
    ),
    Command::reader("zrevrange", -4, |call, args| {
        range::read(call, args, Some((By::Rank, Descending)))
    })
    .docs("key start stop [WITHSCORES]", "Returns a range of ranks, highest score first."),
    Command::reader("zrangebyscore", -4, |call, args| {
        range::read(call, args, Some((By::Score, Ascending)))
    })
    .docs("key min max [WITHSCORES] [LIMIT offset count]", "Returns a range of scores."),
    Command::reader("zrevrangebyscore", -4, |call, args| {
        range::read(call, args, Some((By::Score, Descending)))
    })
    .docs(
        "key max min [WITHSCORES] [LIMIT offset count]",
        "Returns a range of scores, highest first.",
    ),
    Command::reader("zrangebylex", -4, |call, args| {
        range::read(call, args, Some((By::Member, Ascending)))
    })
    .docs("key min max [LIMIT offset count]", "Returns the members between two strings."),
    Command::reader("zrevrangebylex", -4, |call, args| {
        range::read(call, args, Some((By::Member, Descending)))
    })
    .docs(
        "key max min [LIMIT offset count]",
        "Returns the members between two strings, last first.",
    ),
    Command::writer("zrangestore", -5, range::zrangestore)
        .keys(&[KeySpec::at(1).to(Access::OVERWRITE), KeySpec::at(2).to(Access::READ)])
        .docs(
            "destination-key source-key start stop [BYSCORE | BYLEX] [REV] [LIMIT offset count]",
            "Stores a range of ranks, scores or strings.",
        ),
    remover("zremrangebyrank", 4, |call, args| range::remove(call, args, By::Rank))
        .docs("key start stop", "Removes a range of ranks."),
    remover("zremrangebyscore", 4, |call, args| range::remove(call, args, By::Score))
        .docs("key min max", "Removes a range of scores."),
    remover("zremrangebylex", 4, |call, args| range::remove(call, args, By::Member))
        .docs("key min max", "Removes the members between two strings."),
    popper("zpopmin", |call, args| pop::pop(call, args, Ascending))
        .docs("key [count]", "Takes the members with the lowest scores."),
    popper("zpopmax", |call, args| pop::pop(call, args, Descending))
        .docs("key [count]", "Takes the members with the highest scores."),
    blocking_popper("bzpopmin", |call, args| pop::pop_or_block(call, args, Ascending))
        .docs("key ... timeout", "Takes the member with the lowest score, waiting for one."),
    blocking_popper("bzpopmax", |call, args| pop::pop_or_block(call, args, Descending))
        .docs("key ... timeout", "Takes the member with the highest score, waiting for one."),
    Command::slot("zmpop", -4, pop::zmpop)
        .flags(&[Flags::WRITE])
        .keys(&[KeySpec::counted(1).to(Access::TAKE)])
        .docs(
            "numkeys key ... <MIN | MAX> [COUNT count]",
            "Takes members from the first sorted set that has any.",
        ),
    Command::slot("bzmpop", -5, pop::bzmpop)
        .flags(&[Flags::WRITE, Flags::BLOCKING])
        .keys(&[KeySpec::counted(2).to(Access::TAKE)])
        .docs(
            "timeout numkeys key ... <MIN | MAX> [COUNT count]",
            "Takes members from the first sorted set that has any, waiting for one.",
        ),
    combiner("zunion", |call, args| algebra::read(call, args, Operation::Union))
        .docs(COMBINE, "Returns the members that are in any of the sets."),
    combiner("zinter", |call, args| algebra::read(call, args, Operation::Intersection))
        .docs(COMBINE, "Returns the members that are in all of the sets."),
    combiner("zdiff", |call, args| algebra::read(call, args, Operation::Difference))
        .docs("numkeys key ... [WITHSCORES]", "Returns the members that only the first set has."),
    combiner("zintercard", algebra::zintercard)
        .docs("numkeys key ... [LIMIT limit]", "Counts the members that are in all of the sets."),
    storing_combiner("zunionstore", |call, args| algebra::store(call, args, Operation::Union))
        .docs(COMBINE_AND_STORE, "Stores the members that are in any of the sets."),
    storing_combiner("zinterstore", |call, args| {
        algebra::store(call, args, Operation::Intersection)
    })
    .docs(COMBINE_AND_STORE, "Stores the members that are in all of the sets."),
    storing_combiner("zdiffstore", |call, args| algebra::store(call, args, Operation::Difference))
        .docs("destination-key numkeys key ...", "Stores the members that only the first set has."),
];
