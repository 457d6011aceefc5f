//! One I/O thread's loop.
//!
//! It works in rounds: read every ready connection, prefetch for all of them, run them, then write.
//! Clients that do not pipeline thus still share their waits for memory, which a task for each
//! connection could not arrange.
//!
//! A request that turns out to be long keeps the thread, and the loop moves to a new one.

use std::cell::Cell;
use std::collections::HashMap;
use std::convert::Infallible;
use std::os::fd::AsRawFd;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{io, mem, thread};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use mortise_commands::{Client, Lookahead};
use slab::Slab;
use tokio::runtime::Handle;

use super::Shared;
use super::connection::{Connection, Next, Scratch};
use super::mailbox::{Letter, Mailbox, Seat, SeatLine, SeatWaker};
use super::socket::Socket;
use crate::clock::unix_ms;

/// Connections in a round. Their buffers and prefetched keys should stay in the CPU's cache.
const ROUND_CONNECTIONS: usize = 64;
const EVENTS_PER_POLL: usize = 256;
const INTEREST: Interest = Interest::READABLE.add(Interest::WRITABLE);

thread_local! {
    /// The loop, while its thread is running one connection's requests.
    static UNATTENDED: Cell<Option<Box<IoThread>>> = const { Cell::new(None) };
}

/// Moves the calling thread's loop, if it has one, to a new thread.
pub fn hand_over() {
    if let Some(io_thread) = UNATTENDED.take()
        && let Err((error, io_thread)) = io_thread.spawn()
    {
        tracing::warn!(%error, "cannot start a thread, so a long request delays other clients");
        UNATTENDED.set(Some(io_thread));
    }
}

pub struct IoThread {
    name: String,
    runtime: Handle,
    poll: Poll,
    mailbox: Arc<Mailbox>,
    shared: Arc<Shared>,
    /// A connection is out of its place while its requests run, and until its client first speaks.
    connections: Slab<Option<Box<Connection>>>,
    /// By place, those that have said nothing yet. Anyone can open them, so they hold next to nothing.
    silent: HashMap<usize, (Socket, Arc<Client>)>,
    /// The connections with something to do, each once: in this pass, and in the next.
    due: Vec<usize>,
    ready: Vec<usize>,
    /// How many of those that are due have had their round.
    served: usize,
    _alive: mpsc::Sender<Infallible>,
}

impl IoThread {
    /// Serves until [`Letter::Stop`], and then drops `alive`.
    pub fn start(
        name: String,
        shared: Arc<Shared>,
        alive: mpsc::Sender<Infallible>,
    ) -> io::Result<Arc<Mailbox>> {
        let poll = Poll::new()?;
        let mailbox = Arc::new(Mailbox::new(poll.registry())?);
        let io_thread = Self {
            name,
            runtime: Handle::current(),
            poll,
            mailbox: mailbox.clone(),
            shared,
            connections: Slab::new(),
            silent: HashMap::new(),
            due: Vec::new(),
            ready: Vec::new(),
            served: 0,
            _alive: alive,
        };
        Box::new(io_thread).spawn().map_err(|(error, _)| error)?;
        Ok(mailbox)
    }

    fn spawn(self: Box<Self>) -> Result<(), (io::Error, Box<Self>)> {
        let (sender, receiver) = mpsc::channel::<Box<Self>>();
        let serve = move || receiver.recv().ok().and_then(Self::run);
        let builder = thread::Builder::new().stack_size(mortise_scripting::STACK_BYTES);
        match builder.name(self.name.clone()).spawn(serve) {
            Ok(_) => sender.send(self).expect("the thread waits for its loop"),
            Err(error) => return Err((error, self)),
        }
        Ok(())
    }

    /// Returns when the loop has ended or moved.
    fn run(mut self: Box<Self>) -> Option<Infallible> {
        let (runtime, shared, mailbox) =
            (self.runtime.clone(), self.shared.clone(), self.mailbox.clone());
        let _context = runtime.enter();
        let (mut scratch, mut lookahead) = (Scratch::default(), Lookahead::default());
        let (mut events, mut letters) = (Events::with_capacity(EVENTS_PER_POLL), Vec::new());
        self.due.drain(..mem::take(&mut self.served));
        let Self { due, connections, .. } = &mut *self;
        due.retain(|&place| connections[place].is_some());
        loop {
            while self.served < self.due.len() {
                self = self.round((&shared, &mailbox), &mut scratch, &mut lookahead)?;
            }
            self.await_events(&mut events);
            mailbox.collect(&mut letters);
            for letter in letters.drain(..) {
                match letter {
                    Letter::Adopt(socket, client) => self.adopt(socket, client),
                    Letter::Wake(seat) => self.with_seated(seat, |_| {}),
                    Letter::Disconnect(seat) => self.with_seated(seat, Connection::abort),
                    Letter::Return(place, connection) => self.take_back(place, connection),
                    Letter::Stop => return None,
                }
            }
            self.due.clear();
            mem::swap(&mut self.ready, &mut self.due);
            self.served = 0;
        }
    }

