//! The settings for addresses and TLS: their kinds, and what follows from several together.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use mortise_slot_map::{Address, BUS_PORT_OFFSET, EndpointType, Listing, TlsPort, is_host_name};

use super::Config;
use super::kinds::{Integer, Kind, OneOf};

/// Whoever a node calls by mistake can test guesses at its secret at leisure.
const MIN_SECRET_BYTES: usize = 16;

/// It leaves room for the bus above it.
pub const CLIENT_PORT: Integer<u16> = Integer(0..=u16::MAX - BUS_PORT_OFFSET);
pub const PORT: Integer<u16> = Integer(0..=u16::MAX);
pub const ENDPOINT_TYPES: OneOf<EndpointType> = OneOf(&[
    ("ip", EndpointType::Ip),
    ("hostname", EndpointType::Hostname),
    ("unknown-endpoint", EndpointType::Unknown),
]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AuthClients {
    Yes,
    No,
    Optional,
}

impl AuthClients {
    pub(super) const CHOICES: OneOf<Self> =
        OneOf(&[("no", Self::No), ("yes", Self::Yes), ("optional", Self::Optional)]);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bind {
    pub ip: IpAddr,
    /// It is skipped if the machine has no such address.
    pub is_optional: bool,
}

impl Bind {
    /// Where a process on the same machine connects.
    pub fn local_ip(self) -> IpAddr {
        match self.ip {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            ip => ip,
        }
    }
}

pub struct Binds;

impl Kind for Binds {
    type Value = Vec<Bind>;

    fn parse(&self, text: &str) -> Result<Vec<Bind>, String> {
        let bind = |word: &str| {
            let ip = match word.strip_prefix('-').unwrap_or(word) {
                "*" => Ipv4Addr::UNSPECIFIED.into(),
                "::*" => Ipv6Addr::UNSPECIFIED.into(),
                ip => ip.parse::<IpAddr>().ok()?.to_canonical(),
            };
            Some(Bind { ip, is_optional: word.starts_with('-') })
        };
        let binds = text.split_ascii_whitespace().map(bind).collect::<Option<Vec<_>>>();
        binds.filter(|all| !all.is_empty()).ok_or_else(|| "argument must be IP addresses".into())
    }

    fn show(&self, binds: &Vec<Bind>) -> String {
        let show = |bind: &Bind| format!("{}{}", if bind.is_optional { "-" } else { "" }, bind.ip);
        binds.iter().map(show).collect::<Vec<_>>().join(" ")
    }

    fn allowed(&self) -> String {
        "IP addresses, * or ::* with spaces between; one that starts with - may be missing".into()
    }
}

/// The address of one machine.
pub struct Ip;

impl Kind for Ip {
    type Value = IpAddr;

    fn parse(&self, text: &str) -> Result<IpAddr, String> {
        let ip = text.parse::<IpAddr>().ok().filter(|ip| !ip.is_unspecified());
        ip.ok_or_else(|| "argument must be the IP address of one machine".into())
    }

    fn show(&self, ip: &IpAddr) -> String {
        ip.to_string()
    }

    fn allowed(&self) -> String {
        "an IP address".into()
    }
}

pub struct Host;

impl Kind for Host {
    type Value = String;

    fn parse(&self, text: &str) -> Result<String, String> {
        if is_host_name(text) || Ip.parse(text).is_ok() {
            return Ok(text.into());
        }
        Err("argument must be the name or the IP address of one machine".into())
    }

    fn show(&self, host: &String) -> String {
        host.clone()
    }

    fn allowed(&self) -> String {
        "a host name or an IP address".into()
    }
}

/// Where a node of the cluster may be found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Seed {
    pub address: mortise_client::Address,
    pub bus_port: u16,
}

pub struct Seeds;

impl Kind for Seeds {
    type Value = Vec<Seed>;

    fn parse(&self, text: &str) -> Result<Vec<Seed>, String> {
        let seed = |word: &str| {
            let (address, bus_port) = word.split_once('@').unzip();
            let address: mortise_client::Address = address.unwrap_or(word).parse().ok()?;
            let usual = address.port.checked_add(BUS_PORT_OFFSET);
            Some(Seed { address, bus_port: bus_port.map_or(usual, |port| port.parse().ok())? })
        };
        let seeds = text.split_ascii_whitespace().map(seed).collect::<Option<_>>();
        seeds.ok_or_else(|| "each seed must be HOST:PORT or HOST:PORT@BUSPORT".into())
    }

    fn show(&self, seeds: &Vec<Seed>) -> String {
        let show = |seed: &Seed| format!("{}@{}", seed.address, seed.bus_port);
        seeds.iter().map(show).collect::<Vec<_>>().join(" ")
    }

    fn allowed(&self) -> String {
        "HOST:PORT or HOST:PORT@BUSPORT, with spaces between".into()
    }
}

/// A port of 0 is one that was not given.
fn either(port: u16, fallback: u16) -> u16 {
    if port == 0 { fallback } else { port }
}

impl Config {
    /// Whether other machines may be able to connect.
    pub fn is_exposed(&self) -> bool {
        self.bind.iter().any(|bind| !bind.ip.is_loopback())
    }

    pub fn bus_has_certificates(&self) -> bool {
        self.tls_cluster || self.tls_replication
    }

    pub fn uses_certificates(&self) -> bool {
        self.tls_port != 0 || self.bus_has_certificates()
    }

    pub fn bus_port(&self) -> u16 {
        let base = match self.bus_has_certificates() {
            true => either(self.tls_port, self.port),
            false => either(self.port, self.tls_port),
        };
        either(self.cluster_port, base + BUS_PORT_OFFSET)
    }

    /// What the slot map should say of this node, if its peers reach it at `ip`.
    pub fn announced(&self, ip: IpAddr) -> Address {
        let port = match self.port {
            0 => self.announced_tls_port(),
            port => either(self.cluster_announce_port, port),
        };
        Address {
            client: SocketAddr::new(self.cluster_announce_client_ip.unwrap_or(ip), port),
            bus: SocketAddr::new(ip, either(self.cluster_announce_bus_port, self.bus_port())),
        }
    }

    fn announced_tls_port(&self) -> u16 {
        either(self.cluster_announce_tls_port, self.tls_port)
    }

    pub fn listing(&self) -> Listing {
        Listing {
            hostname: self.cluster_announce_hostname.clone(),
            bus_name: self.cluster_announce_ip.clone().filter(|host| is_host_name(host)),
            tls_port: match (self.port, self.announced_tls_port()) {
                (_, 0) => TlsPort::None,
                (0, _) => TlsPort::Only,
                (_, port) => TlsPort::Beside(port),
            },
            prefers: self.cluster_preferred_endpoint_type,
        }
    }

    /// Refuses settings that cannot work together, and says what to set.
    pub fn check_network(&self) -> Result<(), &'static str> {
        let asks_clients = self.tls_port != 0 && self.tls_auth_clients != AuthClients::No;
        let lacks_ca = self.tls_ca_cert_file.is_none();
        let secrets = [&self.cluster_secret, &self.cluster_previous_secret].into_iter().flatten();
        let bus_port = self.bus_port();
        let faults = [
            (self.port == 0 && self.tls_port == 0, "with port 0, tls-port must be set"),
            (
                self.port == self.tls_port || [self.port, self.tls_port].contains(&bus_port),
                "port, tls-port and the port of the bus must all differ",
            ),
            (
                self.uses_certificates()
                    && (self.tls_cert_file.is_none() || self.tls_key_file.is_none()),
                "TLS needs tls-cert-file and tls-key-file",
            ),
            (
                self.tls_client_cert_file.is_some() != self.tls_client_key_file.is_some(),
                "tls-client-cert-file and tls-client-key-file go together",
            ),
            (self.bus_has_certificates() && lacks_ca, "tls-cluster needs tls-ca-cert-file"),
            (
                asks_clients && lacks_ca,
                "set tls-ca-cert-file to check clients' certificates, or tls-auth-clients no",
            ),
            (
                self.cluster_previous_secret.is_some() && self.cluster_secret.is_none(),
                "cluster-previous-secret needs cluster-secret",
            ),
            (
                secrets.into_iter().any(|secret| secret.expose().len() < MIN_SECRET_BYTES),
                "a cluster secret needs at least 16 bytes; `openssl rand -hex 32` makes a good one",
            ),
        ];
        faults.into_iter().find(|&(is_found, _)| is_found).map_or(Ok(()), |(_, why)| Err(why))
    }
}
