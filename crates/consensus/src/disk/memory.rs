//! A disk for simulations.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use futures_util::{FutureExt, future};
use parking_lot::Mutex;

use super::{Disk, Io};

/// Its power can be cut in the middle of a chosen write.
#[derive(Clone, Default)]
pub struct MemoryDisk(Arc<Mutex<Platter>>);

#[derive(Default)]
struct Platter {
    files: BTreeMap<String, Vec<u8>>,
    writes_left: Option<usize>,
    is_dead: bool,
}

impl MemoryDisk {
    /// Lets `writes` more writes through. The next is torn, and all later ones fail.
    pub fn cut_power_after(&self, writes: usize) {
        self.0.lock().writes_left = Some(writes);
    }

    pub fn has_lost_power(&self) -> bool {
        self.0.lock().is_dead
    }

    /// The same files on a working disk, out of reach of whoever still holds this one.
    pub fn reboot(&self) -> Self {
        let mut old = self.0.lock();
        old.is_dead = true;
        Self(Arc::new(Mutex::new(Platter { files: old.files.clone(), ..Platter::default() })))
    }

    /// `write` is told whether it gets to finish.
    fn write(&self, write: impl FnOnce(&mut BTreeMap<String, Vec<u8>>, bool)) -> Io<()> {
        let platter = &mut *self.0.lock();
        if !platter.is_dead {
            platter.is_dead = platter.writes_left == Some(0);
            platter.writes_left = platter.writes_left.map(|left| left.saturating_sub(1));
            write(&mut platter.files, !platter.is_dead);
        }
        let result = if platter.is_dead { Err(io::Error::other("no power")) } else { Ok(()) };
        future::ready(result).boxed()
    }
}

impl Disk for MemoryDisk {
    fn list(&self) -> Io<Vec<String>> {
        future::ok(self.0.lock().files.keys().cloned().collect()).boxed()
    }

    fn read(&self, name: &str) -> Io<Option<Vec<u8>>> {
        future::ok(self.0.lock().files.get(name).cloned()).boxed()
    }

    fn replace(&self, name: &str, bytes: Vec<u8>) -> Io<()> {
        self.write(|files, finishes| files.extend(finishes.then(|| (name.to_owned(), bytes))))
    }

    fn append(&self, name: &str, bytes: Vec<u8>) -> Io<()> {
        self.write(|files, finishes| {
            let written = if finishes { bytes.len() } else { bytes.len() / 2 };
            files.entry(name.to_owned()).or_default().extend(&bytes[..written]);
        })
    }

    fn remove(&self, name: &str) -> Io<()> {
        self.write(|files, finishes| files.retain(|kept, _| !finishes || kept != name))
    }
}
