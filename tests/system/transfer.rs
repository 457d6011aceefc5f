//! `mortise backup`, `mortise restore`, and the imports that need no Redis.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use mortise_persistence::rdb::{Header, Writer, encode_entry};
use mortise_store::Entry;
use tempfile::TempDir;

use crate::support::*;

const LIBRARY: &str = "#!lua name=greeting\nredis.register_function('hi', function() return 7 end)";

/// Every type, those that only Mortise has, and values too large for one request.
fn filled_node() -> Node {
    let node = Node::start(&[]);
    write_sample(&node);
    node.run("HSET fields a 1 b 2");
    node.run("HPEXPIREAT fields 9000000000000 FIELDS 1 a");
    node.run("SETRANGE huge 3000000 end");
    assert_eq!(node.connect().call(&["FUNCTION", "LOAD", LIBRARY]).text(), "greeting");
    node
}

fn url(node: &Node) -> String {
    format!("redis://{}", node.address())
}

fn rdb_file(dir: &Path, entries: &[Entry]) -> std::path::PathBuf {
    let (mut writer, mut bytes) =
        (Writer::new(Vec::new(), &Header::default()).unwrap(), Vec::new());
    entries.iter().for_each(|entry| encode_entry(&mut bytes, entry));
    writer.write(&bytes).unwrap();
    let path = dir.join(format!("{}.rdb", entries[0].key().escape_ascii()));
    fs::write(&path, writer.finish().unwrap()).unwrap();
    path
}

#[test]
fn a_file_is_spread_over_a_cluster_in_requests_of_bounded_size() {
    let (source, target) =
        (filled_node(), Cluster::start(2, &["--client-query-buffer-limit", "2mb"]));
    source.ok("SAVE");
    let output =
        run(transfer("import", &target.nodes[0]).arg(source.dir().join("dump.rdb"))).success();
    assert!(output.contains("the target is equal to the source"), "{output}");
    expect_same_data([&source], &target.nodes);
    wait_until("the library spreads", || target.nodes[1].run("FCALL hi 0") == Value::Integer(7));
}

#[test]
fn a_file_import_checks_its_target_and_its_files_first() {
    let (dir, target) = (TempDir::new().unwrap(), Node::start(&[]));
    let entries = [Entry::string(b"a", b"1", None), Entry::string(b"old", b"1", Some(5))];
    let sound = rdb_file(dir.path(), &entries);
    let cut = rdb_file(dir.path(), &[Entry::string(b"cut", b"1", None)]);
    fs::write(&cut, fs::read(&cut).unwrap().split_last().unwrap().1).unwrap();
    run(transfer("import", &target).args([&sound, &cut])).fails_with(&["cut.rdb", "damaged"]);
    let module = dir.path().join("module.rdb");
    fs::write(&module, b"REDIS0011\x07\x03doc\x81\0\0\0\0\0\0\0\0").unwrap();
    run(transfer("import", &target).args([&sound, &module])).fails_with(&["doc", "module value"]);
    assert_eq!(target.run("DBSIZE").integer(), 0);

    target.ok("MSET {a}own 1 a 0");
    run(transfer("import", &target).arg(&sound)).fails_with(&["not empty", "--merge"]);
    let output = run(transfer("import", &target).arg(&sound).arg("--merge")).success();
    assert!(output.contains("Copied 1 keys, and left out 1"), "{output}");
    assert_eq!(target.run("MGET {a}own a").items(), [Value::bulk("1"), Value::bulk("1")]);

    target.ok("SET old own");
    run(transfer("import", &target).arg(&sound).arg("--merge")).success();
    assert_eq!(target.run("GET old").text(), "own");
    let mistyped = run(transfer("import", &target).args(["redis:/:hidden@127.0.0.1", "--merge"]));
    mistyped.fails_with(&["redis://"]);
    assert!(!mistyped.output.contains("hidden"));

    let clashing = [Entry::string(b"b", b"1", None), Entry::string(b"a", b"2", None)];
    let clashing = rdb_file(dir.path(), &clashing);
    run(transfer("import", &target).args([&sound, &clashing]).arg("--merge"))
        .fails_with(&["\"a\" has another value"]);
}

