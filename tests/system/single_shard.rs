//! A cluster that keeps all slots on one master, and passes for one Redis behind Sentinel.

use crate::support::*;

const FLAGS: [&str; 4] = ["--single-shard", "yes", "--sentinel-master-name", "shop"];

/// A master and two replicas.
fn trio() -> [Node; 3] {
    let cluster = Cluster::replicated(1, 2, &FLAGS);
    cluster.nodes.try_into().ok().unwrap()
}

fn texts(reply: &Value) -> String {
    reply.items().iter().map(Reply::text).collect::<Vec<_>>().join(" ")
}

/// Every command names keys of several slots.
#[track_caller]
fn write_across_slots(node: &Node) {
    let mut client = node.connect();
    for line in [
        "MSET a 1 b 2 c 3 age:x 9 age:y 8 name:x Xena name:y Yves",
        "RENAME c d",
        "SADD s x y z",
        "SADD t x y",
        "SINTERSTORE both s t",
        "SORT both BY age:* GET name:* STORE names",
        "LMOVE names moved LEFT LEFT",
        "WATCH a b",
        "MULTI",
        "INCR a",
        "COPY b e",
        "EXEC",
        "EVAL redis.call('SET',KEYS[1],1);redis.call('RENAME',KEYS[2],'undeclared') 2 f d",
        "DEL s t",
    ] {
        assert!(!matches!(client.run(line), Value::Error(_)), "{line}");
    }
    expect_written(node);
}

#[track_caller]
fn expect_written(node: &Node) {
    let values = ["a", "e", "f", "undeclared"].map(|key| node.run(&format!("GET {key}")).text());
    assert_eq!(values, ["2", "2", "1", "3"]);
    let lists = ["moved", "names"].map(|key| texts(&node.run(&format!("LRANGE {key} 0 -1"))));
    assert_eq!(lists, ["Yves", "Xena"]);
}

#[track_caller]
fn expect_caught_up(master: &Node, replica: &Node) {
    wait_until("the replica is readable", || replica.run("GET f") == Value::bulk("1"));
    wait_until_equal(master, replica);
    expect_written(replica);
}

#[test]
fn keys_of_any_slots_go_together_and_are_replicated_and_replayed() {
    let [master, mut replica, _other] = trio();
    write_across_slots(&master);
    let (mut popper, mut reader, mut watcher) =
        (master.connect(), master.connect(), master.connect());
    popper.send(&["BLPOP", "first", "second", "0"]);
    reader.send(&["XREAD", "BLOCK", "0", "STREAMS", "one", "two", "$", "$"]);
    assert_eq!(watcher.run("WATCH a second"), Value::ok());
    wait_until("both block", || master.number("blocked_clients") == 2);
    master.run("RPUSH second job").integer();
    master.run("XADD two * f v").text();
    assert_eq!(texts(&popper.reply()), "second job");
    assert_eq!(reader.reply().items()[0].items()[0].text(), "two");
    assert_eq!(watcher.run("MULTI"), Value::ok());
    watcher.send(&["EXEC"]);
    watcher.expect_bytes(b"*-1\r\n");

    master.ok("SET {tag}key 1");
    assert_eq!(texts(&master.run("KEYS {tag}*")), "{tag}key");
    let lease = master.run("CACHE.GET filled 60000").items()[1].integer();
    assert_eq!(master.run(&format!("CACHE.FILL filled {lease} 900000 VALUE v")).integer(), 1);
    wait_until_equal(&master, &replica);
    replica.restart();
    expect_caught_up(&master, &replica);
}

#[test]
fn each_node_looks_like_one_redis() {
    let [master, replica, _other] = trio();
    for node in [&master, &replica] {
        assert_eq!(
            [node.info("redis_mode"), node.run("INFO").field("cluster_enabled")],
            ["standalone", "0"]
        );
        assert!(node.run("HELLO").items().contains(&Value::bulk("standalone")));
    }
    master.ok("MSET a 1 b 2");
    wait_until_equal(&master, &replica);
    let mut client = replica.connect();
    assert_eq!(texts(&client.run("MGET a b")), "1 2");
    assert_eq!(client.run("EVAL return(redis.call('GET',KEYS[1])) 1 b").text(), "2");
    for line in ["SET a 2", "FLUSHALL", "EVAL return(redis.call('DEL',KEYS[1])) 1 b"] {
        assert!(client.run(line).error().starts_with("READONLY"), "{line}");
    }
    assert_eq!(client.run("MULTI"), Value::ok());
    assert!(client.run("SET a 2").error().starts_with("READONLY"));
}

