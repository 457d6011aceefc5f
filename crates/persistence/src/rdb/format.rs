//! The numbers that Redis and Valkey have assigned.

use crc_fast::{CrcAlgorithm, Digest};

/// What Redis 7.2 writes: the last version that Redis and Valkey both read.
pub const WRITTEN_VERSION: u16 = 11;
/// Redis 7.4's, which is written only if a hash's field has an expiry.
pub const FIELD_EXPIRY_VERSION: u16 = 12;
pub const NEWEST_REDIS_VERSION: u16 = 14;
/// Valkey 9 jumped to this version, to stay clear of Redis's.
pub const VALKEY_VERSION: u16 = 80;
pub const FIRST_VERSION_WITH_CHECKSUM: u16 = 5;
pub const MAGIC_BYTES: usize = 9;

pub const TYPE_STRING: u8 = 0;
pub const TYPE_LIST: u8 = 1;
pub const TYPE_LIST_ZIPLIST: u8 = 10;
pub const TYPE_LIST_QUICKLIST: u8 = 14;
pub const TYPE_LIST_QUICKLIST_2: u8 = 18;
pub const TYPE_SET: u8 = 2;
pub const TYPE_SET_INTSET: u8 = 11;
pub const TYPE_SET_LISTPACK: u8 = 20;
pub const TYPE_HASH: u8 = 4;
pub const TYPE_HASH_ZIPMAP: u8 = 9;
pub const TYPE_HASH_ZIPLIST: u8 = 13;
pub const TYPE_HASH_LISTPACK: u8 = 16;
pub const TYPE_VALKEY_HASH_EXPIRIES: u8 = 22;
pub const TYPE_HASH_EXPIRIES: u8 = 24;
pub const TYPE_HASH_EXPIRIES_LISTPACK: u8 = 25;
pub const TYPE_SORTED_SET_TEXT: u8 = 3;
pub const TYPE_SORTED_SET: u8 = 5;
pub const TYPE_SORTED_SET_ZIPLIST: u8 = 12;
pub const TYPE_SORTED_SET_LISTPACK: u8 = 17;

/// Key metadata in Redis; a slot import in Valkey.
pub const OP_VENDOR: u8 = 243;
pub const OP_SLOT_SIZES: u8 = 244;
pub const OP_FUNCTION: u8 = 245;
pub const OP_PRERELEASE_FUNCTION: u8 = 246;
pub const OP_MODULE_DATA: u8 = 247;
pub const OP_IDLE: u8 = 248;
pub const OP_FREQUENCY: u8 = 249;
pub const OP_AUX: u8 = 250;
pub const OP_KEY_COUNTS: u8 = 251;
pub const OP_EXPIRY_MS: u8 = 252;
pub const OP_EXPIRY_SECONDS: u8 = 253;
pub const OP_SELECT: u8 = 254;
pub const OP_END: u8 = 255;

pub const LENGTH_14_BITS: u8 = 0x40;
pub const LENGTH_32_BITS: u8 = 0x80;
pub const LENGTH_64_BITS: u8 = 0x81;
pub const STRING_INT8: u8 = 0xc0;
pub const STRING_INT16: u8 = 0xc1;
pub const STRING_INT32: u8 = 0xc2;
pub const STRING_LZF: u8 = 0xc3;

pub fn written_version(has_field_expiries: bool) -> u16 {
    if has_field_expiries { FIELD_EXPIRY_VERSION } else { WRITTEN_VERSION }
}

pub fn new_checksum() -> Digest {
    Digest::new(CrcAlgorithm::Crc64Redis)
}

pub fn describe_type(code: u8, version: u16) -> String {
    format!("{} (RDB type {code})", type_name(code, version).unwrap_or("unknown"))
}

/// Redis and Valkey disagree from type 22 up.
pub fn type_name(code: u8, version: u16) -> Option<&'static str> {
    let valkey = version >= VALKEY_VERSION;
    Some(match code {
        TYPE_STRING => "string",
        1 | 10 | 14 | 18 => "list",
        2 | 11 | 20 => "set",
        3 | 5 | 12 | 17 => "sorted set",
        4 | 9 | 13 | 16 => "hash",
        6 | 7 => "module value",
        15 | 19 | 21 => "stream",
        22 => "hash with field expiry",
        23..=25 if !valkey => "hash with field expiry",
        26 | 27 if !valkey => "stream",
        28 if !valkey => "array",
        _ => return None,
    })
}
