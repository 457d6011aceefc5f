//! Every change to the set of files, each ordered so that a crash at any step loses nothing.

use std::ops::Range;
use std::sync::Arc;

use rustix::io::Errno;

use crate::disk::{Access, Dir, File};
use crate::error::{Error, Result};
use crate::log::Log;
use crate::log::record::{HEADER_BYTES, RecordHeader};
use crate::log::scan::{Scanner, Span};
use crate::log::segment::{self, FIRST_POSITION, Segment};
use crate::manifest::{
    Base, Fingerprint, MANIFEST, MANIFEST_TEMP, MAX_OFFSET, Manifest, SNAPSHOT, SNAPSHOT_TEMP,
};

pub struct Catalog {
    pub dir: Dir,
    pub log: Arc<Log>,
    pub manifest: Manifest,
    /// `None` while the directory has no manifest, and so no segment either.
    pub manifest_file: Option<File>,
    /// The segments that the log is using. Empty while it is off.
    pub live: Vec<Span>,
    pub next_number: u64,
    /// A snapshot before this offset would leave a gap, or drop a tail.
    pub floor: u64,
    /// Changes when a snapshot that is under way can no longer be trusted to fit the log.
    pub generation: u64,
}

impl Catalog {
    /// Whether recovery would replay the running log. A log that was switched on at run time
    /// follows a gap, and counts only from its first snapshot.
    pub fn is_anchored(&self) -> bool {
        self.live.first().is_some_and(|span| self.manifest.current.segments.contains(&span.number))
    }

    pub fn store_manifest(&mut self) -> Result<()> {
        let bytes = self.manifest.encode();
        let write = |file: &File| file.write_at(&bytes, 0).and_then(|()| file.sync());
        if let Some(file) = &self.manifest_file {
            return self.log.vital(write(file));
        }
        let mut file = self.dir.create(MANIFEST_TEMP)?;
        write(&file)
            .and_then(|()| self.dir.rename(MANIFEST_TEMP, MANIFEST))
            .inspect_err(|_| self.dir.discard(MANIFEST_TEMP))?;
        file.path = self.dir.path_of(MANIFEST).into();
        self.manifest_file = Some(file);
        self.log.vital(self.dir.sync())
    }

    /// The caller advances `next_number` once it keeps the segment.
    fn create_segment(&self, reserve_bytes: u64) -> Result<Segment> {
        let segment = Segment::create(&self.dir, self.next_number, reserve_bytes)?;
        self.log.vital(self.dir.sync())?;
        Ok(segment)
    }

    /// Makes `segment` the whole of the running log or, without one, switches the log off.
    fn restart_log(&mut self, segment: Option<Segment>, offset: Option<u64>) -> Result<()> {
        let number = segment.as_ref().map(|segment| segment.number);
        let start = self.log.attach(segment.map(|segment| (segment, FIRST_POSITION)), offset)?;
        self.live = Vec::from_iter(number.map(|number| Span { number, start }));
        self.next_number += self.live.len() as u64;
        self.floor = start;
        self.generation += 1;
        Ok(())
    }

    pub fn switch_on(&mut self) -> Result<()> {
        if !self.live.is_empty() {
            return Ok(());
        }
        if self.manifest_file.is_none() {
            self.store_manifest()?;
        }
        let segment = self.create_segment(0)?;
        self.restart_log(Some(segment), None)
    }

    /// An anchored log stays on disk, and is replayed, until a snapshot covers it.
    pub fn switch_off(&mut self) -> Result<()> {
        if self.live.is_empty() {
            return Ok(());
        }
        self.manifest.tail_suspect = true;
        self.seal()?;
        let abandoned = if self.is_anchored() { Vec::new() } else { self.live.clone() };
        self.restart_log(None, None)?;
        abandoned.iter().for_each(|span| self.dir.discard(&segment::name(span.number)));
        self.remove_unused_manifest()
    }

    fn seal(&mut self) -> Result<()> {
        let end = self.log.seal()?;
        if self.is_anchored() {
            (self.manifest.current.synced, self.manifest.closed) = (end, true);
            self.store_manifest()?;
        }
        Ok(())
    }

    pub fn close(&mut self) -> Result<()> {
        // A full disk can keep the last batches out. What came before still closes cleanly.
        let flushed = if self.live.is_empty() { Ok(()) } else { self.log.sync() };
        let outcome = self.seal();
        if outcome.is_err() && self.manifest_file.is_some() {
            // A failed write-back can leave holes without a reboot. Say so, if the disk lets us.
            (self.manifest.boot_id, self.manifest.closed) = (None, false);
            let _ = self.store_manifest();
        }
        outcome.and(flushed)
    }

    /// Starts a new segment, unless the current one is empty.
    pub fn roll(&mut self) -> Result<()> {
        let is_used = |span: &Span| span.start < self.log.appended() || self.log.is_segment_full();
        if !self.live.last().is_some_and(is_used) {
            return Ok(());
        }
        let segment = self.create_segment(self.log.promised_bytes())?;
        let number = segment.number;
        self.next_number += 1;
        if self.is_anchored() {
            self.manifest.current.segments.end = self.next_number;
            self.manifest.current.synced = self.log.synced();
            self.store_manifest()?;
        }
        let start = self.log.switch_segment(segment)?;
        self.live.push(Span { number, start });
        Ok(())
    }

    /// The index in `live` of the segment that holds `offset`, or that starts with it.
    fn index_of(&self, offset: u64) -> usize {
        self.live.iter().rposition(|span| span.start <= offset).unwrap_or(0)
    }

