//! Commands, as a client sees them.
