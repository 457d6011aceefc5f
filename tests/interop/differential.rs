//! Random commands get the same replies from Mortise and from Valkey.
