//! Opening a data directory. Nothing on disk changes until [`Recovery::finish`].

use std::ops::Range;
use std::sync::Arc;

use crate::catalog::{Catalog, remove_segments_outside};
use crate::disk::{Access, Dir, Disk, File, FileReader};
use crate::error::{Error, Result};
use crate::log::scan::{Chunk, Scanner, Span};
use crate::log::segment::{self, FIRST_POSITION, Segment};
use crate::log::{Event, Log};
use crate::manifest::{
    Base, Fingerprint, MANIFEST, MANIFEST_TEMP, MAX_OFFSET, Manifest, SNAPSHOT, SNAPSHOT_TEMP,
};
use crate::options::Options;
use crate::rdb;
use crate::snapshot::OFFSET_AUX;
use crate::storage::Storage;

/// Where a write that never finished begins.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TornTail {
    pub file: String,
    pub position: u64,
}

/// A directory that is being loaded: first the snapshot, then the log.
pub struct Recovery {
    dir: Dir,
    /// With the base that applies as `current`.
    manifest: Manifest,
    has_manifest: bool,
    snapshot: Option<File>,
    scanner: Option<Scanner>,
    unread: Range<u64>,
    log_bytes: u64,
    /// Set once the log has been read to its end, or has failed.
    verdict: Option<Result<Option<TornTail>>>,
}

impl Recovery {
    /// Checks that the files belong together.
    pub fn open(disk: impl Disk + 'static) -> Result<Self> {
        Self::open_in(Dir(Arc::new(disk)))
    }

    /// Starts again from the snapshot.
    pub fn reopen(self) -> Result<Self> {
        Self::open_in(self.dir)
    }

    fn open_in(dir: Dir) -> Result<Self> {
        let names = dir.list()?;
        let exists = |name: &str| names.iter().any(|found| found == name);
        let open = |name| exists(name).then(|| dir.open(name, Access::Read)).transpose();
        let stored = open(MANIFEST)?.as_ref().map(Manifest::read).transpose()?;
        let has_manifest = stored.is_some();
        if !has_manifest && names.iter().any(|name| segment::number_of(name).is_some()) {
            return Err(missing(&dir, MANIFEST));
        }
        let snapshot = open(SNAPSHOT)?;
        let fingerprint = snapshot.as_ref().map(Fingerprint::of).transpose()?;
        let mut manifest = stored.unwrap_or_default();
        if let Some(base) = manifest.pending.take().filter(|base| base.snapshot == fingerprint) {
            manifest.current = base;
        }

        let (mut scanner, mut log_bytes) = (None, 0);
        let base = &mut manifest.current;
        if base.has_log() {
            if base.snapshot != fingerprint {
                return Err(
                    snapshot.map_or_else(|| missing(&dir, SNAPSHOT), |file| stranger(&file))
                );
            }
            for name in base.segments.clone().map(segment::name) {
                if !exists(&name) {
                    return Err(missing(&dir, &name));
                }
                log_bytes += dir.open(&name, Access::Read)?.size()?;
            }
            let first = Span { number: base.segments.start, start: base.start };
            scanner = Some(Scanner::new(&dir, first, base.segments.end, base.synced)?);
        } else {
            *base = Base::without_log(fingerprint, snapshot.as_ref().map_or(Ok(0), offset_of)?);
            if exists("appendonlydir") || exists("appendonly.aof") {
                tracing::warn!(
                    "Redis's append-only files are not read, and may be newer than {SNAPSHOT}: \
                     run SAVE in Redis to bring their data along"
                );
            }
        }
        let unread = base.offset..u64::MAX;
        let verdict = scanner.is_none().then_some(Ok(None));
        Ok(Self { dir, manifest, has_manifest, snapshot, scanner, unread, log_bytes, verdict })
    }

    /// A reader for the snapshot, if there is one.
    pub fn snapshot(&self) -> Result<Option<rdb::Reader<FileReader>>> {
        self.snapshot.as_ref().map(read_snapshot).transpose()
    }

    pub fn snapshot_bytes(&self) -> u64 {
        self.manifest.current.snapshot.unwrap_or_default().bytes
    }

    /// The size of the log's files, which is an upper bound on what there is to replay.
    pub fn log_bytes(&self) -> u64 {
        self.log_bytes
    }

    /// How far the stream has been handed out: at first, the snapshot's offset.
    pub fn offset(&self) -> u64 {
        self.unread.start
    }

