//! Clients built on OpenSSL work with a cluster that asks for their certificates.

#[path = "../system/network/authority.rs"]
mod authority;

use self::authority::Authority;
use crate::peers::{PEERS, python};
use crate::support::*;

/// Two masters, and the TLS port of the one that does not own `k`.
fn cluster(authority: &Authority) -> (Cluster, Ports) {
    let (ports, files) = (Ports::reserve(2), authority.node_flags());
    let start = |port| {
        let own = ["--bootstrap=no", &format!("--tls-port={port}")].map(String::from);
        Node::start(&own.iter().chain(&files).map(String::as_str).collect::<Vec<_>>())
    };
    let cluster = Cluster { nodes: vec![start(ports.first() + 1), start(ports.first())] }.form(2);
    wait_until("both TLS ports are listed", || {
        let shards = |node: &Node| format!("{:?}", node.run("CLUSTER SHARDS"));
        let name = format!("{:?}", Value::bulk("tls-port"));
        cluster.nodes.iter().all(|node| shards(node).matches(&name).count() == 2)
    });
    (cluster, ports)
}

#[test]
fn the_command_line_clients_follow_redirects() {
    let authority = Authority::create();
    let (cluster, ports) = cluster(&authority);
    for peer in PEERS {
        let mut cli = peer.program("cli");
        cli.args(["--tls", "-c", "-p", &ports.first().to_string()]).args(authority.client_flags());
        run(cli.args(["INCR", "k"])).success();
    }
    assert_eq!(cluster.owner("k").run("GET k").text(), "2");
}

#[test]
fn redis_py() {
    let authority = Authority::create();
    let (cluster, ports) = cluster(&authority);
    run(python("redis_py_tls_check.py").arg(ports.first().to_string()).arg(authority.path("")))
        .success();
    assert_eq!(cluster.owner("k").run("STRLEN k").integer(), 3 << 20);
}
