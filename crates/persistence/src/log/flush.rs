//! Writing and syncing. Each step runs on whichever thread calls it: the log's own, one that
//! takes a snapshot, or a simulation's.

use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::time::{Duration, Instant};

use super::segment::Segment;
use super::writer::Writer;
use super::{Event, Log, OFF, ON, STOPPED};
use crate::disk::File;
use crate::error::{Error, Result};
use crate::options::Fsync;

/// How long a refusal stands before the disk is asked again.
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

impl Log {
    /// The writer thread.
    pub(crate) fn write_until_stopped(&self) {
        let mut retry_at = None;
        while !self.is_stopped() {
            let mut queue = self.intake.queue.lock();
            if queue.is_empty() && !queue.nudged && !self.is_stopped() {
                match retry_at {
                    Some(deadline) => _ = self.work.wait_until(&mut queue, deadline),
                    None => self.work.wait(&mut queue),
                }
            }
            drop(queue);
            if retry_at.take_if(|deadline| Instant::now() >= *deadline).is_some() {
                self.forget_refusals();
            }
            // A failure has been reported, and a full disk is tried again.
            let _ = self.write_pending();
            if retry_at.is_none() && self.state.refused.load(SeqCst) != u64::MAX {
                retry_at = Some(Instant::now() + RETRY_INTERVAL);
            }
        }
    }

    /// Writes one group, and syncs it if the policy says so. A full disk is not fatal.
    pub(crate) fn write_pending(&self) -> Result<()> {
        let mut writer = self.writer.lock();
        let Some(writer) = writer.as_mut() else {
            // The log is being switched off, which drops these batches anyway.
            self.intake.queue.lock().clear();
            return Ok(());
        };
        self.check_failure()?;
        self.intake.queue.lock().exchange(&mut writer.waiting, &mut writer.written);
        writer.written.clear();
        // Read after the batches are taken, so that none commits under an older policy.
        let will_sync = self.fsync() == Fsync::Always;
        let outcome = self.write_waiting(writer, will_sync);
        self.check_failure()?;
        if writer.offset > self.written() {
            self.state.written.store(writer.offset, Release);
            if will_sync {
                self.sync_written()?;
            } else {
                self.state.committed.fetch_max(writer.offset, SeqCst);
                self.announce();
            }
        }
        if writer.position >= self.limits.segment && !self.state.segment_full.swap(true, SeqCst) {
            self.call_for_chores();
        }
        self.reserve_ahead(writer).and(outcome)
    }

    fn write_waiting(&self, writer: &mut Writer, will_sync: bool) -> Result<()> {
        while let Some(mut record) = writer.waiting.pop_front() {
            let length = record.len() as u64;
            if writer.free_bytes() < length
                && let Err(error) = writer.reserve(length)
            {
                writer.waiting.push_front(record);
                self.state.refused.store(0, SeqCst);
                return Err(if error.is_disk_full() { error } else { self.fail(error) });
            }
            self.vital(writer.write(&mut record, self.synced(), will_sync))?;
            writer.recycle(record);
        }
        Ok(())
    }

    fn reserve_ahead(&self, writer: &mut Writer) -> Result<()> {
        let state = &self.state;
        let wanted = state.wanted.swap(0, SeqCst);
        let backlog = self.appended() - writer.offset;
        let full = match writer.reserve(wanted.saturating_add(backlog + self.limits.headroom)) {
            Ok(()) => false,
            Err(error) if error.is_disk_full() => true,
            Err(error) => return Err(self.fail(error)),
        };
        if full && wanted > 0 {
            state.refused.fetch_min(wanted, SeqCst);
        }
        if (full || wanted > 0 || !writer.tight) && state.disk_full.swap(full, Relaxed) != full {
            match full {
                true => tracing::warn!("the disk is full: writes that do not fit are refused"),
                false => tracing::info!("the disk has room for the log again"),
            }
        }
        let room = writer.offset + writer.free_bytes().saturating_sub(self.limits.headroom);
        state.room.store(room, Release);
        if full || wanted > 0 {
            self.announce();
        }
        Ok(())
    }

    fn forget_refusals(&self) {
        if let Some(writer) = self.writer.lock().as_mut() {
            writer.tight = false;
        }
        self.state.refused.store(u64::MAX, SeqCst);
    }

    pub(crate) fn sync_written(&self) -> Result<()> {
        let _only_sync = self.syncing.lock();
        self.check_failure()?;
        let (files, offset) = {
            let mut unsynced = self.unsynced_files.lock();
            let (files, offset) = (unsynced.clone(), self.written());
            unsynced.drain(..files.len().saturating_sub(1));
            (files, offset)
        };
        if offset > self.synced() || files.len() > 1 {
            let started = Instant::now();
            self.vital(files.iter().try_for_each(File::sync))?;
            self.note_sync(started.elapsed());
            self.state.synced.store(offset, Release);
            self.state.committed.fetch_max(offset, SeqCst);
            self.announce();
        }
        Ok(())
    }

