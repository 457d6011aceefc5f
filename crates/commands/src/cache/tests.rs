use std::sync::Arc;

use mortise_slot_map::{Route, Routes, key_slot};

use crate::testing::TestClient;
use crate::{Duty, Replayer, Role};

#[track_caller]
fn lease_in(reply: &str) -> String {
    reply.strip_prefix("*2 $4 fill :").unwrap_or_else(|| panic!("{reply}")).into()
}

#[track_caller]
fn take_lease(client: &mut TestClient) -> String {
    lease_in(&client.send("CACHE.GET k 100"))
}

fn waiter(on: &TestClient) -> TestClient {
    let mut client = on.another();
    assert_eq!(client.send("CACHE.GET k 100 WAIT 5000"), "");
    client
}

#[test]
fn one_caller_fills_and_the_rest_wait_for_it() {
    let mut filler = TestClient::new();
    let lease = take_lease(&mut filler);
    let [mut patient, mut hasty] = [(); 2].map(|()| waiter(&filler));
    assert_eq!([hasty.time_out(), hasty.send("CACHE.GET k 100")], ["*2 $4 busy $-1"; 2]);
    let fill = format!("CACHE.FILL k {lease} 500 VALUE v");
    assert_eq!([filler.send(&fill), filler.send(&fill)], [":1", ":0"]);
    assert_eq!(patient.receive(), "*2 $3 hit $1 v");
    assert_eq!(filler.send("GET k\nPTTL k"), "$1 v :500");
    assert_eq!(filler.logged(), ["SET k v PXAT 1000500"]);
    assert!(!filler.server.observers.is_observing(key_slot(b"k")));
}

#[test]
fn a_lease_is_void_once_its_value_may_be_out_of_date() {
    let voiders: [fn(&mut TestClient); 7] = [
        |client| _ = client.send("DEL k"),
        |client| _ = client.send("UNLINK k"),
        |client| _ = client.send("SET k new\nDEL k"),
        |client| _ = client.send("FLUSHALL"),
        |client| client.now_ms += 100,
        |client| client.server.duty.store(Duty::ungated(Role::Master).into()),
        |client| client.server.routes.store(Arc::new(Routes::from_fn(|_| Route::Here))),
    ];
    for (case, void) in voiders.into_iter().enumerate() {
        let mut client = TestClient::new();
        let lease = take_lease(&mut client);
        client.session.take_condition();
        void(&mut client);
        assert_eq!(
            client.send(&format!("CACHE.FILL k {lease} 500 VALUE old\nGET k")),
            ":0 $-1",
            "{case}"
        );
        assert_ne!(take_lease(&mut client), lease);
    }
}

#[test]
fn a_lease_that_lapses_or_is_void_passes_to_the_next_in_line() {
    let mut client = TestClient::new();
    take_lease(&mut client);
    let [mut second, mut third] = [(); 2].map(|()| waiter(&client));
    client.server.pass_on_lapsed_leases(client.now_ms + 99);
    assert_eq!(second.receive(), "");
    client.server.pass_on_lapsed_leases(client.now_ms + 100);
    lease_in(&second.receive());
    assert_eq!(third.receive(), "");
    client.send("DEL k");
    lease_in(&third.receive());
    client.server.pass_on_lapsed_leases(client.now_ms + 1000);
    assert!(!client.server.observers.is_observing(key_slot(b"k")));
}

#[test]
fn a_stale_value_is_served_while_one_caller_refreshes_it() {
    let mut client = TestClient::new();
    let lease = take_lease(&mut client);
    client.send(&format!("CACHE.FILL k {lease} 500 VALUE v STALE 50"));
    client.now_ms += 499;
    assert_eq!(client.send("CACHE.GET k 100\nPTTL k"), "*2 $3 hit $1 v :51");
    client.now_ms += 1;
    let mut replica = TestClient::new();
    Replayer::default().run(&replica.server.keyspace, &client.journal.bytes.lock(), 0).unwrap();
    replica.now_ms = client.now_ms;
    let [lease, _] = [&mut client, &mut replica].map(|node| {
        let lease = take_lease(node);
        assert_eq!(node.send("CACHE.GET k 100\nGET k"), "*2 $5 stale $1 v $1 v");
        lease
    });
    // The old value running out says nothing against the new one.
    client.now_ms += 60;
    assert_eq!(client.send(&format!("GET k\nCACHE.FILL k {lease} 500 VALUE w")), "$-1 :1");
}

#[test]
fn a_cached_miss_is_no_key_and_goes_with_any_write() {
    for (write, after) in [("DEL k", "+none"), ("SET k v NX", "+string"), ("RPUSH k v", "+list")] {
        let mut client = TestClient::new();
        let lease = take_lease(&mut client);
        client.send(&format!("CACHE.FILL k {lease} 500 ABSENT"));
        client.check(
            "CACHE.GET k 100 => *2 $6 absent $-1
             GET k => $-1
             EXISTS k => :0
             SUNION k => *0
             KEYS * => *0
             RANDOMKEY => $-1
             PERSIST k => :0",
        );
        client.send(write);
        let mut replica = TestClient::new();
        Replayer::default().run(&replica.server.keyspace, &client.journal.bytes.lock(), 0).unwrap();
        for node in [&mut client, &mut replica] {
            assert_eq!(node.send("TYPE k"), after);
            assert_eq!(node.server.keyspace.key_count(), u64::from(after != "+none"));
        }
    }
}

