//! `MONITOR`: the connections that are shown every command.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use mortise_resp::Args;
use parking_lot::RwLock;

use super::Request;
use crate::acl::redacted;
use crate::call::NodeCall;
use crate::error::Outcome;
use crate::pubsub::Push;
use crate::{Client, Error};

#[derive(Default)]
pub struct Monitors {
    is_anyone_there: AtomicBool,
    clients: RwLock<Vec<Arc<Client>>>,
}

impl Monitors {
    #[inline(always)]
    pub(super) fn is_anyone_there(&self) -> bool {
        self.is_anyone_there.load(Relaxed)
    }

    fn join(&self, client: &Arc<Client>) {
        if !client.is_monitor.swap(true, Relaxed) {
            let mut clients = self.clients.write();
            clients.push(client.clone());
            self.is_anyone_there.store(true, Relaxed);
        }
    }

    /// Once this returns, no more lines reach the client's inbox.
    pub fn leave(&self, client: &Client) {
        if client.is_monitor.swap(false, Relaxed) {
            let mut clients = self.clients.write();
            clients.retain(|other| other.id != client.id);
            self.is_anyone_there.store(!clients.is_empty(), Relaxed);
        }
    }

    /// A monitor that is more than `limit_bytes` behind is disconnected.
    #[cold]
    pub(super) fn show(&self, lines: Vec<u8>, limit_bytes: usize) {
        let lines = Bytes::from(lines.into_boxed_slice());
        for client in &*self.clients.read() {
            client.inbox.post_within(Push::Monitored(lines.clone()), lines.len(), limit_bytes);
        }
    }
}

pub fn monitor(call: &mut NodeCall, _: Args) -> Outcome {
    if call.session.is_inside_reply() {
        return Err(Error::fixed("ERR MONITOR isn't allowed for DENY BLOCKING client"));
    }
    call.server.clients.statistics.monitors.join(&call.session.client);
    call.out.ok();
    Ok(())
}

/// Adds the reply that tells of `request`. It stops short past `limit_bytes`, as no monitor takes that.
pub(super) fn describe(request: &Request, limit_bytes: usize, line: &mut Vec<u8>) {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let source: &dyn std::fmt::Display =
        if request.is_from_script { &"lua" } else { &request.client.address };
    write!(line, "+{}.{:06} [0 {source}]", now.as_secs(), now.subsec_micros())
        .expect("a vector takes any write");
    for word in redacted(request.args) {
        line.extend(b" \"");
        for &byte in word.iter().take(limit_bytes.saturating_sub(line.len())) {
            match byte {
                b'\x07' => line.extend(b"\\a"),
                b'\x08' => line.extend(b"\\b"),
                b'\'' => line.push(byte),
                _ => line.extend(byte.escape_ascii()),
            }
        }
        line.push(b'"');
        if line.len() > limit_bytes {
            break;
        }
    }
    line.extend(b"\r\n");
}
