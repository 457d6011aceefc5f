use std::sync::Arc;
use std::sync::atomic::Ordering::Release;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use mortise_slot_map::{Route, Routes, key_slot};

use crate::testing::TestClient;
use crate::{Admission, Counter, Duty, Error, Expirer, Journal, Replayer, Role};

#[test]
fn replies_keep_their_order_across_windows_and_errors() {
    let replies =
        TestClient::new().send("SET a 1\nGET a\nNOPE x\n\nSET b 2\nPING\nGET\nDEL a b\nGET b");
    assert_eq!(
        replies,
        "+OK $1 1 -ERR unknown command 'NOPE', with args beginning with: 'x'  +OK +PONG \
         -ERR wrong number of arguments for 'get' command \
         -CROSSSLOT Keys in request don't hash to the same slot $1 2"
    );
}

#[test]
fn a_slot_served_elsewhere_is_redirected() {
    let mut client = TestClient::new();
    client.server.routes.store(Arc::new(Routes::from_fn(|slot| match slot {
        _ if slot == key_slot(b"a") => Route::Moved("127.0.0.1:7001".into()),
        _ if slot == key_slot(b"b") => Route::Down,
        _ if slot == key_slot(b"c") => Route::Here,
        _ => Route::Unassigned,
    })));
    assert_eq!(
        client.send("SET a 1\nGET b\nSET c 1\nGET d"),
        "-MOVED 15495 127.0.0.1:7001 -CLUSTERDOWN The cluster is down +OK -CLUSTERDOWN Hash slot not served"
    );
    assert_eq!(client.logged(), ["SET c 1"]);
}

#[test]
fn only_effects_are_logged_and_expiry_comes_before_the_write_that_saw_it() {
    let mut client = TestClient::new();
    client.send("SET a 1 EX 5\nSET a 2 NX\nGET a\nDEL missing");
    client.now_ms += 5001;
    client.send("SET a 3 NX");
    assert_eq!(client.logged(), ["SET a 1 PXAT 1005000", "DEL a", "SET a 3 NX"]);
}

#[test]
fn a_reply_depends_on_the_last_write_of_its_own_slot() {
    let mut writer = TestClient::new();
    writer.send("SET a 1 PX 10");
    let after_a = writer.session.depends_on;
    writer.send("SET b 1\nGET a");
    assert!(0 < after_a && after_a < writer.session.depends_on);
    let depends_on = |command, later_ms| {
        let mut reader = writer.another();
        reader.now_ms += later_ms;
        reader.send(command);
        reader.session.depends_on
    };
    assert_eq!(depends_on("GET untouched\nPING", 0), 0);
    assert_eq!(depends_on("GET a", 0), after_a);
    assert_eq!(depends_on("SET a 2 NX", 0), after_a);
    assert_eq!(depends_on("DBSIZE", 0), writer.session.depends_on);
    assert_eq!(depends_on("GET a", 11), writer.journal.end());
    assert_eq!(depends_on("FLUSHALL", 0), depends_on("GET untouched", 0));
}

#[test]
fn reads_go_on_while_writes_are_refused_or_held() {
    let mut client = TestClient::new();
    client.send("SET a 1\nSET brief 1 PX 1");
    client.now_ms += 2;
    *client.journal.admission.lock() = Admission::Refused(Error::fixed("MISCONF full"));
    assert_eq!(
        client.send("SET a 2\nGET a\nGET brief\nFLUSHALL"),
        "-MISCONF full $1 1 $-1 -MISCONF full"
    );
    *client.journal.admission.lock() = Admission::Backlogged;
    assert_eq!(client.send("GET a\nSET a 2\nGET a"), "$1 1");
    assert_eq!(client.send("FLUSHALL\nGET a"), "");
    assert_eq!(client.logged().len(), 2);
}

#[test]
fn data_commands_wait_for_loading() {
    let mut client = TestClient::new();
    client.server.loading.store(true, Release);
    assert_eq!(
        client.send("GET a\nQUIT\nGET a"),
        "-LOADING Redis is loading the dataset in memory +OK"
    );
}