#[test]
fn a_write_that_only_removes_a_cached_miss_is_logged_as_a_removal() {
    for write in [
        "SET k v PXAT 1",
        r#"EVAL "return redis.call('RESTORE', 'k', 1, redis.call('DUMP', '{k}s'), 'ABSTTL')" 1 k"#,
        "ZRANGESTORE k {k}none [a [b BYLEX",
        "GEOSEARCHSTORE k {k}none FROMLONLAT 1 1 BYRADIUS 1 m",
    ] {
        let mut client = TestClient::new();
        let lease = take_lease(&mut client);
        client.send(&format!("SET {{k}}s v\nCACHE.FILL k {lease} 500 ABSENT"));
        client.check_effects(&format!("{write} => DEL k"));
    }
}

#[test]
fn jitter_spreads_expiries_below_the_time_to_live() {
    let mut client = TestClient::new();
    let mut ttls: Vec<u64> = (0..200)
        .map(|_| {
            client.send("DEL k");
            let lease = take_lease(&mut client);
            client.send(&format!("CACHE.FILL k {lease} 1000 VALUE v JITTER 20"));
            client.send("PTTL k")[1..].parse().unwrap()
        })
        .collect();
    ttls.sort();
    assert!((800..850).contains(&ttls[0]) && (950..=1000).contains(&ttls[199]), "{ttls:?}");
}

#[test]
fn bad_arguments_leave_the_lease_alone() {
    let mut client = TestClient::new();
    let lease = take_lease(&mut client);
    client.server.limits.set_bulk_bytes(100);
    let too_long = client.send(&format!("CACHE.FILL k {lease} 1 STALE 1 VALUE {}", "v".repeat(99)));
    assert!(too_long.starts_with("-ERR string exceeds"), "{too_long}");
    client.check(&format!(
        "CACHE.GET k 0 => -ERR the lease must be between 1 and 3600000
         CACHE.GET k 1 WAIT => -ERR syntax error
         CACHE.FILL k x 1 ABSENT => -ERR value is not an integer or out of range
         CACHE.FILL k {lease} 0 ABSENT => -ERR invalid expire time in 'cache.fill' command
         CACHE.FILL k {lease} 1 ABSENT VALUE v => -ERR syntax error
         CACHE.FILL k {lease} 1 JITTER 1 => -ERR syntax error
         CACHE.FILL k {lease} 1 ABSENT JITTER 101 => -ERR JITTER must be between 0 and 100
         CACHE.FILL k {lease} 1 ABSENT => :1
         RPUSH l a => :1
         CACHE.GET l 1 => -WRONGTYPE Operation against a key holding the wrong kind of value"
    ));
}

#[test]
fn a_throttle_allows_its_burst_and_then_its_rate() {
    let mut client = TestClient::new();
    client.check(
        "CL.THROTTLE u 15 30 60 0 => *5 :0 :16 :16 :-1 :0
         CL.THROTTLE u 15 30 60 => *5 :0 :16 :15 :-1 :2
         CL.THROTTLE u 15 30 60 15 => *5 :0 :16 :0 :-1 :32
         CL.THROTTLE u 15 30 60 => *5 :1 :16 :0 :2 :32
         CL.THROTTLE u 15 30 60 17 => *5 :1 :16 :0 :-1 :32
         CL.THROTTLE u 15 0 60 => -ERR the count must be between 1 and 4294967295
         CL.THROTTLE u 4000000000 1 60 => -ERR the burst would take too long to come back",
    );
    client.now_ms += 2000;
    client.check_effects(
        "CL.THROTTLE u 15 30 60 => SET u 1034000000000 PXAT 1034000\nCL.THROTTLE u 15 30 60 =>",
    );
}

#[test]
fn hot_keys_are_counted_only_while_somebody_asks() {
    let mut client = TestClient::new();
    let traffic: String =
        (0..3000).map(|n| format!("GET hot\nGET hot\nINCR warm\nGET {n}\n")).collect();
    client.send(&traffic);
    assert_eq!(client.send("CACHE.HOTKEYS"), "*0");
    client.send(&traffic);
    let report = client.send("CACHE.HOTKEYS 2");
    assert!(report.starts_with("*2 *2 $3 hot :") && report.contains(" *2 $4 warm :"), "{report}");
    client.now_ms += 3000;
    assert_eq!(client.send("CACHE.HOTKEYS"), "*0");
}

#[test]
fn lapsed_leases_in_a_busy_slot_do_not_hold_up_others() {
    let mut client = TestClient::new();
    (0..300).for_each(|key| _ = client.send(&format!("CACHE.GET {{busy}}{key} 1")));
    take_lease(&mut client);
    let (mut next, server) = (waiter(&client), &client.server);
    let _held = server.keyspace.lock(key_slot(b"busy"));
    server.long_work.begin().lock().slots.insert(key_slot(b"busy"));
    while server.pass_on_lapsed_leases(client.now_ms + 100) {}
    lease_in(&next.receive());
}
