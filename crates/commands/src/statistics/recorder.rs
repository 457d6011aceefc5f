//! One thread's part in the statistics: which commands it times, and where it counts them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{mem, ptr};

use mortise_resp::{Args, Replies};

use super::tally::Tally;
use super::{Fate, Statistics, UNUSUAL, monitor};
use crate::command::{Command, Flags, Handler};
use crate::{Client, Error, Server, table};

/// A thread times every command up to this rate, and at no more than this rate beyond it.
const SAMPLES_PER_MS: u64 = 8;
/// How many samples it can save up.
const SAVED_SAMPLES: u64 = 256;
/// More than any batch holds.
const MAX_DEBT: u64 = 64;
/// Even a quick command is timed if its request is larger.
const LARGE_REQUEST_BYTES: usize = 16 << 10;
/// Lines for monitors are not held back past this.
const MAX_HELD_BYTES: usize = 1 << 20;
/// More than there are commands.
const PLACES: usize = 1024;

/// A command as someone asked for it.
pub struct Request<'a> {
    pub command: &'static Command,
    pub args: Args<'a>,
    pub client: &'a Client,
    pub is_from_script: bool,
    pub now_ms: u64,
}

#[derive(Default)]
pub struct Recorder {
    /// A hash table by the command's address, empty until the first command.
    tallies: Vec<Option<Arc<Tally>>>,
    /// The flags that spare a command the clock in this batch.
    sparing: Flags,
    /// The time up to which samples are spent, counted in samples.
    sampled_until: u64,
    is_monitored: bool,
    /// For monitors. They are held back while their request may yet be abandoned.
    lines: Vec<u8>,
    /// When the running script first did something that may be slow.
    busy_since: Option<Instant>,
    /// Of the command whose error is about to be sent.
    pub fate: Fate,
    /// The last error inside the running transaction or script.
    inner_error: Option<Error>,
}

impl Recorder {
    /// Decides whether to time all of the next `len` commands.
    #[inline(always)]
    pub fn begin_batch(&mut self, statistics: &Statistics, len: usize, now_ms: u64) {
        let now = now_ms.wrapping_mul(SAMPLES_PER_MS);
        // A debt that is too large means that the clock was set back.
        let is_sampled = !(1..=MAX_DEBT).contains(&self.sampled_until.wrapping_sub(now));
        if is_sampled {
            let oldest = now.saturating_sub(SAVED_SAMPLES);
            self.sampled_until = self.sampled_until.clamp(oldest, now) + len as u64;
        }
        self.is_monitored = statistics.monitors.is_anyone_there();
        let times_all = is_sampled | self.is_monitored | statistics.times_everything.load(Relaxed);
        self.sparing = if times_all { Flags::empty() } else { Flags::UNTIMED | Flags::SCALES };
    }

    /// Whether it is enough to [`Self::count`] this command.
    #[inline(always)]
    pub fn spares(&self, command: &Command, flags: Flags, args: Args) -> bool {
        let flags = flags & self.sparing;
        (flags == Flags::UNTIMED
            || !flags.is_empty() && args.len() <= command.arity.unsigned_abs() as usize)
            && args.encoded().len() <= LARGE_REQUEST_BYTES
    }

    #[inline(always)]
    pub fn count(&mut self, command: &'static Command, server: &Server) {
        match self.tallies.get(home(command)) {
            Some(Some(tally)) if ptr::eq(tally.command, command) => tally.count(),
            _ => self.tally(command, server).count(),
        }
    }

    #[inline(never)]
    fn tally(&mut self, command: &'static Command, server: &Server) -> &Tally {
        self.tallies.resize(PLACES, None);
        let mut place = home(command);
        while self.tallies[place].as_ref().is_some_and(|other| !ptr::eq(other.command, command)) {
            place = (place + 1) % PLACES;
        }
        self.tallies[place].get_or_insert_with(|| server.clients.statistics.tallies.lend(command))
    }

    /// Call before a transaction or a script.
    #[inline(always)]
    pub fn begin_compound(&mut self) {
        (self.busy_since, self.inner_error) = (None, None);
    }

    /// Starts the clock for a script that was not being timed.
    #[inline]
    pub fn note_busy(&mut self, now: Instant) {
        self.busy_since.get_or_insert(now);
    }

