use std::thread;

use super::*;

#[track_caller]
fn wait_until_accepted(node: &Node, credentials: &str) {
    wait_until("the user is known", || accepts(node, credentials));
}

#[test]
fn users_outlive_a_failover_and_are_enforced_without_a_quorum() {
    let [mut master, mut replica, mut witness] =
        master_replica_and_witness(&["--requirepass", "pw"]);
    witness.commit("ACL SETUSER app on >secret +@all ~app:*");
    witness.commit("ACL SETUSER gone on >secret +@all");
    [&master, &replica].iter().for_each(|node| wait_until_accepted(node, "gone secret"));
    let gone = signed_in(&replica, "gone secret");
    assert_eq!(signed_in_soon(&master).run("SET app:1 v"), Value::ok());
    master.kill();
    let mut app = signed_in_soon(&replica);
    wait_until("the replica serves", || app.run("GET app:1") == Value::bulk("v"));
    assert!(app.run("GET other").error().starts_with("NOPERM"));

    wait_until("the user is deleted", || {
        matches!(witness.run("ACL DELUSER gone"), Value::Integer(_))
    });
    assert_eq!(gone.until_closed(), b"");
    master.restart();
    wait_until("the old master catches up", || !accepts(&master, "gone secret"));

    replica.kill();
    witness.kill();
    master.restart();
    assert!(!accepts(&master, "gone secret"));
    assert!(signed_in(&master, "app secret").run("GET other").error().starts_with("NOPERM"));
    assert!(master.run("ACL SETUSER late").error().starts_with("CLUSTERDOWN No Raft quorum"));
}

fn signed_in_soon(node: &Node) -> Connection {
    wait_until_accepted(node, "app secret");
    signed_in(node, "app secret")
}

#[test]
fn concurrent_changes_to_one_user_are_each_made_once() {
    let cluster = Cluster::start(3, &[]);
    let mut confirmed = Vec::new();
    thread::scope(|scope| {
        let editors =
            cluster.nodes.iter().chain(&cluster.nodes).enumerate().map(|(editor, node)| {
                scope.spawn(move || {
                    let selectors = (0..10).map(|round| format!("~{editor}:{round}"));
                    let add =
                        |keys: &String| node.run(&format!("ACL SETUSER u ({keys})")) == Value::ok();
                    selectors.filter(add).collect::<Vec<_>>()
                })
            });
        for editor in editors.collect::<Vec<_>>() {
            confirmed.extend(editor.join().unwrap());
        }
    });
    assert!(!confirmed.is_empty());
    for node in &cluster.nodes {
        wait_until("the node has every change", || {
            let user = node.run("ACL LIST").items()[1].text();
            confirmed.iter().all(|keys| user.matches(&format!("({keys} ")).count() == 1)
        });
    }
}

#[test]
fn a_node_that_leaves_stays_closed_and_brings_no_old_user_back() {
    for leave in ["CLUSTER RESET SOFT", "CLUSTER RESET HARD", "CLUSTER FORGET"] {
        let mut nodes = Cluster::replicated(1, 1, &[]).nodes;
        nodes[0].commit("ACL SETUSER old on >pw");
        nodes[0].commit("ACL SETUSER default >shared");
        nodes.iter_mut().for_each(|node| node.password = Some("shared".into()));
        let [stays, leaves] = &mut nodes[..] else { unreachable!() };
        wait_until_accepted(leaves, "shared");
        match leave {
            "CLUSTER FORGET" => stays.commit(&format!("{leave} {}", leaves.id())),
            _ => leaves.commit(leave),
        }
        let count_is = |count: &str, nodes: [&Node; 2]| {
            wait_until("they know so many", || {
                nodes.iter().all(|it| it.info("cluster_known_nodes") == count)
            });
        };
        count_is("1", [stays, leaves]);
        assert_closed(leaves);
        leaves.restart();
        assert_closed(leaves);

        assert_eq!(stays.run("ACL DELUSER old").integer(), 1);
        leaves.meet(stays);
        count_is("2", [stays, leaves]);
        assert!(!accepts(stays, "old pw") && !accepts(leaves, "old pw"), "{leave}");
    }
}

