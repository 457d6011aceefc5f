//! Figures that need more than one look: rates and recent peaks.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use crate::{Clients, Counter, InfoFields};

const SPAN_MS: u64 = 2000;

struct Look {
    at_ms: u64,
    /// Commands, bytes in and bytes out.
    totals: [u64; 3],
    /// The most input, and the most output, that one client held.
    largest_buffers: [usize; 2],
}

/// The latest looks, the oldest first.
#[derive(Default)]
pub struct Trends(VecDeque<Look>);

impl Trends {
    fn per_second(&self, index: usize) -> f64 {
        let Some((first, last)) = self.0.front().zip(self.0.back()) else { return 0.0 };
        let amount = last.totals[index].saturating_sub(first.totals[index]);
        amount as f64 * 1000.0 / last.at_ms.saturating_sub(first.at_ms).max(1) as f64
    }

    pub fn report_rates(&self, fields: &mut InfoFields) {
        fields.set("instantaneous_ops_per_sec", self.per_second(0).round());
        for (index, name) in [(1, "instantaneous_input_kbps"), (2, "instantaneous_output_kbps")] {
            fields.set(name, format_args!("{:.2}", self.per_second(index) / 1024.0));
        }
    }

    pub fn report_buffers(&self, fields: &mut InfoFields) {
        let peak = |index| self.0.iter().map(|look| look.largest_buffers[index]).max();
        fields.set("client_recent_max_input_buffer", peak(0).unwrap_or(0usize));
        fields.set("client_recent_max_output_buffer", peak(1).unwrap_or(0usize));
    }
}

impl Clients {
    /// Call a few times a second.
    pub fn follow_trends(&self, now_ms: u64) {
        let [bytes_in, bytes_out] =
            [Counter::BytesIn, Counter::BytesOut].map(|counter| self.statistic(counter));
        let largest_buffers = self.list().iter().fold([0; 2], |[input, output], client| {
            [
                input.max(client.input_bytes.load(Relaxed)),
                output.max(client.output_bytes.load(Relaxed)),
            ]
        });
        let totals = [self.statistics.call_count(), bytes_in, bytes_out];
        let looks = &mut self.trends.lock().0;
        looks.retain(|look| look.at_ms < now_ms && now_ms - look.at_ms <= SPAN_MS);
        looks.push_back(Look { at_ms: now_ms, totals, largest_buffers });
    }
}
