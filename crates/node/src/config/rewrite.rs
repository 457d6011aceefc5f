//! `CONFIG REWRITE`: changing the values in a file of settings, and nothing else in it.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use tempfile::NamedTempFile;
use toml_edit::{DocumentMut, Item, Value};

use super::{Config, Setting, SettingsTable};

impl Config {
    /// Makes the file at `path` give the present values of the settings in `names`, other than secrets.
    pub fn rewrite(&self, path: &Path, names: &BTreeSet<&str>) -> io::Result<()> {
        // Replacing a link would leave the file behind it as it was.
        let path = fs::canonicalize(path)?;
        let text = self.edited(&fs::read_to_string(&path)?, names)?;
        let directory = path.parent().expect("a file's full path has a directory");
        let mut file = NamedTempFile::new_in(directory)?;
        file.as_file().set_permissions(fs::metadata(&path)?.permissions())?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        File::open(directory)?.sync_all()?;
        self.check_secrets(&path, names)
    }

    /// Success would suggest that a new password survives a restart.
    fn check_secrets(&self, path: &Path, names: &BTreeSet<&str>) -> io::Result<()> {
        for Setting { name, get, .. } in Setting::secrets().filter(|it| names.contains(it.name)) {
            if !Config::load(Some(path), &[]).is_ok_and(|stored| get(&stored) == get(self)) {
                return Err(io::Error::other(format!(
                    "all was written but {name}, as secrets never are; store it yourself"
                )));
            }
        }
        Ok(())
    }

    fn edited(&self, text: &str, names: &BTreeSet<&str>) -> io::Result<String> {
        let mut document: DocumentMut = text.parse().map_err(|_| malformed())?;
        let outdated = |document: &DocumentMut, name: &str| {
            let setting = Setting::named(name)
                .filter(|setting| names.contains(setting.name) && !(setting.is_secret)());
            let (stated, now) = (stated_in(document)?, setting.map(|it| (it, (it.get)(self))));
            io::Result::Ok(
                now.filter(|(it, now)| (it.get)(&stated) != *now).map(|(_, now)| value(&now)),
            )
        };
        // A setting may be in the file under several names and spellings.
        let before = document.clone();
        for (name, item) in document.iter_mut() {
            if let Some((mut new, old)) = outdated(&before, &name)?.zip(item.as_value_mut()) {
                *new.decor_mut() = old.decor().clone();
                *old = new;
            }
        }
        for name in names {
            if let Some(new) = outdated(&document, name)? {
                document.insert(name, Item::Value(new));
            }
        }
        let edited = document.to_string();
        Ok(if text.contains("\r\n") {
            edited.replace("\r\n", "\n").replace('\n', "\r\n")
        } else {
            edited
        })
    }
}

/// The parser's own message would quote the file, which may hold secrets.
fn malformed() -> io::Error {
    io::Error::other("the file is no longer a valid file of settings")
}

/// What a file says, without reading the files of secrets that it names.
fn stated_in(document: &DocumentMut) -> io::Result<Config> {
    let table: SettingsTable = toml::from_str(&document.to_string()).map_err(|_| malformed())?;
    let (mut config, mut settings) = (Config::default(), table.into_pairs());
    settings.retain(|(name, _)| Setting::of_file(name).is_none());
    config.apply(None, &settings).map_err(|_| malformed())?;
    Ok(config)
}

fn value(text: &str) -> Value {
    mortise_resp::parse_integer(text.as_bytes()).map_or_else(|| text.into(), Value::from)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    fn changed(changes: &[(&'static str, &str)]) -> (Config, BTreeSet<&'static str>) {
        let mut config = Config::default();
        let pairs: Vec<_> =
            changes.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        config.reconfigure(&pairs).unwrap();
        (config, changes.iter().map(|&(name, _)| name).collect())
    }

    #[test]
    fn only_the_values_that_differ_are_touched() {
        let (config, names) = changed(&[
            ("timeout", "60"),
            ("maxmemory", "1073741824"),
            ("lua-time-limit", "7"),
            ("save", ""),
            ("maxclients", "10000"),
            ("requirepass", "hunter2"),
        ]);
        let before = "# Ours\nTimeOut = 5  # seconds\nmaxmemory = '1gb'\nport = 1\n\
                      lua-time-limit = 9\nrequirepass-file = 'gone'\n";
        let after = before.replace("= 5", "= 60").replace("= 9", "= 7") + "save = \"\"\n";
        assert_eq!(config.edited(before, &names).unwrap(), after);
        let windows = |text: &str| text.replace('\n', "\r\n");
        assert_eq!(config.edited(&windows(before), &names).unwrap(), windows(&after));
        assert!(config.edited(&format!("\u{feff}{before}"), &names).unwrap().ends_with(&after));
    }

    #[test]
    fn a_new_secret_is_not_written_and_that_is_said() {
        let (config, names) = changed(&[("requirepass", "hunter2"), ("timeout", "60")]);
        let file = NamedTempFile::new().unwrap();
        let error = config.rewrite(file.path(), &names).unwrap_err();
        assert!(error.to_string().contains("but requirepass"), "{error}");
        assert_eq!(fs::read_to_string(&file).unwrap(), "timeout = 60\n");
        fs::write(&file, "requirepass = 'hunter2'").unwrap();
        config.rewrite(file.path(), &names).unwrap();
    }

    #[test]
    fn the_file_keeps_its_mode_and_its_links_and_survives_a_failure() {
        let (dir, (config, names)) = (tempfile::tempdir().unwrap(), changed(&[("timeout", "60")]));
        let [path, link] = ["node.toml", "link.toml"].map(|name| dir.path().join(name));
        fs::write(&path, "").unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
        symlink(&path, &link).unwrap();
        config.rewrite(&link, &names).unwrap();
        assert_eq!(Config::load(Some(&path), &[]).unwrap().timeout, config.timeout);
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o640);
        fs::write(&path, "requirepass = hunter2").unwrap();
        assert!(!config.rewrite(&link, &names).unwrap_err().to_string().contains("hunter2"));
        assert_eq!(fs::read_to_string(&link).unwrap(), "requirepass = hunter2");
        assert_eq!(fs::read_dir(&dir).unwrap().count(), 2);
    }
}
