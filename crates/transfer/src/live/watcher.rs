//! Keeps an eye on the source: who its masters are, whether slots move, and how far ahead it is.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use futures_util::future::join_all;
use tokio::time::{Instant, sleep};

use super::link::{Link, keys_copied};
use super::{RESHARDED, Shared, TICK, position};
use crate::layout::{Flavor, Layout, open_slot};
use crate::libraries::Libraries;
use crate::psync::Position;
use crate::router::{PATIENCE, Router, is_refusal};
use crate::wire::Wire;

const POLL_PERIOD: Duration = Duration::from_millis(20);

pub struct Watcher<'a> {
    pub source: Router,
    links: &'a [Link],
    shared: &'a Shared<'a>,
    /// Those that the target has been given.
    pub libraries: Libraries,
    /// When every master last answered.
    answered_at: Instant,
}

struct Sighting {
    end: Position,
    open_slot: Option<u16>,
}

impl<'a> Watcher<'a> {
    pub fn new(source: &Layout, links: &'a [Link], shared: &'a Shared<'a>) -> Self {
        let (source, libraries) = (Router::for_reading(source), Libraries::default());
        Self { source, links, shared, libraries, answered_at: Instant::now() }
    }

    pub fn copied(&self) -> u64 {
        keys_copied(self.links)
    }

    /// Returns once the target has all that the source had at some moment after the call.
    pub async fn catch_up(&mut self) -> Result<()> {
        let mut goal: Option<Vec<Position>> = None;
        loop {
            // An offset means nothing once its master has been replaced.
            goal = goal.filter(|goal| self.lag(goal).is_some()).or(self.look().await?);
            let deadline = Instant::now() + TICK;
            while Instant::now() < deadline {
                if goal.as_ref().and_then(|goal| self.lag(goal)) == Some(0) {
                    return Ok(());
                }
                sleep(POLL_PERIOD).await;
            }
        }
    }

    /// Shows the status. Returns the end of each link's stream, if every master has answered.
    pub async fn look(&mut self) -> Result<Option<Vec<Position>>> {
        self.source.refresh().await;
        ensure!(has_same_slots(&self.source.layout, self.links), RESHARDED);
        for (link, shard) in self.links.iter().zip(&self.source.layout.shards) {
            link.master.send_replace(shard.master.clone());
        }
        let sightings = join_all(self.links.iter().map(|link| self.sight(link))).await;
        if let Some(slot) = sightings.iter().flatten().find_map(|sighting| sighting.open_slot) {
            bail!("slot {slot} is open: {RESHARDED}");
        }
        let ends = match sightings.into_iter().map(|it| Ok(it?.end)).collect::<Result<Vec<_>>>() {
            Ok(ends) => ends,
            Err(failure) if is_refusal(&failure) || self.answered_at.elapsed() > PATIENCE => {
                return Err(failure.context("cannot watch the source"));
            }
            Err(failure) => {
                self.shared.progress.status(format!("Waiting for the source: {failure:#}"));
                return Ok(None);
            }
        };
        self.answered_at = Instant::now();
        self.show(&ends);
        // The shards may disagree while a change reaches them one by one. The cut-over insists.
        if self.shared.libraries_changed.take()
            && let Ok(libraries) = Libraries::of(&mut self.source).await
        {
            self.install(libraries).await?;
        }
        Ok(Some(ends))
    }

    pub async fn carry_libraries(&mut self) -> Result<()> {
        let libraries = Libraries::of(&mut self.source).await?;
        self.install(libraries).await
    }

    async fn install(&mut self, libraries: Libraries) -> Result<()> {
        if libraries != self.libraries {
            let mut target = Router::for_reading(&self.shared.target);
            libraries.install(&self.libraries, &mut target).await?;
            self.libraries = libraries;
        }
        Ok(())
    }

    async fn sight(&self, link: &Link) -> Result<Sighting> {
        let master = link.master.borrow().clone();
        let mut wire = Wire::open(&master, &self.shared.options).await?;
        let info = wire.info("replication").await?;
        let is_current = match self.shared.flavor {
            Flavor::Standalone => info.get("master_link_status") != Some("down"),
            _ => info.get("role") == Some("master"),
        };
        ensure!(is_current, "{master} is a replica that may be behind");
        let open_slot = match self.shared.flavor {
            Flavor::Standalone => None,
            _ => open_slot(&mut wire).await?,
        };
        Ok(Sighting { end: position(&info)?, open_slot })
    }

    fn lag(&self, ends: &[Position]) -> Option<u64> {
        self.links.iter().zip(ends).map(|(link, end)| link.lag(end)).sum()
    }

    fn show(&self, ends: &[Position]) {
        let (copied, writes) = (self.copied(), self.shared.writes.get());
        let copying = self.links.iter().filter(|link| link.is_copying()).count();
        self.shared.progress.status(match self.lag(ends) {
            _ if copying > 0 => {
                format!("Copying: {copied} keys, {copying} of {} shards left", self.links.len())
            }
            Some(lag) => {
                format!("Following: {copied} keys, {writes} writes since, lag {lag} bytes")
            }
            None => format!("Following: {copied} keys, {writes} writes since, catching up"),
        });
    }
}

fn has_same_slots(layout: &Layout, links: &[Link]) -> bool {
    layout.shards.iter().map(|shard| &shard.slots).eq(links.iter().map(|link| &link.slots))
}
