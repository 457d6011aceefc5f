//! Where a node listens for clients.

use std::fmt;
use std::net::{Ipv6Addr, SocketAddr};
use std::str::FromStr;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    /// A name or an IP address, without brackets.
    pub host: String,
    pub port: u16,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("an address is HOST:PORT, or a port on 127.0.0.1")]
pub struct InvalidAddress;

impl FromStr for Address {
    type Err = InvalidAddress;

    /// An IPv6 address needs no brackets, since `CLUSTER NODES` gives it none.
    fn from_str(text: &str) -> Result<Self, InvalidAddress> {
        let (host, port) = text.rsplit_once(':').unwrap_or(("127.0.0.1", text));
        let host = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(host);
        let plausible = |c: char| c.is_ascii_alphanumeric() || ".-_:%".contains(c);
        let without_zone = host.split_once('%').map_or(host, |(ip, _)| ip);
        let has_stray_colon = host.contains(':') && without_zone.parse::<Ipv6Addr>().is_err();
        if host.is_empty() || has_stray_colon || !host.chars().all(plausible) {
            return Err(InvalidAddress);
        }
        Ok(Self { host: host.into(), port: port.parse().map_err(|_| InvalidAddress)? })
    }
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        Self { host: address.ip().to_string(), port: address.port() }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_in_each_usual_form() {
        for (text, shown) in [
            ("7000", "127.0.0.1:7000"),
            ("db-1.example:7000", "db-1.example:7000"),
            ("[::1]:7000", "[::1]:7000"),
            ("::1:7000", "[::1]:7000"),
            ("[fe80::1%eth0]:7000", "[fe80::1%eth0]:7000"),
        ] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), shown);
        }
        let bad = ["", "host", ":7000", "host:70000", "redis://host:1", "\u{1b}[2J:1"];
        for text in bad.into_iter().chain(["::1", "2001:db8::1", "host::7000", "host:1:2"]) {
            assert_eq!(text.parse::<Address>(), Err(InvalidAddress), "{text:?}");
        }
    }
}
