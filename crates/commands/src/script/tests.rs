use mortise_persistence::rdb;

use crate::testing::TestClient;
use crate::{Admission, Error, Replayer};

/// The quoted code of a library with one function.
fn library(name: &str, function: &str, body: &str) -> String {
    let declaration =
        format!("redis.register_function('{function}', function(keys, args) {body} end)");
    format!("\"#!lua name={name}\\n{declaration}\"")
}

fn quoted(bytes: &[u8]) -> String {
    format!("\"{}\"", String::from_iter(bytes.iter().map(|byte| format!("\\x{byte:02x}"))))
}

#[test]
fn libraries_are_loaded_listed_and_deleted() {
    let (a, b) = (library("a", "f", ""), library("b", "F", ""));
    TestClient::new().check(&format!(
        "FUNCTION LOAD {a} => $1 a
        FUNCTION LOAD {a} => -ERR Library 'a' already exists
        FUNCTION LOAD replace {a} => $1 a
        FUNCTION LOAD REPLACE {b} => -ERR Function F already exists
        FUNCTION LOAD nope {a} => -ERR Unknown option given: nope
        FUNCTION LOAD x => -ERR Missing library metadata
        FUNCTION LIST LIBRARYNAME A* => *1 *6 $12 library_name $1 a $6 engine $3 LUA $9 functions \
            *1 *6 $4 name $1 f $11 description $-1 $5 flags *0
        FUNCTION LIST LIBRARYNAME b => *0
        FUNCTION LIST WITHCODE WITHCODE => -ERR Unknown argument WITHCODE
        FUNCTION DELETE a => +OK
        FUNCTION DELETE a => -ERR Library not found
        FUNCTION LOAD {b} => $1 b
        FUNCTION FLUSH now => -ERR FUNCTION FLUSH only supports SYNC|ASYNC option
        FUNCTION FLUSH ASYNC => +OK
        FUNCTION LIST => *0"
    ));
}

#[test]
fn a_payload_is_restored_whole_or_not_at_all() {
    let mut client = TestClient::new();
    client.send(&format!("FUNCTION LOAD {}", library("a", "f", "")));
    client.send(&format!("FUNCTION LOAD {}", library("b", "g", "")));
    let payload = quoted(&rdb::dump_libraries(client.server.libraries.load().catalog.codes()));
    let both = client.send("FUNCTION LIST WITHCODE");
    client.check(&format!(
        "FUNCTION DELETE a => +OK
        FUNCTION RESTORE {payload} => -ERR Library b already exists
        FUNCTION LIST LIBRARYNAME a => *0
        FUNCTION LOAD {} => $1 c
        FUNCTION RESTORE {payload} REPLACE => -ERR Function f already exists
        FUNCTION RESTORE x => -ERR DUMP payload version or checksum are wrong
        FUNCTION RESTORE {payload} FLUSH => +OK",
        library("c", "f", "")
    ));
    assert_eq!(client.send("FUNCTION LIST WITHCODE"), both);
}

#[test]
fn the_log_and_pages_both_rebuild_the_libraries() {
    let mut client = TestClient::new();
    let padding = format!("--[[{}]]", "x".repeat(60_000));
    for number in 0..20 {
        let code = library(&format!("l{number}"), &format!("f{number}"), &padding);
        assert!(client.send(&format!("FUNCTION LOAD {code}")).starts_with('$'));
    }
    client.send("FUNCTION DELETE l3");
    let (mut replica, mut peer) = (TestClient::new(), TestClient::new());
    let effects = client.journal.bytes.lock().clone();
    let replayed = Replayer::default().run(&replica.server.keyspace, &effects, 0).unwrap();
    replica.server.libraries.replay(&replayed.revisions, 0);
    let (mut after, mut pages) = (Vec::new(), 0);
    while let Ok(last) = peer.server.merge_libraries(&client.server.library_page(&after)) {
        (after, pages) = (last, pages + 1);
    }
    assert_eq!((pages, peer.logged().len()), (2, 20));
    for other in [&mut replica, &mut peer] {
        assert_eq!(other.server.library_digest(), client.server.library_digest());
        assert!(other.send("FUNCTION LIST WITHCODE") == client.send("FUNCTION LIST WITHCODE"));
    }
}

#[test]
fn a_node_that_refuses_writes_keeps_its_libraries() {
    let mut client = TestClient::new();
    client.send(&format!("FUNCTION LOAD {}", library("a", "f", "")));
    *client.journal.admission.lock() = Admission::Refused(Error::fixed("MISCONF full"));
    client.check("FUNCTION FLUSH => -MISCONF full");
    assert!(client.send("FUNCTION LIST").starts_with("*1"));
}

#[test]
fn scripts_are_cached_by_their_sha() {
    let sha = "e0e1f9fabfc9d4800c877a703b823ac0578ff8db";
    TestClient::new().check(&format!(
        "EVALSHA {sha} 0 => -NOSCRIPT No matching script. Please use EVAL.
        EVAL 'return 1' 0 => :1
        EVALSHA_RO {sha} 0 => :1
        SCRIPT EXISTS {sha} x => *2 :1 :0
        SCRIPT FLUSH ASYNC => +OK
        SCRIPT EXISTS {sha} => *1 :0
        SCRIPT LOAD 'return 1' => $40 {sha}
        SCRIPT SHOW {sha} => $8 return 1
        SCRIPT KILL => -NOTBUSY No scripts in execution right now.
        EVALSHA x 2 a b => -CROSSSLOT Keys in request don't hash to the same slot
        EVAL 'return 1' 1 => -ERR Number of keys can't be greater than number of args
        EVAL 'return 1' -1 => -ERR Number of keys can't be negative"
    ));
}

