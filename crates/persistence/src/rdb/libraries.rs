//! The payloads of `FUNCTION DUMP` and `FUNCTION RESTORE`: each library's code, as a file holds it.

use super::cursor::{Cursor, Fault};
use super::dump::{RestoreError, seal, unwrap};
use super::encode::put_string;
use super::format::{OP_FUNCTION, written_version};

/// Each aux field of this name holds what only Mortise knows about one library.
pub(super) const LIBRARY_NOTE: &[u8] = b"mortise-library";

pub(super) fn put_library(out: &mut Vec<u8>, code: &[u8]) {
    out.push(OP_FUNCTION);
    put_string(out, code);
}

pub fn dump_libraries<'a>(codes: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut out = Vec::new();
    codes.for_each(|code| put_library(&mut out, code));
    seal(out, written_version(false))
}

/// Expands one library at a time, so that the caller can refuse one that is too large.
pub fn restore_libraries(
    payload: &[u8],
) -> Result<impl Iterator<Item = Result<Vec<u8>, RestoreError>>, RestoreError> {
    let mut cursor = Cursor(unwrap(payload).ok_or(RestoreError::VersionOrChecksum)?.0);
    Ok(std::iter::from_fn(move || {
        let code = match cursor.byte().ok()? {
            OP_FUNCTION => cursor.string().and_then(|code| code.to_vec()),
            _ => Err(Fault::UnknownType),
        };
        Some(code.map_err(|_| RestoreError::BadFormat))
    }))
}

#[cfg(test)]
mod tests {
    use crate::rdb::{Header, Reader, Writer};

    #[test]
    fn a_files_libraries_keep_their_bytes() {
        let (libraries, library_notes) = (vec![b"code".into()], vec![b"note".into()]);
        let header = Header { libraries, library_notes, ..Header::default() };
        let file = Writer::new(Vec::new(), &header).unwrap().finish().unwrap();
        assert!(file.starts_with(b"REDIS0011\xfa\x0fmortise-library\x04note\xf5\x04code\xfe\0"));
        assert_eq!(Reader::new(&file[..], "file").unwrap().header(), &header);
    }
}
