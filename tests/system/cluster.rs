//! Forming a cluster, routing across it, and noticing failures.
