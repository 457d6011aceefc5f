use std::sync::Arc;

use mortise_gossip::{Health, PeerStatus};
use mortise_slot_map::{Address, Change, ClusterId, NodeId, ShardId, SlotSet, Topology};

use super::{ClusterView, LocalMap};
use crate::Journal;
use crate::testing::TestClient;

const ME: NodeId = NodeId([0xaa; 20]);
const PEER: NodeId = NodeId([0xbb; 20]);

fn lone(id: NodeId, port: u16, slots: SlotSet) -> Topology {
    let at = |port| ([127, 0, 0, 1], port).into();
    let address = Address { client: at(port), bus: at(port + 10000) };
    Topology::found(ClusterId([id.0[0]; 16]), id, address, ShardId(id.0), slots)
}

/// This node owns slot 0 and slots 6000-16383, and its peer the rest.
fn client_with_peer(health: Health) -> TestClient {
    let peer = lone(PEER, 7001, (1..=5999).into());
    let mut map = lone(ME, 7000, peer.assigned().complement());
    map.apply(&Change::Join { newcomer: peer.newcomer(PEER).unwrap(), seen_epoch: 0 }).unwrap();
    let status = PeerStatus { health, ping_sent_ms: 9, pong_received_ms: 8, ..Default::default() };
    let mut client = TestClient::new();
    Arc::get_mut(&mut client.server).unwrap().cluster = Arc::new(ClusterView {
        map: LocalMap { me: ME, topology: map.into() },
        peers: [(PEER, status)].into(),
        voters_are_settled: true,
    });
    client
}

#[test]
fn nodes_and_info_show_each_degree_of_failure() {
    for (health, flags, state) in [
        (Health::Healthy, "master - 9 8 0 connected", "ok cluster_slots_assigned:16384"),
        (Health::Suspected, "master,fail? - 9 8 0 disconnected", "ok"),
        (Health::Failed, "master,fail - 9 8 0 disconnected", "fail"),
    ] {
        let mut client = client_with_peer(health);
        let nodes = client.send("CLUSTER NODES");
        let expected = format!(
            "{ME} 127.0.0.1:7000@17000 myself,master - 0 0 0 connected 0 6000-16383\n\
             {PEER} 127.0.0.1:7001@17001 {flags} 1-5999"
        );
        assert_eq!(nodes, format!("${} {expected}", expected.len() + 1));
        assert!(client.send("CLUSTER INFO").contains(&format!("cluster_state:{state} ")));
    }
}

#[test]
fn slots_are_listed_in_order_even_those_of_a_failed_node() {
    let range = |bounds, port, id| format!("*3 {bounds} *4 $9 127.0.0.1 :{port} $40 {id} *0");
    let ranges =
        [range(":0 :0", 7000, ME), range(":1 :5999", 7001, PEER), range(":6000 :16383", 7000, ME)];
    let mut client = client_with_peer(Health::Failed);
    assert_eq!(client.send("CLUSTER SLOTS"), format!("*3 {}", ranges.join(" ")));

    client.send("HELLO 3");
    assert!(client.send("CLUSTER SLOTS").ends_with(" %0"));
    let shards = client.send("CLUSTER SHARDS");
    assert!(shards.starts_with("*2 %2 $5 slots *4 :0 :0 :6000 :16383 $5 nodes *1 %7 $2 id $40 aa"));
    assert!(shards.ends_with("$6 health $4 fail"), "{shards}");
}

#[test]
fn bad_arguments_get_the_errors_of_redis() {
    let mut client = client_with_peer(Health::Healthy);
    client.send("SET foo 1");
    for (command, error) in [
        ("ADDSLOTS 1 x", "Invalid or out of range slot"),
        ("DELSLOTS 16384", "Invalid or out of range slot"),
        ("ADDSLOTSRANGE 9 8", "start slot number 9 is greater than end slot number 8"),
        ("DELSLOTSRANGE 1 2 3", "wrong number of arguments for 'cluster|delslotsrange' command"),
        ("COUNTKEYSINSLOT -1", "Invalid slot"),
        ("GETKEYSINSLOT 1 -1", "Invalid slot or number of keys"),
        ("MEET x! 1", "Invalid node address specified: x!:1"),
        ("MEET 127.0.0.1 60000", "Invalid node address specified: 127.0.0.1:60000"),
        ("MEET 127.0.0.1 x", "Invalid base port specified: x"),
        ("MEET 127.0.0.1 1 x", "Invalid bus port specified: x"),
        ("SET-CONFIG-EPOCH -1", "Invalid config epoch specified: -1"),
        ("FORGET x", "Unknown node x"),
        (&format!("FORGET {ME}"), "I tried hard but I can't forget myself..."),
        ("REPLICATE x", "Unknown node x"),
        (&format!("REPLICATE {ME}"), "Can't replicate myself"),
        ("REPLICAS x", "Unknown node x"),
        ("FAILOVER x", "syntax error"),
        ("RESET x", "syntax error"),
        ("RESET", "CLUSTER RESET can't be called with master nodes containing keys"),
    ] {
        assert_eq!(client.send(&format!("CLUSTER {command}")), format!("-ERR {error}"));
    }
}