    /// The next batches after the snapshot, about a megabyte at a time.
    pub fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        let no_power_loss = self.no_power_loss();
        if let (None, Some(scanner)) = (&self.verdict, &mut self.scanner) {
            let torn = match scanner.next_chunk(&mut self.unread) {
                Ok(Some(chunk)) => return Ok(Some(chunk)),
                Ok(None) if scanner.offset < self.unread.start => scanner.damage().and_then(Err),
                Ok(None) => scanner.judge_end(no_power_loss),
                Err(error) => Err(error),
            };
            let file = self.dir.path_of(&segment::name(scanner.end.segment));
            let tail = TornTail { file, position: scanner.end.position };
            self.verdict = Some(torn.map(|torn| torn.then_some(tail)));
        }
        self.torn_tail().map(|_| None)
    }

    pub(crate) fn torn_tail(&self) -> Result<Option<TornTail>> {
        self.verdict.clone().expect("the log is read to its end first")
    }

    pub(crate) fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    fn no_power_loss(&self) -> bool {
        let boot_id = self.manifest.boot_id;
        self.manifest.closed || (boot_id.is_some() && boot_id == self.dir.0.boot_id())
    }

    /// Cuts off a torn tail, removes litter and starts the log. `listener` runs on the log's
    /// threads, or on any that is inside a blocking call: it must only note the event and wake
    /// others.
    ///
    /// # Panics
    /// If [`next_chunk`](Self::next_chunk) has not reached the end of the log.
    pub fn finish(
        self,
        options: &Options,
        listener: impl Fn(Event) + Send + Sync + 'static,
    ) -> Result<Storage> {
        let (torn, offset, lost_power) = (self.torn_tail()?, self.offset(), !self.no_power_loss());
        let Self { dir, mut manifest, has_manifest, snapshot, scanner, .. } = self;
        // What was just loaded may so far be only in the page cache.
        snapshot.as_ref().map_or(Ok(()), File::sync)?;
        dir.sync()?;
        dir.remove(SNAPSHOT_TEMP)?;
        dir.remove(MANIFEST_TEMP)?;

        manifest.tail_suspect |= lost_power || scanner.is_none() || !options.appendonly;
        (manifest.boot_id, manifest.closed) = (dir.0.boot_id(), !options.appendonly);
        let mut catalog = Catalog {
            log: Arc::new(Log::new(offset, options.fsync, options.limits, Box::new(listener))),
            manifest_file: has_manifest.then(|| dir.open(MANIFEST, Access::Write)).transpose()?,
            live: Vec::new(),
            next_number: 1,
            floor: offset,
            generation: 0,
            manifest,
            dir,
        };
        match scanner {
            Some(scanner) => resume_log(&mut catalog, &scanner, options.appendonly)?,
            None => start_log(&mut catalog, options.appendonly)?,
        }
        if let Some(TornTail { file, position }) = torn {
            tracing::warn!("cut a torn write off {file} at byte {position}, log offset {offset}");
        }
        Storage::start(catalog, options)
    }
}

/// Makes all that was replayed durable, and drops whatever follows it.
fn resume_log(catalog: &mut Catalog, scanner: &Scanner, appendonly: bool) -> Result<()> {
    let (from, end) = (scanner.unproven_from(), scanner.end);
    for (span, used) in &scanner.spans {
        if (from.segment..=end.segment).contains(&span.number) {
            let mut segment = Segment::open(&catalog.dir, span.number, Access::Write)?;
            let start = if span.number == from.segment { from.position } else { FIRST_POSITION };
            segment.rewrite(start, *used)?;
            segment.cut(*used)?;
        }
    }
    catalog.next_number = end.segment + 1;
    // Pages that only the cache held may have been evicted between the replay and the rewrite.
    if let Some((first, _)) = scanner.spans.iter().find(|(span, _)| span.number == from.segment)
        && from != end
    {
        let mut rescan = Scanner::new(&catalog.dir, *first, catalog.next_number, 0)?;
        let mut unread = first.start..scanner.offset;
        while rescan.next_chunk(&mut unread)?.is_some() {}
        if unread.start < scanner.offset {
            return Err(rescan.damage()?);
        }
    }
    let base = &mut catalog.manifest.current;
    (base.segments.end, base.synced) = (catalog.next_number, scanner.offset);
    let (segments, snapshot_offset) = (base.segments.clone(), base.offset);
    catalog.store_manifest()?;
    remove_segments_outside(&catalog.dir, segments.clone())?;
    if appendonly {
        let spans = scanner.spans.iter().map(|(span, _)| *span);
        catalog.live = spans.filter(|span| segments.contains(&span.number)).collect();
        catalog.floor = snapshot_offset;
        let segment = Segment::open(&catalog.dir, end.segment, Access::Write)?;
        catalog.log.attach(Some((segment, end.position)), None)?;
    }
    Ok(())
}

/// Nothing has been written since the snapshot was loaded, so a new log can continue it as it is.
fn start_log(catalog: &mut Catalog, appendonly: bool) -> Result<()> {
    if catalog.manifest_file.is_some() {
        // The stored manifest may still name the log that this snapshot replaced.
        catalog.store_manifest()?;
        catalog.remove_unused_manifest()?;
    }
    if appendonly {
        let first = catalog.next_number;
        catalog.switch_on()?;
        catalog.manifest.current.segments = first..catalog.next_number;
        catalog.store_manifest()?;
    }
    Ok(())
}

fn read_snapshot(file: &File) -> Result<rdb::Reader<FileReader>> {
    rdb::Reader::new(file.one_pass_reader(), &file.path)
}

/// A snapshot from Redis or Valkey starts the stream at zero.
fn offset_of(snapshot: &File) -> Result<u64> {
    let reader = read_snapshot(snapshot)?;
    let text = reader.header().get(OFFSET_AUX).unwrap_or(b"0");
    (str::from_utf8(text).ok().and_then(|text| text.parse().ok()))
        .filter(|offset| *offset <= MAX_OFFSET)
        .ok_or_else(|| Error::damaged(&snapshot.path, 0, format!("its {OFFSET_AUX} is invalid")))
}

fn missing(dir: &Dir, name: &str) -> Error {
    Error::Inconsistent(format!(
        "{} is missing, and the log cannot be replayed without it. Put it back, or move the \
         log.* files away to give up the writes that only they hold",
        dir.path_of(name)
    ))
}

fn stranger(snapshot: &File) -> Error {
    match read_snapshot(snapshot).and_then(rdb::Reader::verify) {
        Err(error @ (Error::Damaged { .. } | Error::Io { .. })) => error,
        _ => Error::Inconsistent(format!(
            "{} is not the snapshot that the log beside it continues. To load it and give up the \
             node's present data, move the log.* files away. To keep the present data, put back \
             the {SNAPSHOT} that was there, or remove this one if there was none",
            snapshot.path
        )),
    }
}
