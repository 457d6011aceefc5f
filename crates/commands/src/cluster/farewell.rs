//! Lets node-redis leave a node that has lost its last slot without failing any command.
//!
//! On `MOVED` it asks the same node for `CLUSTER SLOTS` over a new connection, and then destroys
//! its connections to nodes that are no longer masters, with whatever is in flight. But on an
//! `SMIGRATED` push it stops writing, awaits its replies, and closes the connection itself. So the
//! push goes before the redirect, and the map is withheld until that connection has closed.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use mortise_resp::{Protocol, Replies, Value};
use parking_lot::Mutex;

use super::LocalMap;
use crate::{Client, Error, Server, Session};

/// How long a client has to close its connection.
const LEAVING_MS: u64 = 3000;

#[derive(Default)]
pub struct Farewells {
    /// The connections that were told to leave, and when.
    told: Mutex<BTreeMap<(IpAddr, u64), Farewell>>,
    /// Any client has been redirected, or has asked for the map.
    has_guided: AtomicBool,
}

struct Farewell {
    client: Weak<Client>,
    at_ms: u64,
}

impl Farewell {
    fn is_recent(&self, now_ms: u64) -> bool {
        now_ms.abs_diff(self.at_ms) < LEAVING_MS
    }

    fn is_connected(&self) -> bool {
        self.client.upgrade().is_some_and(|client| client.is_listening())
    }
}

impl Server {
    /// Whether any client has been on its way to another node since the last call.
    pub fn is_seeing_clients_off(&self) -> bool {
        let Farewells { told, has_guided } = &self.clients.farewells;
        has_guided.swap(false, Relaxed) || told.lock().values().any(Farewell::is_connected)
    }
}

impl Farewells {
    /// Whether the answer to `CLUSTER SLOTS` could make `asker` destroy a connection that is in use.
    pub(crate) fn delay_map(&self, asker: &Client, now_ms: u64) -> bool {
        self.has_guided.store(true, Relaxed);
        if now_ms.abs_diff(asker.connected_at_ms) >= LEAVING_MS || !is_node_redis(asker) {
            return false;
        }
        let host = asker.address.ip();
        let told = self.told.lock();
        let mut siblings = told.range((host, 0)..(host, asker.id));
        siblings.any(|(_, farewell)| farewell.is_recent(now_ms) && farewell.is_connected())
    }

    /// Returns whether the client has yet to be told.
    fn note(&self, client: &Arc<Client>, now_ms: u64) -> bool {
        let (mut told, key) = (self.told.lock(), (client.address.ip(), client.id));
        if told.get(&key).is_some_and(|farewell| farewell.is_recent(now_ms)) {
            return false;
        }
        told.retain(|_, farewell| farewell.is_recent(now_ms));
        told.insert(key, Farewell { client: Arc::downgrade(client), at_ms: now_ms });
        true
    }
}

/// Writes the push, if `error` is about to send node-redis away for good.
#[cold]
pub(crate) fn precede(
    error: &Error,
    server: &Server,
    session: &Session,
    out: &mut Replies,
    now_ms: u64,
) {
    if !error.message().starts_with(b"MOVED ") {
        return;
    }
    server.clients.farewells.has_guided.store(true, Relaxed);
    if out.protocol != Protocol::Resp3
        || session.readonly
        || session.is_inside_reply()
        || !is_node_redis(&session.client)
    {
        return;
    }
    if let Some(push) = notice(&server.cluster.map(), session.client.is_tls())
        && server.clients.farewells.note(&session.client, now_ms)
    {
        out.value(&push);
    }
}

fn is_node_redis(client: &Client) -> bool {
    client.profile.lock().library_name.starts_with("node-redis")
}

/// Which slots the client thinks are here is unknown, so it is told the owner of every one.
fn notice(LocalMap { me, topology }: &LocalMap, is_tls: bool) -> Option<Value> {
    let endpoint = |&id| Some(Value::bulk(topology.endpoint(*me, id)?.host_and_port(is_tls)));
    let owners = || topology.shards().values().filter(|shard| !shard.slots.is_empty());
    if owners().any(|shard| shard.master == *me) {
        return None;
    }
    let moves = owners().map(|shard| {
        let slots = Value::bulk(shard.slots.range_texts().join(","));
        Some(Value::Array(vec![endpoint(me)?, endpoint(&shard.master)?, slots]))
    });
    // The client ignores a number that it has had from any node.
    let number = Value::Integer(fastrand::i64(1..1 << 53));
    let moves = Value::Array(moves.collect::<Option<_>>()?);
    Some(Value::Push(vec![Value::bulk("SMIGRATED"), number, moves]))
}
