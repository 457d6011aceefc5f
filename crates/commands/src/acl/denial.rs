//! Why a user may not run a call, and how that is put.

use mortise_resp::Args;

use crate::Error;
use crate::command::Command;

pub const NO_AUTH: Error = Error::fixed("NOAUTH Authentication required.");

/// A later one is closer to being allowed. The numbers are places among the call's words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Denial {
    Command,
    Key(usize),
    Channel(usize),
    /// This option of `SORT` could read any key.
    SortPattern(&'static str),
}

/// Where a call comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Context {
    TopLevel,
    Queueing,
    Exec,
    Script,
}

impl Denial {
    /// The word that was refused, or the command's name.
    pub fn object<'a>(self, command: &Command, args: Args<'a>) -> &'a [u8] {
        match self {
            Self::Key(at) | Self::Channel(at) => args.get(at).unwrap_or_default(),
            Self::Command | Self::SortPattern(_) => command.name.as_bytes(),
        }
    }

    /// In full, as `ACL DRYRUN` tells it.
    pub fn explain(self, user: &[u8], command: &Command, args: Args) -> Vec<u8> {
        let (verb, noun): (&[u8], &[u8]) = match self {
            Self::Command => (b"run", b"command"),
            Self::Key(_) => (b"access", b"key"),
            Self::Channel(_) => (b"access", b"channel"),
            Self::SortPattern(option) => {
                return format!(
                    "{option} option of SORT denied due to insufficient ACL permissions."
                )
                .into();
            }
        };
        let object = self.object(command, args);
        [b"User ", user, b" has no permissions to ", verb, b" the '", object, b"' ", noun].concat()
    }

    pub fn error(self, context: Context, user: &[u8], command: &Command, args: Args) -> Error {
        let reason: Vec<u8> = match (self, context) {
            (Self::Command, Context::Exec) => {
                "no permission to execute the command or subcommand".into()
            }
            (Self::Key(_), Context::Exec) => "no permission to touch the specified keys".into(),
            (Self::Channel(_), Context::Exec) => {
                "no permission to access one of the channels used as arguments".into()
            }
            (Self::Key(_), _) => "No permissions to access a key".into(),
            (Self::Channel(_), _) => "No permissions to access a channel".into(),
            _ => self.explain(user, command, args),
        };
        let start = match (self, context) {
            (Self::SortPattern(_), _) => "ERR ",
            (_, Context::TopLevel | Context::Queueing) => "NOPERM ",
            (_, Context::Script) => "ERR ACL failure in script: ",
            (_, Context::Exec) => {
                "NOPERM ACLs rules changed between the moment the transaction was accumulated and \
                 the EXEC call. This command is no longer allowed for the following reason: "
            }
        };
        Error::new([start.as_bytes(), &reason].concat())
    }
}
