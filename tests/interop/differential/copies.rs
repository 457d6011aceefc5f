//! After random commands a master, its replica and the master after a restart hold the same. So
//! do real servers that follow it.

use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;

use super::comparison::Comparison::Exact;
use super::families::FAMILIES;
use super::generator::{Generator, Request, abridged};
use super::setting;
use crate::followers::{expect_equal, follow, start};
use crate::peers::PEERS;
use crate::support::*;

const NOT_ABOUT_DATA: [&str; 5] = ["cluster", "connection", "pubsub", "server", "transaction"];
const ROUND_BATCHES: usize = 100;
const BATCH_COMMANDS: usize = 8;
const LONGEST_EXPIRY: Duration = Duration::from_millis(20);

/// What no two servers would agree on: expiries that lapse meanwhile, chance, and our own commands.
const MORE: &[&str] = &[
    "PEXPIRE <key> 1|3|20",
    "SET <key> <short> PX 1|3|20",
    "HPEXPIRE <hash-key> 1|3|20 FIELDS 2 <short> <short>",
    "SPOP <set-key> 1|3",
    "XADD <stream-key> MAXLEN ~ 5 * f <element>",
    "BLMOVE <list-key> <list-key> LEFT RIGHT 0.002",
    "BZPOPMAX <zset-key> <zset-key> 0.002",
    "BF.MADD <filter-key> <short>*",
    "LOCK.FENCE <key> <number>",
];

fn weighted_generators() -> Vec<&'static Generator> {
    let families = FAMILIES.iter().filter(|family| !NOT_ABOUT_DATA.contains(&family.name));
    let generators = families.flat_map(|family| family.generators).filter(|one| one.pipelined);
    generators.flat_map(|one| vec![one; one.weight]).collect()
}

fn batch(generators: &[&Generator], rng: &mut Rng) -> Vec<Request> {
    let mut requests = Vec::new();
    for _ in 0..BATCH_COMMANDS {
        match rng.u8(..6) {
            0 => requests.push(Request::from_template(rng.choice(MORE).unwrap(), Exact, rng)),
            _ => requests.extend(rng.choice(generators).unwrap().requests(rng)),
        }
    }
    let style = rng.u8(..5);
    if style < 2 {
        requests.retain(|request| request.words != [b"MULTI"] && request.words != [b"EXEC"]);
    }
    if style == 0 {
        requests.insert(0, Request::new(&["MULTI"], Exact));
        requests.push(Request::new(&["EXEC"], Exact));
    } else if style == 1 {
        let script = ["EVAL", "return redis.pcall(unpack(ARGV))", "1", "{t}"].map(Vec::from);
        requests.iter_mut().for_each(|request| drop(request.words.splice(..0, script.clone())));
    }
    requests
}

/// Waits until the brief expiries have lapsed, and `master` has removed their keys. Until then a
/// copy may still list a hash whose every field has expired.
fn outlast_expiries(master: &Node) {
    sleep(2 * LONGEST_EXPIRY);
    wait_until("the expired keys are removed", || {
        let keys = master.run("KEYS *");
        let mut client = master.connect();
        let exists = |key: &&Value| client.call(&[b"EXISTS", key.bytes()]).integer() == 1;
        keys.items().iter().filter(exists).count() as i64 == master.run("DBSIZE").integer()
    });
}

/// Requests that show all that `master` holds, with its replies.
fn survey(master: &Node) -> Vec<(Request, Vec<u8>)> {
    let (mut client, mut requests) = (master.connect(), Vec::new());
    for key in client.run("KEYS *").items().iter().map(Reply::bytes) {
        let kind = client.call(&[b"TYPE", key]).text();
        let reads: Vec<_> = FAMILIES.iter().flat_map(|family| family.read(&kind, key)).collect();
        let whole = if reads.is_empty() { "DUMP" } else { "TYPE" };
        requests
            .extend([whole, "PEXPIRETIME"].map(|it| Request::new(&[it.as_bytes(), key], Exact)));
        requests.extend(reads);
    }
    requests.push(Request::new(&["KEYS", "*"], super::comparison::Comparison::Unordered));
    let answer = |request: Request| {
        client.send(&request.words);
        (request, client.reply_bytes())
    };
    requests.into_iter().map(answer).collect()
}

