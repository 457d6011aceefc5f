//! Streams across restarts and replicas, and readers that wait.

use crate::support::*;

/// All that the log promises: not the layout of nodes, nor when consumers were last heard from.
fn state(node: &Node, key: &str) -> Vec<Value> {
    fn flatten(value: &Value, words: &mut Vec<Value>) {
        let unpromised = ["radix-tree-keys", "radix-tree-nodes", "seen-time", "active-time"];
        match value {
            Value::Array(items) => items.iter().for_each(|item| flatten(item, words)),
            _ if words.pop_if(|name| unpromised.map(Value::bulk).contains(name)).is_some() => {}
            _ => words.push(value.clone()),
        }
    }
    let mut words = Vec::new();
    flatten(&node.connect_readonly().run(&format!("XINFO STREAM {key} FULL COUNT 0")), &mut words);
    words
}

#[test]
fn groups_come_back_from_the_log_and_from_a_snapshot() {
    let mut node = Node::start(&["--stream-node-max-entries", "7"]);
    work_on_stream(&node, "saved");
    node.ok("SAVE");
    work_on_stream(&node, "logged");
    node.run("XREADGROUP GROUP workers dee COUNT 3 STREAMS saved >").items();
    let before = ["saved", "logged"].map(|key| state(&node, key));
    assert!(before.iter().all(|words| words.len() > 3000));
    node.kill();
    node.restart();
    assert!(["saved", "logged"].map(|key| state(&node, key)) == before);
}

#[test]
fn a_replica_has_the_same_groups_and_goes_on_from_there() {
    let [mut master, replica, _witness] = master_replica_and_witness(&[]);
    work_on_stream(&master, "s");
    let before = state(&master, "s");
    assert!(before.len() > 3000);
    wait_until("the replica has the same stream", || state(&replica, "s") == before);
    master.kill();
    let next = wait_for("the replica takes over", || {
        let reply = replica.run("XREADGROUP GROUP workers ann COUNT 1 STREAMS s >");
        matches!(reply, Value::Array(_)).then_some(reply)
    });
    assert_eq!(first_id(&next), "406-0");
}

fn first_id(read: &Value) -> String {
    read.items()[0].items()[1].items()[0].items()[0].text()
}

/// Sends each line on a connection of its own, and waits until it blocks.
fn blocked<const N: usize>(node: &Node, lines: [&str; N]) -> [Connection; N] {
    lines.map(|line| node.connect_blocked(line))
}

#[test]
fn an_entry_wakes_every_reader_and_one_consumer_of_each_group() {
    let mut node = Node::start(&[]);
    node.ok("XGROUP CREATE s g $ MKSTREAM");
    node.ok("XGROUP CREATE s h $");
    let [mut ahead, mut first, mut second, mut other, mut plain] = blocked(
        &node,
        [
            "XREAD BLOCK 0 STREAMS s 1",
            "XREADGROUP GROUP g first BLOCK 0 STREAMS s >",
            "XREADGROUP GROUP g second BLOCK 0 STREAMS s >",
            "XREADGROUP GROUP h other BLOCK 0 STREAMS s >",
            "XREAD BLOCK 0 STREAMS {s}missing s $ $",
        ],
    );
    for (id, woken) in
        [("1-0", vec![&mut first, &mut other, &mut plain]), ("2-0", vec![&mut ahead, &mut second])]
    {
        assert_eq!(node.run(&format!("XADD s {id} f v")).text(), id);
        woken.into_iter().for_each(|client| assert_eq!(first_id(&client.reply()), id));
    }
    assert_eq!(node.run("XREADGROUP GROUP g late BLOCK 1 STREAMS s >"), Value::Null);
    let before = state(&node, "s");
    assert!(before.contains(&Value::bulk("late")));
    node.kill();
    node.restart();
    assert_eq!(state(&node, "s"), before);
}

#[test]
fn a_waiting_consumer_fails_when_its_stream_or_group_goes() {
    let node = Node::start(&[]);
    let [mut plain] = blocked(&node, ["XREAD BLOCK 0 STREAMS s $"]);
    for (change, code) in [
        ("XGROUP DESTROY s g", "NOGROUP"),
        ("DEL s", "NOGROUP"),
        ("PEXPIRE s 1", "NOGROUP"),
        ("FLUSHALL", "NOGROUP"),
        ("RENAME s {s}moved", "NOGROUP"),
        ("SET s text", "WRONGTYPE"),
    ] {
        node.ok("XGROUP CREATE s g $ MKSTREAM");
        let [mut consumer] = blocked(&node, ["XREADGROUP GROUP g c BLOCK 0 STREAMS s >"]);
        node.run(change);
        assert!(consumer.reply().error().starts_with(code), "{change}");
    }
    node.run("DEL s");
    node.run("XADD s 1 f v");
    assert_eq!(first_id(&plain.reply()), "1-0");
}
