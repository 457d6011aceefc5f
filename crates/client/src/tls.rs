//! Whom a client trusts, and how it identifies itself.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{
    ClientConfig, ConfigBuilder, ConfigSide, RootCertStore, WantsVerifier, WantsVersions,
};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

/// The files are in PEM form.
#[derive(Clone, Debug, Default)]
pub struct TlsFiles {
    /// The authorities to trust, in place of the system's.
    pub ca: Option<PathBuf>,
    /// A certificate chain and its key, for nodes that ask for one.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// The name that every node's certificate must have, in place of the host that is dialled.
    pub server_name: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("cannot use {path:?}: {problem}")]
    File { path: PathBuf, problem: String },
    #[error("the system trusts no certificate authority; name a file of them")]
    NoRoots,
    #[error("{0:?} is not a host name")]
    Name(String),
}

impl TlsError {
    pub fn file(path: &Path, problem: impl fmt::Display) -> Self {
        Self::File { path: path.into(), problem: problem.to_string() }
    }
}

/// Cheap to clone.
#[derive(Clone, Debug)]
pub struct Tls {
    config: Arc<ClientConfig>,
    server_name: Option<ServerName<'static>>,
}

impl Tls {
    pub fn new(files: &TlsFiles) -> Result<Self, TlsError> {
        let roots = files.ca.as_deref().map_or_else(system_roots, read_roots)?;
        let builder = builder(ClientConfig::builder_with_provider).with_root_certificates(roots);
        let config = match &files.identity {
            Some((chain, key)) => builder
                .with_client_auth_cert(read_certificates(chain)?, read_key(key)?)
                .map_err(|error| TlsError::file(key, format!("with {chain:?}: {error}")))?,
            None => builder.with_no_client_auth(),
        };
        let server_name = files.server_name.as_deref().map(server_name).transpose()?;
        Ok(Self { config: config.into(), server_name })
    }

    pub async fn secure(&self, host: &str, stream: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        let name = self.server_name.clone().map_or_else(|| server_name(host), Ok);
        let connector = TlsConnector::from(self.config.clone());
        connector.connect(name.map_err(io::Error::other)?, stream).await
    }
}

impl From<Arc<ClientConfig>> for Tls {
    fn from(config: Arc<ClientConfig>) -> Self {
        Self { config, server_name: None }
    }
}

pub fn provider() -> Arc<CryptoProvider> {
    aws_lc_rs::default_provider().into()
}

/// Begins the configuration of either side, for TLS 1.2 and 1.3.
pub fn builder<Side: ConfigSide>(
    begin: fn(Arc<CryptoProvider>) -> ConfigBuilder<Side, WantsVersions>,
) -> ConfigBuilder<Side, WantsVerifier> {
    begin(provider()).with_safe_default_protocol_versions().expect("the provider has both")
}

fn server_name(host: &str) -> Result<ServerName<'static>, TlsError> {
    host.to_owned().try_into().map_err(|_| TlsError::Name(host.into()))
}

fn system_roots() -> Result<RootCertStore, TlsError> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if roots.is_empty() { Err(TlsError::NoRoots) } else { Ok(roots) }
}

pub fn read_roots(path: &Path) -> Result<RootCertStore, TlsError> {
    let mut roots = RootCertStore::empty();
    for certificate in read_certificates(path)? {
        roots.add(certificate).map_err(|error| TlsError::file(path, error))?;
    }
    Ok(roots)
}

/// At least one.
pub fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .and_then(|all| if all.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(all) })
        .map_err(|error| unreadable(path, error, "certificate"))
}

pub fn read_key(path: &Path) -> Result<PrivateKeyDer<'static>, TlsError> {
    PrivateKeyDer::from_pem_file(path)
        .map_err(|error| unreadable(path, error, "unencrypted private key"))
}

/// The parser's own errors quote the file, which may hold a key.
fn unreadable(path: &Path, error: pem::Error, wanted: &str) -> TlsError {
    match error {
        pem::Error::Io(error) => TlsError::file(path, error),
        _ => TlsError::file(path, format!("it holds no {wanted} in PEM form, or a damaged one")),
    }
}
