use super::*;

fn lone(flags: &[&str]) -> Node {
    Cluster::unformed(1, flags).nodes.remove(0)
}

#[test]
fn everything_crosses_a_secured_bus_and_a_refused_connection_is_still_evidence() {
    let [mut master, replica, witness] = master_replica_and_witness(&["--cluster-secret", SECRET]);
    for node in [&master, &replica, &witness] {
        node.ok("CONFIG SET cluster-node-timeout 100s");
    }
    master.fill("{k}", 40, 300_000);
    let mut subscriber = witness.connect();
    subscriber.run("SUBSCRIBE news");
    for payload in ["m".into(), "m".repeat(8 << 20)] {
        master.connect().call(&["PUBLISH", "news", &payload]);
        assert!(subscriber.reply().items()[2].text() == payload);
    }
    master.kill();
    wait_until("the replica serves", || replica.run("STRLEN {k}39") == Value::Integer(300_000));
    master.lose_data();
    master.restart();
    wait_until_equal(&replica, &master);
    assert!(!master.process.output().contains(SECRET));
}

#[test]
fn nodes_that_do_not_share_a_secret_say_so() {
    let member = lone(&["--cluster-secret", SECRET]);
    let (other, plain) = (lone(&["--cluster-secret", "another secret, just as long"]), lone(&[]));
    let refusal = |from: &Node, to: &Node| {
        from.run(&format!("CLUSTER MEET 127.0.0.1 {}", to.port())).error().to_owned()
    };
    assert_eq!(
        refusal(&other, &member),
        "ERR Cannot authenticate the other node: the two nodes have different cluster secrets"
    );
    wait_for_log(&member, "different cluster secrets");
    wait_for_log(&other, "different cluster secrets");
    assert!(refusal(&member, &plain).contains("the same cluster-secret"));
    assert!(refusal(&plain, &member).contains("this node has neither"));
    wait_for_log(&plain, "this node has neither");
    assert!([member, other, plain].iter().all(|node| node.number("cluster_known_nodes") == 1));
}
