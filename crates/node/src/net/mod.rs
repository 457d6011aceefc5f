//! Listening, names and TLS, for the client ports and the bus alike.

mod certificates;
mod doorway;
mod guard;
mod listeners;
mod locator;
mod names;
mod verifier;

pub use certificates::Certificates;
pub use doorway::{Doorway, MAX_HANDSHAKES};
pub use guard::{Guard, Secured};
pub use listeners::{Listeners, pause_after_failed_accept};
pub use locator::Locator;
pub use names::resolve;