    /// Puts the temporary snapshot in place, as the data up to `offset` of the running log.
    pub fn compact(&mut self, snapshot: Fingerprint, offset: u64, generation: u64) -> Result<()> {
        if generation != self.generation {
            return Err(Error::SnapshotSuperseded);
        }
        Error::check_offset(offset, self.floor, self.log.appended())?;
        let mut base = Base::without_log(Some(snapshot), offset);
        let covered = self.index_of(offset);
        if let Some(first) = self.live.get(covered) {
            self.log.sync_through(offset)?;
            base.segments = first.number..self.next_number;
            (base.start, base.synced) = (first.start, self.log.synced());
        }
        self.switch_base(base)?;
        self.live.drain(..covered);
        self.floor = offset;
        Ok(())
    }

    /// Puts the temporary snapshot in place of all the data, and restarts the log at `offset`.
    pub fn replace(&mut self, snapshot: Fingerprint, offset: u64) -> Result<()> {
        Error::check_offset(offset, 0, MAX_OFFSET)?;
        let mut base = Base::without_log(Some(snapshot), offset);
        let segment = (!self.live.is_empty()).then(|| self.create_segment(0)).transpose()?;
        if segment.is_some() {
            base.segments = self.next_number..self.next_number + 1;
        }
        self.switch_base(base).inspect_err(|_| {
            if self.log.failure().is_none() {
                self.dir.discard(&segment::name(self.next_number));
            }
        })?;
        self.restart_log(segment, Some(offset))
    }

    /// The manifest names both bases while the snapshot is renamed, and recovery takes the one
    /// whose snapshot it finds.
    fn switch_base(&mut self, base: Base) -> Result<()> {
        if self.manifest_file.is_none() {
            self.dir.rename(SNAPSHOT_TEMP, SNAPSHOT)?;
            self.manifest.current = base;
            return self.dir.sync();
        }
        // A log that is about to take over may be torn, however the old one was closed.
        self.manifest.closed &= !base.has_log();
        self.manifest.pending = Some(base.clone());
        self.store_manifest()?;
        let renamed = self.dir.rename(SNAPSHOT_TEMP, SNAPSHOT);
        match &renamed {
            Ok(()) => {
                self.log.vital(self.dir.sync())?;
                self.manifest.current = base;
            }
            // POSIX leaves the names as they were after any other error.
            Err(Error::Io { cause, .. })
                if Errno::from_io_error(cause).is_some_and(|code| code != Errno::IO) => {}
            Err(_) => return self.log.vital(renamed),
        }
        self.manifest.pending = None;
        self.store_manifest().and(renamed)
    }

    /// The numbers of the segments that are in use, or may come to be.
    pub fn kept_segments(&self) -> Range<u64> {
        let current = &self.manifest.current;
        let first = if current.has_log() { current.segments.start } else { self.next_number };
        self.live.first().map_or(first, |span| span.number.min(first))..u64::MAX
    }

    /// Leaves a directory without a log holding the snapshot alone.
    pub fn remove_unused_manifest(&mut self) -> Result<()> {
        if self.manifest_file.is_some() && self.live.is_empty() && !self.manifest.current.has_log()
        {
            remove_segments_outside(&self.dir, 0..0)?;
            self.dir.sync()?;
            self.dir.remove(MANIFEST)?;
            self.manifest_file = None;
        }
        Ok(())
    }

    /// Drops the stream from `offset` on. A crash leaves some prefix that reaches `offset`.
    pub fn truncate(&mut self, offset: u64) -> Result<()> {
        self.log.sync()?;
        let first = *self.live.get(self.index_of(offset)).ok_or(Error::LogStopped)?;
        Error::check_offset(offset, first.start.max(self.floor), self.log.written())?;
        let mut scanner = Scanner::new(&self.dir, first, self.next_number, 0)?;
        let (mut payload, mut last) = (Vec::new(), None);
        while scanner.offset < offset {
            payload.clear();
            match scanner.next_record(&mut payload)? {
                None => return Err(scanner.damage()?),
                found => last = found,
            }
        }
        let mut segment = Segment::open(&self.dir, scanner.end.segment, Access::Write)?;
        self.log.seal()?;
        self.live.retain(|span| span.number <= segment.number);
        self.next_number = segment.number + 1;
        self.generation += 1;
        if self.is_anchored() {
            self.manifest.current.segments.end = self.next_number;
            // The last record may be about to change, so it does not count as synced.
            self.manifest.current.synced = last.map_or(offset, |(header, _)| header.offset);
            self.store_manifest()?;
        }
        let mut cut = || {
            // The later records go first, or the shortened one would look like damage.
            segment.cut(scanner.end.position)?;
            if let Some((header, place)) = last.filter(|(header, _)| header.end() > offset) {
                let kept = &payload[..(offset - header.offset) as usize];
                let header = RecordHeader::new(header.offset, header.synced, kept);
                segment
                    .file
                    .write_at(&header.encode(segment.salt, place.position), place.position)?;
                segment.file.sync()?;
                segment.cut(place.position + (HEADER_BYTES + kept.len()) as u64)?;
            }
            remove_segments_outside(&self.dir, 0..self.next_number)
        };
        self.log.vital(cut())?;
        let position = segment.size;
        self.log.attach(Some((segment, position)), Some(offset)).map(drop)
    }
}

pub fn remove_segments_outside(dir: &Dir, kept: Range<u64>) -> Result<()> {
    let mut names = dir.list()?;
    names.retain(|name| segment::number_of(name).is_some_and(|number| !kept.contains(&number)));
    // A sync after each keeps the freeing of many files out of one journal commit, which the
    // log's next sync would have to wait for.
    names.iter().try_for_each(|name| dir.remove(name).and_then(|()| dir.sync()))
}
