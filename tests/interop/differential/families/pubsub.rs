//! Publishing, subscribing, keyspace events and client tracking.

use fastrand::Rng;

use super::*;
use crate::differential::generator::Request;
use crate::differential::pair::Pair;
use crate::support::{Connection, Reply};

pub const FAMILY: Family = Family::new("pubsub", GENERATORS);

const GENERATORS: &[Generator] = &[
    command("publish", "<key> <value>"),
    command("spublish", "<key> <value>"),
    command("pubsub|channels", "").options(&["x*"]),
    command("pubsub|shardchannels", "").options(&["x*"]),
    command("pubsub|numsub", "<key>*"),
    command("pubsub|shardnumsub", "<key>*"),
    command("pubsub|numpat", ""),
    command("pubsub|help", "").seldom().compared(Kind),
    command("subscribe", "").seldom().scenario(subscriptions),
    command("psubscribe", "").seldom().scenario(keyspace_events),
    command("ssubscribe", "").seldom().scenario(subscriptions),
    command("unsubscribe", "").seldom().scenario(subscriptions),
    command("punsubscribe", "").seldom().scenario(subscriptions),
    command("sunsubscribe", "").seldom().scenario(subscriptions),
    command("client|tracking", "").seldom().scenario(tracking),
    command("client|caching", "YES|NO"),
    command("client|getredir", ""),
    command("client|trackinginfo", ""),
];

/// A further connection to each server, for which a request may bring any number of replies.
struct Listeners([Connection; 2]);

impl Listeners {
    fn connect(pair: &Pair, protocol: &str) -> Self {
        let mut connections = pair.nodes.each_ref().map(|node| node.connect());
        connections.iter_mut().for_each(|one| drop(one.call(&["HELLO", protocol])));
        Self(connections)
    }

    /// What each has been sent since the last call.
    fn heard(&mut self) -> [Vec<String>; 2] {
        self.0.each_mut().map(|connection| {
            connection.send(&["PING", "that is all"]);
            let replies = std::iter::repeat_with(|| connection.reply_bytes());
            let replies = replies.take_while(|reply| !reply.ends_with(b"that is all\r\n"));
            // Unlike Redis 7.2, Valkey calls it an expiry when a command gives a time that has passed.
            let text = |reply: Vec<u8>| reply.escape_ascii().to_string();
            replies.map(|reply| text(reply).replace(r"$7\r\nexpired", r"$3\r\ndel")).collect()
        })
    }

    fn exchange(&mut self, template: &str, rng: &mut Rng) {
        let request = Request::from_template(template, Exact, rng);
        self.0.iter_mut().for_each(|connection| connection.send(&request.words));
        self.compare(&request);
    }

    fn compare(&mut self, cause: &Request) {
        let [ours, theirs] = self.heard();
        assert_eq!(ours, theirs, "after {cause}");
    }

    /// Closing alone would end their subscriptions only some time later.
    fn reset(mut self) {
        self.0.iter_mut().for_each(|one| assert_eq!(one.run("RESET").text(), "RESET"));
    }
}

/// The main connections do one of `acts`, or the listeners one of `own_acts`, a number of times.
fn converse(pair: &mut Pair, protocol: &str, acts: &[&str], own_acts: &[&str], rng: &mut Rng) {
    let mut listeners = Listeners::connect(pair, protocol);
    for _ in 0..20 {
        if rng.bool() {
            listeners.exchange(rng.choice(own_acts).unwrap(), rng);
        } else {
            let request = [Request::from_template(rng.choice(acts).unwrap(), Unordered, rng)];
            pair.exchange(&request);
            listeners.compare(&request[0]);
        }
    }
    listeners.reset();
}

/// No channel matches two patterns, whose messages would come in the order of a hash table.
fn subscriptions(pair: &mut Pair, rng: &mut Rng) {
    let acts = [
        "PUBLISH|SPUBLISH a|b|{a}c <value>",
        "PUBSUB CHANNELS|SHARDCHANNELS *|a*",
        "PUBSUB NUMSUB|SHARDNUMSUB a b",
        "PUBSUB NUMPAT",
    ];
    let own_acts = [
        "SUBSCRIBE|UNSUBSCRIBE|SSUBSCRIBE|SUNSUBSCRIBE a|b|{a}c a|{a}c",
        "SUBSCRIBE|SSUBSCRIBE a|b",
        "PSUBSCRIBE|PUNSUBSCRIBE [ab]|*c",
        // Valkey garbles a large message that a client sends to itself.
        "PUBLISH|SPUBLISH a|b small",
        "GET|ECHO|PING absent",
        "PING|RESET",
    ];
    converse(pair, rng.choice(["2", "3"]).unwrap(), &acts, &own_acts, rng);
}

fn tracking(pair: &mut Pair, rng: &mut Rng) {
    let acts = ["SET|APPEND tracked:a|tracked:b v", "DEL tracked:a|tracked:b"];
    let own_acts = [
        "CLIENT TRACKING ON",
        "CLIENT TRACKING ON OPTIN|OPTOUT|NOLOOP|BCAST",
        "CLIENT TRACKING ON BCAST PREFIX tracked:|tracked:a|other",
        "CLIENT CACHING YES|NO",
        "CLIENT TRACKINGINFO|GETREDIR",
        "GET|EXISTS tracked:a|tracked:b",
        "GET|STRLEN tracked:a|tracked:b",
        "SET tracked:a|tracked:b v",
    ];
    converse(pair, "3", &acts, &own_acts, rng);
}

/// Commands of every family that has keys send the same events.
fn keyspace_events(pair: &mut Pair, rng: &mut Rng) {
    let configure = |pair: &mut Pair, classes| {
        pair.exchange(&[Request::new(&["CONFIG", "SET", "notify-keyspace-events", classes], Exact)])
    };
    let has_no_keys = ["cluster", "connection", "pubsub", "server", "transaction"];
    let families = FAMILIES.iter().filter(|family| !has_no_keys.contains(&family.name));
    let generators: Vec<_> =
        families.flat_map(|family| family.generators).filter(|one| one.pipelined).collect();
    configure(pair, "KA");
    let mut listeners = Listeners::connect(pair, "2");
    listeners.exchange("PSUBSCRIBE __key*", rng);
    for _ in 0..40 {
        let requests = rng.choice(&generators).unwrap().requests(rng);
        pair.exchange(&requests);
        listeners.compare(&requests[requests.len() / 2]);
    }
    listeners.reset();
    configure(pair, "");
}
