//! A transfer's progress: one line that a terminal redraws, or a line now and then for a log.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish};
use mortise_transfer::Progress;

use crate::say;

const LOG_PERIOD: Duration = Duration::from_secs(2);

pub struct Display {
    bar: ProgressBar,
    /// The last status that went to a log, and when.
    logged: RefCell<(String, Instant)>,
}

impl Display {
    pub fn new() -> Self {
        let bar = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(Duration::from_millis(100));
        Self { bar, logged: (String::new(), Instant::now()).into() }
    }
}

impl Progress for Display {
    fn status(&self, line: String) {
        let mut logged = self.logged.borrow_mut();
        if !self.bar.is_hidden() {
            self.bar.set_message(line);
        } else if logged.0 != line && logged.1.elapsed() >= LOG_PERIOD {
            say(&line);
            *logged = (line, Instant::now());
        }
    }

    fn note(&self, line: String) {
        self.bar.suspend(|| say(line));
    }
}
