//! The openraft adapter and its durable log.
