use std::net::{Ipv6Addr, SocketAddr};

use mortise_slot_map::BUS_PORT_OFFSET;

use super::*;

fn pair(owner: &[&str], other: &[&str]) -> [Node; 2] {
    let nodes = [owner, other].map(|flags| Node::start(&[&["--bootstrap=no"], flags].concat()));
    nodes[0].ok("CLUSTER ADDSLOTSRANGE 0 16383");
    nodes[1].ok(&format!("CLUSTER MEET localhost {}", nodes[0].port()));
    nodes
}

#[test]
fn clients_are_told_what_is_announced_for_them_while_nodes_use_the_bus() {
    let announced = [
        "--cluster-announce-client-ip=192.0.2.7",
        "--cluster-announce-port=7",
        "--cluster-announce-hostname=localhost",
    ];
    let [owner, mut other] = pair(&announced, &[]);
    let (id, bus_port) = (owner.id(), owner.port() + BUS_PORT_OFFSET);
    for (preferred, host, slots) in [
        ("ip", "192.0.2.7", format!("192.0.2.7 7 {id} hostname localhost")),
        ("hostname", "localhost", format!("localhost 7 {id} ip 192.0.2.7")),
        ("unknown-endpoint", "", format!("null 7 {id} ip 192.0.2.7 hostname localhost")),
    ] {
        wait_until("they have met", || other.number("cluster_known_nodes") == 2);
        other.restart_with(&["--bootstrap=no", "--cluster-preferred-endpoint-type", preferred]);
        wait_for_redirect(&other, host, 7);
        wait_until(&slots, || flat(&other.run("CLUSTER SLOTS")) == format!("0 16383 {slots}"));
        let shard = format!("port 7 ip 192.0.2.7 endpoint {host} hostname localhost role");
        assert!(flat(&other.run("CLUSTER SHARDS")).contains(&shard));
    }
    let line = format!("{id} 192.0.2.7:7@{bus_port},localhost master ");
    assert!(other.run("CLUSTER NODES").text().contains(&line));
}

#[test]
fn a_node_listens_on_each_address_and_announces_the_first() {
    let [owner, other] = pair(&["--bind=::1 127.0.0.1"], &["--bind=127.0.0.1 ::1"]);
    wait_for_redirect(&other, "::1", owner.port());
    let over_ipv6 = SocketAddr::from((Ipv6Addr::LOCALHOST, owner.port()));
    assert_eq!(Connection::open(over_ipv6).unwrap().run("SET k 1"), Value::ok());
    other.replicate(&owner);
    wait_until_equal(&owner, &other);
}

#[test]
fn one_seed_reunites_a_cluster_whose_every_bus_has_moved() {
    let (Cluster { mut nodes }, buses) = (Cluster::start(3, &[]), Ports::reserve(3));
    nodes[1].ok("SET k kept");
    nodes.iter_mut().for_each(Node::kill);
    let seed = format!("--cluster-seeds=localhost:{}@{}", nodes[0].port(), buses.first());
    for (node, port) in nodes.iter_mut().zip(buses.first()..) {
        node.restart_with(&["--bootstrap=no", &seed, &format!("--cluster-port={port}")]);
    }
    for (node, port) in nodes.iter().flat_map(|node| (0..3).map(move |index| (node, index))) {
        let bus = format!("@{} ", buses.first() + port);
        wait_until("the address is committed", || node.run("CLUSTER NODES").text().contains(&bus));
    }
    wait_until_in_sync(&nodes, 0);
    assert_eq!(nodes[1].run("GET k").text(), "kept");
}
