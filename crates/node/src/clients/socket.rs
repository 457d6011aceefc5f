//! A client's socket, with what is known of its readiness. Its events are edge-triggered.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::sync::Arc;

use mio::event::Event;
use mio::net::TcpStream;
use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr, writev};
use rustix::net::{RecvFlags, SendFlags, recv, send};

use super::buffers::{READ_BYTES, SMALL_READ_BYTES};
use super::tls::Tls;

pub struct Socket {
    stream: Arc<TcpStream>,
    tls: Option<Box<Tls>>,
    readable: bool,
    /// The end of input is waiting, and no further event will announce it.
    hung_up: bool,
    full: bool,
}

impl Socket {
    pub fn new(stream: TcpStream, tls: Option<Box<Tls>>) -> Self {
        // A request may have come along with the end of the handshake.
        Self { stream: stream.into(), readable: tls.is_some(), tls, hung_up: false, full: false }
    }

    pub fn stream(&self) -> &Arc<TcpStream> {
        &self.stream
    }

    #[inline]
    pub fn notice(&mut self, event: &Event) {
        self.hung_up |= event.is_read_closed() || event.is_error();
        self.readable |= event.is_readable() || self.hung_up;
        self.full &= !(event.is_writable() || event.is_write_closed() || event.is_error());
    }

    #[inline]
    pub fn is_readable(&self) -> bool {
        self.readable
    }

    #[inline]
    pub fn has_hung_up(&self) -> bool {
        self.hung_up
    }

    /// The last write found no room, because the client is not reading.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.full
    }

    /// Reads into the spare capacity of `buffer`. `Some(0)` is the end of input.
    #[inline]
    pub fn read(&mut self, buffer: &mut Vec<u8>) -> io::Result<Option<usize>> {
        let room = buffer.capacity() - buffer.len();
        if self.tls.is_some() {
            return self.read_records(buffer, room.clamp(SMALL_READ_BYTES / 4, READ_BYTES));
        }
        match retry_on_intr(|| recv(&self.stream, spare_capacity(buffer), RecvFlags::empty())) {
            Ok((count, _)) => {
                // A short read has drained the socket, which saves the call that would say so.
                self.readable = count == room || self.hung_up;
                Ok(Some(count))
            }
            Err(Errno::AGAIN) => {
                self.readable = false;
                Ok(None)
            }
            Err(error) => Err(error.into()),
        }
    }

    /// `buffer` grows if a record that began in an earlier read does not fit.
    #[inline(never)]
    fn read_records(&mut self, buffer: &mut Vec<u8>, room: usize) -> io::Result<Option<usize>> {
        let mut space = [MaybeUninit::uninit(); READ_BYTES];
        let (records, is_at_end) = match recv(&self.stream, &mut space[..room], RecvFlags::empty())
        {
            Ok(((records, _), count)) => (&*records, count == 0),
            Err(Errno::AGAIN) => (&[][..], false),
            Err(Errno::INTR) => return Ok(None),
            Err(error) => return Err(error.into()),
        };
        let (tls, before) = (self.tls.as_mut().expect("the caller has checked"), buffer.len());
        tls.open(records, buffer)?;
        let has_ended = is_at_end || tls.has_ended();
        self.hung_up |= has_ended;
        self.readable = records.len() == room || self.hung_up;
        Ok(Some(buffer.len() - before).filter(|&count| count > 0 || has_ended))
    }

    /// Returns how many bytes the socket took. What it did not take must come first next time.
    #[inline]
    pub fn write(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        if let Some(tls) = &mut self.tls {
            let written = tls.write(slices, &self.stream)?;
            self.full = written.is_none();
            return Ok(written.unwrap_or(0));
        }
        let written = retry_on_intr(|| match slices {
            [only] => send(&self.stream, only, SendFlags::empty()),
            several => writev(&self.stream, several),
        });
        self.full = written == Err(Errno::AGAIN);
        if self.full { Ok(0) } else { Ok(written?) }
    }

    pub fn end_output(&mut self) -> io::Result<()> {
        if let Some(tls) = &mut self.tls {
            tls.end_output(&self.stream)?;
        }
        self.stream.shutdown(Shutdown::Write)
    }
}

/// Whether the client has closed its side, whatever input lies unread before that.
pub fn has_hung_up(stream: &TcpStream) -> bool {
    let mut watched = [PollFd::new(stream, PollFlags::RDHUP)];
    retry_on_intr(|| poll(&mut watched, Some(&Timespec::default()))) == Ok(1)
}
