//! A directory in memory that fails in the ways that real ones do, driven by a seed.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::mem;
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};
use rustix::io::Errno;

use super::{Access, Disk, DiskFile, SECTOR_BYTES};

const SECTOR: usize = SECTOR_BYTES as usize;

/// Clones share one disk. To crash a node: [`kill`](Self::kill) the disk or let
/// [`crash_after`](Self::crash_after) fire, drop the node's `Storage`, then call
/// [`restart`](Self::restart) or [`power_cycle`](Self::power_cycle).
#[derive(Clone)]
pub struct SimDisk(Arc<Mutex<State>>);

type SharedInode = Arc<Mutex<Inode>>;
type Names = BTreeMap<String, SharedInode>;

struct State {
    rng: Rng,
    names: Names,
    durable_names: Names,
    unsynced: Vec<NameChange>,
    boot: u64,
    capacity: usize,
    dead: bool,
    changes_until_crash: Option<u64>,
    syncs_until_failure: Option<u64>,
    writes_until_failure: Option<u64>,
}

/// A creation, a removal or, with both halves, a rename.
struct NameChange {
    unlink: Option<String>,
    link: Option<(String, SharedInode)>,
}

#[derive(Default)]
struct Inode {
    cached: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<Change>,
}

enum Change {
    Sector { position: usize, bytes: Vec<u8> },
    Resize(usize),
}

impl NameChange {
    fn apply(&self, names: &mut Names) {
        if let Some(name) = &self.unlink {
            names.remove(name);
        }
        names.extend(self.link.clone());
    }
}

impl Change {
    fn apply(&self, content: &mut Vec<u8>) {
        let grow = |content: &mut Vec<u8>, size: usize| {
            content.extend_from_slice(&vec![0; size.saturating_sub(content.len())]);
        };
        match self {
            Self::Sector { position, bytes } => {
                grow(content, position + bytes.len());
                content[*position..][..bytes.len()].copy_from_slice(bytes);
            }
            Self::Resize(size) => {
                grow(content, *size);
                content.truncate(*size);
            }
        }
    }
}

impl Inode {
    fn change(&mut self, change: Change) {
        change.apply(&mut self.cached);
        self.unsynced.push(change);
    }

    fn persist(&mut self, mut survives: impl FnMut() -> bool) {
        for change in mem::take(&mut self.unsynced) {
            if survives() {
                change.apply(&mut self.durable);
            }
        }
    }
}

/// Counts one operation, and says whether it is the one that the countdown was set for.
fn strikes(countdown: &mut Option<u64>) -> bool {
    let now = *countdown == Some(0);
    *countdown = countdown.and_then(|left| left.checked_sub(1));
    now
}

impl State {
    fn check_alive(&self) -> io::Result<()> {
        if self.dead { Err(io::Error::other("the simulated process is dead")) } else { Ok(()) }
    }

    fn begin_change(&mut self) -> io::Result<()> {
        self.dead |= strikes(&mut self.changes_until_crash);
        self.check_alive()
    }

    fn change_names(&mut self, change: NameChange) {
        change.apply(&mut self.names);
        self.unsynced.push(change);
    }

    fn inode(&self, name: &str) -> io::Result<SharedInode> {
        self.names.get(name).cloned().ok_or_else(|| ErrorKind::NotFound.into())
    }

    fn used_bytes(&self) -> usize {
        self.names.values().map(|inode| inode.lock().cached.len()).sum()
    }

    /// The size to which the file can grow.
    fn size_limit(&self, inode: &SharedInode) -> usize {
        let free = self.capacity.saturating_sub(self.used_bytes());
        free.saturating_add(inode.lock().cached.len())
    }
}

