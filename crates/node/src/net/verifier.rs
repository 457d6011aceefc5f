//! How a node judges the key of the node that it has called.

use std::sync::Arc;

use mortise_client::tls::{builder, provider};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WantsClientCert, verify_server_cert_signed_by_trust_anchor};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature,
    verify_tls13_signature_with_raw_key,
};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    ClientConfig, ConfigBuilder, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

#[derive(Debug)]
pub enum Trust {
    /// A certificate from one of these, under any name: a node is known by its id, and may move.
    Authorities(Arc<RootCertStore>),
    /// A bare key, which shows nothing until the cluster secret has been proved in its session.
    AnyKey,
}

impl Trust {
    pub fn into_builder(self) -> ConfigBuilder<ClientConfig, WantsClientCert> {
        builder(ClientConfig::builder_with_provider)
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(self))
    }
}

fn algorithms() -> WebPkiSupportedAlgorithms {
    provider().signature_verification_algorithms
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Self::Authorities(roots) = self {
            let (parsed, all) = (ParsedCertificate::try_from(certificate)?, algorithms().all);
            verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, all)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &algorithms())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        key: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self {
            Self::Authorities(_) => verify_tls13_signature(message, key, signature, &algorithms()),
            Self::AnyKey => {
                let key = key.as_ref().into();
                verify_tls13_signature_with_raw_key(message, &key, signature, &algorithms())
            }
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        algorithms().supported_schemes()
    }

    fn requires_raw_public_keys(&self) -> bool {
        matches!(self, Self::AnyKey)
    }
}
