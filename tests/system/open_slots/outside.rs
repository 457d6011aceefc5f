//! `MIGRATE` to a server that is not in the cluster.

use super::wiretap::Wiretap;
use super::*;

#[test]
fn keys_leave_unless_they_are_copied_or_refused() {
    let ([source, target], slot) = ([(); 2].map(|()| Node::start(&[])), Slot::nth(0));
    let to = format!("MIGRATE 127.0.0.1 {}", target.port());
    let unused = Ports::reserve(1);
    slot.check(
        &source,
        &format!(
            "MSET @a 1 @b 2 @c 3 => OK
            EXPIRE @a 1000 => 1
            {to} @none 0 5000 => NOKEY
            {to} @a 0 5000 COPY => OK
            INCR @a => 2
            {to}  0 5000 KEYS @a @b => ERR Target instance replied with error: BUSYKEY
            MGET @a @b => [2 nil]
            {to} @a 0 5000 REPLACE => OK
            {to} @c 1 5000 => ERR Target instance replied with error: ERR SELECT
            {to} @c 0 5000 KEYS @c => ERR When using MIGRATE KEYS option
            {to} @c 0 5000 AUTH2 user => ERR syntax error
            {to} @c 0 soon => ERR value is not an integer
            {to}  0 5000 KEYS @c other => CROSSSLOT
            MIGRATE 127.0.0.1 {} @c 0 5000 => IOERR error or timeout connecting
            EVAL return_redis.call('migrate','127.0.0.1',{},KEYS[1],0,5000) 1 @c => ERR MIGRATE cannot
            MGET @a @b @c => [nil nil 3]",
            unused.first(),
            target.port(),
        ),
    );
    slot.check(&target, "MGET @a @b @c => [2 2 nil]\nTTL @b => -1");
    assert!((1..=1000).contains(&target.run(&slot.spell("TTL @a")).integer()));
}

#[test]
fn only_the_keys_on_their_way_wait_and_no_write_to_them_is_lost() {
    let ([source, target], slot) =
        ([(); 2].map(|()| Node::start(&["--threads", "1"])), Slot::nth(0));
    slot.check(&source, "MSET @k 5 @other 1 => OK");
    let mut tap = Wiretap::catch(&source, &target, |port| slot.migrate(port, "@k"));
    let mut writer = source.connect();
    writer.send(&["INCR", &slot.spell("@k")]);
    slot.check(&source, "INCR @other => 2\nSET @new 1 => OK");
    assert_eq!(tap.deliver(&target), "OK");
    assert!(!writer.has_input());
    tap.confirm();
    assert_eq!((tap.mover.reply(), writer.reply().integer()), (Value::ok(), 1));
    slot.check(&target, "GET @k => 5");
}

#[test]
fn a_silent_target_costs_one_timeout_and_no_key() {
    let ([source, mut target], slot) = ([(); 2].map(|()| Node::start(&[])), Slot::nth(0));
    let migrate = format!("MIGRATE 127.0.0.1 {} @k 0", target.port());
    slot.check(&source, &format!("SET @k 1 => OK\n{migrate} 60000 => OK\nSET @k 2 => OK"));
    // The connection that it kept is dead.
    target.restart();
    slot.check(&source, &format!("{migrate} 60000 COPY REPLACE => OK"));
    target.freeze();
    slot.check(&source, &format!("{migrate} 50 => IOERR error or timeout reading\nINCR @k => 3"));
}

#[test]
fn a_single_shard_cluster_sends_keys_of_any_slots_together() {
    let (source, target) = (Node::start(&["--single-shard", "yes"]), Node::start(&[]));
    source.ok("MSET a 1 b 2");
    source.ok(&format!("MIGRATE 127.0.0.1 {}  0 60000 KEYS a b", target.port()));
    assert_eq!([&source, &target].map(|node| node.run("DBSIZE").integer()), [0, 2]);
}
