//! Scripts beside other clients, replicas and restarts.

use crate::support::*;

const SOON_BUSY: &[&str] = &["--threads", "1", "--busy-reply-threshold", "20"];

/// Starts a request on key `k` that never ends, and returns once that key's slot is busy.
fn hang(node: &Node, command: &str, script: &str) -> Connection {
    let mut runner = node.connect();
    runner.send(&[command, script, "1", "k"]);
    wait_until(
        "the slot is busy",
        || matches!(node.run("GET k"), Value::Error(text) if text.starts_with("BUSY")),
    );
    runner
}

#[test]
fn an_endless_script_holds_only_its_slot_until_it_is_killed() {
    let node = Node::start(SOON_BUSY);
    let mut neighbour = node.connect();
    assert_eq!(neighbour.run("SET other 1"), Value::ok());
    for script in [
        "while true do pcall(function() while true do end end) end",
        "while true do redis.call('GET', KEYS[1]) end",
        "string.find(('a'):rep(99), ('a*'):rep(50) .. 'b')",
    ] {
        let mut runner = hang(&node, "EVAL", script);
        assert_eq!(neighbour.run("SET other 2"), Value::ok());
        assert_eq!(
            neighbour.call(&["EVAL", "return redis.call('INCR', KEYS[1])", "1", "other"]).integer(),
            3
        );
        assert!(neighbour.run("FUNCTION KILL").error().starts_with("BUSY"));
        assert_eq!(neighbour.run("SCRIPT KILL"), Value::ok());
        assert!(runner.reply().error().starts_with("ERR Script killed by user with SCRIPT KILL"));
        assert_eq!(runner.run("GET k"), Value::Null);
    }
}

#[test]
fn an_endless_function_is_shown_and_killed() {
    let node = Node::start(SOON_BUSY);
    let code = "#!lua name=l\nredis.register_function('spin', function() while true do end end)";
    node.connect().call(&["FUNCTION", "LOAD", code]);
    let mut runner = hang(&node, "FCALL", "spin");
    assert_eq!(node.run("FUNCTION STATS").items()[1].items()[1].text(), "spin");
    node.ok("FUNCTION KILL");
    assert!(runner.reply().error().starts_with("ERR Script killed by user with FUNCTION KILL"));
    assert_eq!(node.run("FUNCTION STATS").items()[1], Value::Null);
}

#[test]
fn a_script_that_has_written_ends_only_with_its_node_and_leaves_nothing() {
    let mut node = Node::start(SOON_BUSY);
    let _runner = hang(&node, "EVAL", "redis.call('SET', KEYS[1], 1) while true do end");
    assert!(node.run("SCRIPT KILL").error().starts_with("UNKILLABLE"));
    node.connect().send(&["SHUTDOWN", "NOSAVE"]);
    assert!(node.process.wait().success());
    node.restart();
    assert_eq!(node.run("GET k"), Value::Null);
}

#[test]
fn an_endless_script_causes_no_failover() {
    let nodes = master_replica_and_witness(&["--threads", "1"]);
    let [master, replica, _] = &nodes;
    // Long enough for a heartbeat that had stopped to be missed twice over.
    nodes
        .iter()
        .for_each(|node| node.ok("CONFIG SET cluster-node-timeout 2000 lua-time-limit 4500"));
    let mut runner = hang(master, "EVAL", "while true do end");
    master.ok("SET other 1");
    assert!(master.is_master() && !replica.is_master());
    master.ok("SCRIPT KILL");
    assert!(runner.reply().error().contains("killed"));
    wait_until_equal(master, replica);
}

#[test]
fn settings_that_wait_for_a_script_do_not_keep_it_from_being_killed() {
    let node = Node::start(SOON_BUSY);
    let mut runner = hang(&node, "EVAL", "while true do end");
    let operators = [["appendonly", "no"], ["timeout", "0"]].map(|[name, value]| {
        let mut operator = node.connect();
        operator.send(&["CONFIG", "SET", name, value]);
        node.ok("SET other 1");
        operator
    });
    node.ok("SCRIPT KILL");
    assert!(runner.reply().error().contains("killed"));
    operators.into_iter().for_each(|mut operator| assert_eq!(operator.reply(), Value::ok()));
}

