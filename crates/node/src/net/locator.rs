//! Works out the address that this node announces, which can change while it runs.

use std::convert::Infallible;
use std::net::IpAddr;
use std::time::Duration;

use mortise_slot_map::Address;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::resolve;
use crate::config::{Bind, Config};

const LOOK_INTERVAL: Duration = Duration::from_secs(2);
/// The most that a slow resolver delays the start.
const FIRST_LOOKUP_TIME: Duration = Duration::from_secs(5);

pub struct Locator {
    config: Config,
    /// What the bus listens on.
    bound: Vec<IpAddr>,
}

impl Locator {
    pub fn new(config: Config, bound: Vec<IpAddr>) -> Self {
        Self { config, bound }
    }

    /// A name may not resolve until its node is up, so the node's own address stands in for it.
    pub async fn first_address(&self) -> Address {
        if let Some(host) = &self.config.cluster_announce_ip {
            match timeout(FIRST_LOOKUP_TIME, self.look_up(host)).await {
                Ok(Some(ip)) => return self.config.announced(ip),
                _ => tracing::warn!(host, "cluster-announce-ip does not resolve yet"),
            }
        }
        let candidates = self.candidates();
        if candidates.len() > 1 {
            tracing::warn!(?candidates, "announcing the first; cluster-announce-ip picks another");
        }
        self.config.announced(candidates[0])
    }

    /// Keeps `address` current.
    pub async fn follow(self, address: watch::Sender<Address>) -> Infallible {
        loop {
            sleep(LOOK_INTERVAL).await;
            let found = match &self.config.cluster_announce_ip {
                Some(host) => self.look_up_all(host).await,
                None => self.candidates(),
            };
            let current = address.borrow().bus.ip();
            // An interface that is down for a moment is no reason to announce loopback.
            let is_usable = |ip: &&IpAddr| current.is_loopback() || !ip.is_loopback();
            if let Some(&new) = found.iter().find(is_usable).filter(|_| !found.contains(&current)) {
                tracing::info!(old = %current, %new, "this node's address has changed");
                address.send_replace(self.config.announced(new));
            }
        }
    }

    async fn look_up(&self, host: &str) -> Option<IpAddr> {
        self.look_up_all(host).await.first().copied()
    }

    /// Those of a family that the node listens on come first.
    async fn look_up_all(&self, host: &str) -> Vec<IpAddr> {
        let mut found = resolve(host).await.unwrap_or_default();
        found.sort_by_key(|ip| self.bound.iter().all(|own| own.is_ipv4() != ip.is_ipv4()));
        found
    }

    fn candidates(&self) -> Vec<IpAddr> {
        let has_wildcard = self.bound.iter().any(IpAddr::is_unspecified);
        let interfaces = has_wildcard.then(if_addrs::get_if_addrs).into_iter().flatten().flatten();
        let usable = interfaces.filter(|it| it.is_oper_up() && !it.is_link_local());
        candidates(&self.bound, &usable.map(|it| it.ip()).collect::<Vec<_>>())
    }
}

/// Where others may reach a node that listens on `bound`: loopback only if there is nothing else.
fn candidates(bound: &[IpAddr], interfaces: &[IpAddr]) -> Vec<IpAddr> {
    let covers = |own: IpAddr, ip: IpAddr| own.is_unspecified() && own.is_ipv4() == ip.is_ipv4();
    let behind =
        |&own: &IpAddr| interfaces.iter().copied().filter(move |&ip| covers(own, ip)).chain([own]);
    let is_outward = |ip: &IpAddr| !ip.is_loopback() && !ip.is_unspecified();
    let outward: Vec<_> = bound.iter().flat_map(behind).filter(is_outward).collect();
    if outward.is_empty() {
        vec![Bind { ip: bound[0], is_optional: false }.local_ip()]
    } else {
        outward
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_is_never_announced_and_loopback_only_as_a_last_resort() {
        let ips = |text: &str| -> Vec<IpAddr> {
            text.split_whitespace().map(|ip| ip.parse().unwrap()).collect()
        };
        for (bound, interfaces, expected) in [
            ("127.0.0.2 ::1", "10.0.0.1", "127.0.0.2"),
            ("127.0.0.1 10.0.0.2", "10.0.0.1 10.0.0.2", "10.0.0.2"),
            ("0.0.0.0", "127.0.0.1 fd00::1 10.0.0.1", "10.0.0.1"),
            (":: 0.0.0.0", "::1 10.0.0.1 fd00::1", "fd00::1 10.0.0.1"),
            ("0.0.0.0", "127.0.0.1 fd00::1", "127.0.0.1"),
            ("::", "", "::1"),
        ] {
            assert_eq!(candidates(&ips(bound), &ips(interfaces)), ips(expected), "{bound}");
        }
    }
}
