//! The `#!` line of a script or a library, and the flags that it and functions declare.

use crate::Failure;
use crate::host::excerpt;

const MAX_LINE_BYTES: usize = 64 * 1024;

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct ScriptFlags: u8 {
        const NO_WRITES = 1;
        const ALLOW_OOM = 1 << 1;
        const ALLOW_STALE = 1 << 2;
        const NO_CLUSTER = 1 << 3;
        const ALLOW_CROSS_SLOT_KEYS = 1 << 4;
    }
}

impl ScriptFlags {
    const NAMES: [(&str, Self); 5] = [
        ("no-writes", Self::NO_WRITES),
        ("allow-oom", Self::ALLOW_OOM),
        ("allow-stale", Self::ALLOW_STALE),
        ("no-cluster", Self::NO_CLUSTER),
        ("allow-cross-slot-keys", Self::ALLOW_CROSS_SLOT_KEYS),
    ];

    pub(crate) fn named(name: &[u8]) -> Option<Self> {
        Self::NAMES.iter().find(|(known, _)| known.as_bytes() == name).map(|&(_, flag)| flag)
    }

    pub fn names(self) -> impl Iterator<Item = &'static str> {
        Self::NAMES.into_iter().filter(move |&(_, flag)| self.contains(flag)).map(|(name, _)| name)
    }
}

/// The text after any `#!` line. It keeps that line's end, so that errors count lines rightly.
pub fn code_of(text: &[u8]) -> &[u8] {
    let start = text.starts_with(b"#!").then(|| memchr::memchr(b'\n', text)).flatten();
    &text[start.unwrap_or(0)..]
}

/// The engine and the options on the first line of `text`, which starts with `#!`.
fn split_line(text: &[u8]) -> Option<(Vec<u8>, Vec<Vec<u8>>)> {
    let end = memchr::memchr(b'\n', text).filter(|&end| end <= MAX_LINE_BYTES)?;
    let mut words = mortise_resp::split_words(&text[..end]).ok()?;
    Some((words.remove(0).split_off(2), words))
}

/// `None` for a script without a `#!` line.
pub fn script_flags(body: &[u8]) -> Result<Option<ScriptFlags>, Failure> {
    if !body.starts_with(b"#!") {
        return Ok(None);
    }
    let complain = |what: &str, word: &[u8]| Failure::new(format!("{what}{}", excerpt(word)));
    let (engine, options) =
        split_line(body).ok_or_else(|| Failure::new("Invalid script shebang"))?;
    if engine != b"lua" {
        return Err(complain("Unexpected engine in script shebang: #!", &engine));
    }
    let mut flags = ScriptFlags::empty();
    for option in options {
        let names = option.strip_prefix(b"flags=");
        let names = names.ok_or_else(|| complain("Unknown lua shebang option: ", &option))?;
        for name in names.split(|&byte| byte == b',').filter(|_| !names.is_empty()) {
            let unknown = || complain("Unexpected flag in script shebang: ", name);
            flags |= ScriptFlags::named(name).ok_or_else(unknown)?;
        }
    }
    Ok(Some(flags))
}

pub fn library_name(code: &[u8]) -> Result<String, Failure> {
    if !code.starts_with(b"#!") {
        return Err(Failure::new("Missing library metadata"));
    }
    let (engine, options) =
        split_line(code).ok_or_else(|| Failure::new("Invalid library metadata"))?;
    let mut name = None;
    for option in &options {
        let value =
            option.split_at_checked(5).filter(|(key, _)| key.eq_ignore_ascii_case(b"name="));
        let unknown = || Failure::new(format!("Invalid metadata value given: {}", excerpt(option)));
        if name.replace(value.ok_or_else(unknown)?.1).is_some() {
            return Err(Failure::new(
                "Invalid metadata value, name argument was given multiple times",
            ));
        }
    }
    let name = name.ok_or_else(|| Failure::new("Library name was not given"))?;
    let name = check_name(name).map_err(Failure::new)?;
    if !engine.eq_ignore_ascii_case(b"lua") {
        return Err(Failure::new(format!("Engine '{}' not found", excerpt(&engine))));
    }
    Ok(name)
}

/// The name of a library or of a function.
pub fn check_name(name: &[u8]) -> Result<String, &'static str> {
    if name.is_empty() || !name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return Err(
            "Library names can only contain letters, numbers, or underscores(_) and must be \
                    at least one character long",
        );
    }
    Ok(String::from_utf8_lossy(name).into_owned())
}
