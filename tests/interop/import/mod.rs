//! `mortise import` from real servers under writes.

mod workload;

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use self::workload::Workload;
use crate::peers::{PEERS, Peer, form};
use crate::support::*;

const FLAGS: [&str; 4] = ["--repl-diskless-sync-delay", "0", "--repl-backlog-size", "32mb"];
const CLUSTER: [&str; 4] = ["--cluster-enabled", "yes", "--cluster-allow-replica-migration", "no"];
const LIBRARY: &str = "#!lua name=lib\nredis.register_function('hi', function() return 7 end)";

fn standalone(peer: Peer) -> Node {
    peer.start_in(TempDir::new().unwrap(), &FLAGS)
}

/// Two masters with the slots that [`Cluster::start`] gives them, and then `spares` empty nodes.
fn cluster(peer: Peer, spares: usize) -> Vec<Node> {
    let start = |_| peer.start_in(TempDir::new().unwrap(), &[FLAGS, CLUSTER].concat());
    let nodes: Vec<_> = (0..2 + spares).map(start).collect();
    form(&nodes, 2);
    nodes
}

fn import_command(source: &Node, target: &Node) -> Command {
    let mut command = transfer("import", target);
    command.arg(format!("redis://{}", source.address()));
    command
}

struct Import(Process);

impl Import {
    /// Returns once it has caught up.
    #[track_caller]
    fn start(source: &Node, target: &Node) -> Self {
        let mut import = Self(Process::spawn(&mut import_command(source, target)));
        import.wait_for("To cut over");
        import
    }

    #[track_caller]
    fn wait_for(&mut self, phrase: &str) {
        self.0.wait_until(phrase, |process| process.output().contains(phrase));
    }

    #[track_caller]
    fn end(mut self) -> Finished {
        Finished { status: self.0.wait(), output: self.0.output() }
    }

    #[track_caller]
    fn cut_over(mut self) -> Finished {
        self.0.signal(Signal::USR1);
        self.end()
    }
}

#[track_caller]
fn import_under_writes(source: &[Node]) -> String {
    let (target, workload) = (Cluster::start(3, &[]), Workload::start(&source[0]));
    let load = |code: &str| {
        for node in source {
            node.connect().call(&["FUNCTION", "LOAD", code]).text();
        }
    };
    load(&LIBRARY.replace("lib", "old").replace("hi", "bye"));
    workload.go_on_for(1000);
    let import = Import::start(&source[0], &target.nodes[1]);
    load(LIBRARY);
    source.iter().for_each(|node| node.ok("FUNCTION DELETE old"));
    workload.go_on_for(3000);
    drop(workload);
    let output = import.cut_over().success();
    assert!(output.contains("the target is equal to the source"), "{output}");
    expect_same_data(source, &target.nodes);
    // A master waits only a second for the others to take a change to a library.
    let other = &target.nodes[2];
    wait_until("another master has the new library alone", || {
        other.run("FCALL hi 0") == Value::Integer(7)
            && other.run("FUNCTION LIST").items().len() == 1
    });
    output
}

#[test]
fn clusters_under_writes_compare_equal() {
    for peer in PEERS {
        import_under_writes(&cluster(peer, 0));
    }
}

#[test]
fn standalone_servers_under_writes_compare_equal() {
    for peer in PEERS {
        let source = standalone(peer);
        write_sample(&source);
        let output = import_under_writes(&[source]);
        assert!(output.contains("\"LMOVE\" on keys in different slots"), "{output}");
    }
}

#[test]
fn redis_7_under_writes_compares_equal_with_a_snapshot_from_disk() {
    let flags = ["--repl-diskless-sync", "no"];
    import_under_writes(&[Peer::Redis7.start_in(TempDir::new().unwrap(), &flags)]);
}

#[test]
fn the_comparison_names_planted_differences() {
    let (source, target) = (standalone(Peer::Redis), Node::start(&[]));
    source.ok("MSET lost 1 changed 1 timed 1 same 1");
    work_on_stream(&source, "jobs");
    let import = Import::start(&source, &target);
    for line in
        ["DEL lost", "SET changed 2", "EXPIRE timed 9000", "SET extra 1", "XACK jobs workers 300"]
    {
        target.run(line);
    }
    import.cut_over().fails_with(&[
        "differ in 5 of their keys",
        "\"lost\" is missing from the target",
        "\"changed\" has another value",
        "\"timed\" has another expiry",
        "\"extra\" is only in the target",
        "\"jobs\" has other consumer groups",
    ]);
}

