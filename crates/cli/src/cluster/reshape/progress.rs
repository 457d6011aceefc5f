//! Shows a plan, and how far it has come: with a bar on a terminal, and otherwise in plain lines.

use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar, ProgressStyle};

use super::migration::Export;
use super::plan::{Shape, Step};
use crate::say;

const LINE_INTERVAL: Duration = Duration::from_secs(5);
const RANGES_SHOWN: usize = 4;

pub fn print_plan(shape: &Shape, steps: &[Step]) {
    (0..steps.len()).for_each(|index| say(heading(shape, steps, index)));
    say("\nNothing was changed.");
}

/// `shape` is the one that the plan starts from.
pub fn heading(shape: &Shape, steps: &[Step], index: usize) -> String {
    let at = |id| &shape.0[id].address;
    let action = match &steps[index] {
        Step::Join(node) => format!("Add {}", at(node)),
        Step::Promote(node) => format!("Fail over to {}", at(node)),
        Step::Follow { node, master } => format!("Make {} a replica of {}", at(node), at(master)),
        Step::Move { slots, from, to } => {
            let ranges = slots.range_texts();
            let shown = ranges[..ranges.len().min(RANGES_SHOWN)].join(" ");
            let rest = if ranges.len() > RANGES_SHOWN { " ..." } else { "" };
            format!("Move {} slots ({shown}{rest}) from {} to {}", slots.len(), at(from), at(to))
        }
        Step::Remove(node) if shape.0[node].is_reachable => {
            format!("Remove and reset {}", at(node))
        }
        Step::Remove(node) => format!("Forget {}, which is unreachable", at(node)),
    };
    format!("[{}/{}] {action}", index + 1, steps.len())
}

pub struct Progress {
    bar: ProgressBar,
    /// The part of the bar that belongs to the step under way.
    start: u64,
    weight: u64,
    last_line: Instant,
}

/// In thousandths of a slot.
fn weight(step: &Step) -> u64 {
    1000 * if let Step::Move { slots, .. } = step { slots.len() as u64 } else { 100 }
}

impl Progress {
    pub fn new(steps: &[Step]) -> Self {
        let style =
            ProgressStyle::with_template("{spinner} [{bar:30}] {percent:>3}% {elapsed} {wide_msg}");
        let style = style.expect("the template is valid").progress_chars("=> ");
        let bar = ProgressBar::new(steps.iter().map(weight).sum()).with_style(style);
        bar.enable_steady_tick(Duration::from_millis(100));
        Self { bar, start: 0, weight: 0, last_line: Instant::now() }
    }

    pub fn begin(&mut self, step: &Step, heading: &str) {
        (self.start, self.weight) = (self.start + self.weight, weight(step));
        self.bar.set_position(self.start);
        self.bar.set_message("");
        self.say(heading);
    }

    pub fn say(&mut self, line: &str) {
        self.bar.suspend(|| say(line));
        self.last_line = Instant::now();
    }

    /// What the step is doing now.
    pub fn status(&mut self, text: String) {
        if self.bar.is_hidden() && self.last_line.elapsed() >= LINE_INTERVAL {
            self.say(&format!("  {text}"));
        }
        self.bar.set_message(text);
    }

    pub fn moving(&mut self, Export { state, keys_sent, keys_total, .. }: &Export) {
        let fraction = (*keys_sent as f64 / (*keys_total).max(1) as f64).min(1.0);
        self.bar.set_position(self.start + (self.weight as f64 * fraction) as u64);
        self.status(format!(
            "{state}: {} of {} keys",
            HumanCount(*keys_sent),
            HumanCount(*keys_total)
        ));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
