//! Three etcd members with default settings, and a client of their gRPC lock service.

use std::net::{Ipv4Addr, SocketAddr};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use bytes::{BufMut, Bytes};
use h2::client::SendRequest;
use tempfile::TempDir;
use tokio::net::TcpStream;

use crate::load::Client;
use crate::support::{Ports, Process, wait_for};

const MEMBERS: u16 = 3;

pub struct Etcd {
    members: Vec<Process>,
    _dir: TempDir,
    /// The clients' ports, then the peers'.
    ports: Ports,
}

impl Etcd {
    pub fn start() -> Self {
        let (dir, ports) = (TempDir::new().unwrap(), Ports::reserve(2 * MEMBERS));
        let url = |at| format!("http://127.0.0.1:{}", ports.first() + at);
        let all: Vec<_> = (0..MEMBERS).map(|n| format!("m{n}={}", url(MEMBERS + n))).collect();
        let start = |n| {
            let (clients, peers) = (url(n), url(MEMBERS + n));
            Process::spawn(
                Command::new("etcd")
                    .current_dir(&dir)
                    .args(["--name", &format!("m{n}"), "--initial-cluster", &all.join(",")])
                    .args(["--listen-client-urls", &clients, "--advertise-client-urls", &clients])
                    .args(["--listen-peer-urls", &peers, "--initial-advertise-peer-urls", &peers]),
            )
        };
        Self { members: (0..MEMBERS).map(start).collect(), _dir: dir, ports }
    }

    pub fn leader(&self) -> SocketAddr {
        let leads = |member: &Process| {
            let log = member.output();
            log.contains("ready to serve client requests")
                && log.rfind("became leader") > log.rfind("became follower")
        };
        let leader = wait_for("etcd's leader", || self.members.iter().position(leads));
        (Ipv4Addr::LOCALHOST, self.ports.first() + leader as u16).into()
    }
}

/// Has a lease of its own, granted before the clock starts.
pub struct EtcdClient {
    requests: SendRequest<Bytes>,
    address: SocketAddr,
    lease: u64,
}

/// A protobuf field of up to 127 bytes.
fn text_field(number: u8, text: &str) -> Vec<u8> {
    [&[number << 3 | 2, i8::try_from(text.len()).unwrap() as u8], text.as_bytes()].concat()
}

fn integer_field(number: u8, mut value: u64) -> Vec<u8> {
    let mut bytes = vec![number << 3];
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

impl EtcdClient {
    async fn call(&mut self, method: &str, fields: &[Vec<u8>]) -> Result<()> {
        let request = http::Request::post(format!("http://{}/{method}", self.address))
            .header("content-type", "application/grpc")
            .header("te", "trailers");
        let (message, mut frame) = (fields.concat(), vec![0]);
        frame.put_u32(message.len() as u32);
        frame.extend(message);
        let mut requests = self.requests.clone().ready().await?;
        let (response, mut body) = requests.send_request(request.body(())?, false)?;
        body.send_data(frame.into(), true)?;
        let (head, mut body) = response.await?.into_parts();
        while let Some(data) = body.data().await {
            body.flow_control().release_capacity(data?.len())?;
        }
        let trailers = body.trailers().await?.unwrap_or(head.headers);
        let status = trailers.get("grpc-status").context("no gRPC status")?;
        ensure!(status == "0", "{method} gave {trailers:?}");
        Ok(())
    }
}

impl Client for EtcdClient {
    async fn connect(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let (requests, connection) = h2::client::handshake(stream).await?;
        tokio::spawn(connection);
        let mut client = Self { requests, address, lease: fastrand::u64(1..1 << 62) };
        let grant = [integer_field(1, 600), integer_field(2, client.lease)];
        client.call("etcdserverpb.Lease/LeaseGrant", &grant).await?;
        Ok(client)
    }

    async fn lock(&mut self, name: &str) -> Result<()> {
        self.call("v3lockpb.Lock/Lock", &[text_field(1, name), integer_field(2, self.lease)]).await
    }

    /// The key is the one that `lock` returns. With any other, the contended run would hang.
    async fn unlock(&mut self, name: &str) -> Result<()> {
        let key = format!("{name}/{:x}", self.lease);
        self.call("v3lockpb.Lock/Unlock", &[text_field(1, &key)]).await
    }
}
