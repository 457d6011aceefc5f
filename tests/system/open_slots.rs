//! `CLUSTER SETSLOT`, `ASK` and `MIGRATE`.

mod closing;
mod faults;
mod outside;
mod routing;
mod wiretap;

use std::net::SocketAddr;

use crate::support::*;

/// One slot of the first of two shards.
struct Slot {
    tag: String,
    number: u16,
}

impl Slot {
    fn nth(place: usize) -> Self {
        let all = (0..).map(|n| format!("{{{n}}}"));
        let slots = all.map(|tag| Self { number: mortise_slot_map::key_slot(tag.as_bytes()), tag });
        slots.filter(|slot| slot.number < 8192).nth(place).unwrap()
    }

    /// Puts the slot's hash tag for each `@`, and its number for each `#`.
    fn spell(&self, line: &str) -> String {
        line.replace('@', &self.tag).replace('#', &self.number.to_string())
    }

    #[track_caller]
    fn open(&self, source: &Node, target: &Node) {
        target.commit(&self.spell(&format!("CLUSTER SETSLOT # IMPORTING {}", source.id())));
        source.commit(&self.spell(&format!("CLUSTER SETSLOT # MIGRATING {}", target.id())));
    }

    fn give_to(&self, heir: &Node) -> String {
        self.spell(&format!("CLUSTER SETSLOT # NODE {}", heir.id()))
    }

    fn migrate(&self, port: u16, keys: &str) -> String {
        self.spell(&format!("MIGRATE 127.0.0.1 {port}  0 60000 KEYS {keys}"))
    }

    /// Sends each line of the form `command => reply` on one connection. A reply is compared by
    /// its start, and `_` in a command stands for a space within a word.
    #[track_caller]
    fn check(&self, node: &Node, script: &str) {
        let mut connection = node.connect();
        for line in self.spell(script).lines() {
            let (command, expected) = line.trim().split_once(" => ").unwrap();
            let words: Vec<_> = command.split(' ').map(|word| word.replace('_', " ")).collect();
            let reply = show(&connection.call(&words));
            assert!(reply.starts_with(expected), "{command} gave {reply}, not {expected}");
        }
    }
}

fn show(reply: &Value) -> String {
    match reply {
        Value::Error(text) => text.clone(),
        Value::Integer(number) => number.to_string(),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(show).collect::<Vec<_>>().join(" "))
        }
        Value::Simple(_) | Value::Bulk(_) => reply.text(),
        _ => "nil".into(),
    }
}

/// A source and a target.
fn two_masters() -> [Node; 2] {
    let nodes = Cluster::start(2, &[]).nodes;
    nodes.try_into().ok().unwrap()
}

/// Runs a command as a cluster client would, trying again only when told that it did not run.
#[track_caller]
fn follow(start: SocketAddr, line: &str) -> String {
    let (words, mut next): (Vec<_>, _) = (line.split(' ').collect(), (start, false));
    wait_for(line, || {
        let (address, asks) = std::mem::replace(&mut next, (start, false));
        let mut connection = Connection::open(address).ok()?;
        if asks {
            connection.try_call(&["ASKING"]).ok()?;
        }
        let reply = show(&connection.call(&words));
        match reply.split(' ').collect::<Vec<_>>()[..] {
            [kind @ ("MOVED" | "ASK"), _, to] => next = (to.parse().unwrap(), kind == "ASK"),
            ["TRYAGAIN" | "CLUSTERDOWN" | "LOADING", ..] => {}
            _ => return Some(reply),
        }
        None
    })
}

/// The marks of open slots in `CLUSTER NODES`.
fn marks(node: &Node) -> Vec<String> {
    let text = node.run("CLUSTER NODES").text();
    text.split_whitespace().filter(|word| word.starts_with('[')).map(String::from).collect()
}