#[test]
fn a_script_starts_no_change_to_the_cluster() {
    let mut client = client_with_peer(Health::Healthy);
    let mut call = |words: &str| {
        let words = words.replace(' ', "', '");
        client.send(&format!(r#"EVAL "return redis.pcall('cluster', '{words}')" 0"#))
    };
    for words in [&format!("forget {PEER}"), "meet 127.0.0.1 1", "failover takeover", "addslots 1"]
    {
        assert_eq!(call(words), "-ERR This Redis command is not allowed from script", "{words}");
    }
    assert_eq!([call("keyslot foo"), call("saveconfig")], [":12182", "+OK"]);
}

#[test]
fn the_keys_of_a_slot_are_counted_and_listed() {
    let mut client = TestClient::new();
    (0..1000).for_each(|n| drop(client.send(&format!("SET {{foo}}{n} v"))));
    assert_eq!(client.send("CLUSTER KEYSLOT foo"), ":12182");
    assert_eq!(client.send("CLUSTER COUNTKEYSINSLOT 12182"), ":1000");
    for (asked, listed) in [(0, 0), (3, 3), (700, 700), (i64::MAX, 1000)] {
        let reply = client.send(&format!("CLUSTER GETKEYSINSLOT 12182 {asked}"));
        let keys: std::collections::BTreeSet<_> =
            reply.split(' ').filter(|w| w.starts_with('{')).collect();
        assert!(reply.starts_with(&format!("*{listed}")) && keys.len() == listed, "{asked}");
    }
}

#[test]
fn the_keys_of_a_slot_are_shown_only_once_they_are_committed() {
    let mut writer = TestClient::new();
    writer.send("SET foo v");
    for request in ["CLUSTER COUNTKEYSINSLOT 12182", "CLUSTER GETKEYSINSLOT 12182 1"] {
        let mut reader = writer.another();
        reader.send(request);
        let awaited = reader.session.take_condition().map(|(_, offset)| offset);
        assert_eq!(awaited, Some(writer.journal.end()), "{request}");
    }
}

#[test]
fn a_replica_leaves_stale_keys_to_its_master() {
    let mut client = client_with_peer(Health::Healthy);
    let mut view = client.server.cluster.view();
    let map = Arc::make_mut(&mut view.map.topology);
    let third = lone(NodeId([0xcc; 20]), 7002, SlotSet::default());
    let (master, seen_epoch) = (third.council().leader, u64::MAX);
    for change in [
        Change::Join { newcomer: third.newcomer(master).unwrap(), seen_epoch },
        Change::RemoveSlots { node: ME, slots: SlotSet::all(), seen_epoch },
        Change::Replicate { seat: map.seat(ME).unwrap(), shard: ShardId(master.0), seen_epoch },
    ] {
        map.apply(&change).unwrap();
    }
    client.send("SET bar v");
    client.server.routes.store(Arc::new(map.routes(ME, &SlotSet::default(), |_| false)));
    Arc::get_mut(&mut client.server).unwrap().cluster = Arc::new(view);
    client.server.drop_stale_keys(&SlotSet::default());
    assert_eq!(client.server.keyspace.key_count(), 1);
}

#[test]
fn keys_in_another_nodes_slots_are_dropped_at_once_and_logged() {
    let mut client = client_with_peer(Health::Healthy);
    // "bar" is in slot 5061, and "foo" in 12182.
    (0..1000).for_each(|n| drop(client.send(&format!("SET {{bar}}{n} v"))));
    client.send("SET foo v");
    let routes = client.server.cluster.map().topology.routes(ME, &SlotSet::default(), |_| false);
    client.server.routes.store(Arc::new(routes));

    client.server.drop_stale_keys(&(5061..=5061).into());
    assert_eq!(client.server.keyspace.key_count(), 1001);
    client.server.drop_stale_keys(&SlotSet::default());
    assert_eq!(client.server.keyspace.key_count(), 1);
    assert_eq!(client.logged()[1001..], ["MORTISE.CLEAR 5061"]);
}
