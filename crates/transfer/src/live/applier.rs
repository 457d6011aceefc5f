//! Carries the writes of one source shard to the target, each exactly once.

use std::collections::HashSet;
use std::mem;

use anyhow::{Context, Result, bail, ensure};
use mortise_resp::{Args, Value};
use mortise_slot_map::key_slot;

use super::effect::{Effect, Expected, Word, may_be_expiry, translate};
use super::ledger::Ledger;
use super::link::{Broken, Link, Source};
use super::{RESHARDED, Shared};
use crate::layout::Flavor;
use crate::quote;
use crate::reading::{Key, ask_for, ask_for_sizes, decode, in_rounds};
use crate::requests::Requests;
use crate::router::Router;
use crate::wire::{Wire, accepted, array, bulk, first};

/// How many stale keys are asked about at once.
const FETCHED_AT_ONCE: usize = 64;

pub struct Applier<'a> {
    shared: &'a Shared<'a>,
    link: &'a Link,
    pub target: Router,
    pub ledger: Ledger,
    pub database: i64,
    /// The commands that the operator has been told about.
    noted: HashSet<Vec<u8>>,
}

/// Writes that have yet to be sent.
#[derive(Default)]
struct Round<'w> {
    requests: Requests,
    writes: Vec<([Word<'w>; 2], Expected)>,
}

impl<'a> Applier<'a> {
    pub fn new(shared: &'a Shared<'a>, link: &'a Link) -> Self {
        let (target, ledger) = (Router::for_importing(&shared.target), Ledger::default());
        Self { shared, link, target, ledger, database: 0, noted: HashSet::new() }
    }

    /// Takes commands with the offsets at which they end. Returns how many it has accounted for,
    /// which is fewer only if `source` has failed.
    pub async fn apply(
        &mut self,
        commands: &[(Args<'_>, u64)],
        source: &mut Source<'_>,
    ) -> Result<usize> {
        let (mut round, mut words) = (Round::default(), Vec::new());
        for (place, &(args, offset)) in commands.iter().enumerate() {
            words.clear();
            words.extend(args.from(0));
            let (name, effect) = (args.get(0).unwrap_or_default(), translate(&words));
            match effect {
                Effect::Nothing => continue,
                Effect::Select(database) => {
                    self.database = database;
                    continue;
                }
                Effect::Libraries => self.shared.libraries_changed.set(true),
                Effect::Flush { is_total: false } if self.database != 0 => {}
                Effect::Flush { .. } => {
                    self.send(mem::take(&mut round)).await?;
                    self.clear("was flushed").await?;
                }
                _ if self.database != 0 || effect == Effect::OtherDatabase => bail!(
                    "the source ran {} on {} in a database other than 0, and only database 0 exists here",
                    quote(name),
                    quote(args.get(1).unwrap_or_default())
                ),
                Effect::Resharding if self.shared.flavor == Flavor::RedisCluster => {
                    bail!(RESHARDED)
                }
                Effect::Same(key, Some(other)) if key_slot(key) != key_slot(other) => {
                    self.note_once(name, "on keys in different slots, which a cluster refuses");
                    self.ledger.pass_by(&[key, other], offset);
                }
                Effect::Same(key, other) => {
                    let keys = [key, other.unwrap_or(key)];
                    if let Some(slot) = self.admit(keys, offset) {
                        round.requests.push_encoded(slot, args.encoded());
                        round.writes.push((keys, Expected::Success));
                    }
                }
                Effect::Others(commands) => {
                    for (words, expected) in commands {
                        if let Some(slot) = self.admit([words[1]; 2], offset) {
                            round.requests.push(slot, &words);
                            round.writes.push(([words[1]; 2], expected));
                        }
                    }
                }
                Effect::Fetch(key) => self.ledger.pass_by(&[key], offset),
                Effect::Unknown | Effect::Resharding | Effect::OtherDatabase => {
                    let Some(keys) = changed_keys(&words, source).await? else {
                        return self.send(round).await.map(|()| place);
                    };
                    self.ledger
                        .pass_by(&keys.iter().map(Vec::as_slice).collect::<Vec<_>>(), offset);
                }
            }
            self.shared.writes.update(|count| count + u64::from(!may_be_expiry(name)));
        }
        self.send(round).await.map(|()| commands.len())
    }

    /// The slot to send a write to, if it is to be sent.
    fn admit(&mut self, keys: [Word; 2], offset: u64) -> Option<u16> {
        let slot = key_slot(keys[0]);
        // A master may still hold keys of a slot that it lost long ago, and expire them.
        let is_admitted = self.link.slots.contains(slot) && self.ledger.admit(&keys, offset);
        is_admitted.then_some(slot)
    }

    fn note_once(&mut self, name: Word, what: &str) {
        if self.noted.insert(name.to_ascii_uppercase()) {
            let name = quote(name);
            self.shared
                .progress
                .note(format!("The source runs {name} {what}. Its results are copied."));
        }
    }

    async fn send(&mut self, Round { requests, writes }: Round<'_>) -> Result<()> {
        let replies = self.target.send(&requests).await;
        for ((keys, expected), reply) in writes.iter().zip(&replies) {
            self.ledger.settle(keys, reply.as_ref().is_some_and(|reply| expected.is_met_by(reply)));
        }
        if replies.iter().any(Option::is_none) {
            self.target.recover().await.context("cannot write to the target")?;
        }
        Ok(())
    }

    /// Removes this shard's keys from the target.
    pub async fn clear(&mut self, why: &str) -> Result<()> {
        ensure!(
            !self.shared.merges,
            "the source {why}, and under --merge its keys cannot be told from the target's own"
        );
        self.ledger.doubt_fetched();
        self.target.clear(&self.link.slots).await
    }

    /// Copies the stale keys from `source`, whose stream has this `id`.
    pub async fn fetch_stale(&mut self, source: &mut Wire, id: &str) -> Result<()> {
        let mut keys = self.ledger.stale_keys();
        keys.sort_by_cached_key(|key| key_slot(key));
        for keys in keys.chunks(FETCHED_AT_ONCE) {
            let (requests, mut sizes) = (ask_for_sizes(keys), Vec::new());
            source.exchange(requests.encoded(), keys.len(), &mut sizes).await.context(Broken)?;
            // Keys that one command writes together are in step only if they are read together.
            for round in in_rounds(keys, &sizes, share_a_slot) {
                self.fetch(round, source, id).await?;
            }
        }
        Ok(())
    }

    async fn fetch(&mut self, keys: &[Key], source: &mut Wire, id: &str) -> Result<()> {
        let is_standalone = self.shared.flavor == Flavor::Standalone;
        let groups: Vec<_> = keys.chunk_by(|a, b| is_standalone || share_a_slot(a, b)).collect();
        let readings = read_in_transactions(&groups, source, id).await.context(Broken)?;
        let (replies, offsets): (Vec<_>, Vec<_>) = readings.into_iter().unzip();
        let values = decode(keys, replies.into_iter().flatten().collect())?;
        let gone = keys.iter().zip(&values).filter(|(_, value)| value.is_none());
        self.target.remove(gone.map(|(key, _)| &key[..])).await?;
        self.target.put(&values.into_iter().flatten().collect::<Vec<_>>()).await?;
        for (group, offset) in groups.iter().zip(offsets) {
            group.iter().for_each(|key| self.ledger.fetched(key, offset));
        }
        Ok(())
    }
}

fn share_a_slot(a: &[u8], b: &[u8]) -> bool {
    key_slot(a) == key_slot(b)
}

/// Each group's values, and the offset of the stream that they show.
async fn read_in_transactions(
    groups: &[&[Key]],
    source: &mut Wire,
    id: &str,
) -> Result<Vec<(Vec<Value>, u64)>> {
    let (mut requests, mut replies) = (Requests::default(), Vec::new());
    for group in groups {
        requests.push(0, &["MULTI"]);
        group.iter().for_each(|key| ask_for(&mut requests, key));
        requests.push(0, &["INFO", "replication"]);
        requests.push(0, &["EXEC"]);
    }
    source.exchange(requests.encoded(), requests.len(), &mut replies).await?;
    let mut readings = Vec::new();
    for reply in replies {
        let Value::Array(mut values) = accepted(reply)? else { continue };
        let info = bulk(values.pop().unwrap_or(Value::Null))?;
        let at = super::position(&mortise_client::Info(String::from_utf8_lossy(&info).into()))?;
        ensure!(at.id == id, "the master has been replaced");
        readings.push((values, at.offset));
    }
    ensure!(readings.len() == groups.len(), "a transaction was not run");
    Ok(readings)
}

/// `None` if the source cannot be reached.
async fn changed_keys(words: &[Word<'_>], source: &mut Source<'_>) -> Result<Option<Vec<Vec<u8>>>> {
    let request = Requests::of(0, &[&[&b"COMMAND"[..], b"GETKEYSANDFLAGS"], words].concat());
    let (mut replies, mut changed) = (Vec::new(), Vec::new());
    let ask = async { source.wire().await?.exchange(request.encoded(), 1, &mut replies).await };
    if ask.await.is_err() {
        return Ok(None);
    }
    let refusal = || format!("the source ran {}, which cannot be carried", quote(words[0]));
    for described in array(replies.remove(0)).with_context(refusal)? {
        let [key, flags] = first(described)?;
        if !array(flags)?.contains(&Value::Simple("RO".into())) {
            changed.push(bulk(key)?);
        }
    }
    ensure!(!changed.is_empty(), refusal());
    Ok(Some(changed))
}
