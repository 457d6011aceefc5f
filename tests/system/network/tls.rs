use std::fs;
use std::net::{Ipv4Addr, SocketAddr};

use mortise_client::{Address, Error, Options, Tls, TlsFiles, dial};
use mortise_resp::encode_command;
use mortise_slot_map::BUS_PORT_OFFSET;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::authority::Authority;
use super::*;

/// A node with both kinds of port.
struct Secure {
    node: Node,
    tls: Ports,
}

impl Secure {
    fn start(authority: &Authority, flags: &[&str]) -> Self {
        let tls = Ports::reserve(1);
        let own = [authority.node_flags(), vec![format!("--tls-port={}", tls.first())]].concat();
        let all: Vec<_> = own.iter().map(String::as_str).chain(flags.iter().copied()).collect();
        Self { node: Node::start(&all), tls }
    }

    fn address(&self) -> Address {
        SocketAddr::from((Ipv4Addr::LOCALHOST, self.tls.first())).into()
    }

    async fn connect(&self, files: &TlsFiles) -> Result<mortise_client::Connection, Error> {
        let options = Options { tls: Some(Tls::new(files).unwrap()), ..Options::default() };
        let mut connection =
            mortise_client::Connection::open_with(&self.address(), PATIENCE, &options).await?;
        // In TLS 1.3, the verdict on a client's certificate comes after its handshake.
        connection.call(&["PING"]).await.map(|_| connection)
    }

    fn meet(&self, other: &Self) -> Value {
        self.node.run(&format!("CLUSTER MEET 127.0.0.1 {}", other.tls.first()))
    }
}

fn trusting(authority: &Authority, vouched_by: Option<&Authority>) -> TlsFiles {
    let identity =
        vouched_by.map(|it| (it.path("client.crt").into(), it.path("client.key").into()));
    TlsFiles { ca: Some(authority.path("ca.crt").into()), identity, server_name: None }
}

#[tokio::test]
async fn clients_are_asked_for_certificates_as_the_setting_says() {
    let (ours, theirs) = (Authority::create(), Authority::create());
    for (setting, expected) in [
        ("yes", [true, false, false]),
        ("optional", [true, true, false]),
        ("no", [true, true, true]),
    ] {
        let secure = Secure::start(&ours, &["--tls-auth-clients", setting]);
        for (vouched_by, expected) in [Some(&ours), None, Some(&theirs)].into_iter().zip(expected) {
            assert_eq!(
                secure.connect(&trusting(&ours, vouched_by)).await.is_ok(),
                expected,
                "{setting}"
            );
        }
        assert!(secure.connect(&trusting(&theirs, Some(&ours))).await.is_err());
    }
}

#[tokio::test]
async fn replication_is_described_with_the_ports_that_the_client_can_use() {
    let authority = Authority::create();
    let [master, replica] = [(); 2].map(|()| Secure::start(&authority, &["--bootstrap", "no"]));
    let nodes = Cluster { nodes: vec![master.node, replica.node] }.form(1).nodes;
    let pair = nodes.into_iter().zip([master.tls, replica.tls]);
    let pair: Vec<_> = pair.map(|(node, tls)| Secure { node, tls }).collect();
    tolerate_silence(pair.iter().map(|it| &it.node));
    for (asked, other) in [(&pair[0], &pair[1]), (&pair[1], &pair[0])] {
        let names = |reply: &Value, port: u16| flat(reply).contains(&format!("127.0.0.1 {port} "));
        wait_until("the link and the TLS port are known", || {
            names(&asked.node.run("ROLE"), other.node.port())
                && flat(&asked.node.run("CLUSTER SHARDS")).matches("tls-port").count() == 2
        });
        let mut client = asked.connect(&trusting(&authority, Some(&authority))).await.unwrap();
        let port = other.tls.first();
        assert!(names(&client.call(&["ROLE"]).await.unwrap(), port));
        let info = client.call(&["INFO", "replication"]).await.unwrap().text();
        assert!(info.replace('=', ":").contains(&format!("port:{port}")), "{info}");
    }
}

