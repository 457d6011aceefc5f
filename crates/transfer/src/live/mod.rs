//! Imports from running servers, and follows their writes until the cut-over.
//!
//! ```text
//! link      one for each shard of the source: PSYNC, the snapshot, reconnecting
//! effect    what a command in the stream means for the target
//! ledger    the keys whose value on the target is in doubt
//! applier   sends those writes, and fetches the keys that the ledger doubts
//! watcher   the source's layout, its libraries and the lag
//! ```

mod applier;
mod effect;
mod ledger;
mod link;
mod watcher;

use std::cell::Cell;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::{select_all, try_join_all};
use mortise_client::{Info, Options};
use mortise_slot_map::SlotSet;
use tokio::time::sleep;

use self::link::{Link, keys_copied};
use self::watcher::Watcher;
use crate::compare::Comparison;
use crate::layout::{Flavor, Layout};
use crate::libraries::Libraries;
use crate::psync::Position;
use crate::router::Router;
use crate::{Destination, Endpoint, Progress, snapshot, target};

const RESHARDED: &str = "the source is moving slots between its shards, whose streams cannot be put \
                         in order; let it finish, then import again";
const TICK: Duration = Duration::from_millis(500);
/// How long the source must have had no write for the cut-over to go ahead.
const QUIET_TIME: Duration = Duration::from_secs(1);

/// What all links have in common.
pub struct Shared<'a> {
    flavor: Flavor,
    options: Options,
    target: Layout,
    merges: bool,
    progress: &'a dyn Progress,
    /// Those that only a client can have made.
    writes: Cell<u64>,
    libraries_changed: Cell<bool>,
}

/// Follows `source` until `cut_over` has completed and the source's writes have stopped. A Mortise
/// source is copied once instead.
pub async fn import_live(
    source: &Endpoint,
    destination: &Destination,
    cut_over: impl Future<Output = ()>,
    progress: &dyn Progress,
) -> Result<()> {
    let target = target::admit(destination).await?;
    let source = Layout::discover(source).await.context("cannot read the source")?;
    let is_apart = source.shards.iter().all(|shard| !target.nodes.contains(&shard.master));
    ensure!(is_apart, "the source and the target are the same cluster");
    let links: Vec<_> = source.shards.iter().map(Link::new).collect();
    let shared = Shared {
        flavor: source.flavor,
        options: source.options.clone(),
        target: target.clone(),
        merges: destination.merges,
        progress,
        writes: Cell::new(0),
        libraries_changed: Cell::new(true),
    };
    let import = async {
        if source.flavor == Flavor::Mortise {
            return copy_once(&source, &links, &shared, destination).await;
        }
        let mut watcher = Watcher::new(&source, &links, &shared);
        watcher.look().await?;
        let following = select_all(links.iter().map(|link| Box::pin(link.run(&shared))));
        tokio::select! {
            (Err(failure), ..) = following => Err(failure),
            outcome = supervise(watcher, &shared, destination, cut_over) => outcome,
        }
    };
    target::holding_expiry(&target, import).await
}

async fn supervise(
    mut watcher: Watcher<'_>,
    shared: &Shared<'_>,
    destination: &Destination,
    cut_over: impl Future<Output = ()>,
) -> Result<()> {
    let (progress, mut cut_over) = (shared.progress, pin!(cut_over));
    watcher.catch_up().await?;
    progress.note(format!("Copied {} keys and caught up. Following the source.", watcher.copied()));
    loop {
        tokio::select! {
            biased;
            () = &mut cut_over => break,
            () = sleep(TICK) => drop(watcher.look().await?),
        }
    }
    progress.note("Cutting over once the source has had no write for a second.".into());
    loop {
        let writes = shared.writes.get();
        sleep(QUIET_TIME).await;
        watcher.catch_up().await?;
        if shared.writes.get() != writes {
            continue;
        }
        watcher.carry_libraries().await?;
        let verdict =
            compare(&watcher.source.layout, &watcher.libraries, shared, destination).await;
        watcher.catch_up().await?;
        if shared.writes.get() == writes {
            return verdict.map(|()| conclude(progress, destination));
        }
        progress.note("The source was written to again, so the cut-over starts over.".into());
    }
}

/// A Mortise node's stream has offsets of its own, so a key that is fetched has no place in it.
async fn copy_once(
    source: &Layout,
    links: &[Link],
    shared: &Shared<'_>,
    destination: &Destination,
) -> Result<()> {
    let copy = async |link: &Link| {
        let master = link.master.borrow().clone();
        let begun = snapshot::begin(&master, &source.options).await;
        let (mut feed, body) = begun.with_context(|| format!("cannot copy {master}"))?;
        let mut target = Router::for_importing(&shared.target);
        let header = link.copy(&mut feed, body, &master, &mut target).await?;
        ensure!(SlotSet::from(snapshot::slots_in(&header)?) == link.slots, RESHARDED);
        Ok(header)
    };
    let show = async {
        loop {
            shared.progress.status(format!("Copying: {} keys", keys_copied(links)));
            sleep(TICK).await;
        }
    };
    let headers = tokio::select! {
        outcome = try_join_all(links.iter().map(copy)) => outcome?,
        never = show => never,
    };
    // The fences that were copied would turn lower tokens away.
    target::advance_tokens(&shared.target, snapshot::token_counter(source).await?, false).await?;
    let libraries = Libraries::latest_in(&headers)?;
    libraries.install(&Libraries::default(), &mut Router::for_reading(&shared.target)).await?;
    let copied = keys_copied(links);
    shared.progress.note(format!("Copied {copied} keys. A Mortise source is not followed."));
    compare(source, &libraries, shared, destination).await?;
    conclude(shared.progress, destination);
    Ok(())
}

async fn compare(
    source: &Layout,
    libraries: &Libraries,
    shared: &Shared<'_>,
    destination: &Destination,
) -> Result<()> {
    if !destination.compares {
        return Ok(());
    }
    let mut comparison = Comparison::new(&shared.target, shared.merges, shared.progress).await;
    comparison.with_live(source).await?;
    comparison.verdict()?;
    libraries.compare(&mut Router::for_reading(&shared.target)).await
}

fn conclude(progress: &dyn Progress, destination: &Destination) {
    if destination.compares {
        progress.note("Compared: the target is equal to the source.".into());
    }
    progress.note("Done. Point your applications at the target.".into());
}

/// The end of a server's stream, from `INFO replication`.
fn position(info: &Info) -> Result<Position> {
    let offset = info.get("master_repl_offset").and_then(|offset| offset.parse().ok());
    let (id, offset) = info.get("master_replid").zip(offset).context("INFO gives no offset")?;
    Ok(Position { id: id.into(), offset })
}
