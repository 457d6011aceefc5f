//! Which of the two masters answers what.

use super::*;

/// `@here` and `@list` are at the source, and `@moved` is at the target.
fn half_moved() -> ([Node; 2], Slot) {
    let ([source, target], slot) = (two_masters(), Slot::nth(0));
    slot.check(&source, "MSET @here 1 @moved 2 => OK\nRPUSH @list 1 2 => 2");
    slot.open(&source, &target);
    source.ok(&slot.migrate(target.port(), "@moved @nothing"));
    ([source, target], slot)
}

#[test]
fn each_key_is_served_by_one_side() {
    let ([source, target], slot) = half_moved();
    assert_eq!(marks(&source), [format!("[{}->-{}]", slot.number, target.id())]);
    assert_eq!(marks(&target), [format!("[{}-<-{}]", slot.number, source.id())]);
    let (ask, moved) =
        (format!("ASK # {}", target.address()), format!("MOVED # {}", source.address()));
    slot.check(
        &source,
        &format!(
            "INCR @here => 2
            GET @moved => {ask}
            SET @new 1 => {ask}
            MGET @moved @new => {ask}
            MGET @here @moved => TRYAGAIN Multiple keys request during rehashing of slot
            RENAME @here @new => TRYAGAIN
            SORT @list BY @weight* => TRYAGAIN
            SORT @list => [1 2]
            WATCH @moved => {ask}
            KEYS *moved => []"
        ),
    );
    slot.check(
        &target,
        &format!(
            "GET @moved => {moved}
            ASKING => OK
            INCR @moved => 3
            GET @moved => {moved}
            ASKING => OK
            MSET @new 1 @newer 2 @moved 4 => OK
            ASKING => OK
            SET @here 9 => {moved}
            RESTORE-ASKING @here 0 junk => {moved}
            RESTORE-ASKING @fresh 0 junk => ERR DUMP payload
            ASKING => OK
            MGET @here @moved => TRYAGAIN
            KEYS *moved => [@moved]"
        ),
    );
    assert_eq!(show(&source.run(&slot.migrate(target.port(), "@moved"))), "NOKEY");
}

#[test]
fn transactions_and_scripts_run_where_all_of_their_keys_are() {
    let ([source, target], slot) = half_moved();
    slot.check(
        &source,
        "MULTI => OK
        DEL @here => QUEUED
        SET @here 5 => QUEUED
        EXEC => [1 OK]
        MULTI => OK
        INCR @here => QUEUED
        INCR @moved => QUEUED
        EXEC => TRYAGAIN
        MULTI => OK
        INCR @moved => QUEUED
        EXEC => ASK #
        EVAL return_redis.call('get',KEYS[1]) 1 @moved => ASK #
        EVAL return_redis.call('llen','@list') 1 @here => 2
        EVAL return_redis.call('get','@moved') 1 @here => TRYAGAIN
        EVAL return_redis.call('get','@moved') 0 => TRYAGAIN
        GET @here => 5
        EVAL redis.call('incr',KEYS[1])_redis.call('set','@new',1) 1 @here => ERR Script attempted to access a non local key
        CLUSTER COUNTKEYSINSLOT # => 2",
    );
    slot.check(
        &target,
        "ASKING => OK
        MULTI => OK
        INCR @moved => QUEUED
        INCR @new => QUEUED
        EXEC => [3 1]
        GET @new => MOVED
        ASKING => OK
        EVAL redis.call('get','@a')_return_redis.call('incr','@b') 1 @moved => 1
        ASKING => OK
        EVAL return_redis.call('set','@here',0) 1 @moved => TRYAGAIN
        CLUSTER COUNTKEYSINSLOT # => 3",
    );
}

#[test]
fn a_watched_key_that_may_have_changed_on_the_other_side_fails_the_transaction() {
    let ([source, target], slot) = (two_masters(), Slot::nth(0));
    let mut client = source.connect();
    for line in ["SET @here 1", "WATCH @absent", "MULTI", "INCR @here"] {
        client.run(&slot.spell(line));
    }
    slot.open(&source, &target);
    assert_eq!(follow(source.address(), &slot.spell("SET @absent 1")), "OK");
    assert_eq!(show(&client.run("EXEC")), "nil");
}

#[test]
fn blocked_clients_follow_their_keys() {
    let ([source, target], slot) = (two_masters(), Slot::nth(0));
    let (mut client, pop) = (source.connect(), ["BLPOP", &slot.spell("@jobs"), "0"]);
    client.send(&pop);
    wait_until("it blocks", || source.number("blocked_clients") == 1);
    slot.open(&source, &target);
    assert!(show(&client.reply()).starts_with("ASK "));

    let mut client = target.connect();
    client.run("ASKING");
    client.send(&pop);
    wait_until("it blocks again", || target.number("blocked_clients") == 1);
    assert_eq!(follow(source.address(), &slot.spell("RPUSH @jobs one")), "1");
    assert_eq!(show(&client.reply()), slot.spell("[@jobs one]"));
}

#[test]
fn every_type_keeps_its_value_and_expiry_and_dead_keys_stay_behind() {
    let (slot, [source, target]) = (Slot::nth(0), two_masters());
    let writes = "SET @s v PXAT 99999999999999 => OK
        HSET @h f v => 1
        HPEXPIREAT @h 9999999999999 FIELDS 1 f => [1]
        XADD @x 1-1 f v => 1-1
        ZADD @z 1.5 m => 1
        BF.ADD @b item => 1
        SET @dead v => OK";
    slot.check(&source, writes);
    slot.open(&source, &target);
    slot.check(&source, "PEXPIRE @dead 1 => 1");
    let second = source.run("TIME").items()[0].text();
    wait_until("it expires", || {
        source.run("TIME").items()[0].text().parse::<u64>().unwrap()
            > second.parse::<u64>().unwrap() + 1
    });
    source.ok(&slot.migrate(target.port(), "@s @h @x @z @b @dead @s"));
    target.ok(&slot.give_to(&target));
    slot.check(
        &target,
        "PEXPIRETIME @s => 99999999999999
        HPEXPIRETIME @h FIELDS 1 f => [9999999999999]
        XRANGE @x - + => [[1-1 [f v]]]
        ZSCORE @z m => 1.5
        BF.EXISTS @b item => 1
        DBSIZE => 5",
    );
}

#[test]
fn migrate_within_a_cluster_only_moves_keys_the_way_that_the_slot_is_open() {
    let ([source, target], slot) = half_moved();
    let (to_source, to_target) = (source.port(), target.port());
    let closed = Slot::nth(1);
    closed.check(
        &source,
        &format!(
            "SET @k 1 => OK
            MIGRATE 127.0.0.1 {to_target} @k 0 5000 => ERR Slot # is not migrating
            MIGRATE 127.0.0.1 {to_source} @k 0 5000 REPLACE => ERR Slot # is not migrating
            GET @k => 1"
        ),
    );
    closed.check(&target, &format!("MIGRATE 127.0.0.1 {to_source} @k 0 5000 => MOVED #"));
    slot.check(
        &source,
        &format!("MIGRATE 127.0.0.1 {to_target} @here 0 5000 COPY => ERR MIGRATE COPY"),
    );
    slot.check(
        &target,
        &format!("MIGRATE 127.0.0.1 {to_source} @moved 0 5000 => ERR Slot # is not"),
    );
}
