//! The remedies for caches, over real connections and across failures.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::support::*;

fn lease(node: &Node, key: &str, lease_ms: u32) -> i64 {
    let reply = node.run(&format!("CACHE.GET {key} {lease_ms}"));
    assert_eq!(reply.items()[0].text(), "fill");
    reply.items()[1].integer()
}

fn fill(node: &Node, key: &str, rest: &str) {
    let lease = lease(node, key, 60_000);
    assert_eq!(node.run(&format!("CACHE.FILL {key} {lease} {rest}")).integer(), 1);
}

fn state(node: &Node, key: &str) -> String {
    node.run(&format!("CACHE.GET {key} 60000")).items()[0].text()
}

#[test]
fn a_thousand_misses_at_once_cause_one_fill() {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    let node = Node::start(&["--threads", "2"]);
    let mut callers: Vec<_> = (0..1000).map(|_| node.connect()).collect();
    callers
        .iter_mut()
        .for_each(|caller| caller.send(&["CACHE.GET", "k", "600000", "WAIT", "600000"]));
    wait_until("all but one wait", || node.number("blocked_clients") == 999);
    let filler = wait_for("one is answered", || callers.iter().position(Connection::has_input));
    let lease = callers.swap_remove(filler).reply().items()[1].integer();
    assert_eq!(node.run(&format!("CACHE.FILL k {lease} 600000 VALUE v")).integer(), 1);
    let hit = Value::Array(vec![Value::bulk("hit"), Value::bulk("v")]);
    callers.iter_mut().for_each(|caller| assert_eq!(caller.reply(), hit));
}

#[test]
fn a_lapsed_lease_passes_to_a_waiter() {
    let node = Node::start(&[]);
    let lapsed = lease(&node, "k", 100);
    let reply = node.run("CACHE.GET k 60000 WAIT 50000");
    assert_eq!(reply.items()[0].text(), "fill");
    assert_eq!(node.run(&format!("CACHE.FILL k {lapsed} 1000 ABSENT")).integer(), 0);
}

#[test]
fn a_fill_that_races_with_a_delete_is_refused_across_failovers() {
    let [first, second, _witness] = &master_replica_and_witness(&[]);
    let old = lease(first, "k", 600_000);
    let is_refused =
        |node: &Node| node.run(&format!("CACHE.FILL k {old} 1000 VALUE old")).integer() == 0;
    for (from, to) in [(first, second), (second, first)] {
        wait_until("the replica is in sync", || {
            from.is_master() && !to.is_master() && to.number("in_sync") == 1
        });
        to.ok("CLUSTER FAILOVER");
        wait_until("it serves", || to.run("GET k") == Value::Null);
        // The first master never sees this delete: one of a missing key is not logged.
        if to.port() == second.port() {
            to.run("DEL k");
        }
        assert!(is_refused(to));
    }
}

#[test]
fn filters_and_cache_state_survive_the_log_a_snapshot_and_dump() {
    let mut node = Node::start(&[]);
    node.ok("BF.RESERVE large 0.001 5000000");
    node.run("BF.MADD large a b");
    node.run("BF.INSERT small CAPACITY 1 ITEMS a b c");
    fill(&node, "miss", "600000 ABSENT");
    fill(&node, "fresh", "600000 VALUE v STALE 600000");
    fill(&node, "stale", &format!("1 VALUE {} STALE 600000", "v".repeat(70_000)));
    let dumps = |node: &Node| {
        ["large", "small", "fresh", "stale"].map(|key| node.run(&format!("DUMP {key}")))
    };
    let before = dumps(&node);
    for saves in [false, true] {
        if saves {
            node.ok("SAVE");
        }
        node.kill();
        node.restart();
        assert!(dumps(&node) == before);
        let states = ["miss", "fresh", "stale", "stale"].map(|key| state(&node, key));
        assert_eq!(states, ["absent", "hit", "fill", "stale"]);
    }
    let Value::Bulk(payload) = &before[1] else { panic!("no payload") };
    assert_eq!(node.connect().call(&[b"RESTORE", &b"copy"[..], b"0", payload]), Value::ok());
    assert_eq!(node.run("BF.MEXISTS copy c z").items(), [1, 0].map(Value::Integer));
}

#[test]
fn a_filter_larger_than_the_memory_limit_is_refused() {
    let node = Node::start(&["--maxmemory", "100mb"]);
    assert!(node.run("BF.RESERVE f 0.01 100000000").error().starts_with("ERR Insufficient memory"));
    node.ok("BF.RESERVE f 0.01 1000000");
}

#[test]
fn the_biggest_and_hottest_keys_are_found_on_any_shard() {
    let cluster = Cluster::start(3, &[]);
    for (key, bytes) in [("a", 50_000), ("b", 9000), ("c\x1b[2J", 700_000), ("d", 1)] {
        cluster.owner(key).connect().call(&["SET", key, &"v".repeat(bytes)]);
    }
    let address = cluster.nodes[0].address().to_string();
    let listed = |arguments: &[&str]| -> Vec<String> {
        let output = run(mortise().args(arguments).arg(&address)).success();
        output.lines().skip(1).map(|line| line.rsplit(' ').next().unwrap().into()).collect()
    };
    assert_eq!(listed(&["bigkeys", "--count", "3"]), [r#""c\x1b[2J""#, r#""a""#, r#""b""#]);
    let stopping = AtomicBool::new(false);
    let hottest = thread::scope(|scope| {
        let _stop = StopOnDrop(&stopping);
        scope.spawn(|| {
            let mut client = cluster.owner("d").connect();
            while !stopping.load(Relaxed) {
                client.send_bytes("GET d\r\n".repeat(64).as_bytes());
                (0..64).for_each(|_| _ = client.reply());
            }
        });
        // On a busy machine the reader may get no turn while the nodes sample.
        wait_for("a hot key", || {
            Some(listed(&["hotkeys", "--seconds", "2"])).filter(|keys| !keys.is_empty())
        })
    });
    assert_eq!(hottest, [r#""d""#]);
}
