//! Sends rounds of requests to the masters of their slots, all masters at once.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::future::join_all;
use mortise_client::{Address, Error, Options};
use mortise_resp::Value;
use tokio::time::{Instant, sleep};

use crate::layout::{Layout, Shard};
use crate::requests::Requests;
use crate::wire::{LONG_SILENCE, Wire, is_passing};

/// How long a cluster may keep failing.
pub const PATIENCE: Duration = Duration::from_secs(60);
pub const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// Leaves expiry to the import for a minute.
pub const HOLD_EXPIRY: [&str; 3] = ["CLIENT", "IMPORT", "60000"];

pub struct Router {
    pub layout: Layout,
    owners: Vec<u16>,
    lanes: BTreeMap<Address, Lane>,
    imports: bool,
    /// The last failure, and when the first since a success was.
    trouble: Option<(anyhow::Error, Instant)>,
}

#[derive(Default)]
struct Lane {
    wire: Option<Wire>,
    /// The id and address by which the node knows the last connection that imported.
    known_as: Option<(String, String)>,
}

impl Router {
    pub fn for_reading(layout: &Layout) -> Self {
        let (owners, lanes) = (layout.owners(), BTreeMap::new());
        Self { layout: layout.clone(), owners, lanes, imports: false, trouble: None }
    }

    /// Its commands see expired keys as live.
    pub fn for_importing(layout: &Layout) -> Self {
        Self { imports: true, ..Self::for_reading(layout) }
    }

    pub fn shard_of(&self, slot: u16) -> &Shard {
        &self.layout.shards[usize::from(self.owners[usize::from(slot)])]
    }

    /// Tries each request once. `None` stands for a redirection, a passing error or a lost reply:
    /// the request may have run, and so may later ones. Call [`Self::recover`] after any.
    pub async fn send(&mut self, requests: &Requests) -> Vec<Option<Value>> {
        let mut parts = vec![(Vec::new(), Vec::new()); self.layout.shards.len()];
        for (place, (slot, command)) in requests.iter().enumerate() {
            let (bytes, places) = &mut parts[usize::from(self.owners[usize::from(slot)])];
            bytes.extend_from_slice(command);
            places.push(place);
        }
        let (options, imports) = (&self.layout.options, self.imports);
        let busy = self.layout.shards.iter().zip(parts).filter(|(_, part)| !part.1.is_empty());
        let exchanges = busy.map(|(shard, (bytes, places))| {
            let (master, mut replies) = (&shard.master, Vec::new());
            let mut lane = self.lanes.remove(master).unwrap_or_default();
            async move {
                let exchange = async {
                    let mut wire = lane.take_wire(master, options, imports).await?;
                    let exchanged = wire.exchange(&bytes, places.len(), &mut replies).await;
                    exchanged.with_context(|| format!("lost the connection to {master}"))?;
                    lane.wire = Some(wire);
                    anyhow::Ok(())
                };
                let failure = exchange.await.err();
                (master, lane, places.into_iter().zip(replies), failure)
            }
        });
        let (mut all, mut last_failure) = (vec![None; requests.len()], None);
        for (master, lane, replies, failure) in join_all(exchanges).await {
            self.lanes.insert(master.clone(), lane);
            let mut refusal = None;
            for (place, reply) in replies {
                match reply {
                    Value::Error(message) if is_passing(&message) => refusal = Some(message),
                    reply => all[place] = Some(reply),
                }
            }
            let refusal = refusal.map(|it| anyhow!(Error::Refused(it)).context(master.to_string()));
            last_failure = failure.or(refusal).or(last_failure);
        }
        let since = self.trouble.take().map_or_else(Instant::now, |(_, since)| since);
        self.trouble = last_failure.map(|failure| (failure, since));
        all
    }

    /// Pauses and learns the layout anew. Fails once nothing has helped for too long.
    pub async fn recover(&mut self) -> Result<()> {
        let is_final = |(failure, since): &mut (anyhow::Error, Instant)| {
            since.elapsed() > PATIENCE || is_refusal(failure)
        };
        if let Some((failure, _)) = self.trouble.take_if(is_final) {
            return Err(failure);
        }
        sleep(RETRY_PAUSE).await;
        self.refresh().await;
        Ok(())
    }

    /// The old layout stays if no node answers.
    pub async fn refresh(&mut self) {
        if self.layout.refresh().await.is_ok() {
            self.owners = self.layout.owners();
        }
    }

    /// For requests that are safe to repeat. Errors that will not pass are among the replies.
    pub async fn ask(&mut self, requests: &Requests) -> Result<Vec<Value>> {
        loop {
            if let Some(replies) = self.send(requests).await.into_iter().collect() {
                return Ok(replies);
            }
            self.recover().await?;
        }
    }

    /// The same, for one request at the master of `slot`.
    pub async fn call<W: AsRef<[u8]>>(&mut self, slot: u16, words: &[W]) -> Result<Value> {
        crate::wire::accepted(self.ask(&Requests::of(slot, words)).await?.remove(0))
    }

    pub async fn ask_each_master(&mut self, words: &[&str]) -> Result<Vec<Value>> {
        let mut requests = Requests::default();
        self.layout.shards.iter().for_each(|shard| requests.push(shard.any_slot(), words));
        self.ask(&requests).await
    }
}

/// Whether a node has said no, as to a wrong password, and would again.
pub fn is_refusal(failure: &anyhow::Error) -> bool {
    matches!(failure.downcast_ref(), Some(Error::Refused(message)) if !is_passing(message))
}

impl Lane {
    async fn take_wire(
        &mut self,
        node: &Address,
        options: &Options,
        imports: bool,
    ) -> Result<Wire> {
        if let Some(wire) = self.wire.take() {
            return Ok(wire);
        }
        let mut wire = Wire::open(node, options).await?;
        if !imports {
            wire.silence = LONG_SILENCE;
            return Ok(wire);
        }
        // A node that was frozen still has the old connection's writes, and would run them late.
        if let Some((id, address)) = &self.known_as {
            wire.call(&["CLIENT", "KILL", "ID", id, "ADDR", address]).await?;
            let listed = wire.text(&["CLIENT", "LIST", "ID", id]).await?;
            ensure!(field(&listed, "addr") != Some(address), "{node} keeps an old connection");
        }
        wire.call(&HOLD_EXPIRY).await?;
        let own = wire.text(&["CLIENT", "INFO"]).await?;
        let known_as = field(&own, "id").zip(field(&own, "addr"));
        self.known_as = known_as.map(|(id, address)| (id.into(), address.into()));
        Ok(wire)
    }
}

fn field<'a>(client: &'a str, name: &str) -> Option<&'a str> {
    client.split(' ').find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
}
