//! Connections as TCP gives them: each direction in order, but late, stuck or reset.
//!
//! Nothing moves until the simulation calls [`Network::deliver`], between the nodes' turns.

use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::hash::{DefaultHasher, Hash};
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::mpsc;

use super::Millis;
use crate::cluster::Connection;

/// What a lost packet costs: TCP's least retransmission timeout.
const RETRANSMISSION: Millis = 200;

#[derive(Clone, Copy, Debug, Default)]
pub struct Weather {
    pub most_delay: Millis,
    pub losses_per_thousand: u32,
}

enum Packet {
    /// Carries the end that the listener will get.
    Open(End),
    Opened,
    Bytes(Vec<u8>),
    Closed,
}

/// One direction of a connection.
#[derive(Default)]
struct Pipe {
    number: u64,
    route: (usize, usize),
    in_flight: VecDeque<(Millis, Packet)>,
    arrived: VecDeque<u8>,
    is_open: bool,
    is_closed: bool,
    reader: Option<Waker>,
}

type SharedPipe = Arc<Mutex<Pipe>>;

pub struct Network {
    now: Millis,
    rng: fastrand::Rng,
    pub weather: Weather,
    /// Routes that hold their packets back, and until when.
    blocked: BTreeMap<(usize, usize), Millis>,
    /// Machines that neither send, receive nor refuse, and until when.
    pub dark_until: Vec<Millis>,
    /// Machines whose connections break as soon as they carry anything, and until when.
    pub resetting_until: Vec<Millis>,
    pub listeners: BTreeMap<usize, mpsc::UnboundedSender<Connection>>,
    pub bytes_sent: Vec<u64>,
    /// The pipes with packets in flight.
    busy: BTreeMap<u64, SharedPipe>,
    pipes_made: u64,
    /// Takes in everything that is delivered, and when.
    pub trace: DefaultHasher,
}

pub type SharedNetwork = Arc<Mutex<Network>>;

impl Network {
    pub fn new(machines: usize, rng: fastrand::Rng) -> SharedNetwork {
        Arc::new(Mutex::new(Self {
            now: 0,
            rng,
            weather: Weather::default(),
            blocked: BTreeMap::new(),
            dark_until: vec![0; machines],
            resetting_until: vec![0; machines],
            listeners: BTreeMap::new(),
            bytes_sent: vec![0; machines],
            busy: BTreeMap::new(),
            pipes_made: 0,
            trace: DefaultHasher::new(),
        }))
    }

    pub fn block(&mut self, from: usize, to: usize, until: Millis) {
        self.blocked.insert((from, to), until);
    }

    pub fn heal(&mut self) {
        self.blocked.clear();
        self.dark_until.fill(0);
        self.resetting_until.fill(0);
        self.weather.losses_per_thousand = 0;
    }

    fn send(&mut self, shared: &SharedPipe, packet: Packet) {
        let Weather { most_delay, losses_per_thousand } = self.weather;
        let mut due = self.now;
        // A dying runtime drops its connections in an order that no seed governs.
        if !matches!(packet, Packet::Closed) {
            let is_lost = self.rng.u32(..1000) < losses_per_thousand;
            due += self.rng.u64(..=most_delay) + u64::from(is_lost) * RETRANSMISSION;
        }
        let mut pipe = shared.lock();
        if pipe.in_flight.is_empty() {
            self.busy.insert(pipe.number, shared.clone());
        }
        if let Packet::Bytes(bytes) = &packet {
            self.bytes_sent[pipe.route.0] += bytes.len() as u64;
        }
        pipe.in_flight.push_back((due, packet));
    }

    pub fn deliver(shared: &SharedNetwork, now: Millis) {
        let mut callers = Vec::new();
        let mut this = shared.lock();
        this.now = now;
        let mut busy = std::mem::take(&mut this.busy);
        busy.retain(|_, pipe| this.drain(&mut pipe.lock(), &mut callers));
        this.busy = busy;
        drop(this);
        for (machine, end) in callers {
            // With no listener the end is dropped, which its caller takes for a refusal.
            let listener = shared.lock().listeners.get(&machine).cloned();
            if let Some(listener) = listener {
                shared.lock().send(&end.outgoing, Packet::Opened);
                listener.send(Box::new(end)).ok();
            }
        }
    }

    /// Returns whether packets are left.
    fn drain(&mut self, pipe: &mut Pipe, callers: &mut Vec<(usize, End)>) -> bool {
        let (now, (from, to)) = (self.now, pipe.route);
        let is_under = |until: &[Millis]| now < until[from].max(until[to]);
        if is_under(&self.dark_until) || self.blocked.get(&pipe.route).is_some_and(|&t| now < t) {
            return true;
        }
        while let Some((_, packet)) = pipe.in_flight.pop_front_if(|(due, _)| *due <= now) {
            (now, from, to).hash(&mut self.trace);
            match packet {
                Packet::Open(end) => callers.push((to, end)),
                Packet::Opened => pipe.is_open = true,
                Packet::Bytes(bytes) if !pipe.is_closed && !is_under(&self.resetting_until) => {
                    bytes.hash(&mut self.trace);
                    pipe.arrived.extend(bytes);
                }
                Packet::Bytes(_) | Packet::Closed => pipe.is_closed = true,
            }
            pipe.reader.take().into_iter().for_each(Waker::wake);
        }
        !pipe.in_flight.is_empty()
    }

    pub async fn connect(shared: &SharedNetwork, from: usize, to: usize) -> io::Result<Connection> {
        let pipe = |route| {
            let mut this = shared.lock();
            this.pipes_made += 1;
            Arc::new(Mutex::new(Pipe { number: this.pipes_made, route, ..Pipe::default() }))
        };
        let end = |incoming: &SharedPipe, outgoing: &SharedPipe| End {
            network: shared.clone(),
            incoming: incoming.clone(),
            outgoing: outgoing.clone(),
        };
        let (out, back) = (pipe((from, to)), pipe((to, from)));
        let near = end(&back, &out);
        shared.lock().send(&out, Packet::Open(end(&out, &back)));
        poll_fn(|context| match &mut *back.lock() {
            Pipe { is_open: true, .. } => Poll::Ready(Ok(())),
            Pipe { is_closed: true, .. } => Poll::Ready(Err(io::ErrorKind::ConnectionRefused)),
            Pipe { reader, .. } => {
                *reader = Some(context.waker().clone());
                Poll::Pending
            }
        })
        .await?;
        Ok(Box::new(near))
    }
}

struct End {
    network: SharedNetwork,
    incoming: SharedPipe,
    outgoing: SharedPipe,
}

impl AsyncRead for End {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let mut pipe = self.incoming.lock();
        if pipe.arrived.is_empty() && !pipe.is_closed {
            pipe.reader = Some(context.waker().clone());
            return Poll::Pending;
        }
        let count = buffer.remaining().min(pipe.arrived.as_slices().0.len());
        buffer.put_slice(&pipe.arrived.as_slices().0[..count]);
        pipe.arrived.drain(..count);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for End {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if self.incoming.lock().is_closed {
            return Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()));
        }
        self.network.lock().send(&self.outgoing, Packet::Bytes(bytes.to_vec()));
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

impl Drop for End {
    fn drop(&mut self) {
        self.network.lock().send(&self.outgoing, Packet::Closed);
    }
}
