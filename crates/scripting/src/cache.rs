//! The scripts that a node knows by their SHA-1.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::{Failure, ScriptFlags, shebang};

/// Scripts that only EVAL has sent are evicted past either of these, least recently used first.
const MAX_EVICTABLE: usize = 500;
const MAX_EVICTABLE_BYTES: usize = 64 << 20;

/// In lower-case hexadecimal.
pub(crate) type Sha = [u8; 40];

pub(crate) fn parse_sha(text: &[u8]) -> Option<Sha> {
    Sha::try_from(text).ok().map(|sha| sha.map(|digit| digit.to_ascii_lowercase()))
}

pub struct Script {
    pub body: Arc<[u8]>,
    pub sha: String,
    /// `None` without a `#!` line.
    pub flags: Option<ScriptFlags>,
    pub(crate) is_evicted: AtomicBool,
    /// [`Scripts::clock`] when it last ran.
    used_at: AtomicU64,
}

impl Script {
    pub(crate) fn new(body: &[u8]) -> Result<Self, Failure> {
        Ok(Self {
            flags: shebang::script_flags(body)?,
            sha: sha1_smol::Sha1::from(body).digest().to_string(),
            body: body.into(),
            is_evicted: false.into(),
            used_at: 0.into(),
        })
    }

    pub(crate) fn key(&self) -> Sha {
        parse_sha(self.sha.as_bytes()).expect("40 digits")
    }
}

#[derive(Default)]
pub struct CacheStats {
    pub scripts: usize,
    pub body_bytes: usize,
    pub evictions: u64,
    /// The heaps of the threads' VMs, as their last runs left them.
    pub vm_bytes: usize,
}

#[derive(Default)]
struct Contents {
    by_sha: HashMap<Sha, Arc<Script>>,
    evictable: Vec<Arc<Script>>,
    body_bytes: usize,
    evictions: u64,
    vm_bytes: Vec<Weak<AtomicUsize>>,
}

/// Running a script that its thread has run before takes no lock here.
pub struct Scripts {
    contents: Mutex<Contents>,
    /// Changes with every flush, and differs from that of any other cache in the process.
    generation: AtomicU64,
    /// Counts scripts added. Use is noted by it, so a busy script is not written to on every run.
    clock: AtomicU64,
}

fn next_generation() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Relaxed) + 1
}

impl Default for Scripts {
    fn default() -> Self {
        Self { contents: Mutex::default(), generation: next_generation().into(), clock: 0.into() }
    }
}

impl Scripts {
    pub fn get(&self, sha: &[u8]) -> Option<Arc<Script>> {
        self.contents.lock().by_sha.get(&parse_sha(sha)?).cloned()
    }

    pub fn flush(&self) {
        let mut contents = self.contents.lock();
        self.generation.store(next_generation(), Relaxed);
        let fresh = Contents { evictions: contents.evictions, ..Contents::default() };
        let flushed = std::mem::replace(&mut *contents, fresh);
        drop(contents);
        drop(flushed);
    }

    /// Keeps a script until the next flush.
    pub fn pin(&self, script: &Arc<Script>) {
        let mut contents = self.contents.lock();
        let script = contents.admit(script);
        contents.evictable.retain(|other| !Arc::ptr_eq(other, &script));
    }

    pub fn stats(&self) -> CacheStats {
        let contents = self.contents.lock();
        let gauges = contents.vm_bytes.iter().filter_map(Weak::upgrade);
        CacheStats {
            scripts: contents.by_sha.len(),
            body_bytes: contents.body_bytes,
            evictions: contents.evictions,
            vm_bytes: gauges.map(|bytes| bytes.load(Relaxed)).sum(),
        }
    }

    /// Returns the cache's copy of `script`.
    pub(crate) fn add(&self, script: Arc<Script>) -> Arc<Script> {
        let mut contents = self.contents.lock();
        let kept = contents.admit(&script);
        if Arc::ptr_eq(&kept, &script) {
            contents.make_room(script.body.len());
            script.used_at.store(self.clock.fetch_add(1, Relaxed), Relaxed);
            contents.evictable.push(script);
        }
        kept
    }

    #[inline]
    pub(crate) fn note_use(&self, script: &Script) {
        let now = self.clock.load(Relaxed);
        if script.used_at.load(Relaxed) != now {
            script.used_at.store(now, Relaxed);
        }
    }

    #[inline]
    pub(crate) fn generation(&self) -> u64 {
        self.generation.load(Relaxed)
    }

    /// A place for a VM to report its size.
    pub(crate) fn new_gauge(&self) -> Arc<AtomicUsize> {
        let (gauge, mut contents) = (Arc::default(), self.contents.lock());
        contents.vm_bytes.retain(|gauge| gauge.strong_count() > 0);
        contents.vm_bytes.push(Arc::downgrade(&gauge));
        gauge
    }
}

impl Contents {
    fn admit(&mut self, script: &Arc<Script>) -> Arc<Script> {
        let kept = self.by_sha.entry(script.key()).or_insert_with(|| {
            self.body_bytes += script.body.len();
            script.is_evicted.store(false, Relaxed);
            script.clone()
        });
        kept.clone()
    }

    fn make_room(&mut self, more_bytes: usize) {
        let mut bytes: usize = self.evictable.iter().map(|script| script.body.len()).sum();
        while (self.evictable.len() >= MAX_EVICTABLE || bytes + more_bytes > MAX_EVICTABLE_BYTES)
            && let Some(oldest) =
                (0..self.evictable.len()).min_by_key(|&at| self.evictable[at].used_at.load(Relaxed))
        {
            let script = self.evictable.remove(oldest);
            script.is_evicted.store(true, Relaxed);
            self.by_sha.remove(&script.key());
            bytes -= script.body.len();
            self.body_bytes -= script.body.len();
            self.evictions += 1;
        }
    }
}
