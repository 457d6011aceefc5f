use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::TempDir;

use super::*;

/// The address is reserved for documentation, so a node that went on could not listen either.
const BEYOND_LOOPBACK: [&str; 2] = ["--bind", "192.0.2.1"];

#[test]
fn beyond_loopback_a_node_says_what_it_lacks_and_creates_nothing() {
    let dir = TempDir::new().unwrap();
    let serve = |flags: &[&str]| {
        run(mortise().current_dir(&dir).arg("serve").args(BEYOND_LOOPBACK).args(flags))
    };
    serve(&[]).fails_with(&["requirepass-file", "MORTISE_REQUIREPASS"]);
    serve(&["--requirepass", "pw", "--bootstrap", "no"]).fails_with(&["cluster-secret-file"]);
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 0);
}

#[test]
fn an_http_request_runs_no_command() {
    let node = Node::start(&[]);
    node.ok("SET /key kept");
    for method in ["GET", "DEL", "PUT", "OPTIONS", "SET", "*1"] {
        let mut client = stranger(&node);
        client.send_bytes(format!("{method} /key HTTP/1.0\r\n\r\nFLUSHALL\r\n").as_bytes());
        let replies = String::from_utf8(client.until_closed()).unwrap();
        assert!(
            replies.starts_with("-ERR Protocol error") && replies.lines().count() == 1,
            "{replies}"
        );
    }
    assert_eq!(node.run("GET /key").text(), "kept");
}

#[test]
fn config_set_changes_no_path() {
    let node = Node::start(&[]);
    let settings = node.run("CONFIG GET *dir *file* *path*");
    let names: Vec<_> = settings.items().iter().step_by(2).map(Reply::text).collect();
    assert!(names.contains(&"dir".into()) && names.contains(&"tls-key-file".into()));
    for name in names.iter().map(String::as_str).chain(["dbfilename", "requirepass-file"]) {
        let refusal = node.run(&format!("CONFIG SET {name} elsewhere"));
        assert!(
            ["immutable", "Unknown option"].iter().any(|it| refusal.error().contains(it)),
            "{name}"
        );
    }
}

fn with_every_file(path: &Path, act: &impl Fn(&Path)) {
    act(path);
    fs::read_dir(path)
        .into_iter()
        .flatten()
        .for_each(|it| with_every_file(&it.unwrap().path(), act));
}

#[track_caller]
fn assert_private(dir: &Path) {
    with_every_file(dir, &|path| {
        let mode = fs::metadata(path).map_or(0, |file| file.permissions().mode());
        assert_eq!(mode & 0o077, 0, "{path:?}");
    });
}

#[test]
fn data_is_private_even_if_it_was_not() {
    let mut node = Node::start(&[]);
    node.ok("SET k v");
    node.ok("SAVE");
    node.stop();
    assert_private(node.dir());
    with_every_file(node.dir(), &|path| {
        fs::set_permissions(path, Permissions::from_mode(0o777)).unwrap()
    });
    node.restart();
    assert_private(node.dir());
}

#[test]
fn a_local_cluster_takes_its_password_from_a_file_and_shows_it_to_nobody() {
    let (dir, ports) = (TempDir::new().unwrap(), Ports::reserve(2));
    let settings = "[settings]\nrequirepass-file = 'password'\nrename-command = 'KEYS hunter2'";
    let plan =
        format!("port = {}\nmasters = 1\n{settings}\ncluster-node-timeout = 20000", ports.first());
    fs::write(dir.path().join("cluster.toml"), plan).unwrap();
    fs::write(dir.path().join("password"), "\u{feff}hunter2\r\n").unwrap();
    let mut up =
        Process::spawn(mortise().args(["cluster", "up"]).arg(dir.path().join("cluster.toml")));
    up.wait_until("the cluster is up", |up| up.output().contains("Ctrl-C stops every node."));
    let data = dir.path().join("data/cluster");
    assert_private(&data);
    let pid = fs::read_to_string(data.join(format!("{}.pid", ports.first()))).unwrap();
    let line = run(std::process::Command::new("ps").args(["-ww", "-o", "args=", "-p", pid.trim()]))
        .success();
    assert!(line.contains("serve") && !(line + &up.output()).contains("hunter2"));

    let address = format!("127.0.0.1:{}", ports.first());
    let command = |arguments: &str| {
        let mut command = mortise();
        command.current_dir(&dir).args(arguments.replace('@', &address).split(' '));
        command
    };
    run(&mut command("cluster status @")).fails_with(&["NOAUTH"]);
    run(&mut command("cluster status @ --password wrong")).fails_with(&["WRONGPASS"]);
    run(&mut command("cluster status @ --password-file password")).success();
    run(command("bigkeys @").env("MORTISE_PASSWORD", "hunter2")).success();
    run(command("lock -a @ --user default job -- true").env("MORTISE_PASSWORD_FILE", "password"))
        .success();
    up.signal(Signal::TERM);
    up.wait();
    run(&mut command("cluster up --password wrong")).fails_with(&["cannot sign in", "WRONGPASS"]);
}

#[test]
fn renamed_commands_leave_a_log_that_any_node_can_replay() {
    let mut nodes = Cluster::unformed(1, &["--rename-command", r#"SET put, FLUSHALL """#]).nodes;
    nodes.append(&mut Cluster::unformed(1, &["--rename-command", r#"SET """#]).nodes);
    let mut nodes = Cluster { nodes }.form(1).nodes;
    nodes[0].ok("PUT k v");
    assert!(nodes[0].run("FLUSHALL").error().starts_with("ERR unknown command"));
    wait_until("the replica has it", || {
        nodes[1].connect_readonly().run("GET k") == Value::bulk("v")
    });
    nodes[1].kill();
    nodes[0].restart_with(&["--bootstrap", "no", "--rename-command", r#"SET """#]);
    assert!(nodes[0].info("db0").starts_with("keys=1,"));
}
