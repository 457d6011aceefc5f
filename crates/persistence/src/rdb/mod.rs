//! Redis's snapshot format, for files and for `DUMP` payloads.

mod cursor;
mod dump;
mod encode;
mod format;
mod item;
mod lzf;
mod reader;
mod value;
mod writer;

pub use dump::{RestoreError, dump, restore};
pub use encode::{encode_entry, encode_string_head};
pub use reader::{Batch, Entry, Reader};
pub use value::{Scratch, Value};
pub use writer::{Header, KeyCounts, Writer};
