//! The one shard, as a sentinel would see it.

use mortise_gossip::Health;
use mortise_resp::Value;
use mortise_slot_map::NodeId;

use crate::Server;
use crate::cluster::{ClusterView, LocalMap};

pub struct Shard {
    pub name: String,
    epoch: u64,
    /// How many voters it takes to replace the master.
    quorum: usize,
    pub master: Member,
    pub replicas: Vec<Member>,
    /// Every node but this one.
    sentinels: Vec<Member>,
}

pub struct Member {
    pub id: NodeId,
    pub host: String,
    pub port: u16,
    health: Health,
    is_in_sync: bool,
}

impl Member {
    pub fn is_down(&self) -> bool {
        self.health != Health::Healthy
    }

    pub fn name(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    /// Clients read every value as a string.
    fn describe(&self, name: &str, mut flags: String, more: &[(&str, String)]) -> Value {
        if self.is_down() {
            flags.insert_str(0, "s_down,");
        }
        let common = [
            ("name", name.into()),
            ("ip", self.host.clone()),
            ("port", self.port.to_string()),
            ("runid", self.id.to_string()),
            ("flags", flags),
        ];
        Value::fields(common.iter().chain(more).map(|(name, text)| (*name, Value::bulk(&**text))))
    }
}

impl Shard {
    /// `None` if no master has the slots.
    pub fn of(server: &Server, is_tls: bool) -> Option<Self> {
        let mut settings = server.host.settings().into_iter();
        let (_, name) = settings.find(|&(setting, _)| setting == "sentinel-master-name")?;
        Self::in_view(&server.cluster.view(), name, is_tls)
    }

    pub fn in_view(view: &ClusterView, name: String, is_tls: bool) -> Option<Self> {
        let LocalMap { me, topology } = &view.map;
        let (&id, shard) = topology.shards().iter().find(|(_, shard)| !shard.slots.is_empty())?;
        let member = |id| {
            let endpoint = topology.endpoint(*me, id)?;
            // Sentinel has no way to say "the host that you are connected to".
            let host = Some(endpoint.host()).filter(|host| !host.is_empty());
            Some(Member {
                id,
                host: host.unwrap_or_else(|| endpoint.ip.to_string()),
                port: endpoint.port(is_tls),
                health: view.peers.get(&id).map(|peer| peer.health).unwrap_or_default(),
                is_in_sync: shard.in_sync.contains(&id),
            })
        };
        let others = topology.members().map(|(id, _)| id).filter(|id| id != me);
        Some(Self {
            name,
            epoch: shard.epoch,
            quorum: topology.council().voters.len() / 2 + 1,
            master: member(shard.master)?,
            replicas: topology.replicas(id).filter_map(member).collect(),
            sentinels: others.filter_map(member).collect(),
        })
    }

    pub fn describe_master(&self) -> Value {
        let flags = if self.master.health == Health::Failed { "o_down,master" } else { "master" };
        let more = [
            ("role-reported", "master".into()),
            ("config-epoch", self.epoch.to_string()),
            ("num-slaves", self.replicas.len().to_string()),
            ("num-other-sentinels", self.sentinels.len().to_string()),
            ("quorum", self.quorum.to_string()),
        ];
        self.master.describe(&self.name, flags.into(), &more)
    }

    pub fn describe_replicas(&self) -> Value {
        let describe = |replica: &Member| {
            let more = [
                ("role-reported", "slave".into()),
                ("master-link-status", if replica.is_in_sync { "ok" } else { "err" }.into()),
                ("master-host", self.master.host.clone()),
                ("master-port", self.master.port.to_string()),
            ];
            replica.describe(&replica.name(), "slave".into(), &more)
        };
        Value::Array(self.replicas.iter().map(describe).collect())
    }

    pub fn describe_sentinels(&self) -> Value {
        let describe = |node: &Member| node.describe(&node.id.to_string(), "sentinel".into(), &[]);
        Value::Array(self.sentinels.iter().map(describe).collect())
    }
}
