//! The parts that replies about streams share.

use mortise_resp::{Protocol, Replies};
use mortise_store::values::stream::{Id, StreamEntry};

use super::ids;
use crate::Error;

#[inline]
pub fn id(out: &mut Replies, id: Id) {
    out.bulk(&ids::text(id));
}

#[inline]
pub fn entry(out: &mut Replies, entry: StreamEntry) {
    out.array(2);
    id(out, entry.id);
    out.array(2 * entry.field_count());
    entry.for_each_field(|name, value| {
        out.bulk(name);
        out.bulk(value);
    });
}

#[inline]
pub fn entries<'a>(out: &mut Replies, entries: impl ExactSizeIterator<Item = StreamEntry<'a>>) {
    out.array(entries.len());
    entries.for_each(|each| entry(out, each));
}

/// An array of `items`, which it goes through twice.
pub fn counted<T>(
    out: &mut Replies,
    items: impl Iterator<Item = T> + Clone,
    mut write: impl FnMut(&mut Replies, T),
) {
    out.array(items.clone().count());
    items.for_each(|item| write(out, item));
}

/// The reply of a read: entries by key, for the streams that turn out to have some.
pub struct ByKey {
    /// With several keys, the sections wait here until they can be counted.
    aside: Option<Replies>,
    sections: usize,
}

impl ByKey {
    #[inline]
    pub fn new(out: &Replies, key_count: usize) -> Self {
        Self { aside: (key_count > 1).then(|| out.aside()), sections: 0 }
    }

    /// Returns where to write the array of `key`'s entries.
    #[inline]
    pub fn section<'a>(&'a mut self, out: &'a mut Replies, key: &[u8]) -> &'a mut Replies {
        self.sections += 1;
        if self.aside.is_none() {
            Self::head(out, 1);
        }
        let out = self.aside.as_mut().unwrap_or(out);
        if out.protocol == Protocol::Resp2 {
            out.array(2);
        }
        out.bulk(key);
        out
    }

    /// Returns whether there was anything to reply with.
    #[inline]
    pub fn finish(&mut self, out: &mut Replies) -> bool {
        if let (Some(aside), 1..) = (&mut self.aside, self.sections) {
            Self::head(out, self.sections);
            out.append(aside);
        }
        self.sections > 0
    }

    #[inline]
    fn head(out: &mut Replies, sections: usize) {
        match out.protocol {
            Protocol::Resp2 => out.array(sections),
            Protocol::Resp3 => out.map(sections),
        }
    }
}

#[cold]
pub fn no_key_or_group(key: &[u8], group: &[u8], ending: &str) -> Error {
    let start = Error::quoting("NOGROUP No such key '", key, "' or consumer group '");
    Error::new(
        [start.message(), Error::quoting("", group, "'").message(), ending.as_bytes()].concat(),
    )
}

#[cold]
pub fn no_group(key: &[u8], group: &[u8]) -> Error {
    let start = Error::quoting("NOGROUP No such consumer group '", group, "' for key name '");
    Error::new([start.message(), Error::quoting("", key, "'").message()].concat())
}
