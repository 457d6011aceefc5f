//! A hash as a command sees it: with the expired fields that it could meet gone.
//!
//! A master removes them first, as a logged write of its own. Whoever may not write hides them.

use mortise_store::values::hash::{Field, Hash};
use mortise_store::{Db, Editor, Now, View};

use crate::Error;

#[derive(Clone, Copy)]
pub struct Live<'a> {
    pub stored: View<'a, Hash>,
    now: Now,
}

impl<'a> Live<'a> {
    /// A missing key is an empty hash.
    #[inline(always)]
    fn of(db: &'a mut Db, key: &[u8]) -> Result<Self, Error> {
        Ok(Self { now: db.now(), stored: db.view(key)?.unwrap_or_default() })
    }

    #[inline(always)]
    pub fn shows(self, item: &Field) -> bool {
        !self.now.is_past(item.expiry)
    }

    #[inline]
    pub fn may_hide(self) -> bool {
        self.now.is_past(self.stored.due())
    }

    #[inline(always)]
    pub fn get(self, field: &[u8]) -> Option<Field<'a>> {
        self.stored.get(field).filter(|item| self.shows(item))
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Field<'a>> {
        self.stored.iter().filter(move |item| self.shows(item))
    }

    #[inline]
    pub fn len(self) -> usize {
        if self.may_hide() { self.iter().count() } else { self.stored.len() }
    }
}

/// For a command that reads these fields.
#[inline(always)]
pub fn read<'a, 'w>(
    db: &'a mut Db,
    key: &[u8],
    fields: impl IntoIterator<Item = &'w [u8]>,
) -> Result<Live<'a>, Error> {
    db.expire_fields(key, fields);
    Live::of(db, key)
}

/// For a command that may read any field.
#[inline]
pub fn read_all<'a>(db: &'a mut Db, key: &[u8]) -> Result<Live<'a>, Error> {
    db.expire_all_fields(key);
    Live::of(db, key)
}

/// For a command that changes these fields, or adds them.
#[inline(always)]
pub fn edit<'w, R>(
    db: &mut Db,
    key: &[u8],
    fields: impl IntoIterator<Item = &'w [u8]>,
    edit: impl FnOnce(&mut Editor<Hash>) -> R,
) -> Result<R, Error> {
    db.expire_fields(key, fields);
    Ok(db.edit_or_create(key, edit)?)
}
