//! Random commands send the same keyspace events. Their replies have a test of their own.

use fastrand::Rng;

use super::comparison::Comparison::Exact;
use super::families::BACKGROUND;
use super::generator::{Generator, Request};
use super::pair::Pair;
use super::{chosen_families, chosen_peer, setting};
use crate::support::{Connection, Node, Reply};

/// These change connections and settings rather than keys.
const LEFT_OUT: [&str; 4] = ["cluster", "connection", "pubsub", "server"];
const FAMILY_COMMANDS: usize = 800;
/// Setting it ends the events of a command.
const MARKER: &str = "{t}marker";

fn listen(node: &Node) -> Connection {
    node.ok("CONFIG SET notify-keyspace-events EA");
    let mut listener = node.connect();
    listener.run("PSUBSCRIBE __keyevent@0__:*").items();
    listener
}

fn events(listener: &mut Connection) -> Vec<String> {
    let next = || {
        let message = listener.reply();
        let [_, _, channel, key] = message.items() else { panic!("{message:?}") };
        // For a key that is given an expiry in the past, Valkey has changed Redis 7.2's event.
        let event = channel.text().replace("expired", "del");
        (key.bytes() != MARKER.as_bytes()).then(|| format!("{event} {:.40}", key.text()))
    };
    std::iter::from_fn(next).collect()
}

#[test]
fn random_commands_send_the_same_events() {
    let seed = setting("MORTISE_SEED", 1);
    let mut pair = Pair::start(chosen_peer(), format!("MORTISE_SEED={seed}"));
    let (mut rng, mut listeners) = (Rng::with_seed(seed as u64), pair.nodes.each_ref().map(listen));
    for family in chosen_families().into_iter().filter(|it| !LEFT_OUT.contains(&it.name)) {
        let generators = family.generators.iter().chain(BACKGROUND.generators);
        let generators: Vec<&Generator> = generators.filter(|one| one.pipelined).collect();
        for _ in 0..FAMILY_COMMANDS {
            let mut requests = rng.choice(&generators).unwrap().requests(&mut rng);
            requests.push(Request::new(&["SET", MARKER, ""], Exact));
            for connection in [&mut pair.ours, &mut pair.theirs] {
                requests.iter().for_each(|request| connection.send(&request.words));
                requests.iter().for_each(|_| _ = connection.reply());
            }
            let [ours, theirs] = listeners.each_mut().map(events);
            let sent = || requests.iter().map(Request::to_string).collect::<String>();
            assert_eq!(ours, theirs, "{}", sent());
        }
    }
}