#[test]
fn a_full_sync_that_waits_for_a_script_stops_no_other_slot() {
    let [master, _replica, newcomer] = &master_replica_and_witness(SOON_BUSY);
    master.ok("SET other 1");
    let mut runner = hang(master, "EVAL", "while true do end");
    let full_syncs = master.number("sync_full");
    newcomer.replicate(master);
    wait_until("a full sync is asked for", || master.number("sync_full") > full_syncs);
    (0..20).for_each(|_| master.ok("SET other 2"));
    master.ok("SCRIPT KILL");
    assert!(runner.reply().error().contains("killed"));
    wait_until_equal(master, newcomer);
}

#[test]
fn a_script_on_a_replica_can_be_killed_while_it_holds_up_the_stream_and_ends_when_overdue() {
    let [master, replica, _witness] =
        &master_replica_and_witness(&["--threads", "1", "--busy-reply-threshold", "0"]);
    for (remedy, reason) in [("SCRIPT KILL", "by user"), ("CONFIG SET lua-time-limit 1", "replica")]
    {
        wait_until_in_sync([master, replica], 1);
        wait_until_equal(master, replica);
        let (mut runner, mut writer) = (replica.connect_readonly(), master.connect());
        let script = "redis.log(redis.LOG_WARNING, ARGV[1]) while true do end";
        runner.send(&["EVAL_RO", script, "1", "k", remedy]);
        wait_until("the script runs", || replica.process.output().contains(remedy));
        writer.send(&["INCR", "k"]);
        wait_until("the replica has a write to apply", || {
            replica.number("master_repl_offset") > replica.number("slave_repl_offset")
        });
        wait_until("the remedy is taken", || replica.run(remedy) == Value::ok());
        assert!(runner.reply().error().contains(reason));
        assert!(writer.reply().integer() > 0);
    }
    wait_until_equal(master, replica);
}

#[test]
fn a_script_on_a_replica_does_not_hold_up_its_master() {
    let nodes = master_replica_and_witness(&["--threads", "1", "--busy-reply-threshold", "0"]);
    let [master, replica, _] = &nodes;
    // So a master that waited for its replica would wait for good.
    nodes.iter().for_each(|node| node.ok("CONFIG SET cluster-node-timeout 900000"));
    let (single, several) =
        ("INCR {k}", "EVAL redis.call('INCR','{k}')redis.call('INCR','{k}2') 1 {k}");
    let rounds = [("1", [single, several]), ("1", [several, single]), ("0", [several, single])];
    for (round, (keys, writes)) in rounds.into_iter().enumerate() {
        wait_until_equal(master, replica);
        let (mut runner, mark) = (replica.connect_readonly(), format!("round-{round}"));
        let script = format!("redis.log(redis.LOG_WARNING, '{mark}') while true do end");
        runner.send(&["EVAL_RO", &script, keys, "{k}"]);
        wait_until("the script runs", || replica.process.output().contains(&mark));
        for write in ["INCR other"].iter().chain(&writes).cycle().take(30) {
            assert!(!matches!(master.run(write), Value::Error(_)));
        }
        assert!(replica.number("master_repl_offset") > replica.number("slave_repl_offset"));
        wait_until("the script is killed", || replica.run("SCRIPT KILL") == Value::ok());
    }
    wait_until_equal(master, replica);
}

#[test]
fn a_script_on_a_replica_that_resumes_or_saves_does_not_hold_up_its_master() {
    let flags = ["--busy-reply-threshold", "0", "--cluster-node-timeout", "900000"];
    let [mut master, mut replica, _witness] = master_replica_and_witness(&flags);
    let spin = |replica: &Node, mark: &str| {
        let mut runner = replica.connect_readonly();
        let script = format!("redis.log(redis.LOG_WARNING, '{mark}') while true do end");
        runner.send(&["EVAL_RO", &script, "0"]);
        wait_until("the script runs", || replica.process.output().contains(mark));
        runner
    };
    let write_and_kill = |master: &Node, replica: &Node| {
        (0..100).for_each(|_| master.ok("SET other 1"));
        replica.ok("SCRIPT KILL");
        wait_until_equal(master, replica);
    };
    let _runner = spin(&replica, "before-a-snapshot");
    assert!(matches!(replica.run("BGSAVE"), Value::Simple(_)));
    write_and_kill(&master, &replica);

    // A frozen master neither drops its replica nor lets it resume.
    master.freeze();
    replica.restart();
    wait_until("it follows", || replica.process.output().contains("following a master"));
    let _runner = spin(&replica, "before-a-link");
    master.thaw();
    write_and_kill(&master, &replica);
}