impl SimDisk {
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(State {
            rng: Rng::with_seed(seed),
            names: Names::new(),
            durable_names: Names::new(),
            unsynced: Vec::new(),
            boot: 1,
            capacity: usize::MAX,
            dead: false,
            changes_until_crash: None,
            syncs_until_failure: None,
            writes_until_failure: None,
        })))
    }

    /// From now on every operation fails, as if the process were gone.
    pub fn kill(&self) {
        self.0.lock().dead = true;
    }

    /// Lets this many changes or syncs succeed, and kills the process in the next.
    pub fn crash_after(&self, changes: u64) {
        self.0.lock().changes_until_crash = Some(changes);
    }

    pub fn is_dead(&self) -> bool {
        self.0.lock().dead
    }

    /// Lets this many syncs succeed and fails the next. As on Linux, what that sync should have
    /// stored stays readable, and later syncs succeed without storing it.
    pub fn fail_sync_after(&self, syncs: u64) {
        self.0.lock().syncs_until_failure = Some(syncs);
    }

    /// Lets this many writes succeed, and fails the next part of the way through.
    pub fn fail_write_after(&self, writes: u64) {
        self.0.lock().writes_until_failure = Some(writes);
    }

    pub fn set_capacity(&self, bytes: usize) {
        self.0.lock().capacity = bytes;
    }

    pub fn used_bytes(&self) -> usize {
        self.0.lock().used_bytes()
    }

    /// Starts a new process on the same machine: unsynced changes stay, still unsynced.
    pub fn restart(&self) {
        let mut state = self.0.lock();
        state.dead = false;
        state.changes_until_crash = None;
        state.syncs_until_failure = None;
        state.writes_until_failure = None;
    }

    /// Reboots the machine. Each unsynced sector, size and name survives or not, on its own.
    pub fn power_cycle(&self) {
        self.restart();
        let state = &mut *self.0.lock();
        state.boot += 1;
        let percent = [0, 30, 70, 95][state.rng.usize(..4)];
        let mut survives = || state.rng.u8(..100) < percent;
        for change in mem::take(&mut state.unsynced) {
            if survives() {
                change.apply(&mut state.durable_names);
            }
        }
        for inode in state.durable_names.values() {
            let inode = &mut *inode.lock();
            inode.persist(&mut survives);
            inode.cached = inode.durable.clone();
        }
        state.names = state.durable_names.clone();
    }

    /// Every file as a reader would see it now.
    pub fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let state = self.0.lock();
        state.names.iter().map(|(name, file)| (name.clone(), file.lock().cached.clone())).collect()
    }

    /// Durably creates or replaces a file, as an operator or a failing medium would.
    pub fn put(&self, name: &str, bytes: &[u8]) {
        let inode = Inode { cached: bytes.to_vec(), durable: bytes.to_vec(), unsynced: Vec::new() };
        let mut state = self.0.lock();
        state.names.insert(name.to_owned(), Arc::new(Mutex::new(inode)));
        state.durable_names = state.names.clone();
        state.unsynced.clear();
    }

    fn alive(&self) -> io::Result<MutexGuard<'_, State>> {
        let state = self.0.lock();
        state.check_alive().map(|()| state)
    }

    fn changing(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.0.lock();
        state.begin_change().map(|()| state)
    }
}

impl Disk for SimDisk {
    fn path(&self) -> &Path {
        Path::new("sim")
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.alive()?.names.keys().cloned().collect())
    }

    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn DiskFile>> {
        if access == Access::Create {
            let mut state = self.changing()?;
            if state.names.contains_key(name) {
                return Err(ErrorKind::AlreadyExists.into());
            }
            let link = Some((name.to_owned(), SharedInode::default()));
            state.change_names(NameChange { unlink: None, link });
        }
        Ok(Box::new(SimFile { disk: self.clone(), inode: self.alive()?.inode(name)? }))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.changing()?;
        let link = Some((to.to_owned(), state.inode(from)?));
        state.change_names(NameChange { unlink: Some(from.to_owned()), link });
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let mut state = self.changing()?;
        state.inode(name)?;
        state.change_names(NameChange { unlink: Some(name.to_owned()), link: None });
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.changing()?;
        if strikes(&mut state.syncs_until_failure) {
            return Err(Errno::IO.into());
        }
        state.durable_names = state.names.clone();
        state.unsynced.clear();
        Ok(())
    }

    fn boot_id(&self) -> Option<u64> {
        Some(self.0.lock().boot)
    }

    fn random(&self) -> io::Result<u64> {
        Ok(self.0.lock().rng.u64(..))
    }
}

struct SimFile {
    disk: SimDisk,
    inode: SharedInode,
}

impl DiskFile for SimFile {
    fn size(&self) -> io::Result<u64> {
        let _state = self.disk.alive()?;
        Ok(self.inode.lock().cached.len() as u64)
    }

    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize> {
        let _state = self.disk.alive()?;
        let inode = self.inode.lock();
        io::Read::read(&mut inode.cached.get(position as usize..).unwrap_or_default(), buffer)
    }

    fn write_at(&self, mut bytes: &[u8], position: u64) -> io::Result<()> {
        let mut state = self.disk.alive()?;
        let mut position = position as usize;
        let mut outcome = state.begin_change();
        if strikes(&mut state.writes_until_failure) {
            outcome = Err(Errno::IO.into());
        }
        let mut limit = state.size_limit(&self.inode);
        if outcome.is_err() {
            limit = limit.min(position + state.rng.usize(..=bytes.len()));
        }
        while !bytes.is_empty() {
            let (piece, rest) = bytes.split_at(bytes.len().min(SECTOR - position % SECTOR));
            if position + piece.len() > limit {
                return outcome.and(Err(ErrorKind::StorageFull.into()));
            }
            self.inode.lock().change(Change::Sector { position, bytes: piece.to_vec() });
            (position, bytes) = (position + piece.len(), rest);
        }
        outcome
    }

    fn reserve(&self, _from: u64, to: u64) -> io::Result<()> {
        let state = self.disk.changing()?;
        // As on ext4, a reservation that fails keeps what it got.
        let size = state.size_limit(&self.inode).min(to as usize);
        let mut inode = self.inode.lock();
        if size > inode.cached.len() {
            inode.change(Change::Resize(size));
        }
        if size < to as usize { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        let _state = self.disk.changing()?;
        self.inode.lock().change(Change::Resize(size as usize));
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.disk.changing()?;
        let fails = strikes(&mut state.syncs_until_failure);
        self.inode.lock().persist(|| !fails);
        if fails { Err(Errno::IO.into()) } else { Ok(()) }
    }

    fn drop_cache(&self, _position: u64) {}

    fn is_orphan(&self) -> bool {
        Arc::strong_count(&self.inode) == 1
    }
}
