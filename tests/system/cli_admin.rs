//! `mortise cluster create`, `status`, `failover` and `recover`.

use crate::support::*;

fn create(nodes: &[&Node]) -> Finished {
    administer("create", nodes)
}

fn status(node: &Node) -> Finished {
    run(mortise().args(["cluster", "status", &node.port().to_string()]))
}

/// Runs `mortise cluster WORDS` on the addresses of `nodes`.
fn administer(words: &str, nodes: &[&Node]) -> Finished {
    let addresses = nodes.iter().map(|node| node.address().to_string());
    run(mortise().arg("cluster").args(words.split(' ')).args(addresses))
}

/// The words of the table's row for `node`.
fn row<'a>(output: &'a str, node: &Node) -> Vec<&'a str> {
    let line = output.lines().find(|line| line.starts_with(&node.address().to_string()));
    line.unwrap_or_else(|| panic!("no row in:\n{output}")).split_whitespace().collect()
}

fn assert_untouched(node: &Node) {
    let info = node.run("CLUSTER INFO");
    assert_eq!(info.field("cluster_slots_assigned"), "0");
    assert_eq!(info.field("cluster_known_nodes"), "1");
}

#[test]
fn create_forms_a_cluster_that_is_ready_when_it_returns() {
    let cluster = Cluster::unformed(3, &[]);
    let [a, b, c] = &cluster.nodes[..] else { unreachable!() };
    let output = create(&[a, b, c]).success();
    for (node, key, slots) in [(a, "b", "0-5460"), (b, "c", "5461-10922"), (c, "a", "10923-16383")]
    {
        assert_eq!(node.run(&format!("SET {key} 1")), Value::ok());
        let id = node.run("CLUSTER MYID").text();
        let [_, shown_id, role, raft, _, _, shown_slots] = row(&output, node)[..] else {
            panic!("{output}")
        };
        assert_eq!([shown_id, role, shown_slots], [&id[..8], "master", slots]);
        assert!(["leader", "voter"].contains(&raft), "{output}");
    }
    assert_eq!(row(&create(&[c, b, a]).success(), a)[4..], ["ok", "1", "0-5460"]);
}

#[test]
fn create_finishes_what_an_interrupted_run_began() {
    let cluster = Cluster::unformed(3, &[]);
    let [a, b, c] = &cluster.nodes[..] else { unreachable!() };
    assert_eq!(a.run("CLUSTER ADDSLOTSRANGE 0 5460"), Value::ok());
    assert_eq!(b.run("CLUSTER ADDSLOTSRANGE 5461 10922"), Value::ok());
    assert_eq!(b.run(&format!("CLUSTER MEET 127.0.0.1 {}", a.port())), Value::ok());
    assert!(create(&[a, b, c]).success().contains("The cluster is healthy."));
}

#[test]
fn create_changes_nothing_when_a_node_is_unfit() {
    let fresh = Node::start(&["--bootstrap", "no"]);
    let mut owner = Node::start(&[]);
    let formed = Cluster::start(2, &[]);
    let [a, b] = &formed.nodes[..] else { unreachable!() };

    create(&[&fresh, &owner]).fails_with(&[&owner.address().to_string(), "--bootstrap no"]);
    create(&[&fresh, &fresh]).fails_with(&["listed twice"]);
    create(&[a, &fresh]).fails_with(&["already belongs", &b.address().to_string()]);
    create(&[&fresh, a, b]).fails_with(&["cannot join"]);
    owner.kill();
    create(&[&fresh, &owner]).fails_with(&[&owner.address().to_string(), "refused"]);
    assert_untouched(&fresh);
}

