//! How a replica tells that its master answers but commits nothing, as when its disk hangs.

use std::time::Duration;

/// For one link. Times are the master's, so a pause of the replica's counts for nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Standstill {
    /// The commit offset, and the first ping that showed it short of this replica's log.
    since: Option<(u64, Duration)>,
    length: Duration,
}

impl Standstill {
    /// Takes in a ping. `logged` is what this replica has acknowledged.
    pub fn note(&mut self, sent_at: Duration, committed: u64, logged: u64) {
        let earlier = self.since.filter(|&(offset, _)| offset == committed);
        self.since = (committed < logged).then(|| earlier.unwrap_or((committed, sent_at)));
        self.length = self.since.map_or(Duration::ZERO, |(_, since)| sent_at.saturating_sub(since));
    }

    /// For how long the master has had writes to commit that do not wait for this replica.
    pub fn length(&self) -> Duration {
        self.length
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_time_with_something_to_commit_and_no_progress_counts() {
        let mut standstill = Standstill::default();
        let pings =
            [(1, 5, 5), (9, 5, 5), (10, 5, 8), (13, 5, 9), (14, 6, 9), (16, 6, 9), (17, 9, 9)];
        let lengths = pings.map(|(second, committed, logged)| {
            standstill.note(Duration::from_secs(second), committed, logged);
            standstill.length().as_secs()
        });
        assert_eq!(lengths, [0, 0, 0, 3, 0, 2, 0]);
    }
}
