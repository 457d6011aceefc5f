//! Redis's snapshot format, for files and for `DUMP` payloads. `types` has a codec for each type.

pub mod container;
pub mod cursor;
mod dump;
pub mod element;
mod encode;
mod format;
pub mod input;
pub mod intset;
mod item;
mod libraries;
pub mod listpack;
mod lzf;
mod notes;
pub mod output;
mod reader;
mod types;
mod writer;
pub mod ziplist;

pub use dump::{RestoreError, dump, restore};
pub use encode::{Pieces, encode_entry, encode_string_head};
pub use libraries::{dump_libraries, restore_libraries};
pub use output::PIECE_BYTES;
pub use reader::{Batch, Reader};
pub use writer::{Header, KeyCounts, Writer};