#[test]
fn status_fails_while_a_node_is_down() {
    let mut cluster = Cluster::start(3, &[]);
    let healthy = |node: &Node| wait_until("status succeeds", || status(node).status.success());
    healthy(&cluster.nodes[0]);

    cluster.nodes[2].kill();
    let down = cluster.nodes[2].address();
    status(&cluster.nodes[0]).fails_with(&[&format!("{down} is unreachable"), "not healthy"]);
    status(&cluster.nodes[2]).fails_with(&[&down.to_string(), "refused"]);
    wait_until("the node is shown as failed", || {
        row(&status(&cluster.nodes[0]).output, &cluster.nodes[2])[4] == "failed"
    });

    cluster.nodes[2].restart();
    healthy(&cluster.nodes[2]);
}

#[test]
fn status_fails_while_slots_have_no_owner() {
    let node = Node::start(&["--bootstrap", "no"]);
    assert_eq!(node.run("CLUSTER ADDSLOTSRANGE 0 16000"), Value::ok());
    status(&node).fails_with(&["0-16000", "383 of 16384 slots have no owner"]);
}

#[test]
fn create_gives_masters_replicas_and_accepts_them_after_a_failover() {
    let cluster = Cluster::unformed(4, &[]);
    let [a, b, c, d] = &cluster.nodes[..] else { unreachable!() };
    administer("create --replicas 1", &[a, b, c]).fails_with(&["multiple of 2"]);
    assert_untouched(a);
    let assert_follows = |replica: &Node, master: &Node| {
        let output = administer("create --replicas 1", &[a, b, c, d]).success();
        let [_, _, role, _, state, _, "of", shown] = row(&output, replica)[..] else {
            panic!("{output}")
        };
        assert_eq!([role, state, shown], ["replica", "in-sync", &master.address().to_string()]);
    };
    assert_follows(c, a);
    assert_eq!(a.run("SET b 1"), Value::ok());

    administer("failover", &[a]).fails_with(&["to a replica"]);
    administer("failover", &[c]).success();
    assert_eq!(c.run("GET b").text(), "1");
    assert_follows(a, c);
    administer("failover --force", &[a]).success();
    assert_eq!(a.run("GET b").text(), "1");
}

#[test]
fn recover_brings_back_a_replica_whose_master_had_the_only_vote() {
    let mut nodes = Cluster::unformed(2, &[]).nodes;
    let [master, replica] = &mut nodes[..] else { unreachable!() };
    administer("create --replicas 1", &[master, replica]).success();
    assert_eq!(master.run("SET k v"), Value::ok());
    let ids = [&master, &replica].map(|node| node.run("CLUSTER MYID").text());
    administer("recover --confirm", &[replica]).fails_with(&["nothing to recover"]);

    master.kill();
    administer("recover", &[replica]).fails_with(&["is unreachable", "--confirm"]);
    let advice = administer("recover --confirm", &[replica]).success();
    assert!(advice.contains(&format!("failover --takeover {}", replica.address())), "{advice}");
    administer("failover --takeover", &[replica]).success();
    assert_eq!(replica.run("GETSET k w").text(), "v");

    master.restart();
    wait_until("the old master follows", || status(master).status.success());
    assert_eq!(row(&status(replica).output, master)[2], "replica");
    assert_eq!(replica.run("GET k").text(), "w");
    assert_eq!([&master, &replica].map(|node| node.run("CLUSTER MYID").text()), ids);
}

#[test]
fn after_a_recovery_the_lost_nodes_can_be_forgotten() {
    let mut cluster = Cluster::start(5, &[]);
    let ids: Vec<_> = cluster.nodes.iter().map(|node| node.run("CLUSTER MYID").text()).collect();
    assert_eq!(cluster.owner("b").run("SET b 1"), Value::ok());
    cluster.nodes.truncate(2);
    administer("recover --confirm", &[&cluster.nodes[0]]).success();
    for lost in &ids[2..] {
        cluster.nodes[1].commit(&format!("CLUSTER FORGET {lost}"));
    }
    assert_eq!(cluster.nodes[1].run("CLUSTER ADDSLOTSRANGE 6553 16383"), Value::ok());
    cluster.wait_until_settled();
    assert_eq!(cluster.nodes[1].run("GET b").text(), "1");
}
