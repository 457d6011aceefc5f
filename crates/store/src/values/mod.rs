//! The types of value besides strings, each with a packed and a large form.

pub mod bloom;
pub mod dict;

pub mod hash;

pub mod list;

pub mod packed;

pub mod set;

mod shared_block;
pub mod sorted_set;

pub mod stream;
