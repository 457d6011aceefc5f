//! The top-level items of a file.

use mortise_store::Entry;

use super::cursor::{Cursor, Fault, Packed, Parsed, quote};
use super::format::*;
use super::input::{Input, Scratch};
use super::notes::Notes;
use super::types;
use super::writer::KeyCounts;

pub enum Item<'a> {
    /// Its value follows.
    Key {
        name: Packed<'a>,
        head: Head,
    },
    Aux {
        name: Packed<'a>,
        value: Packed<'a>,
    },
    Library(Packed<'a>),
    Select(u64),
    KeyCounts(KeyCounts),
    SlotSizes,
    End {
        checksum: Option<u64>,
    },
}

/// What comes before a key's name.
#[derive(Clone, Copy)]
pub struct Head {
    code: u8,
    expiry: Option<u64>,
    notes: Notes,
}

impl Head {
    /// Reads the value. As in Redis, a key without elements is left out.
    #[inline]
    pub fn read(self, key: &[u8], input: &mut Input) -> Parsed<Option<Entry>> {
        match types::read(self.code, input, key, self.expiry) {
            Err(Fault::UnknownType) => Err(self.refusal(key, input.version, "")),
            entry => entry?.map(|entry| self.notes.apply(entry)).transpose(),
        }
    }

    #[inline(always)]
    pub fn skip(self, name: Packed, cursor: &mut Cursor, version: u16) -> Parsed<()> {
        if !types::skip(self.code, cursor, version)? {
            self.read(&name.to_vec()?, &mut Input::new(cursor, &mut Scratch::default(), version))?;
        }
        Ok(())
    }

    #[cold]
    fn refusal(self, key: &[u8], version: u16, place: &str) -> Fault {
        let (key, kind) = (quote(key), describe_type(self.code, version));
        Fault::Unsupported(format!("the key {key} of type {kind}{place}").into())
    }
}

/// Reads one item. A key's name and the attributes before it are one item.
#[inline(always)]
pub fn parse<'a>(cursor: &mut Cursor<'a>, version: u16, database: u64) -> Parsed<Item<'a>> {
    let notes = Notes::read(cursor)?;
    types::own::unwrap(cursor)?;
    let (mut expires_at_ms, mut code) = (None, cursor.byte()?);
    while code >= OP_VENDOR {
        match code {
            OP_EXPIRY_MS => expires_at_ms = Some(i64::from_le_bytes(cursor.array()?)),
            OP_EXPIRY_SECONDS => {
                expires_at_ms = Some(i64::from(i32::from_le_bytes(cursor.array()?)) * 1000);
            }
            // Hints for eviction, not data.
            OP_IDLE => _ = cursor.length()?,
            OP_FREQUENCY => _ = cursor.byte()?,
            _ if expires_at_ms.is_some() && code != OP_VENDOR => {
                return Err(Fault::Malformed("an expiry time has no key"));
            }
            _ => {
                // This comes first, since it may find only part of another note.
                let item = parse_keyless(code, cursor, version)?;
                let has_notes = notes != Notes::default();
                return if has_notes {
                    Err(Fault::Malformed("a note has no key"))
                } else {
                    Ok(item)
                };
            }
        }
        code = cursor.byte()?;
    }
    let head = Head { code, expiry: expires_at_ms.map(|at| at.max(0) as u64), notes };
    let name = cursor.string()?;
    if database != 0 {
        let place = format!(" in database {database} (only database 0 exists)");
        return Err(head.refusal(&name.to_vec()?, version, &place));
    }
    Ok(Item::Key { name, head })
}

#[cold]
fn parse_keyless<'a>(code: u8, cursor: &mut Cursor<'a>, version: u16) -> Parsed<Item<'a>> {
    let unsupported = match code {
        OP_AUX => return Ok(Item::Aux { name: cursor.string()?, value: cursor.string()? }),
        OP_SELECT => return Ok(Item::Select(cursor.length()?)),
        OP_KEY_COUNTS => {
            let (total, expiring) = (cursor.length()?, cursor.length()?);
            return Ok(Item::KeyCounts(KeyCounts { total, expiring }));
        }
        OP_SLOT_SIZES => {
            let _slot_and_counts = (cursor.length()?, cursor.length()?, cursor.length()?);
            return Ok(Item::SlotSizes);
        }
        OP_END if version < FIRST_VERSION_WITH_CHECKSUM => return Ok(Item::End { checksum: None }),
        OP_END => {
            // Under `rdbchecksum no`, Redis writes zero.
            let stored = u64::from_le_bytes(cursor.array()?);
            return Ok(Item::End { checksum: (stored != 0).then_some(stored) });
        }
        OP_FUNCTION => return Ok(Item::Library(cursor.string()?)),
        OP_PRERELEASE_FUNCTION => {
            let source = cursor.string()?.to_vec()?;
            let first_line = source.split(|&byte| byte == b'\n').next().unwrap_or_default();
            format!("the function library {}", quote(first_line))
        }
        OP_MODULE_DATA => format!("data of the module type {}", module_name(cursor.length()?)),
        _ if version >= VALKEY_VERSION => "an unfinished slot import".to_owned(),
        _ => "a module's metadata for a key".to_owned(),
    };
    Err(Fault::Unsupported(unsupported.into()))
}

/// A module type's id is nine six-bit characters, then a ten-bit version.
fn module_name(id: u64) -> String {
    const ALPHABET: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    let name: [u8; 9] = std::array::from_fn(|i| ALPHABET[(id >> (58 - 6 * i)) as usize & 0x3f]);
    quote(&name)
}
