use std::sync::Arc;
use std::time::Duration;

use mortise_slot_map::NodeId;

use super::{LinkState, MasterLink, ReplicaLink, ReplicationStatus};
use crate::testing::TestClient;

const OTHER: NodeId = NodeId([7; 20]);

fn client_with(status: ReplicationStatus) -> TestClient {
    let mut client = TestClient::new();
    Arc::get_mut(&mut client.server).unwrap().replication = Arc::new(status);
    client
}

#[test]
fn a_master_lists_its_replicas() {
    let link = |port, state| ReplicaLink {
        node: OTHER,
        address: ([127, 0, 0, 1], port).into(),
        state,
        offset: 40,
        lag: Duration::from_millis(2500),
    };
    let replicas = vec![link(7001, LinkState::Online), link(7002, LinkState::Syncing)];
    let backlog = Some(10..50);
    let mut client =
        client_with(ReplicationStatus { offset: 50, replicas, backlog, ..Default::default() });
    assert_eq!(client.send("ROLE"), "*3 $6 master :50 *1 *3 $9 127.0.0.1 $4 7001 $2 40");
    let info = client.send("INFO replication");
    for expected in [
        "connected_slaves:2 slave0:ip=127.0.0.1,port=7001,state=online,offset=40,lag=2 ",
        "second_repl_offset:-1 ",
        "repl_backlog_first_byte_offset:11 repl_backlog_histlen:40",
    ] {
        assert!(info.contains(expected), "{info}");
    }
}

#[test]
fn a_replica_says_so_and_waits_for_nothing() {
    let master = ([127, 0, 0, 1], 7000).into();
    let master_link =
        Some(MasterLink { node: OTHER, master, state: LinkState::Online, applied: 9 });
    let mut client = client_with(ReplicationStatus { master_link, ..Default::default() });
    assert_eq!(client.send("ROLE"), "*5 $5 slave $9 127.0.0.1 :7000 $9 connected :9");
    assert!(client.send("HELLO").contains("$4 role $7 replica"));
    for command in ["WAIT 0 0", "WAITAOF 0 0 0"] {
        assert!(client.send(command).contains("cannot be used with replica instances"));
    }
}
