//! Settings as TOML.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fmt, fs};

use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer};

use super::{ConfigError, Setting, printable};

/// Reads a TOML file, naming the line of any fault in its syntax or shape.
pub fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<T, ConfigError> {
    let text = fs::read_to_string(path)
        .map_err(|cause| ConfigError::Unreadable { path: path.into(), cause })?;
    toml::from_str(&text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        let index = text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        let source = text.lines().nth(index).unwrap_or("");
        let names_secret = |text: &str| {
            let text = text.to_ascii_lowercase();
            Setting::secrets().any(|secret| text.contains(secret.name))
        };
        // The parser's message may repeat a value, and a value may take several lines.
        let problem = if names_secret(source) {
            "a secret is given once, as a quoted string".into()
        } else if names_secret(&text) {
            printable(error.message())
        } else {
            let source: String = source.chars().take(100).collect();
            format!("{source:?}: {}", printable(error.message()))
        };
        ConfigError::Malformed { path: path.into(), line: index + 1, problem }
    })
}

/// A TOML table of settings, not yet checked.
#[derive(Default, Deserialize)]
pub struct SettingsTable(BTreeMap<String, Text>);

impl SettingsTable {
    /// Names and values as they would be written in flags.
    pub fn into_pairs(self) -> Vec<(String, String)> {
        self.0.into_iter().map(|(name, Text(value))| (name, value)).collect()
    }
}

struct Text(String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextVisitor).map(Self)
    }
}

struct TextVisitor;

impl de::Visitor<'_> for TextVisitor {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a quoted string, a whole number, true or false")
    }

    fn visit_str<E>(self, text: &str) -> Result<String, E> {
        Ok(text.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<String, E> {
        Ok(number.to_string())
    }

    fn visit_bool<E>(self, yes: bool) -> Result<String, E> {
        Ok(if yes { "yes" } else { "no" }.into())
    }
}
