//! The RDB codec, the write log and the data directory.
//!
//! A directory holds a snapshot at some offset of the write stream, and the log from there on.
//! The log does not interpret the stream. This crate is synchronous, and reaches a node's data
//! only through [`disk::Disk`]. `docs/file-formats.md` describes the bytes.
//!
//! # A node's life
//!
//! ```
//! use mortise_persistence::disk::RealDisk;
//! use mortise_persistence::rdb::{self, Batch, Header};
//! use mortise_persistence::{Admission, Event, Options, Recovery};
//! use mortise_store::Entry;
//!
//! # let dir = tempfile::tempdir()?;
//! // Load. The caller has created and locked the directory.
//! let mut recovery = Recovery::open(RealDisk::new(dir.path())?)?;
//! if let Some(reader) = recovery.snapshot()? {
//!     // Run this loop on each loading thread. Only reading and framing hold the lock.
//!     let reader = parking_lot::Mutex::new(reader);
//!     let mut batch = Batch::default();
//!     while reader.lock().read_batch(&mut batch)? {
//!         while let Some(entry) = batch.next_entry()? {
//!             // Insert it, expired or not.
//!         }
//!     }
//! }
//! while let Some(chunk) = recovery.next_chunk()? {
//!     // Apply chunk.bytes: whole batches, in order.
//! }
//! let storage = recovery.finish(&Options::default(), |event| match event {
//!     Event::Progress { committed } => { /* Wake replies up to `committed`, and waiters. */ }
//!     Event::Failed(error) => { /* Log it, close the connections that wait, and exit. */ }
//! })?;
//!
//! // Write.
//! let (log, effects) = (storage.log(), b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$1\r\nv\r\n");
//! assert_eq!(log.admit(effects.len()), Admission::Go);
//! let end = log.append(effects); // Hold the reply until log.committed() >= end.
//!
//! // SAVE, BGSAVE and BGREWRITEAOF, on a thread that may block.
//! let file = storage.begin_snapshot()?;
//! let offset = log.appended(); // The store freezes its view at this batch boundary.
//! let mut snapshot = file.start(offset, Header::default())?;
//! let mut chunk = Vec::new();
//! rdb::encode_entry(&mut chunk, &Entry::string(b"k", b"v", None));
//! snapshot.write(&chunk)?;
//! snapshot.commit()?;
//!
//! storage.close()?;
//! assert_eq!(mortise_persistence::check(RealDisk::new(dir.path())?)?.end_offset, end);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Writing
//!
//! - Call [`Log::admit`] before a batch runs. On [`Admission::Wait`], and when waiting for an
//!   offset, register the waker first and then check again: an event may fire in between.
//! - [`Log::append`] never fails or waits. A batch that was not admitted, such as an expiry, is
//!   kept too; on a full disk it commits once there is room.
//! - Waking the writer is a system call. To keep it out of slot locks and to make groups larger,
//!   use [`Log::stage`] for each batch and one [`Log::flush`] after them.
//! - For `appendfsync auto`, call [`Log::set_fsync`] as the in-sync set changes. Before dropping
//!   the last replica, set [`Fsync::Always`] and wait until [`Log::synced`] reaches what
//!   [`Log::request_sync`] returns. `WAITAOF` waits in the same way.
//!
//! # Snapshots and settings
//!
//! - Poll [`Storage::status`] and [`Status::is_compaction_due`]; neither blocks. Back off after a
//!   snapshot fails. An error that leaves the disk in doubt also raises [`Event::Failed`]; after
//!   any other the node carries on.
//! - [`rdb::encode_string_head`] writes a huge string without a copy, and [`rdb::Pieces`] a huge
//!   collection a little at a time.
//! - With `appendonly no` the calls stay the same: `append` only counts bytes, and commits at
//!   once. A log from an earlier run is still replayed, and the next snapshot removes it.
//! - After [`Storage::set_appendonly`] switches the log on, writes are safe only once a snapshot
//!   has been committed. Switching either way fails a snapshot that is under way.
//!
//! # Replication
//!
//! [`Storage::truncate_log`] drops a divergent tail, [`SnapshotFile::install`] takes a peer's
//! snapshot, and [`Status::tail_may_be_lost`] says whether the node must compare logs before it
//! serves. [`rebuild()`] turns a huge key into commands.
//!
//! # Simulation
//!
//! The feature `sim` adds `disk::SimDisk`. With [`Options::threads`] off, nothing here starts a
//! thread or acts on a clock, and a seed gives one run.
//!
//! # Threads
//!
//! `log-writer` writes each group, with one `pwrite` and, under `always`, one `fdatasync`.
//! `log-keeper` does what writes must not wait for: periodic and requested syncs, and preparing
//! the next segment.

mod catalog;
mod check;
pub mod disk;
mod error;
mod log;
mod manifest;
mod options;
pub mod rdb;
mod rebuild;
mod recovery;
mod sealed;
mod snapshot;
mod storage;

pub use check::{Report, check};
pub use error::{Error, Result};
pub use log::scan::Chunk;
pub use log::{Admission, Event, Log};
pub use options::{Fsync, Limits, Options};
pub use rebuild::rebuild;
pub use recovery::{Recovery, TornTail};
pub use snapshot::{OFFSET_AUX, Snapshot, SnapshotFile};
pub use storage::{Status, Storage};
