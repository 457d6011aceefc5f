//! What commands have to tell other clients, gathered until their effects have an offset.

use bitflags::bitflags;

bitflags! {
    /// The classes of keyspace event.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Class: u16 {
        const GENERIC = 1;
        const STRING = 1 << 1;
        const LIST = 1 << 2;
        const SET = 1 << 3;
        const HASH = 1 << 4;
        const SORTED_SET = 1 << 5;
        const EXPIRED = 1 << 6;
        const EVICTED = 1 << 7;
        const STREAM = 1 << 8;
    }
}

#[derive(Default)]
pub struct Outbox {
    /// The events that anyone wants.
    pub classes: Class,
    events: Vec<(&'static str, Box<[u8]>)>,
}

impl Outbox {
    #[cold]
    pub fn add_event(&mut self, event: &'static str, key: &[u8]) {
        self.events.push((event, key.into()));
    }
}
