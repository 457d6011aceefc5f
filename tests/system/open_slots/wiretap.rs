//! Stands between `MIGRATE` and its target, and passes on only what the test says.

use std::io::Write;
use std::net::{TcpListener, TcpStream};

use super::*;

pub struct Wiretap {
    /// The client that sent `MIGRATE`.
    pub mover: Connection,
    from_source: Connection,
    /// The first request after the greeting, which the target has not seen.
    request: Vec<Vec<u8>>,
}

fn words(request: &Value) -> Vec<Vec<u8>> {
    request.items().iter().map(|word| word.bytes().to_vec()).collect()
}

impl Wiretap {
    /// Starts the `MIGRATE` that `command` makes for a port, and stops its keys on their way.
    pub fn catch(source: &Node, target: &Node, command: impl Fn(u16) -> String) -> Self {
        let (listener, mut mover) = (TcpListener::bind("127.0.0.1:0").unwrap(), source.connect());
        listener.set_nonblocking(true).unwrap();
        mover.send(&command(listener.local_addr().unwrap().port()).split(' ').collect::<Vec<_>>());
        let stream: TcpStream = wait_for("MIGRATE to connect", || listener.accept().ok()).0;
        stream.set_nonblocking(false).unwrap();
        let (mut from_source, mut to_target) =
            (Connection::over(stream).unwrap(), target.connect());
        loop {
            let request = words(&from_source.reply());
            if request.len() > 2 {
                return Self { mover, from_source, request };
            }
            to_target.send(&request);
            from_source.send_bytes(&to_target.reply_bytes());
        }
    }

    /// Lets the keys reach `target`, whose reply the source does not get.
    pub fn deliver(&self, target: &Node) -> String {
        show(&target.connect().call(&self.request))
    }

    pub fn confirm(&mut self) {
        self.from_source.stream.write_all(b"+OK\r\n").unwrap();
    }

    pub fn cut(&mut self) {
        // A source that has been killed has reset the connection already.
        self.from_source.stream.shutdown(std::net::Shutdown::Both).ok();
    }
}
