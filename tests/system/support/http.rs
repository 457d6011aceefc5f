//! A node's metrics port.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use super::{Node, PATIENCE, Ports};

pub struct MetricsPort(Ports);

impl MetricsPort {
    /// Restarts `node` with `flags` and a metrics port.
    pub fn open(node: &mut Node, flags: &[&str]) -> Self {
        let ports = Ports::reserve(1);
        node.restart_with(&[flags, &["--metrics-port", &ports.first().to_string()]].concat());
        Self(ports)
    }

    /// The status and the body.
    #[track_caller]
    pub fn get(&self, path: &str) -> (u16, String) {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.0.first())).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        write!(stream, "GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        (head.split(' ').nth(1).unwrap().parse().unwrap(), body.into())
    }

    /// The value of a series, named with its labels and without `mortise_`.
    #[track_caller]
    pub fn metric(&self, series: &str) -> Option<f64> {
        let (page, start) = (self.get("/metrics").1, format!("mortise_{series} "));
        page.lines().find_map(|line| line.strip_prefix(&start)).map(|value| value.parse().unwrap())
    }
}
