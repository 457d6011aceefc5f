//! What nodes say to each other on the bus, and how it is framed. Add enum variants at the end.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use mortise_consensus::codec::{self, invalid};
use mortise_consensus::{LockAnswer, LockAsk, Rpc, RpcReply};
use mortise_slot_map::{Change, ClusterId, MoveId, NodeId, Refusal, Topology};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::libraries::LibraryAsk;

/// Its last byte is the version of the protocol.
const MAGIC: [u8; 4] = *b"MRB\x01";
const MAX_PAYLOAD_BYTES: u32 = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Contact {
    pub node: NodeId,
    pub bus: SocketAddr,
}

/// Sent by the side that connected. Each but gossip gets one [`Response`], and gossip gets one
/// only from a stranger.
#[derive(Debug, Serialize, Deserialize)]
pub enum Frame {
    /// To whichever node listens at an address.
    Greeting(Card),
    /// To one node of one cluster.
    Letter { cluster: ClusterId, from: Contact, to: NodeId, body: Body },
    /// To whichever node of a cluster listens at an address, from one that has lost others.
    Seek { cluster: ClusterId, from: Contact },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Body {
    Gossip(mortise_gossip::Message),
    Raft(Rpc),
    /// Asks for the map that the receiver holds.
    FetchMap,
    /// For the Raft leader.
    Ask(Question),
    /// Turns the connection into a replication link.
    Psync(mortise_replication::Psync),
    /// For the Raft leader.
    Lock(LockAsk),
    /// As `Ask`, from a node that cannot reach the leader itself. The receiver passes it on.
    Relay(Question),
    /// From one master to another.
    Libraries(LibraryAsk),
    /// To be passed on to `leader` as `Lock`, from a node that cannot reach it.
    RelayLock {
        leader: NodeId,
        ask: LockAsk,
    },
    /// Turns the connection into a link for published messages.
    Publish,
    /// Turns the connection into the link of a slot move, which `map` has.
    Move {
        id: MoveId,
        map: Arc<Topology>,
    },
    /// News that should not wait for gossip. The answer is the receiver's map once it has stored it.
    Map(Arc<Topology>),
    /// From one master to another, about an open slot.
    Inquiry(mortise_slot_map::Inquiry),
    /// To a master, whose in-sync replica is about to be taken out of the shard. The answer is the
    /// receiver's map, once it has fsynced.
    Departure(NodeId),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Question {
    /// Asks for a map with every change committed so far.
    Read,
    Propose(Change),
}

/// How a node introduces itself after `CLUSTER MEET`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Card {
    pub from: Contact,
    pub map: Arc<Topology>,
    /// The lowest id among the lone nodes that it has heard of.
    pub lowest: Contact,
    /// How much longer it will try to complete the meeting.
    pub patience: Duration,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Decision {
    pub outcome: Result<(), Refusal>,
    pub map: Arc<Topology>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Response {
    /// The receiver is another node, or is in another cluster.
    Stranger,
    /// No answer now; a proposed change may or may not be made.
    Busy,
    /// The receiver was started with `--bootstrap yes`.
    Closed,
    Card(Card),
    Raft(RpcReply),
    Map(Arc<Topology>),
    Decided(Decision),
    /// `moved` has the addresses that the sender has heard of, and that its map lacks.
    NotLeader {
        leader: Option<NodeId>,
        map: Arc<Topology>,
        moved: Vec<Contact>,
    },
    /// The receiver has left the cluster, and this was its last map.
    Departed(Arc<Topology>),
    Link(mortise_replication::Answer),
    Lock(LockAnswer),
    /// A page of function libraries, or an empty one.
    Libraries(Vec<u8>),
    /// The link for published messages, or for a slot move, is open.
    Listening,
    /// `moved` is as in `NotLeader`.
    Found {
        from: Contact,
        map: Arc<Topology>,
        moved: Vec<Contact>,
    },
    Finding(mortise_slot_map::Finding),
}

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut frame = [MAGIC, [0; 4]].concat();
    codec::encode_into(&mut frame, message);
    let length = u32::try_from(frame.len() - 8).unwrap_or(u32::MAX);
    frame[4..8].copy_from_slice(&length.to_le_bytes());
    frame
}

pub async fn write(stream: &mut (impl AsyncWrite + Unpin), frame: &[u8]) -> io::Result<()> {
    stream.write_all(frame).await?;
    stream.flush().await
}

pub async fn send(
    stream: &mut (impl AsyncWrite + Unpin),
    message: &impl Serialize,
) -> io::Result<()> {
    write(stream, &encode(message)).await
}

/// If this future is dropped, the stream may be left inside a frame.
pub async fn read<T: DeserializeOwned>(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<T> {
    match stream.read_u32().await?.to_be_bytes() {
        MAGIC => {}
        // A TLS alert or handshake.
        [21 | 22, 3, ..] => {
            let why = "it has a cluster-secret or tls-cluster, and this node has neither";
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, why));
        }
        _ => return Err(invalid("not version 1 of the Mortise bus protocol")),
    }
    let length = stream.read_u32_le().await?;
    if length > MAX_PAYLOAD_BYTES {
        return Err(invalid(format!("a frame of {length} bytes is too long")));
    }
    let mut payload = Vec::with_capacity(length.min(1024) as usize);
    if stream.take(length.into()).read_to_end(&mut payload).await? < length as usize {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    codec::decode(&payload)
}

#[cfg(test)]
mod tests {
    use mortise_slot_map::{Address, ShardId, SlotSet};

    use super::*;

    const FROM: Contact = Contact {
        node: NodeId([1; 20]),
        bus: SocketAddr::new(std::net::IpAddr::V4(std::net::Ipv4Addr::LOCALHOST), 17000),
    };

    fn letter() -> Vec<u8> {
        let change = Change::AddSlots { node: FROM.node, slots: (5..=9).into(), seen_epoch: 7 };
        let (cluster, to) = (ClusterId([0xcc; 16]), NodeId([2; 20]));
        encode(&Frame::Letter {
            cluster,
            from: FROM,
            to,
            body: Body::Ask(Question::Propose(change)),
        })
    }

    #[test]
    fn version_1_keeps_its_bytes() {
        let expected: [&[u8]; 8] = [
            b"MRB\x01\x5c\0\0\0\x01",
            &[0xcc; 16],
            &[1; 20],
            b"\0\x7f\0\0\x01\xfb\x68\x42",
            &[2; 20],
            b"\x03\x01\x03",
            &[1; 20],
            b"\x01\x05\x09\x07",
        ];
        assert_eq!(letter(), expected.concat());
    }

    #[tokio::test]
    async fn frames_that_break_the_rules_are_refused() {
        let error = async |bytes: &[u8]| read::<Frame>(&mut &*bytes).await.unwrap_err().to_string();
        assert!(error(b"MRB\x02\0\0\0\0").await.contains("not version 1"));
        assert!(error(b"MRB\x01\xff\xff\xff\xff").await.contains("too long"));
        let mut padded = [letter(), vec![0]].concat();
        padded[4] += 1;
        assert!(error(&padded).await.contains("bytes follow"));
    }

    #[tokio::test]
    async fn a_damaged_map_that_still_decodes_is_safe_to_use() {
        let address = Address { client: FROM.bus, bus: FROM.bus };
        let (cluster, shard) = (ClusterId([3; 16]), ShardId([4; 20]));
        let map = Topology::found(cluster, FROM.node, address, shard, SlotSet::all());
        let (intact, mut rng) = (encode(&Response::Map(map.into())), fastrand::Rng::with_seed(1));
        let mut decoded = 0;
        for _ in 0..500 {
            let mut bytes = intact.clone();
            for _ in 0..3 {
                bytes[rng.usize(8..intact.len())] = rng.u8(..);
            }
            if let Ok(Response::Map(map)) = read(&mut &bytes[..]).await {
                let routes = map.routes(FROM.node, &SlotSet::default(), |_| false);
                assert!(!routes.is_here(0) || map.assigned().contains(0));
                assert!(map.wanted_voters(|_| false).len() <= 1);
                decoded += 1;
            }
        }
        assert!((1..500).contains(&decoded));
    }
}