#[test]
fn imports_and_backups_pass_tls_and_a_password_on_both_sides() {
    let (authority, dir) = (Authority::create(), TempDir::new().unwrap());
    let [source, target] =
        ["theirs", "ours"].map(|it| Secure::start(&authority, &["--requirepass", it]));
    source.node.fill("key", 20, 100_000);
    let command = |action: &str, password: &str| {
        let mut command = mortise();
        command.args([action, "--address", &target.address().to_string()]);
        command.args(authority.client_flags()).env("MORTISE_PASSWORD", password);
        command
    };
    let mut import = command("import", "ours");
    import.arg(format!("rediss://:theirs@{}", source.address()));
    import.args(authority.client_flags().iter().map(|word| match word.strip_prefix("--") {
        Some(flag) => format!("--source-{flag}"),
        None => word.clone(),
    }));
    run(&mut import).success();
    let refused = run(command("backup", "hidden").arg(dir.path()));
    refused.fails_with(&["WRONGPASS"]);
    assert!(!refused.output.contains("hidden"));
    run(command("backup", "ours").arg(dir.path())).success();
    target.node.ok("FLUSHALL");
    run(command("restore", "ours").arg(dir.path())).success();
    expect_same_data([&source.node], [&target.node]);
}

#[tokio::test]
async fn migrate_uses_tls_if_its_client_does() {
    let (ours, theirs) = (Authority::create(), Authority::create());
    let [source, target] = [(); 2].map(|()| Secure::start(&ours, &[]));
    let impostor = Secure::start(&theirs, &["--tls-auth-clients", "no"]);
    let mut client = source.connect(&trusting(&ours, Some(&ours))).await.unwrap();
    source.node.ok("SET k v");
    let plain_port = target.node.address().port();
    for (port, arrives) in
        [(plain_port, false), (impostor.tls.first(), false), (target.tls.first(), true)]
    {
        // A plain port may wait for the end of what it takes for a line.
        let (port, timeout) = (port.to_string(), if arrives { "20000" } else { "1000" });
        let reply = client.call(&["MIGRATE", "127.0.0.1", &port, "k", "0", timeout]).await;
        assert_eq!(reply.is_ok(), arrives, "{reply:?}");
        assert_eq!(target.node.run("EXISTS k").integer(), i64::from(arrives));
    }
    target.node.ok(&format!("MIGRATE 127.0.0.1 {} k 0 20000", source.node.address().port()));
}

#[tokio::test]
async fn a_long_pipeline_arrives_whole_beside_handshakes_that_stall() {
    let authority = Authority::create();
    let secure = Secure::start(&authority, &[]);
    let open = || Connection::open(([127, 0, 0, 1], secure.tls.first()).into()).unwrap();
    let (_silent, mut halfway, mut plain) = (open(), open(), open());
    halfway.send_bytes(b"\x16\x03\x01\x10\x00\x01");
    plain.send(&["SET", "plain", "1"]);
    plain.until_closed();
    assert_eq!(secure.node.run("EXISTS plain").integer(), 0);

    let (mut requests, mut expected, mut rng) =
        (Vec::new(), Vec::new(), fastrand::Rng::with_seed(1));
    for _ in 0..300 {
        let most = 1 << rng.u32(..20);
        let value = vec![rng.u8(..); rng.usize(..most)];
        encode_command(&mut requests, &[&b"SET"[..], b"k", &value]);
        encode_command(&mut requests, &["GET", "k"]);
        expected
            .extend([format!("+OK\r\n${}\r\n", value.len()).as_bytes(), &value, b"\r\n"].concat());
    }
    let tls = Tls::new(&trusting(&authority, Some(&authority))).unwrap();
    let (mut stream, _) = dial(&secure.address(), Some(&tls)).await.unwrap();
    // Nothing is read until all is sent, so the node's socket fills.
    stream.write_all(&[&requests[..], b"QUIT\r\n"].concat()).await.unwrap();
    stream.flush().await.unwrap();
    let mut replies = Vec::new();
    stream.read_to_end(&mut replies).await.unwrap();
    assert!(replies == [&expected[..], b"+OK\r\n"].concat());

    // The end of input can come in the same read as the last request.
    let (mut stream, _) = dial(&secure.address(), Some(&tls)).await.unwrap();
    stream.write_all(b"PING\r\n").await.unwrap();
    stream.shutdown().await.unwrap();
    let mut reply = Vec::new();
    stream.read_to_end(&mut reply).await.ok();
    assert_eq!(reply, b"+PONG\r\n");
}

#[tokio::test]
async fn certificates_follow_their_files_and_a_bad_pair_changes_nothing() {
    let authority = Authority::create();
    let mut secure = Secure::start(&authority, &[]);
    let old_name = trusting(&authority, Some(&authority));
    let new_name = TlsFiles { server_name: Some("renewed".into()), ..old_name.clone() };
    let mut earlier = secure.connect(&old_name).await.unwrap();

    fs::copy(authority.path("client.key"), authority.path("node.key")).unwrap();
    wait_for_log(&secure.node, "keeping the old TLS certificates");
    assert!(secure.connect(&old_name).await.is_ok() && secure.connect(&new_name).await.is_err());

    authority.issue("node", "renewed");
    wait_for_log(&secure.node, "reloaded the TLS certificates");
    assert!(secure.connect(&old_name).await.is_err() && secure.connect(&new_name).await.is_ok());
    earlier.call(&["PING"]).await.unwrap();

    let reloads = |process: &Process| process.output().matches("reloaded the TLS").count();
    let before = reloads(&secure.node.process);
    secure.node.process.signal(Signal::HUP);
    secure.node.process.wait_until("it reloads", |process| reloads(process) > before);

    secure.node.kill();
    fs::write(authority.path("node.key"), "").unwrap();
    run(&mut secure.node.command()).fails_with(&["node.key", "private key"]);
}

