//! Certificates that last for one test.

use std::fs;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
};
use tempfile::TempDir;

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    dir: TempDir,
}

impl Authority {
    /// It has `ca.crt`, and has issued `node` and `client`.
    pub fn create() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        params.distinguished_name.push(DnType::CommonName, "test authority");
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let this = Self { issuer, dir: TempDir::new().unwrap() };
        fs::write(this.path("ca.crt"), this.issuer.pem()).unwrap();
        this.issue("node", "127.0.0.1");
        this.issue("client", "client");
        this
    }

    pub fn path(&self, file: &str) -> String {
        self.dir.path().join(file).to_str().unwrap().into()
    }

    /// Writes `NAME.crt` and `NAME.key`.
    pub fn issue(&self, name: &str, host: &str) {
        let (key, mut params) =
            (KeyPair::generate().unwrap(), CertificateParams::new([host.into()]).unwrap());
        params.use_authority_key_identifier_extension = true;
        let certificate = params.signed_by(&key, &self.issuer).unwrap();
        fs::write(self.path(&format!("{name}.crt")), certificate.pem()).unwrap();
        fs::write(self.path(&format!("{name}.key")), key.serialize_pem()).unwrap();
    }

    pub fn node_flags(&self) -> Vec<String> {
        self.flags([
            ("--tls-cert-file", "node.crt"),
            ("--tls-key-file", "node.key"),
            ("--tls-ca-cert-file", "ca.crt"),
        ])
    }

    /// For `mortise` and `redis-cli` alike.
    pub fn client_flags(&self) -> Vec<String> {
        self.flags([("--cert", "client.crt"), ("--key", "client.key"), ("--cacert", "ca.crt")])
    }

    fn flags(&self, files: [(&str, &str); 3]) -> Vec<String> {
        files.into_iter().flat_map(|(flag, file)| [flag.into(), self.path(file)]).collect()
    }
}