#[test]
fn a_broken_link_resumes_and_a_lost_history_is_copied_again() {
    let (source, target) = (standalone(Peer::Valkey), Node::start(&[]));
    let (workload, mut import) = (Workload::start(&source), Import::start(&source, &target));
    workload.go_on_for(300);
    assert_eq!(source.run("CLIENT KILL TYPE replica").integer(), 1);
    import.wait_for("without a gap");
    assert_eq!([source.number("sync_full"), source.number("sync_partial_ok")], [1, 1]);

    source.ok("SET doomed 1");
    wait_until("the key arrives", || target.run("EXISTS doomed").integer() == 1);
    import.0.signal(Signal::STOP);
    source.run("CLIENT KILL TYPE replica");
    source.run("DEL doomed");
    source.ok("CONFIG SET repl-backlog-size 16384");
    let mut client = source.connect();
    (0..100).for_each(|_| _ = client.call(&["SET", "filler", &"x".repeat(10_000)]));
    import.0.signal(Signal::CONT);
    import.wait_for("copied again");
    workload.go_on_for(300);
    drop(workload);
    import.cut_over().success();
    expect_same_data([&source], [&target]);
}

#[test]
fn a_failover_and_a_flush_of_one_source_shard_are_followed() {
    let (source, target) = (cluster(Peer::Redis, 1), Node::start(&[]));
    let [old, other, heir] = &source[..] else { unreachable!() };
    heir.ok(&format!("CLUSTER REPLICATE {}", old.id()));
    wait_until("the replica syncs", || heir.info("master_link_status") == "up");
    let (workload, import) = (Workload::start(other), Import::start(other, &target));
    wait_until("the failover", || {
        heir.is_master() || {
            heir.run("CLUSTER FAILOVER");
            workload.go_on_for(300);
            false
        }
    });
    workload.go_on_for(500);
    other.ok("FLUSHALL");
    workload.go_on_for(300);
    drop(workload);
    import.cut_over().success();
    expect_same_data([heir, other], [&target]);
}

#[test]
fn a_flush_of_one_source_shard_removes_only_its_keys_from_a_single_shard_target() {
    let (source, target) = (cluster(Peer::Valkey, 0), Node::start(&["--single-shard", "yes"]));
    let import = Import::start(&source[0], &target);
    for flushed in &source {
        for (shard, node) in source.iter().enumerate() {
            node.fill(&shard_tag(shard, 2), 3000, 1);
        }
        wait_until("the keys arrive", || target.run("DBSIZE").integer() == 6000);
        flushed.ok("FLUSHALL");
        wait_until("its keys go", || target.run("DBSIZE").integer() == 3000);
    }
    import.cut_over().success();
    expect_same_data(&source, [&target]);
}

#[test]
fn large_values_are_fetched_and_compared_a_few_at_a_time() {
    let (source, target) = (standalone(Peer::Redis), Node::start(&[]));
    // It drops a client that asks for more at once.
    let limit = ["CONFIG", "SET", "client-output-buffer-limit", "normal 12mb 0 0"];
    assert_eq!(source.connect().call(&limit), Value::ok());
    source.ok("CONFIG SET rdbcompression no");
    source.run("SETRANGE large 1000000 end");
    let import = Import::start(&source, &target);
    let copy = "for n = 1, 40 do redis.call('COPY', 'large', n) end";
    assert_eq!(source.connect().call(&["EVAL", copy, "0"]), Value::Null);
    import.cut_over().success();
    assert_eq!(target.run("DBSIZE").integer(), 41);
    assert_eq!(source.number("client_output_buffer_limit_disconnections"), 0);
}

#[test]
fn a_reshard_of_the_source_stops_the_import() {
    let (source, target) = (cluster(Peer::Valkey, 0), Node::start(&[]));
    let import = Import::start(&source[0], &target);
    source[1].ok(&format!("CLUSTER SETSLOT 5 IMPORTING {}", source[0].id()));
    import.end().fails_with(&["slot 5 is open", "moving slots"]);
}

#[test]
fn no_write_is_lost_or_doubled_when_the_target_fails_over() {
    let source = standalone(Peer::Redis);
    let [mut master, replica, _witness] = master_replica_and_witness(&[]);
    let (workload, import) = (Workload::start(&source), Import::start(&source, &master));
    workload.go_on_for(300);
    master.kill();
    wait_until("the replica takes over", || replica.is_master());
    workload.go_on_for(500);
    drop(workload);
    import.cut_over().success();
    expect_same_data([&source], [&replica]);
}

