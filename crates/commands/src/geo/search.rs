//! `GEOSEARCH`, `GEORADIUS` and their relatives.

use mortise_resp::{Args, Replies, format_double};
use mortise_store::values::sorted_set::{Direction, Scored, SortedSet, compare};
use mortise_store::{Entry, View};

use super::area::Hit;
use super::grid::Position;
use super::query::{Form, Options, Query};
use super::text::{reply_distance, reply_position};
use crate::call::SlotCall;
use crate::error::Outcome;
use crate::sorted_set::{build, store};

pub fn search(call: &mut SlotCall, args: Args, form: Form) -> Outcome {
    let set = call.db.view::<SortedSet>(&args[form.source()])?.unwrap_or_default();
    let query = Query::parse(args, form, set)?;
    let hits = find(set, &query);
    let Some(destination) = query.options.destination else {
        reply(call.out, &hits, &query);
        return Ok(());
    };
    let score =
        |hit: &Hit| if query.options.stores_distance { hit.metres / query.unit } else { hit.score };
    let mut elements: Vec<Scored> = hits.iter().map(|hit| (hit.member, score(hit))).collect();
    elements.sort_unstable_by(compare);
    let value = build(destination, &elements);
    let event = if form == Form::SearchStore { "geosearchstore" } else { "georadiusstore" };
    if store(call, destination, value, event) && call.is_logged() {
        log_contents(call, destination);
    }
    Ok(())
}

fn find<'a>(set: View<'a, SortedSet>, query: &Query) -> Vec<Hit<'a>> {
    let Options { order, count, takes_any, .. } = query.options;
    let count = count.unwrap_or(usize::MAX);
    let mut hits = query.area.search(set, if takes_any { count } else { usize::MAX });
    if let Some(order) = order {
        let sign = if order == Direction::Ascending { 1.0 } else { -1.0 };
        let by_distance = |a: &Hit, b: &Hit| (sign * a.metres).total_cmp(&(sign * b.metres));
        if count < hits.len() {
            // Only those as near as the last one wanted are sorted. Ties keep their order.
            let mut distances: Vec<f64> = hits.iter().map(|hit| sign * hit.metres).collect();
            let (_, &mut last, _) = distances.select_nth_unstable_by(count - 1, f64::total_cmp);
            hits.retain(|hit| sign * hit.metres <= last);
        }
        hits.sort_by(by_distance);
        hits.truncate(count);
    }
    hits
}

fn reply(out: &mut Replies, hits: &[Hit], Query { unit, options, .. }: &Query) {
    let extras = options.extras();
    out.array(hits.len());
    for hit in hits {
        if extras > 0 {
            out.array(1 + extras);
        }
        out.bulk(hit.member);
        if options.with_distance {
            reply_distance(out, hit.metres / unit);
        }
        if options.with_hash {
            out.integer(hit.score as i64);
        }
        if options.with_position {
            reply_position(out, Position::of_score(hit.score));
        }
    }
}

/// Another machine could find other distances, and so other members.
fn log_contents(call: &mut SlotCall, key: &[u8]) {
    let value = call.db.peek(key).map(|entry| entry.copy_as(key, None));
    let set = value.as_ref().and_then(Entry::view::<SortedSet>).unwrap_or_default();
    let texts: Vec<_> = set.iter().map(|(member, score)| (format_double(score), member)).collect();
    call.log_replacement(b"ZADD", key, texts.iter().map(|(score, member)| [&**score, *member]));
}
