//! Settings whose values are never shown, and the places that they come from.

use std::ffi::OsString;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::kinds::Kind;
use super::{ConfigError, Setting};

const MAX_BYTES: usize = 4096;
/// After a secret's name, it names the setting for a file that holds the secret.
const FILE_SUFFIX: &str = "-file";

/// Text that `Debug` does not show.
#[derive(Clone, PartialEq, Eq)]
pub struct Concealed(String);

impl Concealed {
    /// The one line of a file, without its byte order mark and line end.
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        let mut text = String::new();
        File::open(path)
            .and_then(|file| file.take(2 * MAX_BYTES as u64).read_to_string(&mut text))
            .map_err(|cause| ConfigError::Unreadable { path: path.into(), cause })?;
        let line = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        let is_one_line = !line.contains(['\r', '\n']);
        let secret = Secret.parse(line).ok().flatten().filter(|_| is_one_line);
        secret.ok_or_else(|| ConfigError::Malformed {
            path: path.into(),
            line: 1,
            problem: format!("a secret is one line of 1 to {MAX_BYTES} bytes"),
        })
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Concealed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(secret)")
    }
}

/// Given as `NAME`, as `NAME-file`, or in the environment. Empty text stands for none.
pub struct Secret;

impl Kind for Secret {
    type Value = Option<Concealed>;

    fn parse(&self, text: &str) -> Result<Self::Value, String> {
        if text.len() > MAX_BYTES {
            return Err("argument is too long".into());
        }
        // `CONFIG SET` puts this for bytes that are not UTF-8, and no client would send it.
        if text.contains(char::REPLACEMENT_CHARACTER) {
            return Err("argument must be UTF-8".into());
        }
        Ok((!text.is_empty()).then(|| Concealed(text.into())))
    }

    fn show(&self, value: &Self::Value) -> String {
        value.as_ref().map_or("", Concealed::expose).into()
    }

    fn allowed(&self) -> String {
        format!("a secret of up to {MAX_BYTES} bytes")
    }

    fn is_secret(&self) -> bool {
        true
    }
}

impl Setting {
    pub fn secrets() -> impl Iterator<Item = &'static Self> {
        Self::all().filter(|setting| (setting.is_secret)())
    }

    /// The secret whose file `name` stands for, as `requirepass-file` does.
    pub fn of_file(name: &str) -> Option<&'static Self> {
        let name = name.to_ascii_lowercase();
        Self::named(name.strip_suffix(FILE_SUFFIX)?).filter(|setting| (setting.is_secret)())
    }

    /// The names under which a secret may be given: itself, and its file.
    pub fn secret_names(&self) -> [String; 2] {
        ["", FILE_SUFFIX].map(|suffix| format!("{}{suffix}", self.name))
    }
}

/// The environment variable for a secret or its file.
pub fn variable_for(name: &str) -> String {
    format!("MORTISE_{}", name.to_ascii_uppercase().replace('-', "_"))
}

/// The secrets in an environment, as settings. An empty variable counts as unset, so that a
/// template with a missing value does not take away the password of a file.
pub(super) fn from_environment(
    lookup: impl Fn(&str) -> Option<OsString>,
) -> Result<Vec<(String, String)>, ConfigError> {
    let given = Setting::secrets().flat_map(Setting::secret_names).filter_map(|name| {
        let variable = variable_for(&name);
        let value = lookup(&variable).filter(|value| !value.is_empty())?.into_string();
        let problem = "is not UTF-8".into();
        Some(
            value
                .map(|value| (name, value))
                .or(Err(ConfigError::Secret { name: variable, problem })),
        )
    });
    given.collect()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::config::Config;

    fn from_files(toml: &str, secret: &str) -> Result<Config, String> {
        let dir = tempfile::tempdir().unwrap();
        let [node, file] = ["node.toml", "secret"].map(|name| dir.path().join(name));
        fs::write(&file, secret).unwrap();
        fs::write(&node, toml.replace("FILE", file.to_str().unwrap())).unwrap();
        let config = Config::load(Some(&node), &[]).map(|config| Config { file: None, ..config });
        config.map_err(|error| format!("{error} {error:?}"))
    }

    #[test]
    fn a_secret_is_the_same_however_its_file_was_saved() {
        let direct = from_files("requirepass = ' pä ss'", "").unwrap();
        assert_eq!(direct.requirepass.as_ref().unwrap().expose(), " pä ss");
        for text in [" pä ss", " pä ss\n", " pä ss\r\n", "\u{feff} pä ss\r\n\r\n"] {
            assert_eq!(from_files("Requirepass-File = 'FILE'", text).unwrap(), direct, "{text:?}");
        }
        for text in ["", "\n", "one\ntwo\n", &"x".repeat(MAX_BYTES + 1)] {
            let error = from_files("requirepass-file = 'FILE'", text).unwrap_err();
            assert!(error.contains("one line of 1 to 4096 bytes"), "{error}");
        }
        let both = from_files("requirepass = 'a'\nrequirepass-file = 'FILE'", "b").unwrap_err();
        assert!(both.contains("both as a value and as a file"), "{both}");
    }

    #[test]
    fn a_secret_is_never_shown() {
        let mut config = from_files("requirepass = 'hunter2'", "").unwrap();
        assert!(!format!("{config:?} {:?}", config.settings()).contains("hunter2"));
        let long = format!("requirepass = '{}'", "hunter2".repeat(1000));
        for toml in ["requirepass = hunter2", "requirepass = \"\"\"\nhunter2\\q\"\"\"", &long] {
            let error = from_files(toml, "").unwrap_err();
            assert!(!error.contains("hunter2"), "{error}");
        }
        let error = config.reconfigure(&[("requirepass-file".into(), "x".into())]).unwrap_err();
        assert!(error.starts_with("Unknown option"), "{error}");
    }

    #[test]
    fn the_environment_hands_secrets_on() {
        let config = from_files("requirepass = 'hunter2'", "").unwrap();
        let variables = config.secret_variables();
        assert!(variables.contains(&("MORTISE_REQUIREPASS".into(), Some("hunter2".into()))));
        let lookup =
            |name: &str| variables.iter().find(|it| it.0 == name)?.1.clone().map(Into::into);
        let mut child = Config::default();
        child.apply(None, &from_environment(lookup).unwrap()).unwrap();
        assert_eq!(child, config);
        assert_eq!(from_environment(|_| Some("".into())).unwrap(), []);
    }
}