#[test]
fn a_write_whose_reply_is_lost_is_not_repeated() {
    let (source, mut target) = (standalone(Peer::Redis), Cluster::replicated(1, 1, &[]).nodes);
    let [master, replica] = &mut target[..] else { unreachable!() };
    let import = Import::start(&source, master);
    // The master runs the write, but holds its reply.
    let has_run = |count| {
        master.run("INFO commandstats").text().contains(&format!("cmdstat_incr:calls={count},"))
    };
    let mut count = 0;
    while !leave_uncommitted(master, replica, || count = source.run("INCR once").integer()) {
        wait_until("the write is made", || {
            master.run("GET once") == Value::bulk(count.to_string())
        });
    }
    wait_until("the master runs it", || has_run(count));
    assert!(master.run("CLIENT KILL TYPE normal").integer() > 0);
    replica.thaw();
    import.cut_over().success();
    assert_eq!(master.run("GET once").text(), count.to_string());
}

#[test]
fn the_target_may_grow_meanwhile() {
    let (source, mut target) = (standalone(Peer::Valkey), Cluster::start(1, &[]).nodes);
    target.append(&mut Cluster::unformed(1, &[]).nodes);
    let (workload, import) = (Workload::start(&source), Import::start(&source, &target[0]));
    let [old, new] = [0, 1].map(|place| target[place].address().to_string());
    run(mortise().args(["cluster", "add", "--address", &old, "--masters", "1", &new])).success();
    workload.go_on_for(500);
    drop(workload);
    import.cut_over().success();
    assert!(target[1].run("DBSIZE").integer() > 0);
    expect_same_data([&source], &target);
}

#[test]
fn a_key_outlives_its_expiry_until_its_renewal_arrives() {
    let (source, target) = (standalone(Peer::Redis), Node::start(&[]));
    let mut import = Import::start(&source, &target);
    source.run("RPUSH lease a");
    source.run("PEXPIRE lease 5000");
    wait_until("the expiry arrives", || target.run("PTTL lease").integer() > 0);
    import.0.signal(Signal::STOP);
    source.run("RPUSH lease b");
    assert_eq!(source.run("PERSIST lease").integer(), 1);
    wait_until("its time passes on the target", || target.run("EXISTS lease").integer() == 0);
    import.0.signal(Signal::CONT);
    import.cut_over().success();
    assert_eq!(target.run("LLEN lease").integer(), 2);
}

#[test]
fn what_cannot_be_carried_is_named() {
    for (lines, phrases) in [
        ("ARSET cells 1 x", ["\"cells\"", "array"]),
        ("XADD events IDMP p 1 * a 1", ["\"events\"", "idempotent producers"]),
        ("SELECT 3;SET elsewhere 1", ["\"elsewhere\"", "only database 0"]),
    ] {
        let (source, target) = (standalone(Peer::Redis), Node::start(&[]));
        let (import, mut client) = (Import::start(&source, &target), source.connect());
        lines.split(';').for_each(|line| _ = client.run(line));
        import.end().fails_with(&phrases);
        target.ok("FLUSHALL");
        run(&mut import_command(&source, &target)).fails_with(&phrases);
    }
}

#[test]
fn a_source_may_need_a_password_and_tls() {
    let (dir, port) = (TempDir::new().unwrap(), Ports::reserve(1));
    let own = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let file = |name: &str, text: &str| {
        fs::write(dir.path().join(name), text).unwrap();
        dir.path().join(name).display().to_string()
    };
    let (cert, key) =
        (file("cert", &own.cert.pem()), file("key", &own.signing_key.serialize_pem()));
    let tls_port = port.first().to_string();
    let tls = [
        "--tls-port",
        &tls_port,
        "--tls-cert-file",
        &cert,
        "--tls-key-file",
        &key,
        "--tls-ca-cert-file",
        &cert,
    ];
    let source = Peer::Redis.start_in(TempDir::new().unwrap(), &[&FLAGS[..], &tls].concat());
    source.ok("SET k v");
    source.ok("ACL SETUSER mover on >p@ss ~* +@read +@transaction +ping +info +psync +replconf +function|dump +command");
    let target = Node::start(&[]);
    let import = |login: &str| {
        let mut command = transfer("import", &target);
        command.args([&format!("rediss://{login}127.0.0.1:{tls_port}"), "--cut-over", "--merge"]);
        command.args(["--source-cacert", &cert, "--source-cert", &cert, "--source-key", &key]);
        command
    };
    let refused = run(&mut import("mover:hidden@"));
    refused.fails_with(&["WRONGPASS"]);
    assert!(!refused.output.contains("hidden"));
    run(&mut import("mover:p%40ss@")).success();
    run(import("mover@").env("MORTISE_SOURCE_PASSWORD", "p@ss")).success();
    let password = file("password", "p@ss\n");
    run(import("").args(["--source-user", "mover", "--source-password-file", &password])).success();
    assert_eq!(target.run("GET k").text(), "v");
}