    fn note_sync(&self, duration: Duration) {
        let times = &mut *self.sync_times.lock();
        times.count += 1;
        times.total += duration;
        times.slowest = times.slowest.max(duration);
    }

    pub(crate) fn sync_through(&self, offset: u64) -> Result<()> {
        let outcome = if self.written() < offset { self.write_pending() } else { Ok(()) };
        if self.synced() < offset {
            self.sync_written()?;
        }
        if self.synced() < offset { outcome.and(Err(Error::LogStopped)) } else { Ok(()) }
    }

    pub(crate) fn sync_if_requested(&self) -> Result<()> {
        if self.is_on() { self.sync_through(self.state.sync_wanted.load(SeqCst)) } else { Ok(()) }
    }

    /// The duties that come round every second.
    pub(crate) fn tick(&self) -> Result<()> {
        if self.fsync() != Fsync::No {
            self.sync_written()?;
        }
        self.forget_refusals();
        self.nudge();
        let mut writer = self.writer.lock();
        self.check_failure()?;
        writer.as_mut().map_or(Ok(()), |writer| self.vital(writer.mark(self.synced())))
    }

    /// Sleeps until a sync is requested, a segment is full, or the deadline has passed.
    pub(crate) fn wait_for_chores(&self, deadline: Instant) {
        let mut has_chores = self.has_chores.lock();
        self.chores.wait_while_until(&mut has_chores, |has_chores| !*has_chores, deadline);
        *has_chores = false;
    }

    pub(crate) fn is_segment_full(&self) -> bool {
        self.state.segment_full.load(SeqCst)
    }

    /// The space that a new segment needs to honour what admission has promised.
    pub(crate) fn promised_bytes(&self) -> u64 {
        self.state.room.load(SeqCst).saturating_sub(self.written()) + self.limits.headroom
    }

    /// Continues in `segment`, and returns the offset at which it starts. Writers wait for no I/O.
    pub(crate) fn switch_segment(&self, segment: Segment) -> Result<u64> {
        let ((old, old_end), offset) = {
            let mut writer = self.writer.lock();
            let writer = writer.as_mut().ok_or(Error::LogStopped)?;
            self.unsynced_files.lock().push(segment.file.clone());
            self.state.segment_full.store(false, SeqCst);
            (writer.switch(segment), writer.offset)
        };
        self.vital(old.truncate(old_end))?;
        self.sync_written()?;
        Ok(offset)
    }

    /// Drops whatever is unwritten, and continues at a position in a synced segment or, without
    /// one, switches the log off. `offset` renumbers the stream. Returns where it now stands.
    pub(crate) fn attach(&self, at: Option<(Segment, u64)>, offset: Option<u64>) -> Result<u64> {
        let mut writer = self.writer.lock();
        let offset = {
            let _no_sync = self.syncing.lock();
            let mut files = self.unsynced_files.lock();
            let mut queue = self.intake.queue.lock();
            self.check_running()?;
            let offset = offset.unwrap_or(self.appended());
            queue.clear();
            self.reset_offsets(offset);
            self.state.mode.store(if at.is_some() { ON } else { OFF }, SeqCst);
            drop(queue);
            *files = Vec::from_iter(at.as_ref().map(|(segment, _)| segment.file.clone()));
            offset
        };
        *writer = at.map(|(segment, position)| Writer::new(segment, position, offset, self.limits));
        if let Some(writer) = writer.as_mut() {
            self.reserve_ahead(writer)?;
        }
        self.announce();
        Ok(offset)
    }

    /// Writes and syncs what it can, then lets go of the segment and of its reserved space.
    /// Returns the offset at which the log ends.
    pub(crate) fn seal(&self) -> Result<u64> {
        let _ = self.write_pending();
        if let Some(writer) = self.writer.lock().take() {
            self.sync_written()?;
            let _only_sync = self.syncing.lock();
            let file = writer.file();
            self.vital(file.truncate(writer.position).and_then(|()| file.sync()))?;
        }
        self.check_failure().map(|()| self.synced())
    }

    /// Takes no more batches, and lets the threads end.
    pub(crate) fn stop(&self) {
        let queue = self.intake.queue.lock();
        self.state.mode.store(STOPPED, SeqCst);
        drop(queue);
        self.flush();
        self.call_for_chores();
        self.announce();
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.state.mode.load(SeqCst) == STOPPED
    }

    pub(crate) fn check_failure(&self) -> Result<()> {
        self.failure().cloned().map_or(Ok(()), Err)
    }

    pub(crate) fn check_running(&self) -> Result<()> {
        self.check_failure()?;
        if self.is_stopped() { Err(Error::LogStopped) } else { Ok(()) }
    }

    /// Poisons the log if an operation failed after which the state of the disk is unknown.
    pub(crate) fn vital<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| self.fail(error))
    }

    fn fail(&self, error: Error) -> Error {
        if self.failure.set(error.clone()).is_ok() {
            self.stop();
            (self.listener)(Event::Failed(&error));
        }
        error
    }
}
