//! One I/O thread's loop.
//!
//! It works in rounds: read every ready connection, prefetch for all of them, run them, then write.
//! Clients that do not pipeline thus still share their waits for memory, which a task for each
//! connection could not arrange.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};
use mortise_commands::{Client, Lookahead};
use slab::Slab;

use super::Shared;
use super::connection::{Connection, Next, Scratch};
use super::mailbox::{Letter, Mailbox, Seat, SeatWaker};
use crate::clock::unix_ms;

/// Connections in a round. Their buffers and prefetched keys should stay in the CPU's cache.
const ROUND_CONNECTIONS: usize = 64;
const EVENTS_PER_POLL: usize = 256;

pub struct IoThread {
    poll: Poll,
    pub mailbox: Arc<Mailbox>,
    shared: Arc<Shared>,
    connections: Slab<Connection>,
    /// The connections with something to do, each once.
    ready: Vec<usize>,
    scratch: Scratch,
    lookahead: Lookahead,
}

impl IoThread {
    pub fn new(shared: Arc<Shared>) -> io::Result<Self> {
        let poll = Poll::new()?;
        Ok(Self {
            mailbox: Arc::new(Mailbox::new(poll.registry())?),
            poll,
            shared,
            connections: Slab::new(),
            ready: Vec::new(),
            scratch: Scratch::default(),
            lookahead: Lookahead::default(),
        })
    }

    /// Serves until [`Letter::Stop`].
    pub fn run(mut self) {
        let mut events = Events::with_capacity(EVENTS_PER_POLL);
        let (mut letters, mut due) = (Vec::new(), Vec::new());
        loop {
            let idle = self.ready.is_empty() && self.mailbox.may_sleep();
            if let Err(error) = self.poll.poll(&mut events, (!idle).then_some(Duration::ZERO)) {
                assert_eq!(
                    error.kind(),
                    io::ErrorKind::Interrupted,
                    "cannot poll sockets: {error}"
                );
            }
            for event in &events {
                if let Some(connection) = self.connections.get_mut(event.token().0) {
                    connection.notice(event);
                    self.schedule(event.token().0);
                }
            }
            self.mailbox.collect(&mut letters);
            for letter in letters.drain(..) {
                match letter {
                    Letter::Adopt(stream, client) => self.adopt(stream, client),
                    Letter::Wake(seat) => self.with_seated(seat, |_| {}),
                    Letter::Disconnect(seat) => self.with_seated(seat, Connection::abort),
                    Letter::Stop => return,
                }
            }
            std::mem::swap(&mut self.ready, &mut due);
            due.chunks(ROUND_CONNECTIONS).for_each(|places| self.round(places));
            due.clear();
        }
    }

    fn round(&mut self, places: &[usize]) {
        let shared = &*self.shared;
        let config = shared.config.load();
        for &place in places {
            let input = self.connections[place].receive(&mut self.scratch);
            if places.len() > 1 {
                self.lookahead.peek(&shared.server.keyspace, input);
            }
        }
        self.lookahead.prefetch(&shared.server.keyspace);
        let now_ms = unix_ms();
        for &place in places {
            self.connections[place].run(shared, &config, &mut self.scratch, now_ms);
        }
        shared.server.journal.flush();
        for &place in places {
            let connection = &mut self.connections[place];
            match connection.send(shared, &config, &mut self.scratch, now_ms) {
                Next::Wait => connection.scheduled = false,
                Next::Again => self.ready.push(place),
                Next::Close => {
                    self.connections.remove(place).close(shared);
                    self.mailbox.load.fetch_sub(1, Relaxed);
                }
            }
        }
    }

    fn schedule(&mut self, place: usize) {
        if !std::mem::replace(&mut self.connections[place].scheduled, true) {
            self.ready.push(place);
        }
    }

    /// Acts on the connection in `seat` and schedules it, unless it has left.
    fn with_seated(&mut self, seat: Seat, act: impl FnOnce(&mut Connection)) {
        if let Some(connection) = self.connections.get_mut(seat.place)
            && connection.client().id == seat.client_id
        {
            act(connection);
            self.schedule(seat.place);
        }
    }

    fn adopt(&mut self, mut stream: TcpStream, client: Arc<Client>) {
        let seat = Seat { place: self.connections.vacant_key(), client_id: client.id };
        let interest = Interest::READABLE | Interest::WRITABLE;
        let registered = self.poll.registry().register(&mut stream, Token(seat.place), interest);
        let mailbox = self.mailbox.clone();
        client.on_disconnect(move || mailbox.post(Letter::Disconnect(seat)));
        let waker = Arc::new(SeatWaker { mailbox: self.mailbox.clone(), seat }).into();
        self.connections.insert(Connection::new(stream, client, waker));
        if let Err(error) = registered {
            tracing::warn!(%error, "cannot watch a new connection");
            self.with_seated(seat, Connection::abort);
        }
    }
}
