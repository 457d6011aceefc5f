//! A table from byte strings to byte strings.
