//! Users, passwords and permissions.

mod redact;

pub use redact::redacted;
