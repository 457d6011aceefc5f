//! One version of a library, or its deletion, and the forms in which that is stored and sent.

use std::fmt;
use std::sync::{Arc, OnceLock};

use mortise_resp::{Args, encode_command};

use crate::library::RELOAD_TIME;
use crate::{DEFAULT_MEMORY_LIMIT, Failure, Library, shebang};

/// The effect `MORTISE.LIBRARY name stamp code`. A deletion has no code.
pub const REVISION_EFFECT: &[u8] = b"MORTISE.LIBRARY";

/// When and where a revision was made. A library from a file of Redis has the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp {
    /// The wall clock, or later if that is needed to follow every stamp that the author had seen.
    pub unix_ms: u64,
    pub author: [u8; 20],
    pub cluster: [u8; 16],
}

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.unix_ms, hex::encode(self.author), hex::encode(self.cluster))
    }
}

impl Stamp {
    fn parse(text: &[u8]) -> Option<Self> {
        let (unix_ms, ids) = str::from_utf8(text).ok()?.split_once(':')?;
        let (author, cluster) = ids.split_once(':')?;
        Some(Self {
            unix_ms: unix_ms.parse().ok()?,
            author: hex::FromHex::from_hex(author).ok()?,
            cluster: hex::FromHex::from_hex(cluster).ok()?,
        })
    }
}

/// Storing and copying it runs no Lua, and so cannot fail or stall.
pub struct Revision {
    pub name: String,
    pub stamp: Stamp,
    /// `None` is a deletion.
    pub code: Option<Arc<[u8]>>,
    library: OnceLock<Option<Arc<Library>>>,
}

impl Revision {
    pub(crate) fn new(name: String, stamp: Stamp, code: Option<Arc<[u8]>>) -> Self {
        Self { name, stamp, code, library: OnceLock::new() }
    }

    pub(crate) fn of(library: Arc<Library>, stamp: Stamp) -> Self {
        let (name, code) = (library.name.clone(), Some(library.code.clone()));
        Self { name, stamp, code, library: Some(library).into() }
    }

    pub fn from_effect(effect: Args<'_>) -> Option<Self> {
        let (name, stamp) =
            (shebang::check_name(effect.get(1)?).ok()?, Stamp::parse(effect.get(2)?)?);
        let code = effect.get(3).map(Arc::from);
        let is_named_so = |code: &[u8]| shebang::library_name(code).is_ok_and(|own| own == name);
        let is_valid = &effect[0] == REVISION_EFFECT && code.as_deref().is_none_or(is_named_so);
        is_valid.then(|| Self::new(name, stamp, code))
    }

    pub fn write_effect(&self, out: &mut Vec<u8>) {
        let stamp = self.stamp.to_string();
        let words = [REVISION_EFFECT, self.name.as_bytes(), stamp.as_bytes()];
        encode_command(out, &words.into_iter().chain(self.code.as_deref()).collect::<Vec<_>>());
    }

    /// What a snapshot holds beside the code.
    pub fn note(&self) -> Vec<u8> {
        format!("{} {}", self.name, self.stamp).into_bytes()
    }

    /// A deletion, until the code of that name is found.
    pub(crate) fn from_note(note: &[u8]) -> Result<Self, Failure> {
        let (name, stamp) = note.split_at(memchr::memchr(b' ', note).unwrap_or(0));
        let parts = shebang::check_name(name).ok().zip(Stamp::parse(stamp.trim_ascii_start()));
        let (name, stamp) = parts.ok_or_else(|| Failure::new("Invalid library stamp"))?;
        Ok(Self::new(name, stamp, None))
    }

    /// Loads the code on first use. Code that does not load is kept, but has no functions.
    pub fn library(&self) -> Option<&Arc<Library>> {
        let load = || {
            let library = Library::new(self.code.clone()?, RELOAD_TIME, DEFAULT_MEMORY_LIMIT);
            let warn = |Failure(why): &Failure| {
                let why = String::from_utf8_lossy(why);
                tracing::warn!(library = self.name, ?why, "a stored library does not load");
            };
            library.inspect_err(warn).ok().map(Arc::new)
        };
        self.library.get_or_init(load).as_ref()
    }
}