#[test]
fn a_node_that_is_loading_redirects_what_it_would_not_serve() {
    let mut client = TestClient::new();
    let routes = Routes::from_fn(|_| Route::Moved("h:1".into())).with_my_shard(&(0..=9000).into());
    client.server.routes.store(routes.into());
    client.server.loading.store(true, Release);
    client.check(
        "GET k => -MOVED 7629 h:1
         READONLY => +OK
         GET a => -MOVED 15495 h:1
         GET k => -LOADING Redis is loading the dataset in memory",
    );
}

#[test]
fn muted_commands_run_without_a_reply() {
    let mut client = TestClient::new();
    assert_eq!(client.send("CLIENT REPLY SKIP\nSET a 1\nGET a"), "$1 1");
    assert_eq!(client.send("CLIENT REPLY OFF\nSET a 2\nNOPE\nCLIENT REPLY ON\nGET a"), "+OK $1 2");
}

#[test]
fn an_import_renews_a_key_whose_time_has_passed_until_its_hold_ends() {
    let mut importer = TestClient::new();
    importer.check(
        "CLIENT IMPORT 600001 => -ERR the time must be from 0 to 600000 ms
         CLIENT IMPORT 1000 => +OK
         SET late 1 PXAT 5 => +OK
         SET gone 1 PXAT 5 => +OK",
    );
    let mut reader = importer.another();
    reader.check("EXISTS late => :0");
    Expirer::default().run(&importer.server, importer.now_ms + 999, || true);
    importer.check("INCR late => :2\nPERSIST late => :1\nDBSIZE => :2");
    reader.check("GET late => $1 2");
    Expirer::default().run(&importer.server, importer.now_ms + 1000, || true);
    importer.check("DBSIZE => :1\nCLIENT IMPORT 0 => +OK\nSET gone 1 PXAT 5 => +OK\nDBSIZE => :1");
}

#[test]
fn the_expirer_resumes_where_its_time_ran_out() {
    let mut client = TestClient::new();
    client.send(&(0..200).map(|i| format!("SET k{i} v PX 5\nSET kept{i} v\n")).collect::<String>());
    let (mut expirer, mut rounds) = (Expirer::default(), 0);
    loop {
        let mut budget = 0..10;
        rounds += 1;
        if !expirer.run(&client.server, client.now_ms + 6, || budget.next().is_some()) {
            break;
        }
    }
    assert_eq!((rounds, client.send("DBSIZE")), (20, ":200".into()));
    assert_eq!(client.server.clients.total(Counter::ExpiredKeys), 200);
    assert_eq!(client.logged().iter().filter(|effect| effect.starts_with("DEL k")).count(), 200);
}

#[test]
fn the_log_has_each_slot_in_the_order_that_threads_applied_it() {
    let first = TestClient::new();
    std::thread::scope(|scope| {
        for seed in 0..4 {
            let mut client = first.another();
            scope.spawn(move || {
                let mut rng = fastrand::Rng::with_seed(seed);
                for _ in 0..100 {
                    let write = |_| format!("SET k{} {}\n", rng.u8(..20), rng.u32(..));
                    client.send(&(0..20).map(write).collect::<String>());
                }
            });
        }
    });
    let mut replica = TestClient::new();
    replica.send(&first.logged().join("\n"));
    let reads: String = (0..20).map(|i| format!("GET k{i}\n")).collect();
    assert_eq!(first.logged().len(), 8000);
    assert_eq!(first.another().send(&reads), replica.send(&reads));
}

#[test]
fn requests_wait_for_a_failover_and_then_give_up() {
    let mut client = TestClient::new();
    client.server.limits.set_hold_ms(2000);
    client.server.duty.store(Duty::ungated(Role::Changing).into());
    assert_eq!(client.send("PING\nSET a 1\nPING"), "+PONG");
    client.now_ms += 2000;
    assert_eq!(client.send("SET a 1\nDBSIZE"), ["-CLUSTERDOWN The cluster is down"; 2].join(" "));
    assert_eq!(client.send("GET a"), "");
    assert!(client.logged().is_empty());
}