#[tokio::test]
async fn each_client_is_sent_to_its_own_kind_of_port() {
    let authority = Authority::create();
    let [owner, other] =
        [(); 2].map(|()| Secure::start(&authority, &["--bootstrap=no", "--tls-cluster=yes"]));
    owner.node.ok("CLUSTER ADDSLOTSRANGE 0 16383");
    assert_eq!(other.meet(&owner), Value::ok());
    let (plain_port, tls_port) = (owner.node.port(), owner.tls.first());
    wait_for_redirect(&other.node, "127.0.0.1", plain_port);
    let ports = format!("{plain_port} tls-port {tls_port} ip");
    wait_until("both are listed", || flat(&other.node.run("CLUSTER SHARDS")).contains(&ports));

    let mut client = other.connect(&trusting(&authority, Some(&authority))).await.unwrap();
    let mut reply = async |line: &str| {
        let request: Vec<_> = line.split(' ').collect();
        flat(&client.pipeline(&[request]).await.unwrap()[0])
    };
    let bus_port = tls_port + BUS_PORT_OFFSET;
    assert!(reply("CLUSTER NODES").await.contains(&format!("127.0.0.1:{tls_port}@{bus_port} ")));
    assert!(other.node.run("CLUSTER NODES").text().contains(&format!(":{plain_port}@{bus_port} ")));
    assert!(reply("CLUSTER SLOTS").await.starts_with(&format!("0 16383 127.0.0.1 {tls_port} ")));
    for line in ["GET k", "SPUBLISH k m", "EVAL return 1 k"] {
        assert_eq!(reply(line).await, moved("127.0.0.1", tls_port));
    }
    reply("MULTI").await;
    assert_eq!(reply("GET k").await, moved("127.0.0.1", tls_port));
}

#[test]
fn a_node_needs_a_trusted_certificate_and_the_secret_too() {
    let (ours, theirs) = (Authority::create(), Authority::create());
    let start = |authority, flags: &[&str]| {
        Secure::start(authority, &[&["--bootstrap=no", "--tls-cluster=yes"], flags].concat())
    };
    let member = start(&ours, &["--cluster-secret", SECRET]);
    // It trusts the member, so only the member's own checks can refuse it.
    let impostor =
        start(&theirs, &["--cluster-secret", SECRET, "--tls-ca-cert-file", &ours.path("ca.crt")]);
    for (stranger, reason) in
        [(impostor, "TLS handshake failed"), (start(&ours, &[]), "different cluster secrets")]
    {
        assert!(member.meet(&stranger).error().contains(reason));
        assert!(stranger.meet(&member).error().contains("Cannot authenticate"));
    }
}

#[test]
fn a_cluster_without_plain_ports_is_formed_and_used_from_the_command_line() {
    let (authority, ports, dir) = (Authority::create(), Ports::reserve(4), TempDir::new().unwrap());
    let ports = [0, 1, 2, 3].map(|index| (ports.first() + index).to_string());
    let _nodes = ports.each_ref().map(|port| {
        let mut node = Process::spawn(
            mortise()
                .args([
                    "serve",
                    "--bootstrap=no",
                    "--cluster-node-timeout=20000",
                    "--port=0",
                    "--tls-cluster=yes",
                    "--tls-port",
                    port,
                    "--dir",
                ])
                .arg(dir.path().join(port))
                .args(authority.node_flags()),
        );
        node.wait_until("it listens", |node| node.output().contains("ready to accept"));
        node
    });
    let cli = |command: &[&str], rest: &[&str]| {
        run(mortise().args(command).args(authority.client_flags()).args(rest))
    };
    cli(&["cluster", "create", "--replicas=1"], &ports.each_ref().map(String::as_str)).success();
    cli(&["lock"], &["--address", &ports[3], "name", "--", "true"]).success();
    let without_tls = run(mortise().args(["cluster", "status", &ports[0]]));
    without_tls.fails_with(&["cannot read the cluster from", &ports[0]]);
}
