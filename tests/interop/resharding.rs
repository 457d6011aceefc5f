//! The real `redis-cli --cluster` and `valkey-cli --cluster` reshape a cluster that redis-py writes to.

use std::process::Command;

use mortise_slot_map::key_slot;
use tempfile::TempDir;

use crate::peers::{Peer, installed};
use crate::support::*;

/// The tools move a shard's lowest slots first, and each of these has keys.
const BUSY_SLOTS: u16 = 12;
const KEYS_PER_SLOT: usize = 35;

fn tag(slot: u16) -> String {
    (0..).map(|n| format!("{{{n}}}")).find(|tag| key_slot(tag.as_bytes()) == slot).unwrap()
}

#[track_caller]
fn tool(peer: Peer, line: &str) -> String {
    let mut cli = peer.program("cli");
    run(cli.arg("--cluster").args(line.split(' ')).arg("--cluster-yes")).success()
}

#[track_caller]
fn wait_until_all_agree(peer: Peer, node: &Node) {
    wait_until("the tool finds nothing amiss", || {
        let mut check = peer.program("cli");
        check.args(["--cluster", "check", &node.address().to_string()]);
        check.output().unwrap().status.success()
    });
}

/// Leaves `slot` as a reshard would that was interrupted after `moved` keys.
fn interrupt(slot: u16, source: &Node, target: &Node, moved: usize) {
    target.commit(&format!("CLUSTER SETSLOT {slot} IMPORTING {}", source.id()));
    source.commit(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", target.id()));
    for key in source.run(&format!("CLUSTER GETKEYSINSLOT {slot} {moved}")).items() {
        let migrate = format!("MIGRATE 127.0.0.1 {} {} 0 60000", target.port(), key.text());
        assert!(matches!(source.run(&migrate), Value::Simple(_)));
    }
}

fn reshape_under_writes(peer: Peer) {
    let nodes = Cluster::start(3, &[]).nodes;
    let [extra, replica] = [(); 2].map(|()| Node::start(&["--bootstrap", "no"]));

    let (first, at, extra_id) = (&nodes[0], nodes[0].address(), extra.id());
    let tags: Vec<_> = (0..BUSY_SLOTS).map(tag).collect();
    tags.iter().for_each(|tag| first.fill(&format!("{tag}still:"), KEYS_PER_SLOT, 100));
    let step = |line: String| {
        let output = tool(peer, &line);
        wait_until_all_agree(peer, first);
        output
    };

    step(format!("add-node {} {at}", extra.address()));
    let to_extra = if matches!(peer, Peer::Redis) {
        "slave --cluster-master"
    } else {
        "replica --cluster-primary"
    };
    step(format!("add-node {} {at} --cluster-{to_extra}-id {extra_id}", replica.address()));
    wait_until_in_sync(nodes.iter().chain([&extra, &replica]), 1);
    // redis-py cannot follow an ASK to a node that had no slot when it read the map.
    let second_id = nodes[1].id();
    step(format!(
        "reshard {at} --cluster-from {second_id} --cluster-to {extra_id} --cluster-slots 1"
    ));
    let mut python = Command::new(installed("PYTHON_BIN").join("python"));
    python.arg(repository().join("tests/interop/clients/redis_py_resharding.py"));
    let mut writer = Process::spawn(python.arg(at.port().to_string()).args(&tags));
    writer.wait_until("it writes", |writer| writer.output().contains("writing"));
    step(format!(
        "reshard {at} --cluster-from {} --cluster-to {extra_id} --cluster-slots 6",
        first.id()
    ));
    assert!(extra.run("DBSIZE").integer() >= 6 * KEYS_PER_SLOT as i64);

    for (slot, moved) in [(6, 0), (7, 3), (8, 40), (9, 1000)] {
        interrupt(slot, first, &extra, moved);
    }
    nodes[2].commit("CLUSTER DELSLOTS 16383");
    let epoch = nodes[2].number("cluster_current_epoch");
    for node in nodes.iter().chain([&extra, &replica]) {
        wait_until("it hears", || node.number("cluster_current_epoch") >= epoch);
    }
    // It asks before it covers a slot, whatever its flags say.
    let mut shell = Command::new("sh");
    shell
        .args(["-c", "echo yes | \"$0\" --cluster fix $1"])
        .arg(peer.program("cli").get_program())
        .arg(at.to_string());
    let fixed = run(&mut shell).success();
    assert!(fixed.contains("Case 2") && fixed.contains("Covering slot 16383"), "{fixed}");
    wait_until_all_agree(peer, first);

    step(format!("rebalance {at} --cluster-weight {extra_id}=0 --cluster-threshold 0.001"));
    assert_eq!(extra.run("DBSIZE").integer(), 0);
    step(format!("del-node {at} {}", replica.id()));
    step(format!("del-node {at} {extra_id}"));

    assert!(nodes.iter().any(|node| node.run("SET stop 1") == Value::ok()));
    assert!(writer.wait().success(), "{}", writer.output());
    let report = writer.output();
    let counters: i64 = report.lines().last().unwrap().split(' ').next().unwrap().parse().unwrap();
    let listed =
        |pattern| -> usize { nodes.iter().map(|node| node.run(pattern).items().len()).sum() };
    assert_eq!(listed("KEYS *still:*"), tags.len() * KEYS_PER_SLOT);
    let total: i64 = nodes.iter().map(|node| node.run("DBSIZE").integer()).sum();
    assert_eq!(total, (tags.len() * KEYS_PER_SLOT) as i64 + counters + 1, "{report}");
}

#[test]
fn redis_cli() {
    reshape_under_writes(Peer::Redis);
}

#[test]
fn valkey_cli() {
    reshape_under_writes(Peer::Valkey);
}

#[test]
fn migrate_goes_to_and_comes_from_real_servers() {
    for peer in [Peer::Redis, Peer::Valkey] {
        let (ours, theirs) = (Node::start(&[]), peer.start_in(TempDir::new().unwrap(), &[]));
        let mut admin = theirs.connect();
        admin.run("ACL SETUSER mover on >other ~* +@all");
        admin.run("CONFIG SET requirepass secret");
        ours.run("RPUSH {k}list a b");
        ours.ok("SET {k}text v EX 1000");
        let migrate = |rest| format!("MIGRATE 127.0.0.1 {}  3 60000 {rest}", theirs.port());
        assert!(ours.run(&migrate("KEYS {k}list")).error().contains("NOAUTH"));
        assert!(ours.run(&migrate("AUTH wrong KEYS {k}list")).error().contains("WRONGPASS"));
        ours.ok(&migrate("AUTH secret KEYS {k}list"));
        ours.ok(&migrate("AUTH2 mover other KEYS {k}text"));
        assert_eq!(ours.run("DBSIZE").integer(), 0);

        admin.run("SELECT 3");
        let back = format!("MIGRATE 127.0.0.1 {}  0 60000 KEYS {{k}}list {{k}}text", ours.port());
        assert_eq!(admin.run(&back), Value::ok());
        assert_eq!(ours.run("LRANGE {k}list 0 -1").items(), ["a", "b"].map(Value::bulk));
        assert!((1..=1000).contains(&ours.run("TTL {k}text").integer()));
    }
}
