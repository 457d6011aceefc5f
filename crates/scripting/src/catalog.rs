//! A node's libraries, as the latest revision of each name.
//!
//! Merging keeps the higher revision of each name, so nodes that have seen the same revisions, in
//! any order, have the same libraries.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::ops::Bound;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use crate::{Failure, Library, Revision, Stamp, shebang};

/// A library must fit in one message between nodes.
pub const MAX_LIBRARY_BYTES: usize = 2 << 20;

/// A function, as its library and its place there.
type Place = (Arc<Library>, usize);

/// What to do about the libraries that are there already.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Policy {
    Append,
    Replace,
    Flush,
}

/// Why libraries cannot be added.
#[derive(Debug, PartialEq, Eq)]
pub enum Conflict {
    Library(String),
    Function(String),
}

#[derive(Default)]
pub struct Catalog {
    revisions: BTreeMap<String, Arc<Revision>>,
    /// By name in lower case.
    functions: OnceLock<HashMap<Vec<u8>, Place>>,
}

impl Catalog {
    /// From the libraries of a snapshot, and the [`Revision::note`]s that Mortise adds.
    pub fn from_snapshot(codes: &[Vec<u8>], notes: &[Vec<u8>]) -> Result<Self, Failure> {
        let mut all = Self::default();
        for note in notes {
            all.insert(Revision::from_note(note)?.into());
        }
        for code in codes {
            let name = shebang::library_name(code)?;
            let stamp = all.revisions.get(&name).map(|noted| noted.stamp).unwrap_or_default();
            all.insert(Revision::new(name, stamp, Some(code[..].into())).into());
        }
        Ok(all)
    }

    fn insert(&mut self, revision: Arc<Revision>) {
        self.revisions.insert(revision.name.clone(), revision);
    }

    /// A copy in which these replace the revisions of the same names.
    pub fn with(&self, revisions: &[Arc<Revision>]) -> Self {
        let mut all = Self { revisions: self.revisions.clone(), functions: OnceLock::new() };
        revisions.iter().for_each(|revision| all.insert(revision.clone()));
        all
    }

    /// In order of name.
    pub fn revisions(&self) -> impl Iterator<Item = &Arc<Revision>> {
        self.revisions.values()
    }

    pub fn codes(&self) -> impl Iterator<Item = &[u8]> {
        self.revisions().filter_map(|revision| revision.code.as_deref())
    }

    pub fn libraries(&self) -> impl Iterator<Item = &Arc<Library>> {
        self.revisions().filter_map(|revision| revision.library())
    }

    pub fn function_count(&self) -> usize {
        self.functions().len()
    }

    #[inline]
    pub fn function(&self, name: &[u8]) -> Option<(&Arc<Library>, usize)> {
        self.functions().get(&*lower_case(name)).map(|(library, place)| (library, *place))
    }

    /// Two masters may accept one function's name at once. The library whose name sorts last gets it.
    #[inline]
    fn functions(&self) -> &HashMap<Vec<u8>, Place> {
        self.functions.get_or_init(|| {
            let places = self.libraries().flat_map(|library| {
                library.functions.iter().enumerate().map(|(place, function)| {
                    (lower_case(function.name.as_bytes()).into(), (library.clone(), place))
                })
            });
            places.collect()
        })
    }
}

