use std::time::Duration;

use super::Settings;
use crate::Expirer;
use crate::testing::TestClient;

/// Calls, rejections and failures.
fn counts(client: &TestClient, name: &str) -> [u64; 3] {
    let totals = client.server.clients.statistics.commands().remove(name).unwrap_or_default();
    [totals.calls, totals.rejected, totals.failed]
}

fn errors(client: &TestClient) -> String {
    format!("{:?}", client.server.clients.statistics.errors())
}

fn log_from(client: &TestClient, threshold: Duration) {
    let settings = Settings { slow_from: Some(threshold), ..Settings::default() };
    client.server.clients.statistics.configure(settings);
}

/// Uses up the thread's samples, as the test's clock stands still, and then sends `commands`.
fn send_under_load(client: &mut TestClient, commands: &str) {
    client.send(&("GET filler\n".repeat(500) + commands));
}

/// What a monitor has been shown, without the times.
fn shown(monitor: &mut TestClient) -> Vec<String> {
    let text = monitor.receive();
    let lines = text.split('+').skip(1).map(|line| line.split_once(" [0 ").unwrap().1.trim_end());
    lines.map(|line| line.replace("127.0.0.1:1] ", "")).collect()
}

#[test]
fn counts_are_exact_whether_or_not_commands_are_timed() {
    let commands = "SET k v\nINCR k\nGET\nMGET a b\nMULTI\nGET k\nINCR k\nEXEC\nNOPE\nCLIENT ID\n\
                    EVAL \"return redis.call('get', 'k')\" 1 k\nPUBLISH c m";
    let (mut calm, mut loaded) = (TestClient::new(), TestClient::new());
    calm.send(commands);
    send_under_load(&mut loaded, commands);
    for (client, fillers) in [(calm, 0), (loaded, 500)] {
        for (name, expected) in [
            ("get", [fillers + 2, 1, 0]),
            ("incr", [2, 0, 2]),
            ("mget", [0, 1, 0]),
            ("set", [1, 0, 0]),
            ("exec", [1, 0, 0]),
            ("eval", [1, 0, 0]),
            ("publish", [1, 0, 0]),
            ("client|id", [1, 0, 0]),
        ] {
            assert_eq!(counts(&client, name), expected, "{name} after {fillers}");
        }
        assert_eq!(errors(&client), r#"{"CROSSSLOT": 1, "ERR": 4}"#);
        assert_eq!(client.server.clients.statistics.call_count(), fillers + 10);
    }
}

#[test]
fn under_load_quick_commands_are_sampled_and_the_others_timed() {
    let mut client = TestClient::new();
    send_under_load(&mut client, "SET k v\nLPOP l\nLPOP l 5\nLRANGE l 0 -1\nKEYS *");
    let commands = client.server.clients.statistics.commands();
    let measured = ["set", "lpop", "lrange", "keys"].map(|name| commands[name].measured);
    assert_eq!(measured, [0, 1, 1, 1]);
    assert!(commands["get"].measured < 300);
    // Later samples stand for the calls that were passed over.
    client.now_ms += 1000;
    client.send(&"GET k\n".repeat(200));
    let get = &client.server.clients.statistics.commands()["get"];
    assert_eq!([get.calls, get.measured, get.histogram.count()], [700; 3]);
}

#[test]
fn an_error_that_a_script_passes_on_is_counted_once() {
    for (script, eval, codes) in [
        ("return redis.call('lpop', 'k')", [1, 0, 1], r#"{"WRONGTYPE": 1}"#),
        ("return redis.pcall('lpop', 'k')", [1, 0, 1], r#"{"WRONGTYPE": 1}"#),
        ("redis.pcall('lpop', 'k')", [1, 0, 0], r#"{"WRONGTYPE": 1}"#),
        ("return {err = 'OOM of my own'}", [1, 0, 1], r#"{"OOM": 1}"#),
        ("return {err = 'a:b c'}", [1, 0, 1], r#"{"ERR": 1}"#),
    ] {
        let mut client = TestClient::new();
        client.send(&format!("SET k v\nEVAL \"{script}\" 1 k"));
        assert_eq!((counts(&client, "eval"), &*errors(&client)), (eval, codes), "{script}");
    }
}

#[test]
fn codes_that_scripts_make_up_are_bounded() {
    let mut client = TestClient::new();
    let fail = |code| format!("EVAL \"return {{err = 'E{code} no'}}\" 0\n");
    client.send(&((0..200).map(fail).collect::<String>() + "GET"));
    let codes = client.server.clients.statistics.errors();
    assert_eq!((codes.len(), codes["ERRORSTATS_OVERFLOW"], codes["ERR"]), (130, 72, 1));
}

#[test]
fn a_blocked_command_is_counted_once_with_its_error() {
    let (mut client, id) = (TestClient::new(), 2);
    let mut blocked = client.another();
    blocked.send("BLPOP l 0");
    client.send("RPUSH l a");
    blocked.send("BLPOP l 0");
    client.send(&format!("CLIENT UNBLOCK {id} ERROR"));
    blocked.receive();
    assert_eq!((counts(&client, "blpop"), &*errors(&client)), ([2, 0, 1], r#"{"UNBLOCKED": 1}"#));
}

#[test]
fn a_reset_starts_the_sections_again() {
    let mut client = TestClient::new();
    client.send("SET k v\nINCR k\nCONFIG RESETSTAT\nGET k\nGET");
    let info = client.send("INFO commandstats errorstats latencystats");
    for part in
        ["cmdstat_get:calls=1,usec=", ",rejected_calls=1,", "errorstat_ERR:count=1", "_get:p50="]
    {
        assert!(info.contains(part), "{part} is not in {info}");
    }
    assert!(!info.contains("incr"), "{info}");
    let histogram = client.send("LATENCY HISTOGRAM get nope GET set");
    assert!(
        histogram.starts_with("*2 $3 get *4 $5 calls :1 $14 histogram_usec *2 :"),
        "{histogram}"
    );
}

#[test]
fn rates_cover_the_last_two_seconds() {
    let mut client = TestClient::new();
    let clients = client.server.clients.clone();
    for (now_ms, pings, rate) in [(1000, 7, 0), (1500, 50, 100), (3000, 10, 30), (3500, 0, 5)] {
        client.send(&"PING\n".repeat(pings));
        clients.follow_trends(now_ms);
        let mut fields = crate::InfoFields::default();
        clients.trends.lock().report_rates(&mut fields);
        assert_eq!(fields.get("instantaneous_ops_per_sec"), Some(&*rate.to_string()));
    }
}

#[test]
fn the_slow_log_shortens_requests_and_hides_secrets() {
    let mut client = TestClient::new();
    log_from(&client, Duration::ZERO);
    client.send("CLIENT SETNAME me");
    let many: String = (3..=33).map(|number| format!(" {number}")).collect();
    for (request, end) in [
        (format!("SADD s{many}"), "$2 31 $22 ... (2 more arguments)".into()),
        (format!("SET k {}", "v".repeat(129)), format!("{}... (1 more bytes)", "v".repeat(128))),
        ("AUTH hunter2".into(), "*2 $4 AUTH $10 (redacted)".to_string()),
        ("MULTI\nGET k\nEXEC".into(), "*2 $3 GET $1 k".into()),
    ] {
        client.send(&request);
        let entry = client.send("SLOWLOG GET 1");
        assert!(entry.ends_with(&format!("{end} $11 127.0.0.1:1 $2 me")), "{entry}");
    }
    client.check(
        "SLOWLOG GET -2 => -ERR count should be greater than or equal to -1
         SLOWLOG RESET => +OK
         SLOWLOG LEN => :1",
    );
    client.send(&"PING\n".repeat(200));
    client.check("SLOWLOG LEN => :128");
}

#[test]
fn under_load_the_slow_log_names_the_command_that_was_slow() {
    const SPIN: &str = "EVAL \"local t = os.clock() while os.clock() - t < 0.05 do end\" 1 k";
    for slow in ["SORT list ALPHA LIMIT 0 1", SPIN] {
        let mut client = TestClient::new();
        let elements: String = (0..10_000).map(|number| format!(" {number}")).collect();
        client.send(&format!("RPUSH list{elements}\n").repeat(4));
        log_from(&client, Duration::from_millis(1));
        send_under_load(&mut client, &format!("{slow}\nGET after"));
        let log = client.send("SLOWLOG GET -1");
        assert!(log.contains(slow.split(' ').next().unwrap()) && !log.contains("after"), "{log}");
    }
}

#[test]
fn spikes_are_kept_by_the_second() {
    let mut client = TestClient::new();
    let statistics = client.server.clients.statistics.clone();
    let note = |ms, now_ms| statistics.note_latency("aof-fsync", Duration::from_millis(ms), now_ms);
    note(90_000, 0);
    statistics
        .configure(Settings { spike_from: Some(Duration::from_secs(60)), ..Settings::default() });
    for (ms, now_ms) in [(70_000, 1000), (80_000, 1999), (59_999, 2000), (60_000, 3000)] {
        note(ms, now_ms);
    }
    assert!(client.send("LATENCY GRAPH aof-fsync").contains("high 80000 ms, low 60000 ms"));
    assert!(client.send("LATENCY DOCTOR").contains("2 spikes, 70000 ms on average"));
    client.check(
        "LATENCY LATEST => *1 *4 $9 aof-fsync :3 :60000 :80000
         LATENCY HISTORY aof-fsync => *2 *2 :1 :80000 *2 :3 :60000
         LATENCY RESET nope => :0
         LATENCY RESET => :1
         LATENCY GRAPH aof-fsync => -ERR No samples available for event 'aof-fsync'",
    );
}

#[test]
fn a_monitor_sees_each_command_that_runs_once() {
    let mut client = TestClient::new();
    let mut monitor = client.another();
    monitor.check("MONITOR => +OK");
    assert!(client.send("CLIENT LIST").contains(" flags=O "));
    client.send(r#"SET k "\r\n\a\b\"'\\\xff""#);
    client.send("MULTI\nGET k\nEXEC\nMGET a b\nCONFIG GET x\nAUTH hunter2");
    client.send("CLUSTER RECEIVE 1 NEW key 0 payload");
    // This script starts again when it reaches its second slot.
    let script = "redis.call('get', 'a') redis.call('get', 'b')";
    client.send(&format!("EVAL \"{script}\" 1 a"));
    let expected = [
        r#""SET" "k" "\r\n\a\b\"'\\\xff""#,
        r#""MULTI""#,
        r#""GET" "k""#,
        r#""EXEC""#,
        r#""AUTH" "(redacted)""#,
        &format!(r#""EVAL" "{script}" "1" "a""#),
        r#"lua] "get" "a""#,
        r#"lua] "get" "b""#,
    ];
    assert_eq!(shown(&mut monitor), expected);
    monitor.send("RESET");
    client.send("GET k");
    assert_eq!(monitor.receive(), "");
    assert!(!client.server.clients.statistics.monitors.is_anyone_there());
    client.check("MULTI => +OK\nMONITOR => +QUEUED");
    client.check("EXEC => *1 -ERR MONITOR isn't allowed for DENY BLOCKING client");
}

#[test]
fn a_write_pause_holds_whatever_would_change_something() {
    let mut client = TestClient::new();
    client.send("SET k v\nSET brief v PX 5\nCLIENT PAUSE 1000 WRITE");
    client.send("CLIENT PAUSE 1 WRITE");
    client.now_ms += 10;
    let logged = client.logged();
    client.check(
        "GET k => $1 v
         GET brief => $-1
         SET k w =>
         PUBLISH c m =>
         FLUSHALL =>
         EVAL \"return 1\" 0 =>
         EVAL_RO \"return 1\" 0 => :1
         SET k => -ERR wrong number of arguments for 'set' command",
    );
    Expirer::default().run(&client.server, client.now_ms, || true);
    assert_eq!((client.logged(), client.server.keyspace.key_count()), (logged, 2));
    client.now_ms += 1000;
    client.check("SET k w => +OK");
    client.check_effects("GET brief => DEL brief");
}

#[test]
fn a_full_pause_holds_all_but_its_end() {
    TestClient::new().check(
        "CLIENT PAUSE -1 => -ERR timeout is negative
         CLIENT PAUSE 1 READ => -ERR CLIENT PAUSE mode must be WRITE or ALL
         CLIENT PAUSE 1000 =>
         PING =>
         CLIENT UNPAUSE => +OK
         PING => +PONG",
    );
}
