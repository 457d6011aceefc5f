//! `mortise hotkeys` and `mortise bigkeys`: the keys that stand out in a whole cluster.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use futures_util::future::try_join_all;
use mortise_client::{Address, Connection, Health, Member};
use mortise_resp::Value;
use tokio::time::sleep;

use crate::access::{DEFAULT_ADDRESS, connect};
use crate::cluster::{REPLY_TIMEOUT, members_known_to};
use crate::replies::hot_keys;
use crate::say;

#[derive(clap::Args)]
pub struct Options {
    /// HOST:PORT of any node
    #[arg(default_value = DEFAULT_ADDRESS)]
    address: Address,
    /// How many keys to list
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..=1000))]
    count: u16,
}

/// A figure, a key, and what else there is to say of it.
type Finding = (i64, Vec<u8>, String);

#[tokio::main(flavor = "current_thread")]
pub async fn hottest(options: &Options, seconds: u32) -> Result<()> {
    let count = options.count.to_string();
    let sample = async |node: &mut Connection| {
        let mut report = node.call(&["CACHE.HOTKEYS", &count]).await?;
        // A node samples only while it keeps being asked.
        for _ in 0..seconds {
            sleep(Duration::from_secs(1)).await;
            report = node.call(&["CACHE.HOTKEYS", &count]).await?;
        }
        Ok(hot_keys(&report)?.into_iter().map(|(key, rate)| (rate, key, String::new())).collect())
    };
    list(options, ("REQUESTS/S", ""), |_| true, sample).await
}

#[tokio::main(flavor = "current_thread")]
pub async fn biggest(options: &Options) -> Result<()> {
    let scan = async |node: &mut Connection| {
        let (mut cursor, mut findings) = (b"0".to_vec(), Vec::new());
        loop {
            let began = Instant::now();
            let Value::Array(page) = node.call(&[b"SCAN", &cursor[..], b"COUNT", b"200"]).await?
            else {
                bail!("its reply to SCAN is no list");
            };
            let [Value::Bulk(next), Value::Array(keys)] = &page[..] else {
                bail!("its reply to SCAN has no keys")
            };
            let keys: Vec<_> = keys
                .iter()
                .filter_map(|key| if let Value::Bulk(key) = key { Some(&key[..]) } else { None })
                .collect();
            let requests: Vec<_> = keys
                .iter()
                .flat_map(|&key| [vec![b"MEMORY", &b"USAGE"[..], key], vec![&b"TYPE"[..], key]])
                .collect();
            for (key, facts) in keys.iter().zip(node.pipeline(&requests).await?.chunks(2)) {
                // A key may have gone, or moved, since it was listed.
                if let [Value::Integer(bytes), Value::Simple(kind)] = facts {
                    findings.push((*bytes, key.to_vec(), kind.escape_debug().to_string()));
                }
            }
            findings.sort_by(|a, b| b.cmp(a));
            findings.dedup();
            findings.truncate(options.count.into());
            if next == b"0" {
                return Ok(findings);
            }
            cursor.clone_from(next);
            // Other clients get at least half of the time of the thread that serves this one.
            sleep(began.elapsed()).await;
        }
    };
    list(options, ("BYTES", "TYPE"), |member| member.master.is_none(), scan).await
}

/// Prints the top of what `find` finds on the nodes that `picks` picks.
async fn list(
    options: &Options,
    (figure, detail): (&str, &str),
    picks: fn(&Member) -> bool,
    find: impl AsyncFn(&mut Connection) -> Result<Vec<Finding>>,
) -> Result<()> {
    let Options { address, count } = options;
    let members = members_known_to(address).await?;
    let is_needed = |member: &&Member| member.health != Health::Failed || !member.slots.is_empty();
    let asking =
        members.iter().filter(|member| picks(member)).filter(is_needed).map(async |member| {
            let findings =
                async { find(&mut connect(&member.address, REPLY_TIMEOUT).await?).await };
            let findings =
                findings.await.with_context(|| format!("cannot ask {}", member.address))?;
            anyhow::Ok(findings.into_iter().map(|finding| (finding, member.address.to_string())))
        });
    let mut findings: Vec<_> = try_join_all(asking).await?.into_iter().flatten().collect();
    findings.sort_by_key(|((figure, ..), _)| Reverse(*figure));
    let width = findings.iter().map(|(_, node)| node.len()).max().unwrap_or(0);
    let gap = if detail.is_empty() { 0 } else { 11 };
    say(format_args!("{figure:>12}  {detail:gap$}{:width$}  KEY", "NODE"));
    for ((figure, key, detail), node) in findings.iter().take((*count).into()) {
        say(format_args!("{figure:>12}  {detail:gap$}{node:width$}  \"{}\"", key.escape_ascii()));
    }
    Ok(())
}