#[test]
fn a_script_in_the_way_of_a_full_sync_holds_only_its_slot() {
    let [master, _replica, mut newcomer] = master_replica_and_witness(SOON_BUSY);
    // More than the sockets hold, in a slot before the script's.
    master.fill("{c}", 600, 100_000);
    let sent = || master.number("total_net_repl_output_bytes");
    let before = sent();
    newcomer.replicate(&master);
    wait_until("the walk begins", || sent() > before + 100_000);
    newcomer.freeze();
    let _runner = hang(&master, "EVAL", "while true do end");
    newcomer.thaw();
    wait_until("the walk reaches the script", || sent() > before + 60_000_000);
    master.fill("{c}new", 100, 10);
    assert_eq!(newcomer.info("master_sync_in_progress"), "1");
    master.ok("SCRIPT KILL");
    wait_until_equal(&master, &newcomer);
}

#[test]
fn a_master_that_is_replaced_during_a_script_that_has_written_can_still_be_shut_down() {
    let [mut master, replica, _witness] = master_replica_and_witness(SOON_BUSY);
    let _runner = hang(&master, "EVAL", "redis.call('SET', KEYS[1], 1) while true do end");
    replica.ok("CLUSTER FAILOVER FORCE");
    wait_until("the master has heard", || {
        master.run("CLUSTER NODES").text().contains("myself,slave")
    });
    master.connect().send(&["SHUTDOWN", "NOSAVE"]);
    assert!(master.process.wait().success());
}

#[test]
fn effects_reach_replicas_and_survive_a_restart() {
    let [mut master, mut replica, _witness] = master_replica_and_witness(&[]);
    let write = "local n = math.random(1e9)
        redis.call('SET', KEYS[1], n) redis.call('SET', KEYS[1] .. 'undeclared', n) return n";
    let read =
        ["EVAL_RO", "return redis.call('MGET', KEYS[1], KEYS[1] .. 'undeclared')", "1", "{k}"];
    let number = master.connect().call(&["EVAL", write, "1", "{k}"]).integer();
    let both = Value::Array(vec![Value::bulk(number.to_string()); 2]);
    wait_until("the replica has both keys", || replica.connect_readonly().call(&read) == both);
    assert!(replica.connect().call(&read).error().starts_with("MOVED"));
    let refused = replica.connect_readonly().call(&["EVAL", write, "1", "{k}"]);
    assert!(refused.error().starts_with("READONLY"), "{refused:?}");

    [&mut master, &mut replica].into_iter().for_each(Node::kill);
    [&mut master, &mut replica].into_iter().for_each(Node::restart);
    wait_until("the master has both keys", || master.connect_readonly().call(&read) == both);
}

#[test]
fn a_script_that_passes_the_memory_limit_harms_no_other() {
    let node = Node::start(&["--lua-memory-limit", "4mb"]);
    let mut client = node.connect();
    client.call(&["SET", "large", &"x".repeat(5 << 20)]);
    for script in ["local t while true do t = {t} end", "redis.pcall('GET', 'large')"] {
        assert!(client.call(&["EVAL", script, "0"]).error().contains("lua-memory-limit"));
        assert_eq!(
            client.call(&["EVAL", "return redis.call('STRLEN', 'large')", "0"]).integer(),
            5 << 20
        );
    }
    node.ok("CONFIG SET lua-memory-limit 32mb");
    assert_eq!(
        client.call(&["EVAL", "return #redis.call('GET', 'large')", "0"]).integer(),
        5 << 20
    );
}
