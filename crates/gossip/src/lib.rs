//! Heartbeats and failure suspicion as a state machine.
