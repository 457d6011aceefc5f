//! A node's function libraries, and how changes to them reach its stream.

use std::sync::Arc;

use arc_swap::{ArcSwap, Guard};
use mortise_resp::for_each_request;
use mortise_scripting::{Catalog, Revision};
use parking_lot::Mutex;

use super::running::RunningFunctions;
use crate::{Admission, Error, Server};

/// A page of revisions ends once it has this many bytes, so that it fits in a bus frame.
const PAGE_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Shelved {
    pub catalog: Catalog,
    /// The offset in the stream that a reply which shows these libraries must wait for.
    pub last_write: u64,
}

#[derive(Default)]
pub struct Shelf {
    current: ArcSwap<Shelved>,
    /// Held from reading the libraries to replacing them. Taken after a slot's lock.
    changing: Mutex<()>,
    pub(super) running: RunningFunctions,
}

impl Shelf {
    #[inline]
    pub fn load(&self) -> Guard<Arc<Shelved>> {
        self.current.load()
    }

    /// For a snapshot that is being loaded.
    pub fn replace(&self, catalog: Catalog) {
        self.current.store(Shelved { catalog, last_write: 0 }.into());
    }

    /// For revisions from the stream, and for a node that takes over one which ends at `last_write`.
    pub fn replay(&self, revisions: &[Arc<Revision>], last_write: u64) {
        if !revisions.is_empty() || last_write != self.load().last_write {
            let _changing = self.changing.lock();
            let catalog = self.load().catalog.with(revisions);
            self.current.store(Shelved { catalog, last_write }.into());
        }
    }
}

impl Server {
    /// Makes and logs the revisions that `decide` returns. The caller holds any slot, which
    /// keeps the node's role from changing and a snapshot from being cut.
    pub(super) fn revise_libraries(
        &self,
        decide: impl FnOnce(&Catalog) -> Result<Vec<Arc<Revision>>, Error>,
    ) -> Result<Vec<Arc<Revision>>, Error> {
        let admission = self.admit(0);
        if let Admission::Refused(error) = admission {
            return Err(error);
        }
        let _changing = self.libraries.changing.lock();
        let old = self.libraries.load();
        let revisions = decide(&old.catalog)?;
        if !revisions.is_empty() {
            let effects = pages(revisions.iter()).collect::<Vec<_>>().concat();
            let is_logged = admission != Admission::Unlogged;
            let last_write = if is_logged { self.journal.append(&effects) } else { 0 };
            let catalog = old.catalog.with(&revisions);
            self.libraries.current.store(Shelved { catalog, last_write }.into());
            self.clients.count(crate::Counter::Writes, revisions.len() as u64);
        }
        Ok(revisions)
    }

    /// What another master compares with its own, to see whether it should fetch these libraries.
    pub fn library_digest(&self) -> [u8; 20] {
        self.libraries.load().catalog.digest(self.cluster_id())
    }

    /// The next page for another master. It is empty if no name follows `after`.
    pub fn library_page(&self, after: &[u8]) -> Vec<u8> {
        let (shelved, after) = (self.libraries.load(), String::from_utf8_lossy(after));
        pages(shelved.catalog.shared(self.cluster_id(), &after)).next().unwrap_or_default()
    }

    /// Takes what is new in another master's page, and returns the last name in it. This may wait
    /// for a slot.
    pub fn merge_libraries(&self, page: &[u8]) -> Result<Vec<u8>, Error> {
        let offered = parse_page(page).ok_or(Error::SYNTAX)?;
        let cluster = self.cluster_id();
        let slot = self.keyspace.lock(0);
        self.revise_libraries(|catalog| Ok(catalog.news(&offered, cluster)))?;
        drop(slot);
        self.journal.flush();
        offered.last().map(|last| last.name.clone().into()).ok_or(Error::SYNTAX)
    }

    fn cluster_id(&self) -> [u8; 16] {
        self.cluster.map().topology.cluster().0
    }
}

/// The effects of `revisions`, in pages.
pub fn pages<'a>(
    mut revisions: impl Iterator<Item = &'a Arc<Revision>>,
) -> impl Iterator<Item = Vec<u8>> {
    std::iter::from_fn(move || {
        let mut page = Vec::new();
        while page.len() < PAGE_BYTES
            && let Some(revision) = revisions.next()
        {
            revision.write_effect(&mut page);
        }
        (!page.is_empty()).then_some(page)
    })
}

fn parse_page(page: &[u8]) -> Option<Vec<Arc<Revision>>> {
    let mut revisions = Vec::new();
    let rest = for_each_request(page, |effect, _| {
        Revision::from_effect(effect).map(|revision| revisions.push(revision.into())).ok_or(())
    });
    rest.ok()?.is_empty().then_some(revisions)
}
