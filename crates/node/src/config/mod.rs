//! A node's settings, from flags, a TOML file and `CONFIG`.

mod access;
mod client_memory;
mod durability;
mod eviction;
mod file;
mod inert;
mod kinds;
mod monitoring;
mod network;
mod rewrite;
mod secret;
mod settings;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::{env, io};

pub use access::Unguarded;
pub use durability::{AppendFsync, ReplicationAck};
pub use file::{SettingsTable, read_toml};
pub use inert::INERT_SETTINGS;
pub use monitoring::LogFormat;
pub use network::{AuthClients, Bind, Seed};
pub use secret::Concealed;
use secret::variable_for;
pub use settings::{Change, Config, SETTINGS, Setting};

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot read {path:?}: {cause}")]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{path:?}, line {line}: {problem}")]
    Malformed { path: PathBuf, line: usize, problem: String },
    #[error("{}: unknown setting {name:?}; the settings are {}", origin(.file), setting_names())]
    Unknown { file: Option<PathBuf>, name: String },
    #[error("{}: {name} cannot be {value:?}: {reason} (allowed: {allowed})", origin(.file))]
    Invalid {
        file: Option<PathBuf>,
        name: &'static str,
        value: String,
        reason: String,
        allowed: String,
    },
    #[error("{name} {problem}")]
    Secret { name: String, problem: String },
}

impl Config {
    /// The defaults, overridden by `file`, the environment, and `flags` (names without their dashes).
    pub fn load(file: Option<&Path>, flags: &[(String, String)]) -> Result<Self, ConfigError> {
        let mut config = Self::default();
        if let Some(path) = file {
            config.apply(file, &read_toml::<SettingsTable>(path)?.into_pairs())?;
            config.file = Some(std::path::absolute(path).unwrap_or_else(|_| path.into()));
        }
        config.apply_environment()?;
        config.apply(None, flags)?;
        Ok(config)
    }

    /// Takes the secrets that the process's environment has.
    pub fn apply_environment(&mut self) -> Result<(), ConfigError> {
        self.apply(None, &secret::from_environment(|name| env::var_os(name))?)
    }

    /// Takes start-up settings that came from `file`, or from the command line.
    pub fn apply(
        &mut self,
        file: Option<&Path>,
        settings: &[(String, String)],
    ) -> Result<(), ConfigError> {
        let file = || file.map(Path::to_owned);
        for (name, value) in settings {
            let in_file;
            let (setting, value) = if let Some(secret) = Setting::of_file(name) {
                if settings.iter().any(|(other, _)| other.eq_ignore_ascii_case(secret.name)) {
                    let problem = "is given both as a value and as a file".into();
                    return Err(ConfigError::Secret { name: secret.name.into(), problem });
                }
                in_file = Concealed::read(value.as_ref())?;
                (secret, in_file.expose())
            } else {
                let unknown = || ConfigError::Unknown { file: file(), name: name.clone() };
                (Setting::named(name).ok_or_else(unknown)?, &**value)
            };
            (setting.set)(self, value).map_err(|reason| ConfigError::Invalid {
                file: file(),
                name: setting.name,
                value: if (setting.is_secret)() { "(secret)" } else { value }.into(),
                reason,
                allowed: (setting.allowed)(),
            })?;
        }
        Ok(())
    }

    /// Every setting but the secrets, as `CONFIG GET` shows it.
    pub fn settings(&self) -> Vec<(&'static str, String)> {
        let shown = Setting::all().filter(|setting| !(setting.is_secret)());
        shown.map(|setting| (setting.name, (setting.get)(self))).collect()
    }

    /// The environment that gives another process the same secrets. `None` unsets a variable.
    pub fn secret_variables(&self) -> Vec<(String, Option<String>)> {
        let variables = Setting::secrets().flat_map(|setting| {
            let [value, file] = setting.secret_names().map(|name| variable_for(&name));
            [(value, Some((setting.get)(self)).filter(|text| !text.is_empty())), (file, None)]
        });
        variables.collect()
    }

    /// `CONFIG SET`: makes all of the changes or none. The error is Redis's, without `ERR `.
    pub fn reconfigure(&mut self, changes: &[(String, String)]) -> Result<(), String> {
        // Redis judges every name before it reads any value.
        let mut settings: Vec<&Setting> = Vec::new();
        for (name, _) in changes {
            let setting = Setting::named(name).ok_or_else(|| {
                let name = printable(name);
                format!("Unknown option or number of arguments for CONFIG SET - '{name}'")
            })?;
            if setting.change == Change::AtStart {
                return Err(set_failed(name, "can't set immutable config"));
            }
            if settings.iter().any(|earlier| earlier.name == setting.name) {
                return Err(set_failed(name, "duplicate parameter"));
            }
            settings.push(setting);
        }
        let mut changed = self.clone();
        for (setting, (_, value)) in settings.iter().zip(changes) {
            (setting.set)(&mut changed, value)
                .map_err(|reason| set_failed(setting.name, reason))?;
        }
        *self = changed;
        Ok(())
    }
}

/// Redis's words for a refused `CONFIG SET`.
pub(crate) fn set_failed(name: &str, reason: impl std::fmt::Display) -> String {
    format!("CONFIG SET failed (possibly related to argument '{name}') - {reason}")
}

fn origin(file: &Option<PathBuf>) -> String {
    file.as_ref().map_or("command line".into(), |path| format!("{path:?}"))
}

fn setting_names() -> String {
    SETTINGS.iter().map(|setting| setting.name).collect::<Vec<_>>().join(", ")
}

/// Text from outside, made safe for one line of a reply or a terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
