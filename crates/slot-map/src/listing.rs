//! What a node announces beyond its [`Address`](crate::Address), and what clients are told.

use std::net::IpAddr;

use serde::{Deserialize, Deserializer, Serialize};

use crate::{NodeId, Refusal, Seat, Topology};

const MAX_HOST_NAME_BYTES: usize = 255;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listing {
    /// Its name for clients.
    #[serde(deserialize_with = "copy_name")]
    pub hostname: Option<String>,
    /// The name behind the address of its bus.
    #[serde(deserialize_with = "copy_name")]
    pub bus_name: Option<String>,
    pub tls_port: TlsPort,
    /// How it names nodes to its clients.
    pub prefers: EndpointType,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum TlsPort {
    #[default]
    None,
    /// The port in the node's address speaks TLS, and there is no other.
    Only,
    Beside(u16),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum EndpointType {
    #[default]
    Ip,
    Hostname,
    /// Clients use the host that they are already connected to.
    Unknown,
}

/// A `String` would be allocated from its claimed length, before its bytes are known to be there.
fn copy_name<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<&str>::deserialize(input)?.map(Into::into))
}

impl Listing {
    /// What to resolve when the node is no longer at its address.
    pub fn name_for_peers(&self) -> Option<&str> {
        self.bus_name.as_deref().or(self.hostname.as_deref())
    }
}

/// One node, as another describes it to clients.
#[derive(Clone, Copy, Debug)]
pub struct Endpoint<'a> {
    pub ip: IpAddr,
    pub hostname: Option<&'a str>,
    pub plain_port: Option<u16>,
    pub tls_port: Option<u16>,
    /// Never a name that the node lacks.
    pub shown_as: EndpointType,
}

impl Endpoint<'_> {
    pub fn host(&self) -> String {
        match (self.shown_as, self.hostname) {
            (EndpointType::Unknown, _) => String::new(),
            (EndpointType::Hostname, Some(name)) => name.into(),
            _ => self.ip.to_string(),
        }
    }

    /// The port of the kind that the client uses, or else the only one.
    pub fn port(&self, is_tls: bool) -> u16 {
        let same_kind = if is_tls { self.tls_port } else { self.plain_port };
        same_kind.or(self.plain_port).or(self.tls_port).expect("a node has one or the other")
    }

    /// For a redirection. Clients split at the last colon, and expect no brackets around IPv6.
    pub fn host_and_port(&self, is_tls: bool) -> String {
        format!("{}:{}", self.host(), self.port(is_tls))
    }
}

/// Resolvers take a name made only of numbers for an address, so that is none.
pub fn is_host_name(text: &str) -> bool {
    text.len() <= MAX_HOST_NAME_BYTES
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
        && text.bytes().any(|byte| byte.is_ascii_alphabetic())
}

impl Topology {
    pub fn listing(&self, node: NodeId) -> &Listing {
        static PLAIN: Listing = Listing {
            hostname: None,
            bus_name: None,
            tls_port: TlsPort::None,
            prefers: EndpointType::Ip,
        };
        self.listings.get(&node).unwrap_or(&PLAIN)
    }

    /// `node`, as `me` describes it.
    pub fn endpoint(&self, me: NodeId, node: NodeId) -> Option<Endpoint<'_>> {
        let (address, listing) = (self.nodes.get(&node)?.address.client, self.listing(node));
        let (plain_port, tls_port) = match listing.tls_port {
            TlsPort::None => (Some(address.port()), None),
            TlsPort::Only => (None, Some(address.port())),
            TlsPort::Beside(port) => (Some(address.port()), Some(port)),
        };
        let hostname = listing.hostname.as_deref();
        let shown_as = match self.listing(me).prefers {
            EndpointType::Hostname if hostname.is_none() => EndpointType::Ip,
            preferred => preferred,
        };
        Some(Endpoint { ip: address.ip(), hostname, plain_port, tls_port, shown_as })
    }

    /// For a map that [`Self::found`] has just made.
    pub fn with_listing(mut self, founder: NodeId, listing: &Listing) -> Self {
        self.store_listing(founder, listing);
        self
    }

    pub(crate) fn set_listing(&mut self, seat: Seat, listing: &Listing) -> Result<(), Refusal> {
        if self.seat(seat.node) != Some(seat) {
            return Err(Refusal::UnknownNode(seat.node));
        }
        if self.listing(seat.node) != listing {
            self.store_listing(seat.node, listing);
            self.epoch += 1;
        }
        Ok(())
    }

    /// A plain one is not kept, so that the map keeps the form that every release reads.
    fn store_listing(&mut self, node: NodeId, listing: &Listing) {
        self.listings.remove(&node);
        if *listing != Listing::default() {
            self.listings.insert(node, listing.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Address, Change, ClusterId, Route, ShardId, SlotSet};

    const NODES: [NodeId; 2] = [NodeId([1; 20]), NodeId([2; 20])];

    /// The second node, at `[::1]:7002`, owns every slot.
    fn pair(listings: [Listing; 2]) -> Topology {
        let lone = |id: NodeId, slots| {
            let at = format!("[::1]:700{}", id.0[0]).parse().unwrap();
            let address = Address { client: at, bus: at };
            Topology::found(ClusterId([0; 16]), id, address, ShardId(id.0), slots)
        };
        let mut map = lone(NODES[0], SlotSet::default());
        let newcomer = lone(NODES[1], SlotSet::all()).newcomer(NODES[1]).unwrap();
        map.apply(&Change::Join { newcomer, seen_epoch: 0 }).unwrap();
        for (node, listing) in NODES.into_iter().zip(listings) {
            map.apply(&Change::SetListing { seat: map.seat(node).unwrap(), listing }).unwrap();
        }
        map
    }

    #[test]
    fn a_redirection_has_the_preferred_host_and_the_clients_kind_of_port() {
        use EndpointType::{Hostname, Ip, Unknown};
        for (prefers, hostname, tls_port, expected) in [
            (Ip, Some("db"), TlsPort::None, ["::1:7002", "::1:7002"]),
            (Hostname, Some("db"), TlsPort::Beside(8002), ["db:7002", "db:8002"]),
            (Hostname, None, TlsPort::Only, ["::1:7002", "::1:7002"]),
            (Unknown, None, TlsPort::Beside(8002), [":7002", ":8002"]),
        ] {
            let owner =
                Listing { hostname: hostname.map(Into::into), tls_port, ..Listing::default() };
            let map = pair([Listing { prefers, ..Listing::default() }, owner]);
            let routes = map.routes(NODES[0], &SlotSet::default(), |_| false);
            let Route::Moved(at) = routes.route(0) else { panic!("not redirected") };
            assert_eq!([false, true].map(|is_tls| routes.for_client(at, is_tls)), expected);
        }
    }

    #[test]
    fn a_listing_leaves_with_its_node() {
        let named = Listing { hostname: Some("db".into()), ..Listing::default() };
        let mut map = pair([Listing::default(), named]);
        assert_eq!(map.listings.len(), 1);
        map.apply(&Change::Forget { seat: map.seat(NODES[1]).unwrap() }).unwrap();
        assert!(map.listings.is_empty());
    }
}
