//! A steady mix of every kind of work, on data whose size is bounded.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;

use crate::support::*;

const PAUSE: Duration = Duration::from_millis(8);
const SLOTS: u32 = 60;
/// What a fault may cause.
const PASSING_ERRORS: [&str; 7] =
    ["CLUSTERDOWN", "TRYAGAIN", "LOADING", "UNBLOCKED", "EXECABORT", "READONLY", "UNKNOWN"];

/// `@` is a hash tag, `#` one of few numbers, `!` a word that never recurs, and `~` a long word. A
/// name with `!` in it must be forgotten by the node, or it will show as growth.
const WORK: &[&str] = &[
    "SET @s# ~;GET @s#;INCR @n",
    "SET @! ~ PX 1500",
    "RPUSH @l ~ !;LTRIM @l -20 -1",
    "BLPOP @! 0.001",
    "MULTI;HSET @h ! ~;HPEXPIRE @h 9000 FIELDS 1 !;EXEC",
    "SADD @e # m#;SPOP @e",
    "ZADD @z # !;ZREMRANGEBYRANK @z 0 -40",
    "MULTI;XGROUP CREATE @! g 0 MKSTREAM;XADD @! * a ~;XREADGROUP GROUP g c STREAMS @! >;PEXPIRE @! 900;EXEC",
    "XADD @x MAXLEN 30 * a !",
    "PFADD @p #;SETBIT @b # 1;GEOADD @g 1.# 2 m#;BF.ADD @f #",
    "CACHE.GET @c! 200;CL.THROTTLE @t! 5 10 1",
    "WATCH @w!;MULTI;INCR @n;DEL @s#;EXEC",
    "EVAL return{'!',redis.call('INCR',KEYS[1])} 1 @n",
    "PUBLISH news ~;SPUBLISH @! ~",
    // Long names make the Raft log reach its first snapshot early.
    "LOCK.ACQUIRE !~~ ~ 300;LOCK.ACQUIRE !~~ ~~ 300 WAIT 1",
    "LOCK.ACQUIRE !~~ ~ 300",
];

/// Each is left on a connection of its own, which closes a little later.
const ABANDONED: &[&str] = &[
    "SUBSCRIBE news !",
    "PSUBSCRIBE n* !*",
    "BLPOP @! 0",
    "WATCH @!;MULTI;SET @! ~",
    "HELLO 3;CLIENT TRACKING ON;GET @s#",
    "HELLO 3;CLIENT TRACKING ON BCAST PREFIX !",
    "LOCK.ACQUIRE contended ! 100 WAIT 5000",
];

/// Returns how many commands were answered.
pub fn run(addresses: &[SocketAddr], seed: u64, is_running: &AtomicBool) -> u64 {
    let (mut rng, mut answered) = (Rng::with_seed(seed), 0);
    let (mut owners, mut connections) = (HashMap::new(), HashMap::new());
    let mut abandoned: [Option<Connection>; 4] = Default::default();
    while is_running.load(Relaxed) {
        sleep(PAUSE);
        let tag = rng.u32(..SLOTS);
        let address = *owners.entry(tag).or_insert_with(|| *rng.choice(addresses).unwrap());
        let is_abandoned = rng.u8(..12) == 0;
        let requests = (rng.choice(if is_abandoned { ABANDONED } else { WORK }).unwrap())
            .replace('@', &format!("{{{tag}}}"))
            .replace('#', &rng.u8(..40).to_string())
            .replace('!', &format!("u{:x}", rng.u64(..)))
            .replace('~', &"w".repeat(120));
        let kept = if is_abandoned { None } else { connections.remove(&address) };
        let Some(mut connection) = kept.or_else(|| Connection::open(address).ok()) else {
            owners.remove(&tag);
            continue;
        };
        let mut bytes = Vec::new();
        for request in requests.split(';') {
            mortise_resp::encode_command(&mut bytes, &request.split(' ').collect::<Vec<_>>());
        }
        std::io::Write::write_all(&mut connection.stream, &bytes).ok();
        if is_abandoned {
            *rng.choice(&mut abandoned).unwrap() = Some(connection);
            continue;
        }
        let replies = requests.split(';').map(|_| connection.try_reply());
        let Ok(replies) = replies.collect::<Result<Vec<_>, _>>() else { continue };
        connections.insert(address, connection);
        let mut was_disturbed = false;
        for reply in replies {
            let Value::Error(error) = reply else {
                answered += 1;
                continue;
            };
            was_disturbed |= match error.split(' ').collect::<Vec<_>>()[..] {
                ["MOVED", _, owner] => owners.insert(tag, owner.parse().unwrap()).is_some(),
                [code, ..] => PASSING_ERRORS.contains(&code),
                [] => false,
            };
            assert!(was_disturbed, "{requests} got {error}");
        }
    }
    answered
}
