//! `mortise backup`, `mortise restore`, and the imports that need no Redis.

use std::fs;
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

    let clashing = [Entry::string(b"b", b"1", None), Entry::string(b"a", b"2", None)];
    let clashing = rdb_file(dir.path(), &clashing);
    run(transfer("import", &target).args([&sound, &clashing]).arg("--merge"))
        .fails_with(&["\"a\" has another value"]);
}

#[test]
fn a_backup_restores_into_a_cluster_of_another_size() {
    let (origin, old, dir) = (filled_node(), Cluster::start(3, &[]), TempDir::new().unwrap());
    let url = format!("redis://{}", origin.address());
    run(transfer("import", &old.nodes[0]).arg(url)).success();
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
fn no_backup_is_made_while_a_slot_is_open() {
    let (cluster, dir) = (Cluster::start(2, &[]), TempDir::new().unwrap());
    let [from, to] = &cluster.nodes[..] else { unreachable!() };
    to.ok(&format!("CLUSTER SETSLOT 5 IMPORTING {}", from.id()));
    from.ok(&format!("CLUSTER SETSLOT 5 MIGRATING {}", to.id()));
    run(transfer("backup", from).arg(dir.path()))
        .fails_with(&["slot 5 is open", "no backup was made"]);
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
}
