//! What operators see of a node: statistics, logs and metrics.

use std::fs;

use serde_json::{Value as Json, json};

use crate::support::*;

#[test]
fn counts_from_every_thread_add_up_and_rates_follow() {
    let node = Node::start(&["--threads", "3", "--appendonly", "no"]);
    let mut clients = [(); 3].map(|()| node.connect());
    clients.iter_mut().for_each(|client| client.send_bytes(&b"GET k\r\n".repeat(5000)));
    clients.iter_mut().for_each(|client| client.expect_bytes(&b"$-1\r\n".repeat(5000)));
    drop(clients);
    assert!(node.run("INFO commandstats").field("cmdstat_get").starts_with("calls=15000,"));
    wait_until("there is a rate", || node.number("instantaneous_ops_per_sec") > 0);
    // An error that comes after waiting is counted too.
    node.run("CLUSTER FORGET 0000000000000000000000000000000000000001").error();
    assert!(node.run("INFO all").field("cmdstat_cluster|forget").ends_with("failed_calls=1"));
    node.ok("FLUSHALL");
    wait_until("the keys are freed", || node.number("lazyfreed_objects") == 1);
}

#[test]
fn a_monitor_that_does_not_read_is_dropped_and_holds_nobody_up() {
    let node = Node::start(&["--client-output-buffer-limit", "pubsub 1mb 0 0"]);
    let (mut monitor, mut client) = (node.connect(), node.connect());
    assert_eq!(monitor.run("MONITOR"), Value::ok());
    client.run("GET k");
    assert!(monitor.reply().text().ends_with(r#"] "GET" "k""#));
    assert!(client.run("CLIENT LIST").text().contains("flags=O"));
    let word = "x".repeat(200_000);
    wait_until("the monitor is dropped", || {
        assert_eq!(client.call(&["EXISTS", &word]).integer(), 0);
        !client.run("CLIENT LIST").text().contains("flags=O")
    });
}

#[test]
fn paused_writes_run_when_the_pause_ends() {
    let node = Node::start(&[]);
    let mut writer = node.connect();
    node.ok("CLIENT PAUSE 600000 WRITE");
    writer.send(&["INCR", "k"]);
    wait_until("the write waits", || node.number("blocked_clients") == 1);
    assert_eq!(node.run("GET k"), Value::Null);
    node.ok("CLIENT UNPAUSE");
    assert_eq!(writer.reply().integer(), 1);
    writer.send_bytes(b"CLIENT PAUSE 50\r\nINCR k\r\n");
    writer.expect_bytes(b"+OK\r\n:2\r\n");
}

#[test]
fn rewritten_settings_survive_a_restart() {
    let mut node = Node::start(&[]);
    assert_eq!(
        node.run("CONFIG REWRITE").error(),
        "ERR The server is running without a config file"
    );
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "# Mine\nlua-time-limit = 9 # ms\n").unwrap();
    node.restart_with(&[file.path().to_str().unwrap(), "--maxclients", "77"]);
    node.ok("CONFIG SET busy-reply-threshold 8 loglevel warning");
    node.ok("CONFIG REWRITE");
    let expected = "# Mine\nlua-time-limit = 8 # ms\nloglevel = \"warning\"\n";
    assert_eq!(fs::read_to_string(&file).unwrap(), expected);
    node.stop();
    assert!(!node.process.output().contains("shutting down"));
    node.restart();
    assert_eq!(node.run("CONFIG GET busy-reply-threshold").items()[1].text(), "8");
}

#[test]
fn the_logs_tell_why_a_failover_happened() {
    let [mut master, replica, witness] = master_replica_and_witness(&["--log-format", "json"]);
    let [old, new, third] = [&master, &replica, &witness].map(|node| node.address().to_string());
    let wait_for_event = |node: &Node, wanted: Json| {
        wait_for(&wanted.to_string(), || {
            let output = node.process.output();
            let lines = output.split_inclusive('\n').filter(|line| line.ends_with('\n'));
            let mut events = lines.map(|line| serde_json::from_str::<Json>(line).unwrap());
            events.rfind(|event| {
                wanted.as_object().unwrap().iter().all(|(name, it)| event[name] == *it)
            })
        })
    };
    wait_until_in_sync([&master, &replica, &witness], 1);
    master.kill();
    wait_until("the replica takes over", || replica.is_master());
    let failure =
        json!({ "message": "a node has failed", "address": old, "refuses_connections": true });
    assert_eq!(wait_for_event(&replica, failure)["witnesses"], format!("{third}: refused"));
    wait_for_event(&replica, json!({ "reason": "the master has failed", "in_sync": true }));
    let message = "a shard has a new master";
    wait_for_event(
        &witness,
        json!({ "message": message, "former": old, "master": new, "was_in_sync": true }),
    );
}

#[test]
fn readiness_and_metrics_follow_a_replica_s_state() {
    let [mut master, mut replica] = Cluster::replicated(1, 1, &[]).nodes.try_into().ok().unwrap();
    let port = MetricsPort::open(&mut replica, &["--bootstrap", "no"]);
    wait_until("it is ready", || port.get("/readyz") == (200, "ready\n".into()));
    wait_until("it reports skew", || port.metric("clock_skew_seconds").is_some());
    replica.run("INFO cluster").field("cluster_max_clock_skew_ms").parse::<u64>().unwrap();
    replica.run("GET secret-key");
    replica.connect().call(&["EVAL_RO", "return {err = 'secret-code here'}", "0"]).error();
    for (series, value) in [
        ("master", 0.0),
        ("master_link_up", 1.0),
        (r#"commands_rejected_total{command="get"}"#, 1.0),
        (r#"error_replies_total{code="MOVED"}"#, 1.0),
        (r#"error_replies_total{code="other"}"#, 1.0),
        (r#"command_duration_seconds_count{command="eval_ro"}"#, 1.0),
    ] {
        assert_eq!(port.metric(series), Some(value), "{series}");
    }
    assert!(!port.get("/metrics").1.contains("secret"));
    master.kill();
    wait_until("it is not ready", || port.get("/readyz").1.contains("without a link"));
    assert_eq!(["/readyz", "/healthz", "/"].map(|path| port.get(path).0), [503, 200, 404]);
}
