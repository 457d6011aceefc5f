//! Hashes, with or without expiries on their fields.

use mortise_resp::parse_integer;
use mortise_store::values::hash::{Hash, LATEST_EXPIRY};
use mortise_store::{Editor, View};

use crate::rdb::container::Container;
use crate::rdb::cursor::{Cursor, Fault, Parsed};
use crate::rdb::format::*;
use crate::rdb::input::Input;
use crate::rdb::output::Output;

const BAD_EXPIRY: Fault = Fault::Malformed("a hash's field has an impossible expiry");

/// With expiries, each field has its own first, as one more than its distance from a base, or zero.
pub async fn write(hash: View<'_, Hash>, out: &mut Output<'_>) {
    let base = hash.due();
    if let Some(base) = base {
        out.raw(&base.to_le_bytes()).await;
    }
    out.length(hash.len() as u64);
    for field in hash.iter() {
        if let Some(base) = base {
            out.length(field.expiry.map_or(0, |expiry| expiry - base + 1));
        }
        super::write_text(field.name, out).await;
        super::write_text(field.value, out).await;
    }
}

/// Each field has its expiry last, or -1.
pub async fn write_for_valkey(hash: View<'_, Hash>, out: &mut Output<'_>) {
    out.length(hash.len() as u64);
    for field in hash.iter() {
        super::write_text(field.name, out).await;
        super::write_text(field.value, out).await;
        out.raw(&field.expiry.unwrap_or(u64::MAX).to_le_bytes()).await;
    }
}

/// Whether [`read`] knows it. Redis and Valkey disagree on the forms with expiries.
pub fn is_form(code: u8, version: u16) -> bool {
    match code {
        TYPE_HASH | TYPE_HASH_ZIPMAP | TYPE_HASH_ZIPLIST | TYPE_HASH_LISTPACK => true,
        TYPE_HASH_EXPIRIES | TYPE_HASH_EXPIRIES_LISTPACK => version < VALKEY_VERSION,
        _ => code == TYPE_VALKEY_HASH_EXPIRIES && version >= VALKEY_VERSION,
    }
}

pub fn read(code: u8, input: &mut Input, hash: &mut Editor<Hash>) -> Parsed<()> {
    let mut put = |[field, value]: [&[u8]; 2], expiry: Option<u64>| {
        // Valkey allows later times, but Redis would refuse our file if it had one.
        super::unique(hash.put(field, value.into(), expiry.map(|at| at.min(LATEST_EXPIRY))))
    };
    match code {
        TYPE_HASH_ZIPMAP => Container::Zipmap.read(input, |pair| put(pair, None)),
        TYPE_HASH_ZIPLIST => Container::Ziplist.read(input, |pair| put(pair, None)),
        TYPE_HASH_LISTPACK => Container::Listpack.read(input, |pair| put(pair, None)),
        TYPE_HASH_EXPIRIES => {
            let base = input.read(time)?;
            (0..input.length()?).try_for_each(|_| {
                let distance = input.length()?.checked_sub(1);
                let expiry = distance.map(|distance| base.checked_add(distance).ok_or(BAD_EXPIRY));
                put(input.strings()?, expiry.transpose()?)
            })
        }
        TYPE_HASH_EXPIRIES_LISTPACK => {
            input.read(time)?;
            Container::Listpack.read(input, |[field, value, expiry]| {
                let expiry = parse_integer(expiry).and_then(|at| u64::try_from(at).ok());
                put([field, value], Some(expiry.ok_or(BAD_EXPIRY)?).filter(|&at| at != 0))
            })
        }
        TYPE_VALKEY_HASH_EXPIRIES => (0..input.length()?).try_for_each(|_| {
            let (pair, expiry) = input.strings_then(time)?;
            match expiry.cast_signed() {
                ..-1 => Err(BAD_EXPIRY),
                -1 => put(pair, None),
                _ => put(pair, Some(expiry)),
            }
        }),
        _ => (0..input.length()?).try_for_each(|_| put(input.strings()?, None)),
    }
}

/// Skips the form that [`write`] gives a hash with expiries.
pub fn skip_with_expiries(cursor: &mut Cursor) -> Parsed<()> {
    time(cursor)?;
    super::repeat(cursor, |cursor| {
        cursor.length()?;
        cursor.skip_strings(2)
    })
}

fn time(cursor: &mut Cursor) -> Parsed<u64> {
    cursor.array().map(u64::from_le_bytes)
}

#[cfg(test)]
mod tests {
    use mortise_store::Entry;

    use super::*;
    use crate::rdb::{RestoreError, dump, restore};

    /// 4,000,000,000,001 ms.
    const TIME: &[u8] = b"\x01\x40\x94\x52\xa3\x03\x00\x00";

    fn payload(parts: &[&[u8]], version: u16) -> Vec<u8> {
        let (bytes, mut digest) =
            ([&parts.concat()[..], &version.to_le_bytes()].concat(), new_checksum());
        digest.update(&bytes);
        [&bytes[..], &digest.finalize().to_le_bytes()].concat()
    }

    fn rewritten(parts: &[&[u8]], version: u16) -> Result<Vec<u8>, RestoreError> {
        restore(b"k", None, &payload(parts, version), usize::MAX).map(|entry| dump(&entry))
    }

    #[test]
    fn every_form_with_expiries_is_rewritten_as_type_24() {
        let ours: &[&[u8]] = &[b"\x18", TIME, b"\x02\x01\x01b\xc0\x02\x00\x01c\xc0\x03"];
        let listpack: &[&[u8]] = &[
            b"\x19",
            TIME,
            b"\x1d\x1d\x00\x00\x00\x06\x00\x81b\x02\x02\x01\xf4",
            TIME,
            b"\x09\x81c\x02\x03\x01\x00\x01\xff",
        ];
        let valkey: &[&[u8]] = &[b"\x16\x02\x01b\xc0\x02", TIME, b"\x01c\xc0\x03", &[0xff; 8]];
        for (parts, version) in [(ours, 12), (listpack, 14), (valkey, 80)] {
            assert_eq!(rewritten(parts, version), Ok(payload(ours, 12)));
        }
    }

    #[test]
    fn a_hash_that_has_lost_its_expiries_is_written_in_the_old_version() {
        let entry = Entry::build::<Hash>(b"k", None, |hash| {
            hash.put(b"f", b"v"[..].into(), Some(9));
            hash.set_expiry(b"f", None);
        });
        assert_eq!(dump(&entry), payload(&[b"\x04\x01\x01f\x01v"], 11));
    }

    #[test]
    fn times_are_kept_within_what_redis_reads() {
        let valkey = |time: i64| rewritten(&[b"\x16\x01\x01f\x01v", &time.to_le_bytes()], 80);
        let latest = payload(&[b"\x18", &LATEST_EXPIRY.to_le_bytes(), b"\x01\x01\x01f\x01v"], 12);
        assert_eq!(valkey(i64::MAX), Ok(latest));
        assert_eq!(valkey(-2), Err(RestoreError::BadFormat));
        let overflowing = rewritten(&[b"\x18", &[0xff; 8], b"\x01\x02\x01f\x01v"], 12);
        assert_eq!(overflowing, Err(RestoreError::BadFormat));
    }
}
