//! Key tables, values and expiry.
