//! How Rust code accounts for the time and memory that it uses for a script.

use std::ops::Deref;

use super::{Lua, Raise, Result, Shared};
use crate::Stop;

pub const OUT_OF_MEMORY: Stop = Stop("ERR Script needs more memory than lua-memory-limit");

/// A unit of work is a few nanoseconds: an instruction, a step of a match, a byte parsed.
const WORK_PER_TICK: usize = 20_000;

impl Shared {
    #[cold]
    fn halt(&self, stop: Stop) -> Raise {
        self.stop.set(Some(stop));
        Raise::Stopped
    }

    #[inline]
    fn free_bytes(&self) -> usize {
        self.limit_bytes.get().saturating_sub(self.used_bytes.get())
    }
}

impl<'f> Lua<'f> {
    /// Ends the script. Nothing that it does afterwards reaches the host.
    pub fn halt(&self, stop: Stop) -> Raise {
        self.shared.halt(stop)
    }

    pub fn stop(&self) -> Option<Stop> {
        self.shared.stop.get()
    }

    #[inline]
    pub fn check_running(&self) -> Result<()> {
        if self.stop().is_some() { Err(Raise::Stopped) } else { Ok(()) }
    }

    /// Counts work, and ticks when enough has been done. Every long loop calls this.
    #[inline]
    pub fn spend(&self, work: usize) -> Result<()> {
        let spent = self.shared.spent.get() + work;
        self.shared.spent.set(if spent < WORK_PER_TICK { spent } else { 0 });
        if spent < WORK_PER_TICK { Ok(()) } else { self.with_host(|host| host.tick()) }
    }

    pub fn used_bytes(&self) -> usize {
        self.shared.used_bytes.get()
    }

    #[inline]
    pub fn free_bytes(&self) -> usize {
        self.shared.free_bytes()
    }

    /// Ends the script unless `bytes` more would fit.
    #[inline]
    pub fn require(&self, bytes: usize) -> Result<()> {
        if bytes < self.free_bytes() { Ok(()) } else { Err(self.halt(OUT_OF_MEMORY)) }
    }

    /// Call before adding to a table of `entries`: a full one doubles, at up to 40 bytes an entry.
    #[inline]
    pub fn require_entry(&self, entries: usize) -> Result<()> {
        if entries.is_power_of_two() { self.require(entries * 2 * 40) } else { Ok(()) }
    }

    pub fn buffer(&self) -> Buffer<'f> {
        Buffer { bytes: Vec::new(), shared: self.shared }
    }
}

/// Bytes outside Lua's heap that count towards its limit.
pub struct Buffer<'f> {
    bytes: Vec<u8>,
    shared: &'f Shared,
}

impl Buffer<'_> {
    #[inline]
    pub fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.reserve(bytes.len())?;
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    /// Repeats the contents until they are `len` bytes long.
    pub fn cycle_to(&mut self, len: usize) -> Result<()> {
        self.reserve(len.saturating_sub(self.len()))?;
        while (1..len).contains(&self.len()) {
            self.bytes.extend_from_within(..self.len().min(len - self.len()));
        }
        Ok(())
    }

    #[inline]
    pub fn reserve(&mut self, more: usize) -> Result<()> {
        if more > self.bytes.capacity() - self.len() { self.grow(more) } else { Ok(()) }
    }

    fn grow(&mut self, more: usize) -> Result<()> {
        let (before, used) = (self.bytes.capacity(), &self.shared.used_bytes);
        let more = more.max(self.len()).max(120);
        if more >= self.shared.free_bytes() {
            return Err(self.shared.halt(OUT_OF_MEMORY));
        }
        self.bytes.reserve_exact(more);
        used.set(used.get() + self.bytes.capacity() - before);
        Ok(())
    }
}

impl Deref for Buffer<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Buffer<'_> {
    fn drop(&mut self) {
        self.shared.used_bytes.set(self.shared.used_bytes.get() - self.bytes.capacity());
    }
}