fn expect_same(survey: &[(Request, Vec<u8>)], copy: &Node, label: &str) {
    let mut client = copy.connect_readonly();
    for (request, expected) in survey {
        client.send(&request.words);
        let found = client.reply_bytes();
        let [ours, theirs] = [expected, &found].map(|reply| abridged(reply, 2000));
        let is_same = request.comparison.accepts(expected, &found, 0);
        assert!(is_same, "{label}: {request}\n  master: {ours}\n  copy:   {theirs}");
    }
}

#[test]
fn random_commands_leave_the_same_data_on_a_replica_and_after_a_restart() {
    let seed = setting("MORTISE_SEED", 1);
    let mut rng = Rng::with_seed(seed as u64);
    let flags = ["--stream-node-max-entries", "3", "--notify-keyspace-events", "KEA"];
    let mut nodes = master_replica_and_witness(&flags);
    let weighted = weighted_generators();
    for round in 0..setting("MORTISE_COMMANDS", 16_000).div_ceil(ROUND_BATCHES * BATCH_COMMANDS) {
        let label = format!("MORTISE_SEED={seed}, round {round}");

        wait_until_in_sync(&nodes, 1);
        let master = usize::from(nodes[1].is_master());
        // Two, so that one's writes serve the other's blocked requests.
        let mut clients = [(); 2].map(|()| nodes[master].connect());
        for _ in 0..ROUND_BATCHES / 2 {
            let counts = clients.each_mut().map(|client| {
                let requests = batch(&weighted, &mut rng);
                requests.iter().for_each(|request| client.send(&request.words));
                requests.len()
            });
            for (client, count) in clients.iter_mut().zip(counts) {
                (0..count).for_each(|_| drop(client.reply_bytes()));
            }
        }
        outlast_expiries(&nodes[master]);
        let expected = survey(&nodes[master]);
        wait_until("the replica has applied everything", || {
            let end = nodes[master].number("master_repl_offset");
            nodes[1 - master].number("slave_repl_offset") == end
        });
        expect_same(&expected, &nodes[1 - master], &format!("{label}, the replica"));
        match round % 5 {
            1 => nodes[master].ok("SAVE"),
            4 => {
                nodes[master].restart();
                wait_until_in_sync(&nodes, 1);
                wait_until("it serves reads", || {
                    nodes[master].connect_readonly().run("EXISTS absent") == Value::Integer(0)
                });
                expect_same(&expected, &nodes[master], &format!("{label}, after a restart"));
            }
            _ => {}
        }
    }
}

#[test]
fn random_commands_leave_the_same_data_on_real_followers() {
    let (seed, weighted) = (setting("MORTISE_SEED", 1), weighted_generators());
    let (mut rng, master) = (Rng::with_seed(seed as u64), Node::start(&["--appendonly", "no"]));
    let followers = PEERS.map(start);
    followers.iter().for_each(|follower| follow(follower, &master));
    followers.iter().for_each(|follower| expect_equal(&master, follower));
    let mut client = master.connect();
    for round in 0..setting("MORTISE_COMMANDS", 16_000).div_ceil(ROUND_BATCHES * BATCH_COMMANDS) {
        println!("MORTISE_SEED={seed}, round {round}");
        for _ in 0..ROUND_BATCHES {
            let mut requests = batch(&weighted, &mut rng);
            // A Bloom filter ends the link.
            let is_filter = |word: &Vec<u8>| word.to_ascii_uppercase().starts_with(b"BF.");
            requests.retain(|it| !it.words.iter().any(is_filter));
            requests.iter().for_each(|request| client.send(&request.words));
            requests.iter().for_each(|_| drop(client.reply_bytes()));
        }
        outlast_expiries(&master);
        followers.iter().for_each(|follower| expect_equal(&master, follower));
    }
    assert_eq!(master.number("sync_full"), 2);
}