    /// How long a script that was not being timed has taken, if that is notable.
    #[inline]
    pub fn overrun(&self) -> Option<Duration> {
        self.busy_since.map(|since| since.elapsed()).filter(|&duration| duration >= UNUSUAL)
    }

    /// Starts the clock for a command that is not spared. Monitors see a script before its commands.
    pub fn start(&mut self, request: &Request, server: &Server) -> Instant {
        if self.is_monitored && request.command.flags.contains(Flags::SKIP_MONITOR) {
            self.describe(request, server);
        }
        let now = Instant::now();
        self.note_busy(now);
        now
    }

    /// Counts a command that has run, or has begun to wait for a key.
    pub fn finish(&mut self, request: &Request, duration: Duration, waits: bool, server: &Server) {
        let (statistics, command) = (&server.clients.statistics, request.command);
        let (is_sample, keeps_histogram) =
            (self.sparing.is_empty(), statistics.settings.load().keeps_histograms);
        self.tally(command, server).count_timed(duration, is_sample, keeps_histogram);
        if !waits && (duration >= UNUSUAL || statistics.times_everything.load(Relaxed)) {
            statistics.note_duration(request, duration);
        }
        if self.is_monitored && !command.flags.intersects(Flags::SKIP_MONITOR | Flags::ADMIN) {
            self.describe(request, server);
        }
    }

    #[cold]
    fn describe(&mut self, request: &Request, server: &Server) {
        monitor::describe(request, server.hub.buffer_limit(), &mut self.lines);
        if self.lines.len() > MAX_HELD_BYTES {
            self.release_lines(server);
        }
    }

    /// Shows monitors what has run. Call it before unlocking, so that they see each slot's order.
    #[inline(always)]
    pub fn release_lines(&mut self, server: &Server) {
        if !self.lines.is_empty() {
            let monitors = &server.clients.statistics.monitors;
            monitors.show(mem::take(&mut self.lines), server.hub.buffer_limit());
        }
    }

    /// For a request that is refused, or will run again.
    pub fn forget_lines(&mut self) {
        self.lines.clear();
    }

    /// Replies to the request `args` with `error`, and counts that.
    #[cold]
    pub fn fail(&mut self, client: &Client, args: Args, error: &Error, out: &mut Replies) {
        let (command, fate) = (table::named_by(args), mem::take(&mut self.fate));
        command.inspect(|command| client.statistics.count_fate(command, fate));
        // A script that passes on the error of one of its commands has made no new one.
        let is_repeated = fate == Fate::Failed
            && command.is_some_and(|command| matches!(command.handler, Handler::Atomic(_)))
            && self
                .inner_error
                .as_ref()
                .is_some_and(|it| error.message().starts_with(it.message()));
        if !is_repeated {
            client.statistics.count_error(error);
        }
        out.error(error.message());
    }

    /// The same, for a command of a transaction or script.
    #[cold]
    pub fn fail_inside(&mut self, client: &Client, args: Args, error: Error, out: &mut Replies) {
        self.fail(client, args, &error, out);
        self.inner_error = Some(error);
    }
}

/// The commands of one family lie side by side, so they never collide.
#[inline(always)]
fn home(command: &Command) -> usize {
    ptr::from_ref(command).addr() / size_of::<Command>() % PLACES
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_a_place() {
        assert!(table::all_with_subcommands().count() < PLACES);
    }

    #[test]
    fn samples_keep_to_their_rate_even_if_the_clock_is_set_back() {
        let (statistics, mut recorder) = (Statistics::default(), Recorder::default());
        let mut timed_in = |span: std::ops::Range<u64>, batches_per_ms| {
            let is_timed = |&now_ms: &u64| {
                recorder.begin_batch(&statistics, 4, now_ms);
                recorder.sparing.is_empty()
            };
            span.flat_map(|now_ms| [now_ms].repeat(batches_per_ms)).filter(is_timed).count() * 4
        };
        assert_eq!(timed_in(5000..6000, 2), 8000);
        assert_eq!(timed_in(6000..7000, 100) / 1000, 8);
        assert_eq!(timed_in(1000..2000, 100) / 100, 79);
    }
}
