//! How this process connects to nodes: the flags that every such command takes.

use std::env;
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::FalseyValueParser;
use clap::{ArgMatches, Args, Command, FromArgMatches};
use mortise_client::{Address, Connection, Credentials, Error, Options, Tls, TlsFiles};
use mortise_node::config::Concealed;

/// The first node of a local cluster.
pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7000";
/// The commands that connect to no node as a client.
const OFFLINE: [&str; 5] = ["serve", "check", "completions", "lock-keeper", "lock-exec"];

static OPTIONS: LazyLock<Mutex<Options>> = LazyLock::new(Mutex::default);

#[derive(Args)]
#[command(next_help_heading = "Connecting", about = None, long_about = None)]
struct Flags {
    /// The user to authenticate as [env: MORTISE_USER] [default: the default user]
    #[arg(long, global = true)]
    user: Option<String>,
    /// Its password, which others on this machine can see in a flag [env: MORTISE_PASSWORD]
    #[arg(long, global = true, allow_hyphen_values = true, conflicts_with = "password_file")]
    password: Option<String>,
    /// A file that holds the password [env: MORTISE_PASSWORD_FILE]
    #[arg(long, global = true, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// Use TLS, and trust the system's authorities. Each of the next flags implies it
    #[arg(long, global = true, env = "MORTISE_TLS", value_parser = FalseyValueParser::new())]
    tls: bool,
    /// Trust the authorities in this file instead
    #[arg(long, global = true, value_name = "FILE", env = "MORTISE_CACERT")]
    cacert: Option<PathBuf>,
    /// The certificate to show to nodes
    #[arg(long, global = true, value_name = "FILE", env = "MORTISE_CERT", requires = "key")]
    cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, global = true, value_name = "FILE", env = "MORTISE_KEY", requires = "cert")]
    key: Option<PathBuf>,
    /// The name that nodes' certificates have [default: each node's host]
    #[arg(long, global = true, value_name = "NAME", env = "MORTISE_SNI")]
    sni: Option<String>,
}

impl Flags {
    fn into_options(mut self) -> Result<Options> {
        if self.password.is_none() && self.password_file.is_none() {
            self.password = variable("MORTISE_PASSWORD")?;
            self.password_file = variable("MORTISE_PASSWORD_FILE")?.map(Into::into);
        }
        if let Some(path) = &self.password_file {
            ensure!(self.password.is_none(), "set MORTISE_PASSWORD or its file, not both");
            self.password = Some(Concealed::read(path)?.expose().into());
        }
        let user = self.user.or(variable("MORTISE_USER")?);
        // A user with `nopass` takes any password.
        let password = self.password.or(user.as_ref().map(|_| String::new()));
        let uses_tls =
            self.tls || self.cacert.is_some() || self.cert.is_some() || self.sni.is_some();
        let files =
            TlsFiles { ca: self.cacert, identity: self.cert.zip(self.key), server_name: self.sni };
        let tls = uses_tls.then(|| Tls::new(&files)).transpose()?;
        Ok(Options { credentials: password.map(|password| Credentials { user, password }), tls })
    }
}

pub fn variable(name: &str) -> Result<Option<String>> {
    let value = env::var_os(name).filter(|value| !value.is_empty());
    value
        .map(|it| it.into_string().ok().with_context(|| format!("{name} is not UTF-8")))
        .transpose()
}

/// Adds the flags to each subcommand that connects.
pub fn with_flags(mortise: Command) -> Command {
    mortise.mut_subcommands(|command| match OFFLINE.contains(&command.get_name()) {
        true => command,
        false => {
            let about = command.get_about().cloned().unwrap_or_default();
            Flags::augment_args(command).about(about)
        }
    })
}

/// Takes the options from the command line and the environment.
pub fn configure(matches: &ArgMatches) -> Result<()> {
    if let Some((_, matches)) = matches.subcommand().filter(|(name, _)| !OFFLINE.contains(name)) {
        let given = Flags::from_arg_matches(matches)?.into_options()?;
        amend(|options| *options = given);
    }
    Ok(())
}

pub fn amend<T>(change: impl FnOnce(&mut Options) -> T) -> T {
    change(&mut OPTIONS.lock().unwrap_or_else(PoisonError::into_inner))
}

pub fn options() -> Options {
    amend(|options| options.clone())
}

/// `timeout` bounds connecting, and each later call.
pub async fn connect(address: &Address, timeout: Duration) -> Result<Connection, Error> {
    Connection::open_with(address, timeout, &options()).await
}