    fn await_events(&mut self, events: &mut Events) {
        let idle = self.ready.is_empty() && self.mailbox.may_sleep();
        if let Err(error) = self.poll.poll(events, (!idle).then_some(Duration::ZERO)) {
            assert_eq!(error.kind(), io::ErrorKind::Interrupted, "cannot poll sockets: {error}");
        }
        for event in &*events {
            if matches!(self.connections.get(event.token().0), Some(None))
                && (event.is_readable() || event.is_read_closed() || event.is_error())
            {
                self.seat_silent(event.token().0);
            }
            if let Some(Some(connection)) = self.connections.get_mut(event.token().0) {
                connection.notice(event);
                self.schedule(event.token().0);
            }
        }
    }

    /// Serves the next connections that are due. Gives the loop back, unless it has moved.
    #[inline]
    fn round(
        mut self: Box<Self>,
        (shared, mailbox): (&Shared, &Mailbox),
        scratch: &mut Scratch,
        lookahead: &mut Lookahead,
    ) -> Option<Box<Self>> {
        let turns = self.served..self.due.len().min(self.served + ROUND_CONNECTIONS);
        let config = shared.config.load();
        for turn in turns.clone() {
            let input = self.seated(self.due[turn]).receive(shared, scratch);
            if turns.len() > 1 {
                lookahead.peek(&shared.server.keyspace, input);
            }
        }
        lookahead.prefetch(&shared.server.keyspace);
        let now_ms = unix_ms();
        for turn in turns.clone() {
            let place = self.due[turn];
            let mut connection = self.connections[place].take().expect("it was there to read");
            UNATTENDED.set(Some(self));
            connection.run(shared, &config, scratch, now_ms);
            let Some(this) = UNATTENDED.take() else {
                mailbox.post(Letter::Return(place, connection));
                return None;
            };
            self = this;
            self.connections[place] = Some(connection);
        }
        shared.server.journal.flush();
        for turn in turns.clone() {
            let place = self.due[turn];
            let connection = self.seated(place);
            match connection.send(shared, &config, scratch, now_ms) {
                Next::Wait => connection.scheduled = false,
                Next::Again => self.ready.push(place),
                Next::Close => {
                    self.connections.remove(place).expect("it was there to write").close(shared);
                    mailbox.load.fetch_sub(1, Relaxed);
                }
            }
        }
        self.served = turns.end;
        Some(self)
    }

    #[inline(always)]
    fn seated(&mut self, place: usize) -> &mut Connection {
        self.connections[place].as_mut().expect("a connection that is away is not scheduled")
    }

    fn schedule(&mut self, place: usize) {
        if !mem::replace(&mut self.seated(place).scheduled, true) {
            self.ready.push(place);
        }
    }

    /// Acts on the connection in `seat` and schedules it, unless it has left or is away.
    fn with_seated(&mut self, seat: Seat, act: impl FnOnce(&mut Connection)) {
        if matches!(self.connections.get(seat.place), Some(None)) {
            self.seat_silent(seat.place);
        }
        if let Some(Some(connection)) = self.connections.get_mut(seat.place)
            && connection.client().id == seat.client_id
        {
            act(connection);
            self.schedule(seat.place);
        }
    }

    fn adopt(&mut self, socket: Socket, client: Arc<Client>) {
        let seat = Seat { place: self.connections.vacant_key(), client_id: client.id };
        let source = &mut SourceFd(&socket.stream().as_raw_fd());
        let registered = self.poll.registry().register(source, Token(seat.place), INTEREST);
        let (mailbox, stream) = (self.mailbox.clone(), Arc::downgrade(socket.stream()));
        client.attach(SeatLine { mailbox, seat, stream });
        let has_work = socket.is_readable() || registered.is_err() || client.is_disconnected();
        self.silent.insert(self.connections.insert(None), (socket, client));
        if has_work {
            self.seat_silent(seat.place);
            self.schedule(seat.place);
            self.abort_if_lost(seat.place, registered);
        }
    }

    /// Does nothing for a connection that is only away.
    #[inline(never)]
    fn seat_silent(&mut self, place: usize) {
        let Some((socket, client)) = self.silent.remove(&place) else { return };
        let seat = Seat { place, client_id: client.id };
        let waker = Arc::new(SeatWaker { mailbox: self.mailbox.clone(), seat }).into();
        self.connections[place] = Some(Connection::new(socket, client, waker).into());
    }

    /// Registering again brings back the events that it missed.
    fn take_back(&mut self, place: usize, connection: Box<Connection>) {
        let source = &mut SourceFd(&connection.stream().as_raw_fd());
        let registered = self.poll.registry().reregister(source, Token(place), INTEREST);
        self.connections[place] = Some(connection);
        self.ready.push(place);
        self.abort_if_lost(place, registered);
    }

    /// Closes a connection that cannot be watched, or that was told to close while it had no seat.
    fn abort_if_lost(&mut self, place: usize, registered: io::Result<()>) {
        let watched =
            registered.inspect_err(|error| tracing::warn!(%error, "cannot watch a connection"));
        if watched.is_err() || self.seated(place).client().is_disconnected() {
            self.seated(place).abort();
            self.schedule(place);
        }
    }
}