#[test]
fn a_backup_restores_into_a_cluster_of_another_size() {
    let (origin, old, dir) = (filled_node(), Cluster::start(3, &[]), TempDir::new().unwrap());
    run(transfer("import", &old.nodes[0]).arg(url(&origin))).success();
    let at_old = |line: &str| run_at_owner(&old.nodes, line);
    at_old("LOCK.ADVANCE 8000000000000000 NOWAIT");
    let token = at_old("LOCK.ACQUIRE job me 60000").integer();
    assert_eq!(token, 8_000_000_000_000_001);
    at_old(&format!("LOCK.FENCE fence {token}"));
    at_old("BF.ADD small yes");
    at_old("BF.RESERVE large 0.01 2000000");
    at_old("BF.ADD large yes");
    let lease = at_old("CACHE.GET nobody 60000").items()[1].integer();
    assert_eq!(at_old(&format!("CACHE.FILL nobody {lease} 3600000 ABSENT")).integer(), 1);

    let backup = dir.path().join("nightly");
    run(transfer("backup", &old.nodes[1]).arg(&backup)).success();
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let modes: Vec<_> =
        fs::read_dir(&backup).unwrap().map(|it| mode(&it.unwrap().path())).collect();
    assert_eq!((mode(&backup), modes), (0o700, vec![0o600; 4]));
    run(transfer("backup", &old.nodes[1]).arg(&backup)).fails_with(&["not empty"]);

    let new = Cluster::start(2, &[]);
    run(transfer("restore", &new.nodes[0]).arg(&backup).arg("--no-lock-wait")).success();
    let at_new = |line: &str| run_at_owner(&new.nodes, line);
    assert_eq!(at_new("LOCK.ACQUIRE job you 60000").integer(), token + 1);
    assert!(at_new(&format!("LOCK.FENCE fence {}", token - 1)).error().starts_with("FENCED"));
    assert_eq!(at_new("CACHE.GET nobody 60000").items()[0].text(), "absent");
    for filter in ["small", "large"] {
        assert_eq!(
            at_new(&format!("BF.MEXISTS {filter} yes no")).items(),
            [1, 0].map(Value::Integer)
        );
    }
    for key in ["small", "large", "fence", "nobody"] {
        at_new(&format!("DEL {key}"));
    }
    assert_eq!(at_new("FCALL hi 0").integer(), 7);
    expect_same_data([&origin], &new.nodes);
    run(transfer("restore", &new.nodes[0]).arg(&backup)).fails_with(&["not empty"]);
}

#[test]
fn a_damaged_or_partial_backup_changes_nothing() {
    let (old, new, dir) = (Cluster::start(2, &[]), Node::start(&[]), TempDir::new().unwrap());
    for key in ["a", "b"] {
        old.owner(key).ok(&format!("SET {key} value"));
    }
    run(transfer("backup", &old.nodes[0]).arg(dir.path())).success();
    let restore = || run(transfer("restore", &new).arg(dir.path()));
    for name in ["manifest.json", "shard-0.rdb", "shard-1.rdb"] {
        let path = dir.path().join(name);
        let (sound, mut flipped) = (fs::read(&path).unwrap(), fs::read(&path).unwrap());
        flipped[sound.len() - 12] ^= 1;
        for damaged in [&flipped, &sound[..sound.len() / 2]] {
            fs::write(&path, damaged).unwrap();
            restore().fails_with(&[name, "damaged"]);
        }
        fs::remove_file(&path).unwrap();
        restore().fails_with(&[name]);
        fs::write(&path, sound).unwrap();
    }
    run(transfer("restore", &new).arg(dir.path()).args(["--token-floor", "9007199254740992"]))
        .fails_with(&["cannot advance the fencing tokens"]);
    assert_eq!(new.run("DBSIZE").integer(), 0);
    let token = new.run("LOCK.ACQUIRE before me 1").integer();

    restore().success();
    expect_same_data(&old.nodes, [&new]);
    assert!(new.run("LOCK.COUNTER").integer() > token);
    assert!(
        new.run("LOCK.ACQUIRE after me 1").error().starts_with("CLUSTERDOWN No lock is granted")
    );
}

