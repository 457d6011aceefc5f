//! Copying a master's data, and what its replies say about the copies.

mod acknowledgement;
mod syncing;
