//! A live source: its URL, and what it takes to be let in.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use mortise_client::{Credentials, Options, Tls, TlsFiles};
use mortise_node::config::Concealed;
use mortise_transfer::Endpoint;
use percent_encoding::percent_decode_str;

const DEFAULT_PORT: u16 = 6379;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Connecting to the source", about = None, long_about = None)]
pub struct Access {
    /// The user, unless the URL has one
    #[arg(long, value_name = "USER", env = "MORTISE_SOURCE_USER")]
    source_user: Option<String>,
    /// A file that holds the password, unless the URL has one. MORTISE_SOURCE_PASSWORD also gives it
    #[arg(long, value_name = "FILE", env = "MORTISE_SOURCE_PASSWORD_FILE")]
    source_password_file: Option<PathBuf>,
    /// Trust the authorities in this file instead of the system's
    #[arg(long, value_name = "FILE")]
    source_cacert: Option<PathBuf>,
    /// The certificate to show to the source
    #[arg(long, value_name = "FILE", requires = "source_key")]
    source_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE", requires = "source_cert")]
    source_key: Option<PathBuf>,
    /// The name that the source's certificates have [default: each node's host]
    #[arg(long, value_name = "NAME")]
    source_sni: Option<String>,
}

impl Access {
    /// No error repeats the URL, which may hold a password.
    pub fn endpoint(self, url: &str) -> Result<Endpoint> {
        const FORM: &str =
            "a source's URL is redis://[[USER]:PASSWORD@]HOST[:PORT], or rediss:// for TLS";
        let (scheme, rest) = url.split_once("://").context(FORM)?;
        ensure!(matches!(scheme, "redis" | "rediss"), FORM);
        let (login, place) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (host, database) = place.split_once('/').unwrap_or((place, ""));
        ensure!(matches!(database, "" | "0"), "only database 0 can be imported; {FORM}");
        let has_port = host.contains(':') && !host.ends_with(']');
        let address = if has_port { host.into() } else { format!("{host}:{DEFAULT_PORT}") };

        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let decode = |text| {
            let text = percent_decode_str(text).decode_utf8().context(FORM)?;
            anyhow::Ok(Some(text.into_owned()).filter(|text| !text.is_empty()))
        };
        let password = match (decode(password)?, &self.source_password_file) {
            (None, Some(path)) => Some(Concealed::read(path)?.expose().into()),
            (None, None) => crate::access::variable("MORTISE_SOURCE_PASSWORD")?,
            (password, _) => password,
        };
        let user = decode(user)?.or(self.source_user);
        ensure!(user.is_none() || password.is_some(), "the source's user has no password; {FORM}");

        let identity = self.source_cert.zip(self.source_key);
        let files = TlsFiles { ca: self.source_cacert, identity, server_name: self.source_sni };
        let has_tls_flags =
            files.ca.is_some() || files.identity.is_some() || files.server_name.is_some();
        ensure!(scheme == "rediss" || !has_tls_flags, "the flags for TLS need a rediss:// URL");
        let tls = (scheme == "rediss").then(|| Tls::new(&files)).transpose()?;
        let credentials = password.map(|password| Credentials { user, password });
        Ok(Endpoint {
            address: address.parse().ok().context(FORM)?,
            options: Options { credentials, tls },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_give_an_address_and_credentials() {
        for (url, address, request) in [
            ("redis://:p@db", "db:6379", "AUTH p"),
            ("redis://ann:p%40:w@[::1]/0", "[::1]:6379", "AUTH ann p@:w"),
            ("redis://:a@/b@[::1]:7/", "[::1]:7", "AUTH a@/b"),
        ] {
            let found = Access::default().endpoint(url).unwrap();
            assert_eq!(found.address.to_string(), address);
            assert_eq!(found.options.credentials.unwrap().request().join(" "), request);
        }
    }

    #[test]
    fn a_refusal_never_shows_the_password() {
        for url in
            ["http://:hidden@db", "redis://:hidden@db/1", "redis://:hidden@db:x", "redis://:hidden"]
        {
            let error = Access::default().endpoint(url).unwrap_err();
            assert!(!format!("{error:#}").contains("hidden"), "{url}");
        }
    }
}
