//! A node's settings, from flags, a TOML file and `CONFIG`.

mod durability;
mod eviction;
mod file;
mod inert;
mod kinds;
mod settings;
#[cfg(test)]
mod tests;

use std::io;
use std::path::{Path, PathBuf};

pub use durability::{AppendFsync, ReplicationAck};
pub use file::{SettingsTable, read_toml};
pub use inert::INERT_SETTINGS;
use mortise_slot_map::BUS_PORT_OFFSET;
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
}

impl Config {
    /// The defaults, overridden by `file`, overridden by `flags` (names without their dashes).
    pub fn load(file: Option<&Path>, flags: &[(String, String)]) -> Result<Self, ConfigError> {
        let mut config = Self::default();
        if let Some(path) = file {
            config.apply(file, &read_toml::<SettingsTable>(path)?.into_pairs())?;
        }
        config.apply(None, flags)?;
        Ok(config)
    }

    /// Takes start-up settings that came from `file`, or from the command line.
    pub fn apply(
        &mut self,
        file: Option<&Path>,
        settings: &[(String, String)],
    ) -> Result<(), ConfigError> {
        let file = || file.map(Path::to_owned);
        for (name, value) in settings {
            let setting = Setting::named(name)
                .ok_or_else(|| ConfigError::Unknown { file: file(), name: name.clone() })?;
            (setting.set)(self, value).map_err(|reason| ConfigError::Invalid {
                file: file(),
                name: setting.name,
                value: value.clone(),
                reason,
                allowed: (setting.allowed)(),
            })?;
        }
        Ok(())
    }

    /// Every setting as `CONFIG GET` shows it.
    pub fn settings(&self) -> Vec<(&'static str, String)> {
        Setting::all().map(|setting| (setting.name, (setting.get)(self))).collect()
    }

    /// `CONFIG SET`: makes all of the changes or none. The error is Redis's, without `ERR `.
    pub fn reconfigure(&mut self, changes: &[(String, String)]) -> Result<(), String> {
        let failed = |name: &str, reason: &str| {
            format!("CONFIG SET failed (possibly related to argument '{name}') - {reason}")
        };
        // Redis judges every name before it reads any value.
        let mut settings: Vec<&Setting> = Vec::new();
        for (name, _) in changes {
            let setting = Setting::named(name).ok_or_else(|| {
                let name = printable(name);
                format!("Unknown option or number of arguments for CONFIG SET - '{name}'")
            })?;
            if setting.change == Change::AtStart {
                return Err(failed(name, "can't set immutable config"));
            }
            if settings.iter().any(|earlier| earlier.name == setting.name) {
                return Err(failed(name, "duplicate parameter"));
            }
            settings.push(setting);
        }
        let mut changed = self.clone();
        for (setting, (_, value)) in settings.iter().zip(changes) {
            (setting.set)(&mut changed, value).map_err(|reason| failed(setting.name, &reason))?;
        }
        *self = changed;
        Ok(())
    }

    pub fn bus_port(&self) -> u16 {
        self.port + BUS_PORT_OFFSET
    }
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