#[test]
fn joining_neither_opens_a_node_nor_loses_its_users() {
    let mut nodes = Cluster::unformed(2, &[]).nodes;
    let open = Cluster::start(2, &[]);
    nodes[0].commit("ACL SETUSER default >shared");
    nodes[0].password = Some("shared".into());
    for (from, to) in [(&nodes[0], &open.nodes[0]), (&open.nodes[0], &nodes[0])] {
        let refusal = from.run(&format!("CLUSTER MEET 127.0.0.1 {}", to.port()));
        assert!(refusal.error().starts_with("ERR Joining would cost"), "{refusal:?}");
    }
    nodes[0].meet(&nodes[1]);
    wait_until_accepted(&nodes[1], "shared");
    nodes.iter().for_each(assert_closed);
}

#[test]
fn a_client_that_deletes_its_own_user_gets_its_reply() {
    let node = Node::start(&[]);
    node.ok("ACL SETUSER u on >pw +@all");
    let mut client = signed_in(&node, "u pw");
    client.send_bytes(b"ACL DELUSER u nobody\r\nPING\r\n");
    assert_eq!(client.until_closed(), b":1\r\n");
}

#[test]
fn locks_are_listed_and_granted_only_to_those_who_may_have_them() {
    let node = Node::start(&[]);
    node.ok("ACL SETUSER u on >pw +@all ~mine");
    let token = node.run("LOCK.ACQUIRE mine admin 60000").integer();
    node.run("LOCK.ACQUIRE theirs admin 60000").integer();
    let (mut client, mut cursor, mut names) =
        (signed_in(&node, "u pw"), "0".to_owned(), Vec::new());
    loop {
        let page = client.run(&format!("LOCK.SCAN {cursor}"));
        names.extend(page.items()[1].items().iter().map(Reply::text));
        cursor = page.items()[0].text();
        if cursor == "0" {
            break;
        }
    }
    assert_eq!(names, ["mine"]);

    client.send(&["LOCK.ACQUIRE", "mine", "u", "60000", "WAIT", "60000"]);
    let waiters = || node.run("LOCK.INFO mine").items()[7].items().len();
    wait_until("it waits", || waiters() == 1);
    node.ok("ACL SETUSER u resetkeys");
    assert_eq!(client.until_closed(), b"");
    wait_until("it has left the queue", || waiters() == 0);
    node.run(&format!("LOCK.RELEASE mine admin {token}"));
    assert_eq!(node.run("LOCK.INFO mine").items()[1].text(), "free");
}

#[test]
fn hot_keys_are_named_only_to_those_who_may_read_them() {
    let node = Node::start(&[]);
    node.ok("ACL SETUSER u on >pw +@all ~mine");
    let (mut admin, mut client) = (node.connect(), signed_in(&node, "u pw"));
    wait_until("only the user's own key of two is listed", || {
        (0..50).for_each(|_| _ = ["GET mine", "GET theirs"].map(|request| admin.run(request)));
        [&mut admin, &mut client].map(|it| it.run("CACHE.HOTKEYS").items().len()) == [2, 1]
    });
    assert_eq!(
        client
            .run("CACHE.HOTKEYS")
            .items()
            .iter()
            .filter(|it| it.items()[0].text() == "theirs")
            .count(),
        0
    );
}

#[test]
fn users_have_a_limit_and_a_lost_password_has_a_way_back() {
    let mut node = Node::start(&[]);
    let set = |number, bytes| node.run(&format!("ACL SETUSER u{number} ~{}", "k".repeat(bytes)));
    assert!(set(0, 17_000).error().contains("more than 16384 bytes"));
    (0..16).for_each(|number| assert_eq!(set(number, 16_000), Value::ok()));
    assert!(set(16, 16_000).error().contains("at most 262144 bytes"));

    let mut admin = node.connect();
    assert_eq!(admin.run("ACL SETUSER default >lost"), Value::ok());
    assert!(admin.run("CONFIG SET requirepass new").error().contains("use ACL SETUSER default"));
    node.restart_with(&["--acl-rescue", "yes", "--requirepass", "rescue"]);
    let refusal = node.connect().call(&["CONFIG", "SET", "requirepass", ""]);
    assert!(refusal.error().contains("needs a password"));
    node.ok("ACL SETUSER default resetpass >found");
    node.password = Some("found".into());
    node.restart_with(&[]);
    assert_eq!(["lost", "rescue", "found"].map(|it| accepts(&node, it)), [false, false, true]);
}