#[test]
fn nothing_is_backed_up_or_imported_while_a_slot_is_open() {
    let (cluster, dir) = (Cluster::start(2, &[]), TempDir::new().unwrap());
    let [from, to] = &cluster.nodes[..] else { unreachable!() };
    to.ok(&format!("CLUSTER SETSLOT 5 IMPORTING {}", from.id()));
    from.ok(&format!("CLUSTER SETSLOT 5 MIGRATING {}", to.id()));
    run(transfer("backup", from).arg(dir.path()))
        .fails_with(&["slot 5 is open", "no backup was made"]);
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
    run(transfer("import", &Node::start(&[])).arg(url(from))).fails_with(&["slot 5 is open"]);
}

#[test]
fn a_single_shard_cluster_is_a_source_and_a_target_and_its_tokens_carry_on() {
    let [first, last] = [(); 2].map(|()| Node::start(&["--single-shard", "yes"]));
    let (between, dir) = (Cluster::start(2, &[]), TempDir::new().unwrap());
    first.fill("key", 100, 1);
    first.run("LOCK.ADVANCE 8000000000000000 NOWAIT");
    let token = first.run("LOCK.ACQUIRE job me 1").integer();
    run(transfer("import", &between.nodes[0]).arg(url(&first))).success();
    expect_same_data([&first], &between.nodes);
    assert!(between.owner("job").run("LOCK.ACQUIRE job me 1").integer() > token);

    run(transfer("backup", &first).arg(dir.path())).success();
    run(transfer("restore", &last).arg(dir.path())).success();
    expect_same_data([&first], [&last]);
}

#[test]
fn an_import_lists_the_expired_keys_that_it_holds() {
    let node = Node::start(&[]);
    let mut import = node.connect();
    for line in ["CLIENT IMPORT 600000", "SET old 1 PXAT 5"] {
        assert_eq!(import.run(line), Value::ok());
    }
    assert_eq!(import.run("SCAN 0").items()[1].items(), [Value::bulk("old")]);
    assert_eq!(node.run("SCAN 0").items()[1].items(), []);
}

/// Passes for a node that has yet to hear of a failover, and names `former` as the only master.
fn serve_old_map(listener: &TcpListener, former: &Node) {
    let slots = format!("*1\r\n*3\r\n:0\r\n:16383\r\n*2\r\n$0\r\n\r\n:{}\r\n", former.port());
    listener.set_nonblocking(true).unwrap();
    for last_reply in ["$17\r\nmortise_version:1\r\n", &slots] {
        let stream = wait_for("a connection", || listener.accept().ok()).0;
        stream.set_nonblocking(false).unwrap();
        let mut client = Connection::over(stream).unwrap();
        for reply in ["+PONG\r\n", last_reply] {
            client.reply();
            client.send_bytes(reply.as_bytes());
        }
    }
}

#[test]
fn a_backup_is_never_taken_from_a_replica() {
    let (nodes, dir) = (Cluster::replicated(1, 1, &[]).nodes, TempDir::new().unwrap());
    tolerate_silence(&nodes);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let mut backup = Process::spawn(mortise().args(["backup", "-a", &address]).arg(dir.path()));
    serve_old_map(&listener, &nodes[1]);
    let output = Finished { status: backup.wait(), output: backup.output() }.success();
    assert!(output.contains("no longer a master"), "{output}");
    assert_eq!(nodes[1].number("sync_full"), 0);
}

#[test]
fn a_backup_tries_again_when_a_master_cannot_commit() {
    let (mut nodes, dir) = (master_replica_and_witness(&[]), TempDir::new().unwrap());
    // One of three voters can neither drop its replica nor go on without it.
    let [master, replica, witness] = &mut nodes;
    witness.freeze();
    let mut writer = master.connect();
    while !leave_uncommitted(master, replica, || writer.send(&["SET", "key", "value"])) {
        writer.reply();
    }
    heed_silence([&*master]);
    let mut backup = Process::spawn(transfer("backup", &nodes[0]).arg(dir.path()));
    backup.wait_until("the next attempt", |backup| {
        let output = backup.output();
        output.contains("Trying again") && output.contains("cannot commit its writes")
    });
}
