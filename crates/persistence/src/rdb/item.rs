//! The top-level items of a file.

use super::cursor::{Cursor, Fault, Packed, Parsed, quote};
use super::format::{
    FIRST_VERSION_WITH_CHECKSUM, OP_AUX, OP_END, OP_EXPIRY_MS, OP_EXPIRY_SECONDS, OP_FREQUENCY,
    OP_FUNCTION, OP_IDLE, OP_KEY_COUNTS, OP_MODULE_DATA, OP_PRERELEASE_FUNCTION, OP_SELECT,
    OP_SLOT_SIZES, OP_VENDOR, VALKEY_VERSION,
};
use super::value::{PackedValue, describe_type};
use super::writer::KeyCounts;

pub enum Item<'a> {
    Entry { key: Packed<'a>, value: PackedValue<'a>, expires_at_ms: Option<i64> },
    Aux { name: Packed<'a>, value: Packed<'a> },
    Select(u64),
    KeyCounts(KeyCounts),
    SlotSizes,
    End { checksum: Option<u64> },
}

/// Reads one item. A key and the attributes before it are one item.
#[inline(always)]
pub fn parse<'a>(cursor: &mut Cursor<'a>, version: u16, database: u64) -> Parsed<Item<'a>> {
    let mut expires_at_ms = None;
    let mut code = cursor.byte()?;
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
            _ => return parse_keyless(code, cursor, version),
        }
        code = cursor.byte()?;
    }
    let key = cursor.string()?;
    match PackedValue::parse(code, cursor)? {
        Some(value) if database == 0 => Ok(Item::Entry { key, value, expires_at_ms }),
        _ => refuse_key(key, code, version, database),
    }
}

#[cold]
fn refuse_key(key: Packed, code: u8, version: u16, database: u64) -> Parsed<Item<'static>> {
    let place = match database {
        0 => String::new(),
        _ => format!(" in database {database} (only database 0 exists)"),
    };
    let (key, kind) = (quote(&key.to_vec()?), describe_type(code, version));
    Err(Fault::Unsupported(format!("the key {key} of type {kind}{place}").into()))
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
        OP_FUNCTION | OP_PRERELEASE_FUNCTION => {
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
