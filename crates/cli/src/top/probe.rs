//! Asking one node about itself, again and again.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use mortise_client::{Address, Connection, Error, Info, Member};
use mortise_resp::Value;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::sleep_until;

use super::PERIOD;
use super::model::News;
use crate::access::connect;
use crate::replies::{hot_keys, items};

/// What this view itself sends, which its figures leave out.
const OWN_COMMANDS: [&str; 7] = [
    "info",
    "cluster|info",
    "cluster|nodes",
    "cache.hotkeys",
    "latency|histogram",
    "lock.scan",
    "lock.info",
];

pub struct Reading {
    pub info: Info,
    pub cluster: Info,
    pub members: Vec<Member>,
    pub round_trip: Duration,
    /// Since the reading before, if there was one.
    pub load: Option<Load>,
    /// With their requests a second.
    pub hot_keys: Vec<(Vec<u8>, i64)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Load {
    pub per_second: f64,
    /// The bound within which 99 of 100 commands ran.
    pub p99: Option<Duration>,
}

/// How much a node has done so far.
pub struct Totals {
    pub at: Instant,
    pub calls: u64,
    /// By their bound in microseconds, how many calls fell in each bucket.
    pub buckets: BTreeMap<u64, u64>,
}

impl Totals {
    pub fn read(info: &Info, histograms: &Value, at: Instant) -> Self {
        let calls = info.0.lines().filter_map(|line| {
            let (name, figures) = line.strip_prefix("cmdstat_")?.split_once(":calls=")?;
            figures.split(',').next()?.parse::<u64>().ok().filter(|_| !OWN_COMMANDS.contains(&name))
        });
        let mut buckets = BTreeMap::<_, u64>::new();
        for pair in items(histograms).chunks(2) {
            let [Value::Bulk(name), histogram] = pair else { continue };
            let is_own = OWN_COMMANDS.iter().any(|own| own.as_bytes() == name);
            let steps = items(histogram).last().filter(|_| !is_own).map_or(&[][..], items);
            let mut below = 0;
            for step in steps.chunks(2) {
                let &[Value::Integer(bound), Value::Integer(count)] = step else { continue };
                let (bucket, count) = (buckets.entry(bound as u64).or_default(), count as u64);
                *bucket = bucket.saturating_add(count.saturating_sub(below));
                below = count;
            }
        }
        Self { at, calls: calls.fold(0, u64::saturating_add), buckets }
    }

    /// `None` if the counts were reset meanwhile.
    pub fn since(&self, earlier: &Self) -> Option<Load> {
        let calls = self.calls.checked_sub(earlier.calls)?;
        let added = self.buckets.iter().map(|(&bound, &count)| {
            (bound, count.saturating_sub(earlier.buckets.get(&bound).copied().unwrap_or(0)) as f64)
        });
        let mut allowed = added.clone().map(|(_, count)| count).sum::<f64>() / 100.0;
        let p99 = added.rev().find(|(_, count)| {
            allowed -= count;
            allowed < 0.0
        });
        Some(Load {
            per_second: calls as f64 / (self.at - earlier.at).as_secs_f64(),
            p99: p99.map(|(bound, _)| Duration::from_micros(bound)),
        })
    }
}

pub async fn follow(address: Address, reporter: UnboundedSender<News>) {
    let mut link = None;
    loop {
        let next = Instant::now() + PERIOD;
        let reading = async {
            let (mut node, earlier) = match link.take() {
                Some((node, totals)) => (node, Some(totals)),
                None => (connect(&address, PERIOD).await?, None),
            };
            let (reading, totals) = read(&mut node, earlier).await?;
            link = Some((node, totals));
            Ok(Box::new(reading))
        };
        let reading = reading.await.map_err(|error: Error| error.to_string());
        if reporter.send(News::Node(address.clone(), reading)).is_err() {
            return;
        }
        sleep_until(next.into()).await;
    }
}

async fn read(node: &mut Connection, earlier: Option<Totals>) -> Result<(Reading, Totals), Error> {
    let asked_at = Instant::now();
    let cluster = node.cluster_info().await?;
    let round_trip = asked_at.elapsed();
    let (members, info) = (node.members().await?, node.info("all").await?);
    // A node that is loading refuses some commands, and so may this user's permissions.
    let extras = node.pipeline(&[["LATENCY", "HISTOGRAM"], ["CACHE.HOTKEYS", "20"]]).await?;
    let totals = Totals::read(&info, &extras[0], Instant::now());
    let load = earlier.and_then(|earlier| totals.since(&earlier));
    let hot_keys = hot_keys(&extras[1]).unwrap_or_default();
    Ok((Reading { info, cluster, members, round_trip, load, hot_keys }, totals))
}
