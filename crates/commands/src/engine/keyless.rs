//! A call so malformed that its keys cannot be found, and so neither can its slot.

use std::sync::LazyLock;

use mortise_resp::{Args, Replies};
use mortise_store::{Activity, ExpiryMode, Flushed, Keyspace, Now};

use crate::call::SlotCall;
use crate::command::SlotHandler;
use crate::effects::Effects;
use crate::{Error, Limits};

/// Asks the handler what is wrong, on keys that belong to nobody.
#[cold]
pub fn error(handler: SlotHandler, args: Args<'_>) -> Error {
    static NOWHERE: LazyLock<Keyspace> = LazyLock::new(|| Keyspace::new(0));
    let (mut slot, mut activity) = (NOWHERE.lock(0), Activity::default());
    let db = slot.db(Now { unix_ms: 0, expiry_mode: ExpiryMode::Ignore }, &mut activity);
    let (out, effects) = (&mut Replies::default(), &mut Effects::default());
    let outcome =
        handler(&mut SlotCall { db, out, limits: &Limits::default(), effects, server: None }, args);
    slot.flush_into(&mut Flushed::default());
    outcome.err().filter(|error| *error != Error::BLOCKED).unwrap_or(Error::SYNTAX)
}
