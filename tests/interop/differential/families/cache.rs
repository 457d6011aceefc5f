//! The remedies for caches, none of which Valkey has built in.

use super::*;

pub const FAMILY: Family = Family::new("cache", &[]).exempt(&[
    ("bf.add", OWN),
    ("bf.card", OWN),
    ("bf.exists", OWN),
    ("bf.info", OWN),
    ("bf.insert", OWN),
    ("bf.loadchunk", OWN),
    ("bf.scandump", OWN),
    ("bf.madd", OWN),
    ("bf.mexists", OWN),
    ("bf.reserve", OWN),
    ("cache.fill", OWN),
    ("cache.get", OWN),
    ("cache.hotkeys", OWN),
    ("cl.throttle", OWN),
]);
