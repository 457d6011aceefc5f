//! One Mortise node: sockets, timers, files and configuration.

pub mod config;
