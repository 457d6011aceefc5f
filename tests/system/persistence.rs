//! What survives a crash or a restart.
