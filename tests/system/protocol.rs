//! The wire protocol, its limits and bad input.
