//! Who may use the node, and the settings without which it must not listen beyond loopback.

use mortise_commands::acl::{AclOptions, Renames};

use super::Config;
use super::kinds::Kind;

/// A reason not to run with some settings. The text names what to set.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Unguarded {
    #[error(
        "a node that listens beyond loopback needs a password: set requirepass, requirepass-file \
         or MORTISE_REQUIREPASS"
    )]
    NoPassword,
    #[error(
        "a node that listens beyond loopback and can have peers needs the secret that they share: \
         set cluster-secret, cluster-secret-file or MORTISE_CLUSTER_SECRET"
    )]
    NoClusterSecret,
    #[error("acl-rescue needs a password: set requirepass")]
    OpenRescue,
}

impl Config {
    /// `has_peers` is whether the node's stored map has other nodes.
    pub fn check_guards(&self, has_peers: bool) -> Result<(), Unguarded> {
        let is_alone = self.bootstrap && !has_peers;
        match &self.requirepass {
            None if self.is_exposed() => Err(Unguarded::NoPassword),
            None if self.acl_rescue => Err(Unguarded::OpenRescue),
            _ if self.is_exposed() && !is_alone && self.cluster_secret.is_none() => {
                Err(Unguarded::NoClusterSecret)
            }
            _ => Ok(()),
        }
    }

    pub fn acl_options(&self) -> AclOptions {
        let renames = self.rename_command.clone();
        AclOptions { is_exposed: self.is_exposed(), is_rescue: self.acl_rescue, renames }
    }
}

/// The new names are as good as passwords.
pub struct CommandNames;

impl Kind for CommandNames {
    type Value = Renames;

    fn parse(&self, text: &str) -> Result<Renames, String> {
        Renames::parse(text)
    }

    fn show(&self, value: &Renames) -> String {
        value.expose()
    }

    fn allowed(&self) -> String {
        "pairs of a command and its new name, which is \"\" to disable it".into()
    }

    fn is_secret(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use mortise_resp::OwnedRequest;

    use super::*;
    use crate::config::Setting;

    #[test]
    fn beyond_loopback_a_node_needs_a_password_and_with_peers_a_secret() {
        use Unguarded::*;
        for (settings, has_peers, outcome) in [
            ("bind=::1 bootstrap=no", true, Ok(())),
            ("bind=::", false, Err(NoPassword)),
            ("bind=::ffff:192.0.2.1 cluster-secret=0123456789abcdef", false, Err(NoPassword)),
            ("bind=0.0.0.0 requirepass=p", false, Ok(())),
            ("bind=0.0.0.0 requirepass=p", true, Err(NoClusterSecret)),
            ("bind=192.0.2.1 requirepass=p bootstrap=no", false, Err(NoClusterSecret)),
            ("bind=192.0.2.1 requirepass=p cluster-secret=0123456789abcdef", true, Ok(())),
            ("acl-rescue=yes", false, Err(OpenRescue)),
        ] {
            let pairs = settings.split(' ').filter_map(|pair| pair.split_once('='));
            let mut config = Config::default();
            config
                .apply(None, &pairs.map(|(a, b)| (a.into(), b.into())).collect::<Vec<_>>())
                .unwrap();
            assert_eq!(config.check_guards(has_peers), outcome, "{settings}");
        }
    }

    #[test]
    fn config_set_is_redacted_for_every_secret() {
        for Setting { name, .. } in Setting::secrets() {
            let request = OwnedRequest::of(&["CONFIG", "SET", name, "hunter2"]);
            assert!(
                mortise_commands::acl::redacted(request.args()).all(|word| word != b"hunter2"),
                "{name}"
            );
        }
    }
}