#[test]
fn replies_keep_their_types_and_bytes_through_a_script() {
    TestClient::new().check(
        r#"EVAL "return redis.call('SET', KEYS[1], ARGV[1])" 1 k 7e-peg => +OK
        EVAL "local r = redis.call('TYPE', KEYS[1]) return {type(r), r.ok, r}" 1 k => *3 $5 table $6 string +string
        EVAL "return {redis.call('GET', 'k'), redis.call('GET', '{k}x'), 8/2 .. ''}" 1 k => *3 $6 7e-peg $-1 $1 4
        EVAL "return redis.pcall('INCR', 'k')" 0 => -ERR value is not an integer or out of range
        EVAL "return redis.pcall('EVAL', 'return 1', 0)" 0 => -ERR This Redis command is not allowed from script
        EVAL "redis.setresp(3) return redis.call('GET', 'none') == nil" 0 => :1"#,
    );
}

#[test]
fn what_a_script_did_is_logged_even_if_it_then_fails() {
    TestClient::new().check_effects(
        r#"EVAL "return redis.call('GET', 'k')" 1 k =>
        EVAL "redis.call('SET', 'k', 1, 'PX', 5)" 1 k => SET k 1 PXAT 1000005
        EVAL "redis.set_repl(redis.REPL_NONE) redis.call('INCR', 'k') redis.call('DEL', 'k') error()" 1 k => MULTI; INCR k; DEL k; EXEC"#,
    );
}

#[test]
fn flags_limit_writes_and_slots() {
    let mut client = TestClient::new();
    let (write, two_slots) = (
        "return redis.call('DEL', 'a')",
        "redis.pcall('GET', 'a') return redis.call('EXISTS', 'b')",
    );
    for (command, shebang, body, start) in [
        ("EVAL_RO", "", write, "-ERR Write commands are not allowed"),
        ("EVAL", "#!lua flags=no-writes", write, "-ERR Write commands are not allowed"),
        ("EVAL_RO", "#!lua", "return 1", "-ERR Can not execute a script with write flag"),
        ("EVAL", "#!lua flags=no-cluster", "return 1", "-ERR Can not run script on cluster"),
        ("EVAL", "#!lua", two_slots, "-ERR Script attempted to access keys that do not hash"),
        ("EVAL", "#!lua flags=allow-cross-slot-keys", two_slots, ":0"),
        ("EVAL", "", two_slots, ":0"),
        // Starting again for the second slot is no error that the script could catch.
        ("EVAL", "", "return {pcall(redis.call, 'INCR', 'b')}", "*2 :1 :1"),
    ] {
        let reply = client.send(&format!("{command} \"{shebang}\\n{body}\" 1 a"));
        assert!(reply.starts_with(start), "{shebang} {body}: {reply}");
    }
}

#[test]
fn a_script_cannot_catch_a_failed_fence() {
    let mut client = TestClient::new();
    client.send("LOCK.FENCE {k}fence 5");
    let body = "pcall(redis.pcall, 'LOCK.FENCE', KEYS[1], 4) redis.call('SET', 'k', 1)";
    assert!(client.send(&format!("EVAL \"{body}\" 1 {{k}}fence")).starts_with("-FENCED"));
    client.check("EXISTS k => :0");
}

#[test]
fn a_script_cannot_send_what_a_client_could_not() {
    let mut client = TestClient::new();
    client.server.limits.set_bulk_bytes(100);
    let reply = client.send("EVAL \"return redis.pcall('RPUSH', 'k', ('x'):rep(101))\" 1 k");
    assert!(reply.contains("proto-max-bulk-len"), "{reply}");
}

#[test]
fn functions_run_alone_and_in_transactions() {
    let code = library("a", "f", "return redis.call('INCRBY', keys[1], args[1])");
    TestClient::new().check(&format!(
        "FCALL f 1 k 2 => -ERR Function not found
        MULTI => +OK
        FLUSHALL => +QUEUED
        FUNCTION LOAD {code} => +QUEUED
        FCALL f 1 k 2 => +QUEUED
        EXEC => *3 +OK $1 a :2
        FCALL F 1 k 3 => :5
        FCALL f x => -ERR Bad number of keys provided
        FCALL_RO f 1 k 3 => -ERR Can not execute a script with write flag using *_ro command.
        FUNCTION STATS => *4 $14 running_script $-1 $7 engines *2 $3 LUA \
            *4 $15 libraries_count :1 $15 functions_count :1"
    ));
}

/// The interpreter trusts each command that it may call to write one whole reply.
#[test]
fn every_command_gives_a_script_a_value() {
    let mut client = TestClient::new();
    let commands = crate::table::FAMILIES.iter().flat_map(|family| family.commands);
    for command in commands.flat_map(|command| command.subcommands.iter().chain([command])) {
        let name = command.name.replace('|', " ");
        for (protocol, arguments) in [(2, ""), (3, "1"), (2, "1 1"), (3, "1 1 1"), (3, "1 1 1 1")] {
            let body = format!("redis.setresp({protocol}) redis.pcall(unpack(ARGV)) return 1");
            let reply = client.send(&format!("EVAL '{body}' 0 {name} {arguments}"));
            assert!(reply == ":1" || name == "lock.fence", "{name} {arguments}: {reply}");
        }
    }
}
