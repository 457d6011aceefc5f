//! The commands that make, show and use replicas.

use super::{info, meet, wait_for_cluster_of};
use crate::support::*;

fn replicate(master: &Node) -> String {
    format!("CLUSTER REPLICATE {}", master.id())
}

/// A master with every slot and the key `k`, its in-sync replica, and a master without slots.
fn trio() -> [Node; 3] {
    let nodes: [Node; 3] = Cluster::unformed(3, &[]).nodes.try_into().ok().unwrap();
    let [master, replica, spare] = &nodes;
    master.ok("CLUSTER ADDSLOTSRANGE 0 16383");
    master.ok("SET k v");
    replica.ok(&meet(master));
    spare.ok(&meet(master));
    // As tools do, without waiting for the meeting.
    replica.ok(&replicate(master));
    wait_until_in_sync(&nodes, 1);
    wait_for_cluster_of(&nodes);
    nodes
}

fn reader(replica: &Node) -> Connection {
    let mut connection = replica.connect();
    assert_eq!(connection.run("READONLY"), Value::ok());
    wait_until("the replica serves reads", || connection.run("GET k") == Value::bulk("v"));
    connection
}

#[test]
fn every_report_shows_the_replica_and_it_leads_raft() {
    let [master, replica, spare] = &trio();
    let lines = spare.run(&format!("CLUSTER REPLICAS {}", master.id()));
    let [line] = lines.items() else { panic!("{lines:?}") };
    let (line, address) = (line.text(), replica.address());
    assert!(line.starts_with(&format!("{} {address}@", replica.id())), "{line}");
    assert!(line.contains(&format!(" slave {} ", master.id())), "{line}");
    assert_eq!(line.split(' ').count(), 8, "{line}");

    let slots = spare.run("CLUSTER SLOTS");
    let listed = slots.items()[0].items()[2..].iter().map(|node| node.items()[2].text());
    assert_eq!(listed.collect::<Vec<_>>(), [master.id(), replica.id()]);
    let shards = spare.run("CLUSTER SHARDS");
    let described = shards.items()[0].items()[3].items()[1].items();
    assert_eq!([1, 9, 13].map(|at| described[at].text()), [&replica.id(), "replica", "online"]);

    let (ours, theirs) = (master.run("INFO"), replica.run("INFO"));
    let fields = ["connected_slaves", "in_sync_replicas", "sync_full"];
    assert_eq!(fields.map(|name| ours.field(name)), ["1"; 3]);
    let fields = ["role", "master_link_status", "in_sync", "master_replid"];
    assert_eq!(fields.map(|name| theirs.field(name)), ["slave", "up", "1", &ours.field(fields[3])]);
    assert_eq!(replica.run("ROLE").items()[2].integer(), i64::from(master.port()));
    wait_until("the replica leads", || info(master, "raft_leader") == replica.id());
}

#[test]
fn a_replica_answers_reads_only_after_readonly() {
    let [master, replica, _] = &trio();
    let moved = format!("MOVED 7629 {}", master.address());
    assert_eq!(replica.run("GET k").error(), moved);
    for undo in ["READWRITE", "RESET"] {
        let mut connection = reader(replica);
        assert!(connection.run("CLIENT INFO").text().contains(" flags=r "));
        assert_eq!(connection.run("SET k w").error(), moved);
        connection.run(undo);
        assert_eq!(connection.run("GET k").error(), moved);
    }
    let keys = [Value::bulk("k")];
    assert_eq!(replica.run("KEYS *").items(), keys);
    assert_eq!(replica.run("SCAN 0").items()[1].items(), keys);
    assert_eq!(replica.run("CLUSTER GETKEYSINSLOT 7629 9").items(), keys);
    assert_eq!(replica.run("RANDOMKEY"), keys[0]);
    assert_eq!(replica.run("DBSIZE").integer(), 1);
    assert!(replica.run("FLUSHALL").error().starts_with("READONLY"));
}

#[test]
fn wait_counts_the_replicas_that_show_a_write() {
    let [master, replica, spare] = &trio();
    let (mut writer, mut reader) = (master.connect(), reader(replica));
    for n in 0..20 {
        writer.run(&format!("SET k {n}"));
        assert_eq!(writer.run("WAIT 1 0").integer(), 1);
        assert_eq!(reader.run("GET k").text(), n.to_string());
    }
    assert_eq!(writer.run("WAIT 2 20").integer(), 1);
    assert_eq!(writer.run("WAITAOF 1 1 0").items(), [Value::Integer(1), Value::Integer(1)]);
    // Redisson's probes.
    assert_eq!(spare.run("WAIT 0 0").integer(), 0);
    assert_eq!(spare.run("WAITAOF 0 0 0").items()[1].integer(), 0);
}

#[test]
fn changes_that_would_strand_data_are_refused() {
    let [master, replica, spare] = &trio();
    for (node, command, error) in [
        (master, replicate(spare), "must be empty"),
        (spare, replicate(replica), "only replicate a master"),
        (spare, format!("CLUSTER REPLICATE {}", "ab".repeat(20)), "Unknown node"),
        (spare, format!("CLUSTER REPLICAS {}", replica.id()), "not a master"),
        (spare, format!("CLUSTER FORGET {}", master.id()), "master with replicas"),
        (replica, format!("CLUSTER FORGET {}", master.id()), "forget my master"),
        (replica, "CLUSTER DELSLOTS 7629".into(), "a master"),
        (replica, "CLUSTER ADDSLOTS 7629".into(), "a master"),
    ] {
        let reply = node.run(&command);
        assert!(reply.error().contains(error), "{command}: {reply:?}");
    }
    reader(replica);
    master.ok("FLUSHALL");
    assert!(master.run("CLUSTER RESET").error().contains("master with replicas"));
    master.ok("SET k v");
}

#[test]
fn a_replica_that_moves_or_is_reset_drops_its_copy() {
    let [master, replica, spare] = &trio();
    reader(replica);
    replica.ok(&replicate(spare));
    wait_until("it copies the empty master", || replica.run("DBSIZE") == Value::Integer(0));
    replica.ok(&replicate(master));
    reader(replica);

    replica.ok("CLUSTER RESET");
    assert_eq!(replica.run("DBSIZE").integer(), 0);
    assert_eq!(replica.run("ROLE").items()[0].text(), "master");
    wait_for_cluster_of([master, spare]);
    assert_eq!(master.run("GETSET k w").text(), "v");
}
