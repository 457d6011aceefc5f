//! `mortise cluster add`, `remove` and `rebalance`.

use std::process::Command;

use crate::support::*;

const KEYS_PER_SHARD: usize = 20;

/// `mortise cluster WORDS` on `nodes`, through `entry`.
fn command(words: &str, entry: &Node, nodes: &[&Node]) -> Command {
    let mut command = mortise();
    command.arg("cluster").args(words.split(' ')).args(["--address", &entry.port().to_string()]);
    command.args(nodes.iter().map(|node| node.address().to_string()));
    command
}

fn reshape(words: &str, entry: &Node, nodes: &[&Node]) -> Finished {
    run(&mut command(words, entry, nodes))
}

fn blank() -> Node {
    Node::start(&["--bootstrap", "no"])
}

fn assert_alone_and_empty(node: &Node) {
    assert_eq!(
        ["known_nodes", "slots_assigned"].map(|it| node.number(&format!("cluster_{it}"))),
        [1, 0]
    );
    assert_eq!(node.run("DBSIZE").integer(), 0);
}

/// Writes keys all over the slots.
fn scatter_keys(masters: &[&Node]) -> i64 {
    let count = masters.len() * KEYS_PER_SHARD;
    for n in 0..count {
        assert!(masters.iter().any(|master| master.run(&format!("SET k{n} v")) == Value::ok()));
    }
    count as i64
}

#[track_caller]
fn assert_keys_are_on(masters: &[&Node], count: i64) {
    for n in 0..count {
        let owners = masters.iter().filter(|it| it.run(&format!("GET k{n}")) == Value::bulk("v"));
        assert_eq!(owners.count(), 1, "k{n}");
    }
    let total = || masters.iter().map(|master| master.run("DBSIZE").integer()).sum::<i64>();
    wait_until("no key is left behind", || total() == count);
}

#[test]
fn a_cluster_grows_by_a_shard_and_shrinks_again_with_all_its_keys() {
    let (cluster, master, replica) = (Cluster::replicated(2, 1, &[]), blank(), blank());
    let [a, b, ..] = &cluster.nodes[..] else { unreachable!() };
    let keys = scatter_keys(&[a, b]);

    let plan = reshape("add --dry-run", a, &[&master, &replica]).success();
    assert!(plan.contains(&format!(
        "[3/5] Make {} a replica of {}",
        replica.address(),
        master.address()
    )));
    assert_alone_and_empty(&master);

    let output = reshape("add --grace 10ms", a, &[&master, &replica]).success();
    assert!(plan.lines().take(5).all(|step| output.contains(step)), "{plan}\n{output}");
    assert_eq!(output.matches("Clients have 10ms").count(), 1, "{output}");
    assert!(output.contains("The cluster is healthy."), "{output}");
    assert_keys_are_on(&[a, b, &master], keys);
    assert!(master.run("DBSIZE").integer() > 0);
    wait_until_equal(&master, &replica);
    assert_eq!(reshape("add", a, &[&master, &replica]).success(), "There is nothing to do.\n");

    reshape("remove --shrink --grace 0", &master, &[&master]).success();
    assert_alone_and_empty(&master);
    assert_keys_are_on(&[a, b], keys);
    assert_eq!([a.number("cluster_known_nodes"), a.number("cluster_replicas_in_sync")], [5, 3]);
    assert_eq!(a.run("CLUSTER SLOTS").items().len(), 2);
    assert!(reshape("remove --shrink", a, &[&master]).success().ends_with("nothing to do.\n"));
}

#[test]
fn a_removed_master_hands_its_shard_and_its_vote_over_and_can_return() {
    let cluster = Cluster::replicated(1, 2, &[]);
    let [old, a, b] = &cluster.nodes[..] else { unreachable!() };
    let keys = scatter_keys(&[old]);
    let output = reshape("remove --grace 0", a, &[old]).success();
    assert!(output.starts_with("[1/2] Fail over to "), "{output}");
    assert_alone_and_empty(old);
    let new = if a.is_master() { a } else { b };
    assert_keys_are_on(&[new], keys);
    assert!(!new.info("cluster_raft_voters").contains(&old.id()));

    reshape("add", a, &[old]).success();
    wait_until_equal(new, old);
}

