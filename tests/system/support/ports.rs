//! Ports that no other test, in this run or a parallel one, will use.

use std::net::{Ipv4Addr, UdpSocket};
use std::ops::Range;

use mortise_slot_map::BUS_PORT_OFFSET;
use tokio::net::TcpSocket;

use super::wait_for;

/// These and their bus ports lie below the ports that the kernel gives to outgoing connections.
const CLIENT_PORTS: Range<u16> = 10000..16000;

/// Consecutive TCP ports and their bus ports, reserved until dropped.
///
/// The reservation is the UDP port of the same number: it holds across processes and while a node
/// is down, and ends with the test however that ends.
pub struct Ports {
    first: u16,
    _reservations: Vec<UdpSocket>,
}

impl Ports {
    pub fn reserve(count: u16) -> Self {
        wait_for("free ports", || {
            let first = fastrand::u16(CLIENT_PORTS.start..CLIENT_PORTS.end - count);
            let reservations = (first..first + count).map(reserve).collect::<Option<_>>()?;
            Some(Self { first, _reservations: reservations })
        })
    }

    pub fn first(&self) -> u16 {
        self.first
    }
}

fn reserve(port: u16) -> Option<UdpSocket> {
    let reservation = UdpSocket::bind((Ipv4Addr::LOCALHOST, port)).ok()?;
    (is_free(port) && is_free(port + BUS_PORT_OFFSET)).then_some(reservation)
}

/// Binds without listening: a listener would linger in a child that another thread is spawning.
fn is_free(port: u16) -> bool {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind((Ipv4Addr::LOCALHOST, port).into()).is_ok()
}
