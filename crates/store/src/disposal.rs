//! Huge values take long to free, so whatever drops one hands it to the process instead.

use std::sync::OnceLock;

/// Freeing less than this takes some tens of microseconds at most.
pub(crate) const HUGE_BYTES: usize = 1 << 20;

static DISPOSAL: OnceLock<fn(Garbage)> = OnceLock::new();

/// A value that nothing refers to any more. Dropping this frees it.
pub struct Garbage {
    pub bytes: usize,
    _value: Box<dyn Send>,
}

/// From now on huge values go to `dispose`, which may be called under a slot's lock. The first call
/// in a process counts.
pub fn dispose_with(dispose: fn(Garbage)) {
    DISPOSAL.get_or_init(|| dispose);
}

#[cold]
pub(crate) fn discard(value: impl Send + 'static, bytes: usize) {
    if let Some(dispose) = DISPOSAL.get() {
        dispose(Garbage { bytes, _value: Box::new(value) });
    }
}