#[test]
fn a_dead_replica_is_forgotten_and_blocks_anything_else() {
    let mut cluster = Cluster::replicated(1, 2, &[]);
    cluster.nodes[2].kill();
    let [master, _, dead] = &cluster.nodes[..] else { unreachable!() };
    reshape("add", master, &[&blank()]).fails_with(&[&dead.address().to_string(), "unreachable"]);
    assert!(reshape("remove", master, &[dead]).success().starts_with("[1/1] Forget "));
    assert_eq!(master.number("cluster_known_nodes"), 2);
}

#[test]
fn unfit_nodes_are_refused_before_anything_changes() {
    let (cluster, other, fresh, owner) =
        (Cluster::start(1, &[]), Cluster::start(2, &[]), blank(), Node::start(&[]));
    let (entry, stranger) = (&cluster.nodes[0], &other.nodes[0]);
    reshape("add", entry, &[&fresh, &fresh]).fails_with(&["listed twice"]);
    reshape("add", entry, &[&fresh, &owner]).fails_with(&["--bootstrap no"]);
    reshape("add", entry, &[&fresh, stranger]).fails_with(&["another cluster"]);
    reshape("add --masters 2", entry, &[&fresh]).fails_with(&["--masters"]);
    reshape("remove", entry, &[stranger]).fails_with(&["another cluster"]);
    reshape("remove", entry, &[entry]).fails_with(&["no master"]);
    assert_alone_and_empty(&fresh);
    assert_eq!([entry, stranger].map(|node| node.number("cluster_known_nodes")), [1, 2]);
}

#[test]
fn rebalance_uses_an_empty_master_only_if_asked() {
    let (cluster, empty) = (Cluster::start(2, &[]), blank());
    let [a, b] = &cluster.nodes[..] else { unreachable!() };
    let keys = scatter_keys(&[a, b]);
    empty.meet(a);
    assert_eq!(reshape("rebalance", a, &[]).success(), "There is nothing to do.\n");
    reshape("rebalance --use-empty-masters --grace 0", a, &[]).success();
    assert_eq!(a.number("cluster_size"), 3);
    assert_keys_are_on(&[a, b, &empty], keys);
}

#[test]
fn ctrl_c_cancels_the_move_and_the_same_command_finishes_the_job() {
    let (cluster, mut replica) = (Cluster::start(2, &[]), blank());
    replica.meet(&cluster.nodes[1]);
    replica.replicate(&cluster.nodes[1]);
    wait_until_in_sync(cluster.nodes.iter().chain([&replica]), 1);
    cluster.nodes.iter().for_each(|node| node.ok("CONFIG SET cluster-node-timeout 600000"));
    let [source, target] = &cluster.nodes[..] else { unreachable!() };
    let keys = scatter_keys(&[source, target]);
    let state = || Some(source.run("CLUSTER GETSLOTMIGRATIONS").items().first()?.clone());
    let is_cancelled = |export: Value| export.items().contains(&Value::bulk("cancelled"));

    // The target can commit nothing without its replica, so the move stalls.
    replica.freeze();
    let remove = || command("remove --grace 0", target, &[source, &replica]);
    let mut tool = Process::spawn(&mut remove());
    tool.wait_until("the move begins", |_| state().is_some());
    tool.signal(Signal::INT);
    assert_eq!(tool.wait().code(), Some(1));
    assert!(tool.output().contains("run the same command again"), "{}", tool.output());
    assert!(state().is_some_and(is_cancelled), "{:?}", state());

    let mut again = remove();
    replica.thaw();
    assert_keys_are_on(&[source, target], keys);
    run(&mut again).success();
    assert_keys_are_on(&[target], keys);
    [source, &replica].into_iter().for_each(assert_alone_and_empty);
}