#[test]
fn every_node_tells_sentinels_clients_of_a_failover() {
    let nodes = trio();
    let [old, new, _] = &nodes;
    let place = |node: &Node| format!("127.0.0.1 {}", node.port());
    let mut subscribers = nodes.each_ref().map(|node| {
        assert_eq!(texts(&node.run("SENTINEL GET-MASTER-ADDR-BY-NAME shop")), place(old));
        let master = node.run("SENTINEL MASTER shop");
        assert!(texts(&master).contains("flags master role-reported"));
        assert_eq!(node.run("SENTINEL MASTERS").items(), [master]);
        for list in ["REPLICAS", "SLAVES", "SENTINELS"] {
            assert_eq!(node.run(&format!("SENTINEL {list} shop")).items().len(), 2);
        }
        assert_eq!(
            node.run("SENTINEL REPLICAS other").error(),
            "ERR No such master with that name"
        );
        let mut subscriber = node.connect();
        subscriber.run("SUBSCRIBE +switch-master");
        subscriber
    });
    let (mut idle, mut blocked, mut asker) = (old.connect(), old.connect(), old.connect());
    blocked.send(&["BLPOP", "jobs", "0"]);
    wait_until("it blocks", || old.number("blocked_clients") == 1);

    new.ok("CLUSTER FAILOVER");
    for (subscriber, node) in subscribers.iter_mut().zip(&nodes) {
        let expected = format!("message +switch-master shop {} {}", place(old), place(new));
        assert_eq!(texts(&subscriber.reply()), expected);
        assert_eq!(texts(&node.run("SENTINEL GET-MASTER-ADDR-BY-NAME shop")), place(new));
        // No other node's copy of the message has come in between.
        assert_eq!(subscriber.run("PING").items()[0].text(), "pong");
    }
    // Those that came for the master look for it again, rather than read from a replica.
    idle.send(&["GET", "k"]);
    assert_eq!([idle, blocked].map(Connection::until_closed), [b""; 2]);
    assert_eq!(texts(&asker.run("SENTINEL GET-MASTER-ADDR-BY-NAME shop")), place(new));
    assert!(Node::start(&[]).run("SENTINEL MASTERS").error().contains("single-shard yes"));
}

#[test]
fn no_client_can_tell_sentinels_clients_of_another_master() {
    let (node, forgery) = (Node::start(&FLAGS), "PUBLISH +switch-master elsewhere");
    for line in [forgery, "EVAL return(redis.pcall('PUBLISH','+slave','elsewhere')) 0"] {
        assert!(node.run(line).error().contains("Sentinel's events"), "{line}");
    }
    assert_eq!(node.run("PUBLISH +other text").integer(), 0);
    assert_eq!(Node::start(&[]).run(forgery).integer(), 0);
}

#[test]
fn the_slots_cannot_be_divided_nor_the_kinds_of_node_mixed() {
    let [master, mut replica, _other] = trio();
    let [ordinary, empty] =
        [&[][..], &FLAGS].map(|flags| Cluster::unformed(1, flags).nodes.remove(0));
    let meet = format!("CLUSTER MEET 127.0.0.1 {}", master.port());
    assert!(ordinary.run(&meet).error().contains("single-shard"));
    assert!(empty.run("CLUSTER ADDSLOTS 5").error().contains("single-shard"));
    empty.meet(&master);
    wait_until("they have met", || master.number("cluster_known_nodes") == 4);
    let migrate = format!("CLUSTER MIGRATESLOTS SLOTSRANGE 0 16383 NODE {}", empty.id());
    for line in ["CLUSTER DELSLOTS 5", &migrate] {
        assert!(master.run(line).error().contains("single-shard"), "{line}");
    }

    write_across_slots(&master);
    replica.restart_with(&["--bootstrap", "no"]);
    assert_eq!(texts(&replica.run("CONFIG GET single-shard")), "single-shard yes");
    expect_caught_up(&master, &replica);
}

#[test]
fn a_lone_node_changes_kind_at_a_restart_and_keeps_its_data() {
    let mut node = Node::start(&[]);
    node.fill("saved", 2000, 10);
    node.ok("SAVE");
    node.fill("logged", 2000, 10);
    node.restart_with(&FLAGS);
    write_across_slots(&node);
    node.ok("LOCK.FENCE fenced 7");
    let (contents, fence) = (node.contents().unwrap(), node.run("DUMP fenced"));
    assert!(contents.len() > 4000);
    for flags in [&[][..], &[], &FLAGS] {
        node.restart_with(flags);
        expect_same_contents(&contents, &node.contents().unwrap());
        assert_eq!(
            (node.run("DBSIZE").integer() as usize, &node.run("DUMP fenced")),
            (contents.len(), &fence)
        );
        assert_eq!(matches!(node.run("MGET a b"), Value::Error(_)), flags.is_empty());
    }
}
