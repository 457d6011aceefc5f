//! `LATENCY`: when each kind of work took long, and how long commands take.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use mortise_resp::{Args, Replies};

use crate::call::NodeCall;
use crate::error::Outcome;
use crate::{Error, table};

const KEPT_SPIKES: usize = 160;
const GRAPH_ROWS: i64 = 4;

#[derive(Clone, Copy)]
struct Spike {
    unix_seconds: i64,
    ms: i64,
}

#[derive(Default)]
struct History {
    /// The worst of each second, the oldest first. Never empty.
    spikes: VecDeque<Spike>,
    worst_ms: i64,
}

#[derive(Default)]
pub(super) struct Spikes(BTreeMap<&'static str, History>);

impl Spikes {
    pub fn add(&mut self, event: &'static str, duration: Duration, now_ms: u64) {
        let spike = Spike { unix_seconds: (now_ms / 1000) as i64, ms: duration.as_millis() as i64 };
        let History { spikes, worst_ms } = self.0.entry(event).or_default();
        *worst_ms = spike.ms.max(*worst_ms);
        match spikes.back_mut() {
            Some(last) if last.unix_seconds >= spike.unix_seconds => {
                last.ms = last.ms.max(spike.ms)
            }
            _ => spikes.push_back(spike),
        }
        if spikes.len() > KEPT_SPIKES {
            spikes.pop_front();
        }
    }

    fn named(&self, event: &[u8]) -> Option<(&&'static str, &History)> {
        self.0.get_key_value(str::from_utf8(event).ok()?)
    }
}

pub fn latest(call: &mut NodeCall, _: Args) -> Outcome {
    let events = &call.server.clients.statistics.spikes.lock().0;
    call.out.array(events.len());
    for (event, History { spikes, worst_ms }) in events {
        let Spike { unix_seconds, ms } = spikes[spikes.len() - 1];
        call.out.array(4);
        call.out.bulk(event.as_bytes());
        [unix_seconds, ms, *worst_ms].into_iter().for_each(|number| call.out.integer(number));
    }
    Ok(())
}

pub fn history(call: &mut NodeCall, args: Args) -> Outcome {
    let events = call.server.clients.statistics.spikes.lock();
    let spikes = events.named(&args[2]).map(|(_, history)| &history.spikes);
    call.out.array(spikes.map_or(0, VecDeque::len));
    for spike in spikes.into_iter().flatten() {
        call.out.array(2);
        call.out.integer(spike.unix_seconds);
        call.out.integer(spike.ms);
    }
    Ok(())
}

pub fn reset(call: &mut NodeCall, args: Args) -> Outcome {
    let events = &mut call.server.clients.statistics.spikes.lock().0;
    let before = events.len();
    events.retain(|event, _| args.len() > 2 && args.from(2).all(|name| name != event.as_bytes()));
    call.out.integer((before - events.len()) as i64);
    Ok(())
}

pub fn graph(call: &mut NodeCall, args: Args) -> Outcome {
    let events = call.server.clients.statistics.spikes.lock();
    let (event, History { spikes, worst_ms }) = events
        .named(&args[2])
        .ok_or_else(|| Error::quoting("ERR No samples available for event '", &args[2], "'"))?;
    let heights = || spikes.iter().map(|spike| spike.ms);
    let (high, low) = (heights().max().unwrap_or(0), heights().min().unwrap_or(0));
    let mut text =
        format!("{event} - high {high} ms, low {low} ms (all time high {worst_ms} ms)\n");
    for row in (0..GRAPH_ROWS).rev() {
        text.extend(heights().map(|ms| if ms * GRAPH_ROWS > high * row { '#' } else { ' ' }));
        text.push('\n');
    }
    let age = (call.now.unix_ms / 1000) as i64 - spikes[0].unix_seconds;
    text += &format!("One column for each spike, from {age} s ago.\n");
    call.out.verbatim(text.as_bytes());
    Ok(())
}

pub fn doctor(call: &mut NodeCall, _: Args) -> Outcome {
    let statistics = &call.server.clients.statistics;
    let describe = |(&event, History { spikes, worst_ms }): (&&str, &History)| {
        let (count, sum) = (spikes.len() as i64, spikes.iter().map(|spike| spike.ms).sum::<i64>());
        let advice = match event {
            "command" => "SLOWLOG GET names the commands.",
            "aof-fsync" => "The disk is slow, and replies wait for it unless a replica is in sync.",
            _ => "Such work is short, so the process was probably kept from running.",
        };
        format!(
            "{event}: {count} spikes, {} ms on average, {worst_ms} ms at worst. {advice}\n",
            sum / count
        )
    };
    let findings: String = statistics.spikes.lock().0.iter().map(describe).collect();
    let text = match statistics.settings.load().spike_from {
        _ if !findings.is_empty() => &findings,
        Some(_) => "No spike has been recorded.\n",
        None => "Spikes are not being recorded. Set latency-monitor-threshold, in milliseconds.\n",
    };
    call.out.verbatim(text.as_bytes());
    Ok(())
}

pub fn histograms(call: &mut NodeCall, args: Args) -> Outcome {
    let mut commands = call.server.clients.statistics.commands();
    let mut wanted = Vec::new();
    for command in args.from(2).filter_map(table::find_by_full_name) {
        let family = [command].into_iter().chain(command.subcommands);
        wanted.extend(family.filter_map(|command| commands.remove_entry(command.name)));
    }
    if args.len() == 2 {
        wanted.extend(commands);
    }
    wanted.retain(|(_, totals)| totals.histogram.count() > 0);
    call.out.map(wanted.len());
    for (name, totals) in wanted {
        call.out.bulk(name.as_bytes());
        write_histogram(&totals.histogram, call.out);
    }
    Ok(())
}

/// Redis's bounds double from 1,024 ns, and it leaves out those that add nothing.
fn write_histogram(histogram: &super::Histogram, out: &mut Replies) {
    const LAST_BOUND: u64 = 1 << 36;
    let below = |nanos| match nanos {
        LAST_BOUND => histogram.count(),
        _ => histogram.count_below(nanos),
    };
    let bounds = (10..=LAST_BOUND.ilog2()).map(|power| 1 << power);
    let mut steps: Vec<_> = bounds.map(|nanos| (nanos / 1000, below(nanos))).collect();
    steps.dedup_by_key(|(_, count)| *count);
    steps.retain(|&(_, count)| count > 0);
    out.map(2);
    out.bulk(b"calls");
    out.integer(histogram.count() as i64);
    out.bulk(b"histogram_usec");
    out.map(steps.len());
    for (micros, count) in steps {
        out.integer(micros as i64);
        out.integer(count as i64);
    }
}
