//! The node's certificates, which follow their files.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use mortise_client::tls::{TlsError, builder, provider, read_certificates, read_key, read_roots};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{NoServerSessionStorage, ResolvesServerCert, WebPkiClientVerifier};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, ServerConfig};
use tokio::signal::unix::Signal;
use tokio::time::timeout;

use super::verifier::Trust;
use crate::config::{AuthClients, Config};

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Both ends of a connection between nodes.
#[derive(Clone)]
pub struct BetweenNodes {
    pub answering: Arc<ServerConfig>,
    pub calling: Arc<ClientConfig>,
}

struct Loaded {
    for_clients: Arc<ServerConfig>,
    between_nodes: Option<BetweenNodes>,
}

struct Files {
    pair: [PathBuf; 2],
    calling_pair: Option<[PathBuf; 2]>,
    ca: Option<PathBuf>,
    auth_clients: AuthClients,
}

pub struct Certificates {
    files: Files,
    loaded: ArcSwap<Loaded>,
    /// What the files held just before they were first loaded.
    first_contents: Vec<Option<Vec<u8>>>,
}

impl Certificates {
    /// `None` if the node has no use for any. `config` has passed its checks.
    pub fn load(config: &Config) -> Result<Option<Arc<Self>>, TlsError> {
        let pair = |chain: &Option<PathBuf>, key: &Option<PathBuf>| {
            Some([chain.clone()?, key.clone()?]).filter(|_| config.uses_certificates())
        };
        let calling_pair = pair(&config.tls_client_cert_file, &config.tls_client_key_file);
        let Some(pair) = pair(&config.tls_cert_file, &config.tls_key_file) else { return Ok(None) };
        let (ca, auth_clients) = (config.tls_ca_cert_file.clone(), config.tls_auth_clients);
        let files = Files { pair, calling_pair, ca, auth_clients };
        let first_contents = files.contents();
        let loaded = ArcSwap::from_pointee(files.load()?);
        Ok(Some(Arc::new(Self { files, loaded, first_contents })))
    }

    pub fn for_clients(&self) -> Arc<ServerConfig> {
        self.loaded.load().for_clients.clone()
    }

    /// `None` without a file of authorities.
    pub fn between_nodes(&self) -> Option<BetweenNodes> {
        self.loaded.load().between_nodes.clone()
    }

    /// Loads the files again whenever they change, and on each hang-up. Comparing their contents
    /// also sees a link that is pointed elsewhere, which is how mounted secrets change.
    pub async fn follow_files(self: Arc<Self>, mut hangups: Signal) {
        let mut seen = self.first_contents.clone();
        loop {
            let is_asked = timeout(CHECK_INTERVAL, hangups.recv()).await.is_ok();
            let this = self.clone();
            let check = tokio::task::spawn_blocking(move || {
                let contents = this.files.contents();
                if is_asked || contents != seen {
                    this.reload();
                }
                contents
            });
            let Ok(contents) = check.await else { return };
            seen = contents;
        }
    }

    fn reload(&self) {
        match self.files.load() {
            Ok(loaded) => {
                self.loaded.store(loaded.into());
                tracing::info!("reloaded the TLS certificates");
            }
            Err(error) => tracing::error!(%error, "keeping the old TLS certificates"),
        }
    }
}

impl Files {
    fn contents(&self) -> Vec<Option<Vec<u8>>> {
        let paths = self.pair.iter().chain(self.calling_pair.iter().flatten()).chain(&self.ca);
        paths.map(|path| fs::read(path).ok()).collect()
    }

    fn load(&self) -> Result<Loaded, TlsError> {
        let (own, anyone) = (identity(&self.pair)?, WebPkiClientVerifier::no_client_auth());
        let Some(ca) = &self.ca else {
            return Ok(Loaded { for_clients: answering(anyone, own), between_nodes: None });
        };
        let roots = Arc::new(read_roots(ca)?);
        let (required, unusable) =
            (WebPkiClientVerifier::builder_with_provider(roots.clone(), provider()), |error| {
                TlsError::file(ca, error)
            });
        let optional = required.clone().allow_unauthenticated().build().map_err(unusable)?;
        let required = required.build().map_err(unusable)?;
        let clients = match self.auth_clients {
            AuthClients::Yes => required.clone(),
            AuthClients::Optional => optional,
            AuthClients::No => anyone,
        };
        let caller = self.calling_pair.as_ref().map_or(Ok(own.clone()), identity)?;
        let calling = Trust::Authorities(roots).into_builder().with_client_cert_resolver(caller);
        let between_nodes = Some(BetweenNodes {
            answering: answering(required, own.clone()),
            calling: calling.into(),
        });
        Ok(Loaded { for_clients: answering(clients, own), between_nodes })
    }
}

fn identity([chain, key]: &[PathBuf; 2]) -> Result<Arc<SingleCertAndKey>, TlsError> {
    let mismatch = |path: &Path, error| TlsError::file(path, format!("with {key:?}: {error}"));
    let pair = CertifiedKey::from_der(read_certificates(chain)?, read_key(key)?, &provider());
    Ok(Arc::new(pair.map_err(|error| mismatch(chain, error))?.into()))
}

/// No session is resumed, so every connection shows a certificate that is good now.
pub fn answering(
    callers: Arc<dyn ClientCertVerifier>,
    own: Arc<dyn ResolvesServerCert>,
) -> Arc<ServerConfig> {
    let mut config = builder(ServerConfig::builder_with_provider)
        .with_client_cert_verifier(callers)
        .with_cert_resolver(own);
    (config.session_storage, config.send_tls13_tickets) = (Arc::new(NoServerSessionStorage {}), 0);
    config.into()
}
