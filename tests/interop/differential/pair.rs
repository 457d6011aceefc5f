//! Mortise and a peer, sent the same requests.

use std::collections::VecDeque;
use std::time::Instant;

use mortise_resp::encode_command;

use super::comparison::decode;
use super::families::FAMILIES;
use super::generator::{Request, abridged};
use crate::peers::Peer;
use crate::support::{Connection, Node, Value};

const REMEMBERED_REQUESTS: usize = 30;

pub struct Pair {
    pub ours: Connection,
    pub theirs: Connection,
    /// Mortise, then the peer.
    pub nodes: [Node; 2],
    /// How to repeat this run.
    label: String,
    recent: VecDeque<String>,
    longest_exchange_ms: i64,
}

impl Pair {
    pub fn start(peer: Peer, label: String) -> Self {
        let nodes = [Node::start(&[]), peer.start_cluster_of_one(&[])];
        let (ours, theirs) = (nodes[0].connect(), nodes[1].connect());
        Self { ours, theirs, nodes, label, recent: VecDeque::new(), longest_exchange_ms: 0 }
    }

    /// Sends `requests` as one pipeline, fails unless the replies agree, and returns Mortise's.
    pub fn exchange(&mut self, requests: &[Request]) -> Vec<Value> {
        let (mut bytes, start) = (Vec::new(), Instant::now());
        requests.iter().for_each(|request| encode_command(&mut bytes, &request.words));
        self.ours.send_bytes(&bytes);
        self.theirs.send_bytes(&bytes);
        let compare = |request: &Request| {
            self.recent.push_back(request.to_string());
            self.recent.drain(..self.recent.len().saturating_sub(REMEMBERED_REQUESTS));
            let (ours, theirs) = (self.ours.reply_bytes(), self.theirs.reply_bytes());
            self.longest_exchange_ms =
                self.longest_exchange_ms.max(start.elapsed().as_millis() as i64 + 1);
            assert!(
                request.comparison.accepts(&ours, &theirs, self.longest_exchange_ms)
                    || FAMILIES.iter().any(|family| family.excuses(
                        &request.words[0],
                        &ours,
                        &theirs
                    )),
                "the replies differ\n  Mortise: {}\n  peer:    {}",
                abridged(&ours, 2000),
                abridged(&theirs, 2000),
            );
            decode(&ours)
        };
        requests.iter().map(compare).collect()
    }
}

/// A crash or a missing reply needs its history as much as a wrong reply does.
impl Drop for Pair {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("---- {}; the last requests, oldest first:", self.label);
            self.recent.iter().for_each(|request| eprintln!("{request}"));
        }
    }
}
