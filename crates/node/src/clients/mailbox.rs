//! How other threads get an I/O thread's attention.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::Wake;
use std::{io, mem};

use mio::net::TcpStream;
use mio::{Registry, Token};
use mortise_commands::{Client, Line};
use parking_lot::Mutex;

use super::connection::Connection;
use super::socket::{self, Socket};

const MAILBOX_TOKEN: Token = Token(usize::MAX);

/// A connection's place in its thread. Places are reused, so the id says who is meant.
#[derive(Clone, Copy)]
pub struct Seat {
    pub place: usize,
    pub client_id: u64,
}

pub enum Letter {
    Adopt(Socket, Arc<Client>),
    /// Something that the connection waits for has happened.
    Wake(Seat),
    Disconnect(Seat),
    /// A connection whose long request has ended, on the thread that used to serve this mailbox.
    Return(usize, Box<Connection>),
    Stop,
}

#[derive(Default)]
struct Inbox {
    letters: Vec<Letter>,
    /// The thread is waiting in the kernel, or about to.
    asleep: bool,
}

pub struct Mailbox {
    inbox: Mutex<Inbox>,
    bell: Arc<mio::Waker>,
    /// How many connections the thread has.
    pub load: AtomicUsize,
}

impl Mailbox {
    pub fn new(registry: &Registry) -> io::Result<Self> {
        Ok(Self {
            inbox: Mutex::default(),
            bell: mio::Waker::new(registry, MAILBOX_TOKEN)?.into(),
            load: 0.into(),
        })
    }

    pub fn post(&self, letter: Letter) {
        self.load.fetch_add(matches!(letter, Letter::Adopt(..)).into(), Relaxed);
        let asleep = {
            let mut inbox = self.inbox.lock();
            inbox.letters.push(letter);
            mem::take(&mut inbox.asleep)
        };
        if asleep {
            HELD_BELLS.with_borrow_mut(|held| match held {
                Some(held) => held.push(self.bell.clone()),
                None => ring(&self.bell),
            });
        }
    }

    /// Returns whether the thread may sleep. If so, the next letter wakes it.
    pub fn may_sleep(&self) -> bool {
        let mut inbox = self.inbox.lock();
        inbox.asleep = inbox.letters.is_empty();
        inbox.asleep
    }

    /// Swaps the waiting letters into `letters`, which is empty.
    pub fn collect(&self, letters: &mut Vec<Letter>) {
        let mut inbox = self.inbox.lock();
        inbox.asleep = false;
        mem::swap(&mut inbox.letters, letters);
    }
}

fn ring(bell: &mio::Waker) {
    bell.wake().expect("an event descriptor can always be written");
}

thread_local! {
    static HELD_BELLS: RefCell<Option<Vec<Arc<mio::Waker>>>> = const { RefCell::new(None) };
}

/// Until it is dropped, this thread's letters wake nobody. A thread that is woken by the first of
/// many may otherwise take the sender's CPU, and go back to sleep, for each one.
pub struct HeldBells(PhantomData<*const ()>);

impl HeldBells {
    pub fn begin() -> Self {
        HELD_BELLS.with_borrow_mut(|held| _ = held.get_or_insert_default());
        Self(PhantomData)
    }
}

impl Drop for HeldBells {
    fn drop(&mut self) {
        HELD_BELLS.take().iter().flatten().for_each(|bell| ring(bell));
    }
}

/// The waker of one connection.
pub struct SeatWaker {
    pub mailbox: Arc<Mailbox>,
    pub seat: Seat,
}

impl Wake for SeatWaker {
    fn wake(self: Arc<Self>) {
        self.mailbox.post(Letter::Wake(self.seat));
    }
}

pub struct SeatLine {
    pub mailbox: Arc<Mailbox>,
    pub seat: Seat,
    pub stream: Weak<TcpStream>,
}

impl Line for SeatLine {
    fn disconnect(&self) {
        self.mailbox.post(Letter::Disconnect(self.seat));
    }

    fn has_hung_up(&self) -> bool {
        self.stream.upgrade().is_none_or(|stream| socket::has_hung_up(&stream))
    }
}
