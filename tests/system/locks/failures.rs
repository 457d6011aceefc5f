use super::*;

#[test]
fn any_node_serves_and_a_queue_outlives_its_leader() {
    let Cluster { mut nodes } = Cluster::replicated(2, 1, &[]);
    let token = insist(&nodes[0], "LOCK.ACQUIRE job ann 600000").integer();
    let mut old_leader = nodes.remove(raft_leader(&nodes));
    let _doomed = waiter(&old_leader, "job", "doomed", &[]);
    let mut waiters = [0, 1, 2].map(|n| waiter(&nodes[n], "job", &format!("w{n}"), &[]));
    old_leader.kill();

    let extend = format!("LOCK.EXTEND job ann {token} 1");
    nodes.iter().for_each(|node| assert_eq!(insist(node, &extend), ONE));
    wait_until("the dead node's waiter is dropped", || {
        owners(&nodes[0], "job")[1] == ["w0", "w1", "w2"]
    });
    for (token, waiter) in (token..).zip(&mut waiters) {
        assert_eq!(nodes[2].run(&format!("LOCK.BREAK job {token}")), ONE);
        assert_eq!(waiter.reply().integer(), token + 1);
    }
}

#[test]
fn without_a_quorum_nothing_is_done_and_a_restart_loses_nothing() {
    let Cluster { mut nodes } = Cluster::start(3, &[]);
    let token = insist(&nodes[0], "LOCK.ACQUIRE job ann 600000").integer();
    nodes[1..].iter_mut().for_each(Node::kill);
    for command in ["LOCK.INFO job", "LOCK.ACQUIRE other bob 600000"] {
        let refusal = "CLUSTERDOWN No Raft quorum can be reached; nothing was changed";
        assert_eq!(nodes[0].run(command).error(), refusal);
    }
    nodes[0].kill();
    nodes.iter_mut().for_each(Node::restart);
    assert_eq!(insist(&nodes[1], "LOCK.ACQUIRE job bob 600000"), Value::Null);
    assert_eq!(insist(&nodes[2], "LOCK.ACQUIRE other cat 600000").integer(), token + 1);
}

#[test]
fn a_recovery_grants_nothing_while_old_leases_may_run() {
    let Cluster { mut nodes } = Cluster::start(3, &[]);
    let token = insist(&nodes[0], "LOCK.ACQUIRE job ann 600000").integer();
    nodes[1..].iter_mut().for_each(Node::kill);
    nodes[0].ok("CLUSTER RECOVER");
    assert_eq!(insist(&nodes[0], &format!("LOCK.EXTEND job ann {token} 1000")), ZERO);
    assert!(nodes[0].run("LOCK.ACQUIRE job bob 1").error().contains("after a recovery"));
}

#[test]
fn a_node_that_has_granted_locks_joins_only_after_a_reset() {
    let (cluster, node) = (Cluster::start(2, &[]), Node::start(&["--bootstrap", "no"]));
    assert!(node.run("LOCK.ACQUIRE job ann 1").error().contains("not in a cluster"));
    node.ok("CLUSTER ADDSLOTS 0");
    let token = node.run("LOCK.ACQUIRE job ann 600000").integer();
    node.ok("CLUSTER DELSLOTS 0");
    let meet = format!("CLUSTER MEET 127.0.0.1 {}", cluster.nodes[0].port());
    assert!(node.run(&meet).error().contains("has granted locks"));
    assert!(node.run("CLUSTER RESET HARD").error().contains("holds locks"));

    assert_eq!(node.run(&format!("LOCK.BREAK job {token}")), ONE);
    node.ok("CLUSTER RESET");
    node.ok(&meet);
    assert!(insist(&node, "LOCK.ACQUIRE job bob 600000").integer() > token);
}
