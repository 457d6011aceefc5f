//! Redis's snapshot format, for files and for `DUMP` payloads. `types` has a codec for each type.

mod container;
mod cursor;
mod dump;
mod element;
mod encode;
mod format;
mod input;
mod intset;
mod item;
mod libraries;
pub mod listpack;
mod lzf;
mod notes;
mod output;
mod reader;
mod types;
mod writer;
mod ziplist;

pub use cursor::quote;
pub use dump::{RestoreError, dump, restore};
pub use encode::{Pieces, encode_entry, encode_string_head};
pub use libraries::{dump_libraries, restore_libraries};
pub(crate) use output::Outlet;
pub use output::PIECE_BYTES;
pub use reader::{Batch, Reader, decode_entries};
pub use writer::{Header, KeyCounts, Writer};
