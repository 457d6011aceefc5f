//! Snapshots move between Mortise, Redis and Valkey.
