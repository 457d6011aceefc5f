use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;

use super::*;

fn frame(payload: &[u8]) -> Vec<u8> {
    [b"MRB\x01", &(payload.len() as u32).to_le_bytes(), payload].concat()
}

#[test]
fn garbage_on_the_bus_closes_that_connection_alone() {
    let cluster = Cluster::start(3, &[]);
    let mut rng = fastrand::Rng::with_seed(1);
    let mut garbage = vec![
        b"PING\r\n".to_vec(),
        b"MRB\x02\0\0\0\0".to_vec(),
        b"MRB\x01\xff\xff\xff\xff".to_vec(),
        frame(b""),
        // A greeting whose map claims 2^64 - 1 nodes.
        frame(&[&[0; 45][..], b"\xfd", &[0xff; 8]].concat()),
    ];
    for kind in 0..60 {
        let mut payload = vec![0; rng.usize(1..300)];
        rng.fill(&mut payload);
        payload[0] = kind % 3;
        garbage.push(frame(&payload));
    }
    for (bytes, node) in garbage.iter().zip(cluster.nodes.iter().cycle()) {
        let mut bus = TcpStream::connect(("127.0.0.1", node.port() + 10000)).unwrap();
        bus.set_read_timeout(Some(PATIENCE)).unwrap();
        bus.write_all(bytes).unwrap();
        let end = bus.read(&mut [0; 64]).map_err(|error| error.kind());
        assert!(matches!(end, Ok(0) | Err(ErrorKind::ConnectionReset)), "{bytes:?} got {end:?}");
    }
    cluster.nodes[0].ok("CLUSTER DELSLOTS 0");
    cluster.nodes[1].ok("CLUSTER ADDSLOTS 0");
    cluster.wait_until_settled();
}
