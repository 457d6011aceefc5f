//! Secures a bus connection: TLS 1.3, and within it a proof of the cluster secret from each side.
//!
//! A proof is an HMAC, under the secret, of the sender's role and the session's exporter (RFC 9266).
//! It is therefore of no use in another session, nor to the other side, and whoever sits between two
//! nodes has two sessions. TLS then rejects whatever is altered, repeated or reordered.
//!
//! The caller proves first, so a stranger who calls learns nothing to test guesses against. Without
//! `tls-cluster`, the key that TLS needs is made at start-up and vouches for nothing.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use aws_lc_rs::hmac::{self, HMAC_SHA256, Key};
use aws_lc_rs::signature::Ed25519KeyPair;
use parking_lot::Mutex;
use rustls::crypto::aws_lc_rs::sign::any_eddsa_type;
use rustls::server::{AlwaysResolvesServerRawPublicKeys, WebPkiClientVerifier};
use rustls::sign::CertifiedKey;
use rustls::{ConnectionCommon, ProtocolVersion};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_rustls::{TlsAcceptor, TlsConnector};

pub use tokio_rustls::TlsStream as Secured;

use super::Certificates;
use super::certificates::{BetweenNodes, answering};
use super::verifier::Trust;
use crate::config::Config;

const CALLER: &[u8] = b"mortise bus caller";
const ANSWERER: &[u8] = b"mortise bus answerer";
const PROOF_BYTES: usize = 32;
/// Sent in place of a proof.
const REFUSAL: [u8; PROOF_BYTES] = [0; PROOF_BYTES];
/// A node with the wrong secret calls many times a second.
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(5);

enum Keys {
    Certified(Arc<Certificates>),
    Bare(BetweenNodes),
}

pub struct Guard {
    keys: Keys,
    /// The secret and the previous one. Either will do, on either side.
    secrets: [Key; 2],
    complained_at: Mutex<Option<Instant>>,
}

impl Guard {
    /// `None` if the bus is plain.
    pub fn new(
        config: &Config,
        certificates: Option<Arc<Certificates>>,
    ) -> io::Result<Option<Self>> {
        let keys = match certificates.filter(|_| config.bus_has_certificates()) {
            Some(certificates) => Keys::Certified(certificates),
            None if config.cluster_secret.is_some() => Keys::Bare(bare_keys()?),
            None => return Ok(None),
        };
        let secret = config.cluster_secret.as_ref().map_or("", |secret| secret.expose());
        let previous = config.cluster_previous_secret.as_ref().map_or(secret, |it| it.expose());
        let secrets = [secret, previous].map(|text| Key::new(HMAC_SHA256, text.as_bytes()));
        Ok(Some(Self { keys, secrets, complained_at: Mutex::default() }))
    }

    /// Fails with [`ErrorKind::PermissionDenied`], and a text for the operator.
    pub async fn call<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        stream: S,
        peer: SocketAddr,
    ) -> io::Result<Secured<S>> {
        let handshake = async {
            let connector = TlsConnector::from(self.keys().calling);
            let mut stream = connector.connect(peer.ip().into(), stream).await?;
            let session = exporter(stream.get_ref().1)?;
            let proofs = self.secrets.each_ref().map(|secret| prove(secret, CALLER, &session));
            send(&mut stream, proofs.as_flattened()).await?;
            let mut answer = REFUSAL;
            stream.read_exact(&mut answer).await?;
            self.secret_behind(&[answer], ANSWERER, &session).ok_or_else(other_secret)?;
            Ok(stream.into())
        };
        handshake.await.map_err(|error| self.complain(peer, &error))
    }

    pub async fn answer<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        stream: S,
        peer: SocketAddr,
    ) -> io::Result<Secured<S>> {
        let handshake = async {
            let mut stream = TlsAcceptor::from(self.keys().answering).accept(stream).await?;
            let (session, mut proofs) = (exporter(stream.get_ref().1)?, [REFUSAL; 2]);
            stream.read_exact(proofs.as_flattened_mut()).await?;
            let shared = self.secret_behind(&proofs, CALLER, &session);
            send(&mut stream, &shared.map_or(REFUSAL, |it| prove(it, ANSWERER, &session))).await?;
            shared.ok_or_else(other_secret)?;
            Ok(stream.into())
        };
        handshake.await.map_err(|error| self.complain(peer, &error))
    }

    fn keys(&self) -> BetweenNodes {
        match &self.keys {
            Keys::Certified(all) => all.between_nodes().expect("tls-cluster needs authorities"),
            Keys::Bare(keys) => keys.clone(),
        }
    }

    fn secret_behind(
        &self,
        proofs: &[[u8; PROOF_BYTES]],
        role: &[u8],
        session: &[u8],
    ) -> Option<&Key> {
        let message = [role, session].concat();
        let fits = |secret, proof| hmac::verify(secret, &message, proof).is_ok();
        self.secrets.iter().find(|secret| proofs.iter().any(|proof| fits(secret, proof)))
    }

    fn complain(&self, peer: SocketAddr, error: &io::Error) -> io::Error {
        const ADVICE: &str = "both need the same cluster-secret and tls-cluster";
        let why = match error.kind() {
            ErrorKind::PermissionDenied => error.to_string(),
            _ if is_hang_up(error) => format!("it hung up during the handshake; {ADVICE}"),
            _ => format!("the TLS handshake failed ({error}); {ADVICE}"),
        };
        let mut complained_at = self.complained_at.lock();
        // Health checks hang up too, as do nodes that die or run out of patience.
        if !is_hang_up(error)
            && complained_at.is_none_or(|time| time.elapsed() >= COMPLAINT_INTERVAL)
        {
            *complained_at = Some(Instant::now());
            tracing::warn!(%peer, why, "cannot authenticate a node");
        }
        io::Error::new(ErrorKind::PermissionDenied, why)
    }
}

fn bare_keys() -> io::Result<BetweenNodes> {
    let pair = Ed25519KeyPair::generate().and_then(|pair| pair.to_pkcs8v1());
    let key = any_eddsa_type(&pair.map_err(io::Error::other)?.as_ref().into());
    let key = key.map_err(io::Error::other)?;
    let public = key.public_key().expect("an Ed25519 key has one").to_vec();
    let own =
        AlwaysResolvesServerRawPublicKeys::new(CertifiedKey::new(vec![public.into()], key).into());
    Ok(BetweenNodes {
        answering: answering(WebPkiClientVerifier::no_client_auth(), Arc::new(own)),
        calling: Trust::AnyKey.into_builder().with_no_client_auth().into(),
    })
}

/// What tells this session from all others, as only TLS 1.3 always ensures.
fn exporter<Side>(session: &ConnectionCommon<Side>) -> io::Result<[u8; 32]> {
    if session.protocol_version() != Some(ProtocolVersion::TLSv1_3) {
        return Err(io::Error::other("the bus needs TLS 1.3"));
    }
    session
        .export_keying_material([0; 32], b"EXPORTER-Channel-Binding", None)
        .map_err(io::Error::other)
}

fn prove(secret: &Key, role: &[u8], session: &[u8]) -> [u8; PROOF_BYTES] {
    let tag = hmac::sign(secret, &[role, session].concat());
    tag.as_ref().try_into().expect("that is the length of SHA-256")
}

async fn send(stream: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> io::Result<()> {
    stream.write_all(bytes).await?;
    stream.flush().await
}

fn other_secret() -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, "the two nodes have different cluster secrets")
}

fn is_hang_up(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), UnexpectedEof | ConnectionReset | BrokenPipe)
}

#[cfg(test)]
mod tests;