/// Changes that a client asks for. Each returns the revisions that make it.
///
/// Cluster clients send a change to every master, which may have heard of it from the first. So to
/// ask for what another node has done already succeeds, and does nothing.
impl Catalog {
    pub fn add(
        &self,
        added: &[Arc<Library>],
        policy: Policy,
        now: Stamp,
    ) -> Result<Vec<Arc<Revision>>, Conflict> {
        let (stamp, mut names, mut functions) =
            (self.next_stamp(now), HashSet::new(), HashSet::new());
        let mut revisions = Vec::new();
        for library in added {
            let old = self.revisions.get(&library.name).filter(|old| old.code.is_some());
            let obstacle = old.filter(|_| policy == Policy::Append);
            let is_echo = |old: &Arc<Revision>| {
                old.stamp.author != now.author && old.code.as_ref() == Some(&library.code)
            };
            if !names.insert(&library.name) || obstacle.is_some_and(|old| !is_echo(old)) {
                return Err(Conflict::Library(library.name.clone()));
            }
            if obstacle.is_none() {
                revisions.push(Revision::of(library.clone(), stamp).into());
            }
        }
        for name in
            added.iter().flat_map(|library| &library.functions).map(|function| &function.name)
        {
            let holder = self.function(name.as_bytes()).filter(|_| policy != Policy::Flush);
            let is_taken = holder.is_some_and(|(library, _)| !names.contains(&library.name));
            if is_taken || !functions.insert(lower_case(name.as_bytes())) {
                return Err(Conflict::Function(name.clone()));
            }
        }
        let others =
            self.revisions().filter(|old| old.code.is_some() && !names.contains(&old.name));
        let flushed = others.filter(|_| policy == Policy::Flush);
        revisions.extend(flushed.map(|old| Revision::new(old.name.clone(), stamp, None).into()));
        Ok(revisions)
    }

    /// `None` if there is no such library.
    pub fn delete(&self, name: &[u8], now: Stamp) -> Option<Vec<Arc<Revision>>> {
        let old = self.revisions.get(str::from_utf8(name).ok()?)?;
        if old.code.is_none() {
            return (old.stamp.author != now.author).then(Vec::new);
        }
        Some(vec![Revision::new(old.name.clone(), self.next_stamp(now), None).into()])
    }

    fn next_stamp(&self, now: Stamp) -> Stamp {
        let latest = self.revisions().map(|revision| revision.stamp.unix_ms).max().unwrap_or(0);
        Stamp { unix_ms: now.unix_ms.max(latest.saturating_add(1)), ..now }
    }
}

/// Keeping the masters of `cluster` alike.
///
/// A node brings its libraries to a cluster that it joins, but they replace nothing there, and what
/// it had deleted is not deleted there.
impl Catalog {
    /// The revisions that other masters should have, with names after `after`.
    pub fn shared(&self, cluster: [u8; 16], after: &str) -> impl Iterator<Item = &Arc<Revision>> {
        let later = self.revisions.range::<str, _>((Bound::Excluded(after), Bound::Unbounded));
        later.map(|(_, revision)| revision).filter(move |revision| is_shared(revision, cluster))
    }

    /// Equal on nodes that share the same revisions.
    pub fn digest(&self, cluster: [u8; 16]) -> [u8; 20] {
        let mut hasher = sha1_smol::Sha1::new();
        for revision in self.shared(cluster, "") {
            hasher.update(&revision.note());
            // Only a stamp that a node made stands for one code.
            if revision.stamp == Stamp::default() {
                hasher.update(revision.code.as_deref().unwrap_or_default());
            }
        }
        hasher.digest().bytes()
    }

    /// Those of `offered` that outrank the revisions here.
    pub fn news(&self, offered: &[Arc<Revision>], cluster: [u8; 16]) -> Vec<Arc<Revision>> {
        let rank = |revision: &Revision| {
            let Revision { stamp, code, .. } = revision;
            is_shared(revision, cluster).then(|| (stamp.cluster == cluster, *stamp, code.clone()))
        };
        let is_news = |new: &&Arc<Revision>| {
            rank(new) > self.revisions.get(&new.name).and_then(|old| rank(old))
        };
        offered.iter().filter(is_news).cloned().collect()
    }
}

fn is_shared(revision: &Revision, cluster: [u8; 16]) -> bool {
    match &revision.code {
        Some(code) => code.len() <= MAX_LIBRARY_BYTES,
        None => revision.stamp.cluster == cluster,
    }
}

#[inline]
fn lower_case(name: &[u8]) -> Cow<'_, [u8]> {
    let has_capitals = name.iter().any(u8::is_ascii_uppercase);
    if has_capitals { name.to_ascii_lowercase().into() } else { name.into() }
}
