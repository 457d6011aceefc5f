//! The types of value besides strings, and the layouts that they share.

pub mod bloom;
pub mod dict;
pub mod hash;
pub mod list;
pub mod packed;
pub mod set;
mod shared_block;
pub mod sorted_set;
pub mod stream;
mod tagged;
