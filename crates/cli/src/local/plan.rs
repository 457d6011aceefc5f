//! A local cluster as `cluster.toml` describes it.

use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use mortise_client::{Address, Credentials};
use mortise_node::config::{Config, Setting, SettingsTable, read_toml};
use mortise_slot_map::BUS_PORT_OFFSET;
use serde::Deserialize;

use crate::access;

const DEFAULT_FILE: &str = "cluster.toml";
const MAX_NODES: u16 = 100;

/// The settings that differ from node to node, or that forming a cluster depends on.
const RESERVED_SETTINGS: [&str; 5] = ["port", "tls-port", "cluster-port", "dir", "bootstrap"];

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ClusterFile {
    masters: i64,
    replicas: i64,
    port: i64,
    dir: String,
    settings: SettingsTable,
}

impl Default for ClusterFile {
    fn default() -> Self {
        Self {
            masters: 3,
            replicas: 1,
            port: 7000,
            dir: "data/cluster".into(),
            settings: <_>::default(),
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct Plan {
    pub host: IpAddr,
    pub ports: RangeInclusive<u16>,
    /// For each master.
    pub replicas: u16,
    pub dir: PathBuf,
    /// The flags for every node. Secrets are not among them.
    pub settings: Vec<(String, String)>,
    /// What the nodes have in common, secrets included.
    pub config: Config,
}

impl Plan {
    pub fn load(file: Option<&Path>) -> Result<Self> {
        let path = file.unwrap_or(Path::new(DEFAULT_FILE));
        let is_at_hand = file.is_some() || path.exists();
        Self::check(if is_at_hand { read_toml(path)? } else { ClusterFile::default() }, path)
    }

    fn check(file: ClusterFile, path: &Path) -> Result<Self> {
        let bounded = |key: &str, value: i64, min: u16, max: u16| {
            let valid = u16::try_from(value).ok().filter(|value| (min..=max).contains(value));
            valid.with_context(|| {
                format!("{path:?}: {key} cannot be {value} (allowed: {min} to {max})")
            })
        };
        let masters = bounded("masters", file.masters, 1, MAX_NODES)?;
        let replicas = bounded("replicas", file.replicas, 0, MAX_NODES / masters - 1)?;
        let nodes = masters * (replicas + 1);
        let port = bounded("port", file.port, 1, u16::MAX - BUS_PORT_OFFSET - (nodes - 1))?;

        let base = path.parent().unwrap_or(path);
        let mut settings = file.settings.into_pairs();
        for (name, value) in &mut settings {
            if Setting::of_file(name).is_some() {
                *value = base.join(&value).display().to_string();
            }
            if RESERVED_SETTINGS.contains(&&*name.to_ascii_lowercase()) {
                bail!(
                    "{path:?}: {name} cannot be in [settings]: the cluster sets it for each node"
                );
            }
        }
        let mut config = Config::default();
        config.apply(Some(path), &[("dir".into(), file.dir)])?;
        config.apply(Some(path), &settings)?;
        config.apply_environment()?;
        if config.single_shard && masters > 1 {
            bail!("{path:?}: with single-shard there is one master, so set masters = 1");
        }
        settings.retain(|(name, _)| Setting::named(name).is_some_and(|it| !(it.is_secret)()));
        let (dir, ports) = (base.join(&config.dir), port..=port + nodes - 1);
        Ok(Self { host: config.bind[0].local_ip(), ports, replicas, dir, settings, config })
    }

    /// Has this process connect as the nodes require, unless it was told how.
    pub fn lend_access(&self) {
        let password = self.config.requirepass.as_ref().map(|secret| secret.expose().into());
        let credentials = password.map(|password| Credentials { user: None, password });
        access::amend(|options| options.credentials = options.credentials.take().or(credentials));
    }

    pub fn address(&self, port: u16) -> Address {
        SocketAddr::new(self.host, port).into()
    }

    pub fn addresses(&self) -> Vec<Address> {
        self.ports.clone().map(|port| self.address(port)).collect()
    }

    /// The port of a node that is named by its number, from 1, or by its port.
    pub fn port_of(&self, node: u16) -> Result<u16> {
        let (count, first, last) = (self.ports.len(), self.ports.start(), self.ports.end());
        let found = (1..).zip(self.ports.clone()).find(|it| node == it.0 || node == it.1);
        found.map(|(_, port)| port).with_context(|| {
            format!("there is no node {node}: they are 1 to {count}, on ports {first} to {last}")
        })
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// A link to the checkout's, so that the package has it too.
    const SHIPPED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/local/cluster.toml");

    #[test]
    fn without_a_file_the_cluster_is_the_built_in_one() {
        assert!(!Path::new(DEFAULT_FILE).exists());
        let plan = Plan::load(None).unwrap();
        assert_eq!(plan.address(*plan.ports.start()).to_string(), access::DEFAULT_ADDRESS);
        assert_eq!((plan.ports.len(), plan.replicas, plan.dir), (6, 1, "data/cluster".into()));
    }

    #[test]
    fn the_shipped_file_describes_the_built_in_cluster() {
        let path = Path::new(SHIPPED);
        let plan = Plan::load(Some(path)).unwrap();
        assert_eq!(plan, Plan::check(ClusterFile::default(), path).unwrap());
        assert_eq!(plan.ports, 7000..=7005);
        assert_eq!([1, 3, 7001].map(|node| plan.port_of(node).unwrap()), [7000, 7002, 7001]);
    }

    #[test]
    fn the_examples_in_the_shipped_file_are_valid() {
        let text = fs::read_to_string(SHIPPED).unwrap();
        let examples = text.lines().filter(|line| line.contains(" = "));
        let examples: Vec<&str> = examples.filter_map(|line| line.strip_prefix("# ")).collect();
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, text.clone() + &examples.join("\n")).unwrap();
        let settings = Plan::load(Some(file.path())).unwrap().settings;
        assert!(!settings.is_empty() && settings.len() == examples.len(), "{settings:?}");
    }
}
