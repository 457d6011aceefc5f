//! Turns the stream of effects into commands that mean the same to Redis and Valkey.

use std::sync::Arc;

use mortise_persistence::rdb;
use mortise_resp::{Args, encode_command, for_each_request, parse_integer};
use mortise_scripting::{Catalog, REVISION_EFFECT, Revision};
use mortise_slot_map::{SlotSet, key_slot};
use mortise_store::values::hash::Hash;
use mortise_store::{Entry, Kind};

use crate::args::keyword;
use crate::error::excerpt;
use crate::{NOTE_COMMAND, moving, table};

/// Why a follower cannot go on with the data that it has.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Untranslatable {
    #[error("the key {0:?} is a Bloom filter, which only Mortise can hold")]
    BloomFilter(String),
    #[error("a field of the hash {0:?} has an expiry, which takes Redis 7.4 or Valkey 9")]
    FieldExpiry(String),
    #[error("Redis has no equivalent of the effect {0:?}")]
    Effect(String),
}

impl Untranslatable {
    pub fn bloom_filter(key: &[u8]) -> Self {
        Self::BloomFilter(name(key))
    }
}

fn name(bytes: &[u8]) -> String {
    String::from_utf8_lossy(excerpt(bytes, 128)).into()
}

/// Continues one snapshot for one follower.
pub struct Translator {
    /// Writes to other slots are left out, as their keys were.
    slots: SlotSet,
    libraries: Catalog,
    takes_field_expiries: bool,
    /// Ours nest, and Redis's do not.
    open_transactions: usize,
    revisions: Vec<Arc<Revision>>,
}

impl Translator {
    pub fn new(slots: SlotSet, libraries: Catalog, takes_field_expiries: bool) -> Self {
        Self { slots, libraries, takes_field_expiries, open_transactions: 0, revisions: Vec::new() }
    }

    /// Takes whole commands and transactions.
    pub fn translate(&mut self, effects: &[u8]) -> Result<Vec<u8>, Untranslatable> {
        let mut out = Vec::with_capacity(effects.len());
        let rest = for_each_request(effects, |args, _| self.translate_one(args, &mut out))?;
        if !rest.is_empty() {
            return Err(Untranslatable::Effect(name(rest)));
        }
        // All are replaced at once, or Redis would refuse a function that moves between two.
        if !self.revisions.is_empty() {
            self.libraries = self.libraries.with(&std::mem::take(&mut self.revisions));
            let payload = rdb::dump_libraries(self.libraries.codes());
            encode_command(&mut out, &[&b"FUNCTION"[..], b"RESTORE", &payload, b"FLUSH"]);
        }
        Ok(out)
    }

    fn translate_one(&mut self, args: Args, out: &mut Vec<u8>) -> Result<(), Untranslatable> {
        let command = args.get(0).unwrap_or_default();
        let unknown = || Untranslatable::Effect(name(command));
        if command == NOTE_COMMAND {
            return Ok(());
        }
        if command == REVISION_EFFECT {
            self.revisions.push(Revision::from_effect(args).ok_or_else(unknown)?.into());
            return Ok(());
        }
        if let Some((slot, _)) = moving::parse(args) {
            return if self.slots.contains(slot) { Err(unknown()) } else { Ok(()) };
        }
        let first_key = table::resolve(args).map_err(|_| unknown())?.keys_of(args).next();
        if first_key.is_some_and(|key| !self.slots.contains(key_slot(key))) {
            return Ok(());
        }
        let key = first_key.unwrap_or_default();
        match &*keyword(command) {
            b"MULTI" => {
                self.open_transactions += 1;
                if self.open_transactions > 1 {
                    return Ok(());
                }
            }
            b"EXEC" => {
                self.open_transactions = self.open_transactions.saturating_sub(1);
                if self.open_transactions > 0 {
                    return Ok(());
                }
            }
            b"LOCK.FENCE" => {
                encode_command(out, &[b"SET", key, &args[2], b"KEEPTTL"]);
                return Ok(());
            }
            b"RESTORE" => {
                let expiry = parse_integer(&args[2]).ok_or_else(unknown)?;
                let expiry = u64::try_from(expiry).ok().filter(|&at| at > 0);
                let entry = rdb::restore(key, expiry, &args[3], usize::MAX);
                return self.restore(&entry.map_err(|_| unknown())?, &args[2], out);
            }
            b"HPEXPIREAT" => self.check_field_expiry(key)?,
            [b'B', b'F', b'.', ..] => return Err(Untranslatable::bloom_filter(key)),
            // Every command of Mortise's own has a dot in its name.
            _ if command.contains(&b'.') => return Err(unknown()),
            _ => {}
        }
        out.extend_from_slice(args.encoded());
        Ok(())
    }

    fn check_field_expiry(&self, key: &[u8]) -> Result<(), Untranslatable> {
        if self.takes_field_expiries { Ok(()) } else { Err(Untranslatable::FieldExpiry(name(key))) }
    }

    /// A payload is logged as its client sent it, which may be in a form that only one server reads.
    fn restore(
        &self,
        entry: &Entry,
        expiry: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<(), Untranslatable> {
        let key = entry.key();
        let restore = |out: &mut Vec<u8>, entry: &Entry| {
            encode_command(
                out,
                &[b"RESTORE", key, expiry, &rdb::dump(entry), b"REPLACE", b"ABSTTL"],
            )
        };
        match (entry.kind(), entry.view::<Hash>()) {
            (Kind::Bloom, _) => return Err(Untranslatable::bloom_filter(key)),
            (Kind::Absence, _) => encode_command(out, &[b"DEL", key]),
            (_, Some(hash)) if entry.has_field_expiries() => {
                self.check_field_expiry(key)?;
                let mut expiries = Vec::new();
                let plain = Entry::build::<Hash>(key, None, |plain| {
                    for field in hash.iter() {
                        field.name.with_bytes(|name| {
                            plain.put(name, field.value, None);
                            let Some(at) = field.expiry.map(|at| at.to_string()) else { return };
                            let words = [b"HPEXPIREAT", key, at.as_bytes(), b"FIELDS", b"1", name];
                            encode_command(&mut expiries, &words);
                        });
                    }
                });
                let is_enclosed = self.open_transactions > 0;
                (!is_enclosed).then(|| encode_command(out, &[b"MULTI"]));
                restore(out, &plain);
                out.append(&mut expiries);
                (!is_enclosed).then(|| encode_command(out, &[b"EXEC"]));
            }
            _ => restore(out, entry),
        }
        Ok(())
    }
}
