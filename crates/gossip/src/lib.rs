//! Heartbeats and failure suspicion as a state machine. It detects, and decides nothing.
//!
//! [`Gossip`] reads no clock and opens no socket. Its driver:
//!
//! 1. passes on the slot map with [`Gossip::set_members`] and [`Gossip::set_epoch`];
//! 2. calls [`Gossip::tick`] at [`Gossip::next_deadline`], [`Gossip::receive`] for each message,
//!    and [`Gossip::connection_refused`] or [`Gossip::check`] when a connection fails;
//! 3. carries out [`Gossip::actions`] after every call.
//!
//! Nobody is failed on hearsay. A node holds a peer failed only when it cannot reach that peer
//! itself and a witness, asked just now, cannot either. Rumours only say where to look, so there
//! are no incarnation numbers to lose in a restart, and a stale rumour costs one ping.

mod gossip;
mod inquiry;
mod message;
mod peers;
mod time;

pub use gossip::{Action, Gossip};
pub use inquiry::Evidence;
pub use message::{MAX_MESSAGE_BYTES, Message};
pub use peers::{Health, PeerStatus};
pub use time::Now;
