//! The sections of `INFO` that have a line for each command or error.

use super::InfoFields;
use crate::call::NodeCall;
use crate::statistics::CommandTotals;

pub fn calls(call: &NodeCall, fields: &mut InfoFields) {
    for (name, totals) in call.server.clients.statistics.commands() {
        let CommandTotals { calls, rejected, failed, measured, nanos, .. } = totals;
        let (usec, per_call) = (nanos / 1000, nanos as f64 / 1000.0 / measured.max(1) as f64);
        let line = format_args!(
            "calls={calls},usec={usec},usec_per_call={per_call:.2},\
             rejected_calls={rejected},failed_calls={failed}"
        );
        fields.set(&format!("cmdstat_{name}"), line);
    }
}

pub fn errors(call: &NodeCall, fields: &mut InfoFields) {
    for (code, count) in call.server.clients.statistics.errors() {
        fields.set(&format!("errorstat_{code}"), format_args!("count={count}"));
    }
}

pub fn percentiles(call: &NodeCall, fields: &mut InfoFields) {
    let statistics = &call.server.clients.statistics;
    let settings = statistics.settings.load();
    for (name, CommandTotals { histogram, .. }) in statistics.commands() {
        let describe = |&percent: &f64| {
            Some(format!("p{percent}={:.3}", histogram.percentile(percent)? as f64 / 1000.0))
        };
        let found: Vec<_> = settings.percentiles.iter().filter_map(describe).collect();
        if !found.is_empty() {
            fields.set(&format!("latency_percentiles_usec_{name}"), found.join(","));
        }
    }
}
