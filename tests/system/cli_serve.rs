//! `mortise serve` and its settings.
