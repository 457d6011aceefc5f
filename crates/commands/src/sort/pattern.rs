//! From an element to the value that `BY` or `GET` puts in its place.

use mortise_store::Db;
use mortise_store::values::dict::Text;

use crate::hash::live;

pub enum Pattern<'a> {
    Itself,
    /// It has no star, so it names nothing.
    Nothing,
    /// The string whose key has the element between these two, or a field of such a hash.
    Key {
        before: &'a [u8],
        after: &'a [u8],
        field: Option<&'a [u8]>,
    },
}

impl<'a> Pattern<'a> {
    /// Reads `before*after` or `before*after->field`.
    pub fn parse(word: &'a [u8]) -> Self {
        let Some(star) = memchr::memchr(b'*', word) else { return Self::Nothing };
        let (before, rest) = (&word[..star], &word[star + 1..]);
        match memchr::memmem::find(rest, b"->").filter(|arrow| arrow + 2 < rest.len()) {
            Some(arrow) => {
                Self::Key { before, after: &rest[..arrow], field: Some(&rest[arrow + 2..]) }
            }
            None => Self::Key { before, after: rest, field: None },
        }
    }

    /// A value of another type counts as none. `key` is room for the key, and then for a number's digits.
    #[inline]
    pub fn look_up<'v>(
        &self,
        db: &'v mut Db,
        element: &'v [u8],
        key: &'v mut Vec<u8>,
    ) -> Option<&'v [u8]> {
        let (before, after, field) = match *self {
            Self::Itself => return Some(element),
            Self::Nothing => return None,
            Self::Key { before, after, field } => (before, after, field),
        };
        key.clear();
        [before, element, after].iter().for_each(|part| key.extend_from_slice(part));
        match field {
            None => db.read(key)?.as_string(),
            Some(field) => match live::read(db, key, [field]).ok()?.get(field)?.value {
                Text::Bytes(bytes) => Some(bytes),
                number => {
                    number.with_bytes(|digits| digits.clone_into(key));
                    Some(key)
                }
            },
        }
    }
}
