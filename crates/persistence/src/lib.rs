//! The RDB codec, the write log and the data directory.
