//! Durations, counted in buckets whose width is an eighth of where they start, or less.

const STEP_BITS: u32 = 3;
const STEPS: usize = 1 << STEP_BITS;
/// The last bucket takes everything from about a minute on.
pub(super) const BUCKETS: usize = 34 * STEPS;

pub(super) fn bucket_of(nanos: u64) -> usize {
    let shift = nanos.max(1).ilog2().saturating_sub(STEP_BITS);
    (shift as usize * STEPS + (nanos >> shift) as usize).min(BUCKETS - 1)
}

/// The first duration past a bucket, in nanoseconds.
fn end_of(bucket: usize) -> u64 {
    let shift = (bucket / STEPS).saturating_sub(1);
    ((bucket - shift * STEPS + 1) as u64) << shift
}

#[derive(Clone)]
pub struct Histogram(pub(super) Vec<u64>);

impl Default for Histogram {
    fn default() -> Self {
        Self(vec![0; BUCKETS])
    }
}

impl Histogram {
    pub fn count(&self) -> u64 {
        self.0.iter().sum()
    }

    /// How many took less than `nanos`, which is exact for a power of two.
    pub fn count_below(&self, nanos: u64) -> u64 {
        self.0[..bucket_of(nanos)].iter().sum()
    }

    /// The end of the bucket that holds the percentile, in nanoseconds.
    pub fn percentile(&self, percent: f64) -> Option<u64> {
        let rank = ((self.count() as f64 * percent / 100.0).ceil() as u64).max(1);
        let mut running = self.0.iter().scan(0, |sum, count| {
            *sum += count;
            Some(*sum)
        });
        running.position(|sum| sum >= rank).map(end_of)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_lies_just_below_the_end_of_its_bucket() {
        let mut rng = fastrand::Rng::with_seed(1);
        for nanos in (0..100).chain((0..10_000).map(|_| rng.u64(..1 << 36) >> rng.u32(..36))) {
            let end = end_of(bucket_of(nanos));
            assert!(nanos < end && end <= nanos + nanos / 8 + 1, "{nanos} ends at {end}");
        }
        assert_eq!(bucket_of(u64::MAX), BUCKETS - 1);
    }

    #[test]
    fn percentiles_go_by_rank() {
        let mut histogram = Histogram::default();
        assert_eq!(histogram.percentile(50.0), None);
        histogram.0[bucket_of(1000)] = 99;
        histogram.0[bucket_of(1 << 20)] = 1;
        let found = [0.0, 99.0, 99.1, 100.0].map(|percent| histogram.percentile(percent).unwrap());
        assert_eq!(found, [1024, 1024, 9 << 17, 9 << 17]);
        assert_eq!([512, 1 << 20, 1 << 21].map(|nanos| histogram.count_below(nanos)), [0, 99, 100]);
    }
}