#[test]
fn a_listing_that_a_change_of_duty_overtakes_runs_again() {
    let mut client = TestClient::new();
    client.send("SET a 1");
    // Or its reply would keep the session from entering the next term.
    client.session.take_condition();
    let server = client.server.clone();
    let slot = server.keyspace.lock(key_slot(b"a"));
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| {
            let reply = std::iter::repeat_with(|| client.send("KEYS *")).find(|it| !it.is_empty());
            (reply.unwrap(), client.session.depends_on)
        });
        // Until a duty is replaced that it holds. It cannot finish without the slot.
        let next_duty = || Duty::ungated(Role::Replica { readable: true }).into();
        while Arc::strong_count(&server.duty.swap(next_duty())) == 1 {
            std::thread::yield_now();
        }
        drop(slot);
        assert_eq!(reader.join().unwrap(), ("*1 $1 a".into(), server.journal.end()));
    });
}

#[test]
fn replayers_share_a_stream_by_slot_and_expire_nothing() {
    let mut master = TestClient::new();
    master.send("SET gone 1\nFLUSHALL\nSET a 1 PX 5\nINCR b\nAPPEND a x\nPERSIST a\nINCR b");
    let (effects, mut replica) = (master.journal.bytes.lock().clone(), TestClient::new());
    for slots in [8000..16384, 0..8000] {
        Replayer::new(slots).run(&replica.server.keyspace, &effects, u64::MAX).unwrap();
    }
    assert_eq!(replica.send("GET a\nGET b\nDBSIZE"), "$2 1x $1 2 :2");
    for damaged in ["INCR a\n", "NOPE\n", "PING\n", "*2\r\n$3\r\nDEL"] {
        assert!(Replayer::default().run(&replica.server.keyspace, damaged.as_bytes(), 0).is_err());
    }
}

#[test]
fn replay_has_no_limit_that_an_effect_could_pass() {
    let keyspace = &TestClient::new().server.keyspace;
    for start in ["*20000000\r\n", "*4\r\n$600000000\r\n"] {
        let error = Replayer::default().run(keyspace, start.as_bytes(), 0).err().unwrap();
        assert_eq!(error.problem, "it is cut short");
    }
}

#[test]
fn a_replica_shows_a_stored_result_and_the_transaction_around_it_whole() {
    let mut master = TestClient::new();
    let places: String = (0..3000).map(|name| format!(" 1 1 {name}")).collect();
    let store = |key| format!("GEOSEARCHSTORE {{t}}{key} {{t}}all FROMLONLAT 1 1 BYRADIUS 1 km");
    master.send(&format!("GEOADD {{t}}all{places}"));
    master.journal.bytes.lock().clear();
    master.send(&format!("MULTI\n{}\nDEL {{t}}to\nEXEC\n{}", store("to"), store("copy")));
    assert_eq!(master.logged().iter().filter(|effect| effect.starts_with("ZADD {t}to")).count(), 2);
    let effects = master.journal.bytes.lock().clone();
    let (mut replica, is_done) = (TestClient::new(), AtomicBool::new(false));
    let server = replica.server.clone();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            (0..5).for_each(|_| {
                Replayer::default().run_serving(&server, &effects, 0).unwrap();
            });
            is_done.store(true, SeqCst);
        });
        while !is_done.load(SeqCst) {
            // There is no reply while the slot is held for long.
            assert!(["", ":0"].contains(&&*replica.send("ZCARD {t}to")));
            let copied = replica.send("ZCARD {t}copy");
            assert!(["", ":0", ":3000"].contains(&&*copied), "{copied}");
        }
    });
    assert_eq!(replica.send("ZCARD {t}to\nZCARD {t}copy"), ":0 :3000");
}
