//! Calls to the nodes of one cluster.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::{io, mem};

use futures_util::future::BoxFuture;
use mortise_consensus::{Rpc, RpcReply, Transport};
use mortise_slot_map::{MAX_NODES, NodeId, Topology};
use parking_lot::Mutex;

use super::wire::{self, Body, Contact, Frame, Response};
use super::world::{Connection, World};

/// A leader keeps a heartbeat, an append and a forwarded call in flight to each of four voters.
const IDLE_CONNECTIONS_KEPT: usize = 16;

pub struct Bus {
    world: Arc<dyn World>,
    me: Mutex<Contact>,
    directory: Mutex<Directory>,
    /// A call takes a connection for itself, so a slow one delays no other. Oldest first.
    idle: Mutex<Vec<(NodeId, Connection)>>,
}

struct Directory {
    map: Arc<Topology>,
    /// Where nodes said they were, if the map does not. A voter that has moved must be reached
    /// before its new address can be committed.
    heard: BTreeMap<NodeId, SocketAddr>,
}

fn listed(map: &Topology, node: NodeId) -> Option<SocketAddr> {
    Some(map.nodes().get(&node)?.address.bus)
}

/// Sends one encoded frame and reads its response.
pub async fn exchange(connection: &mut Connection, frame: &[u8]) -> io::Result<Response> {
    wire::write(connection, frame).await?;
    wire::read(connection).await
}

impl Bus {
    pub fn new(world: Arc<dyn World>, me: Contact, map: Arc<Topology>) -> Self {
        let directory = Mutex::new(Directory { map, heard: BTreeMap::new() });
        Self { world, me: me.into(), directory, idle: Mutex::default() }
    }

    pub fn map(&self) -> Arc<Topology> {
        self.directory.lock().map.clone()
    }

    /// Takes addresses from `map` if it is newer.
    pub fn learn(&self, map: &Arc<Topology>) {
        let Directory { map: old, heard } = &mut *self.directory.lock();
        if map.supersedes(old) {
            heard.retain(|&node, _| {
                listed(map, node).is_some_and(|at| Some(at) == listed(old, node))
            });
            *old = map.clone();
        }
    }

    pub fn heard_from(&self, Contact { node, bus }: Contact) {
        let Directory { map, heard } = &mut *self.directory.lock();
        if listed(map, node) == Some(bus) {
            heard.remove(&node);
        } else if heard.len() < MAX_NODES {
            heard.insert(node, bus);
        }
    }

    /// Notes this node's own address. Connections from an earlier one would only time out.
    pub fn move_to(&self, address: SocketAddr) {
        if mem::replace(&mut self.me.lock().bus, address) != address {
            self.idle.lock().clear();
        }
    }

    pub fn moved(&self) -> Vec<Contact> {
        self.directory.lock().heard.iter().map(|(&node, &bus)| Contact { node, bus }).collect()
    }

    /// Takes the addresses that another node holds beside its map `theirs`, unless it has better.
    pub fn learn_second_hand(&self, theirs: &Arc<Topology>, moved: Vec<Contact>) {
        self.learn(theirs);
        let Directory { map, heard } = &mut *self.directory.lock();
        for Contact { node, bus } in moved {
            if listed(map, node).is_some_and(|at| Some(at) == listed(theirs, node)) {
                heard.entry(node).or_insert(bus);
            }
        }
    }

    pub fn letter(&self, to: NodeId, body: Body) -> Vec<u8> {
        let from = *self.me.lock();
        wire::encode(&Frame::Letter { cluster: self.map().cluster(), from, to, body })
    }

    pub async fn connect(&self, to: NodeId) -> io::Result<Connection> {
        let address = {
            let directory = self.directory.lock();
            directory.heard.get(&to).copied().or_else(|| listed(&directory.map, to))
        };
        self.world.connect(address.ok_or(io::ErrorKind::NotFound)?).await
    }

    /// The caller sets the deadline. `body` may be delivered twice.
    pub async fn call(&self, to: NodeId, body: Body) -> io::Result<Response> {
        let frame = self.letter(to, body);
        loop {
            let kept = self.take_idle(to);
            let is_new = kept.is_none();
            let mut connection = match kept {
                Some(connection) => connection,
                None => self.connect(to).await?,
            };
            match exchange(&mut connection, &frame).await {
                // The node may be found at another address next time.
                Ok(Response::Stranger) => return Ok(Response::Stranger),
                Ok(response) => {
                    self.keep_idle(to, connection);
                    return Ok(response);
                }
                Err(error) if is_new => return Err(error),
                // It broke while it lay idle.
                Err(_) => {}
            }
        }
    }

    fn take_idle(&self, to: NodeId) -> Option<Connection> {
        let mut idle = self.idle.lock();
        let index = idle.iter().rposition(|(node, _)| *node == to)?;
        Some(idle.remove(index).1)
    }

    fn keep_idle(&self, to: NodeId, connection: Connection) {
        let mut idle = self.idle.lock();
        if idle.len() == IDLE_CONNECTIONS_KEPT {
            idle.remove(0);
        }
        idle.push((to, connection));
    }
}

impl Transport for Bus {
    fn call(&self, to: NodeId, rpc: Rpc) -> BoxFuture<'_, io::Result<RpcReply>> {
        Box::pin(async move {
            match Bus::call(self, to, Body::Raft(rpc)).await? {
                Response::Raft(reply) => Ok(reply),
                _ => Err(io::Error::other("the node does not hold that seat")),
            }
        })
    }
}
