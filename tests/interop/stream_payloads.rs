//! Streams keep their groups on the way to Redis or Valkey and back.

use tempfile::TempDir;

use crate::peers::{PEERS, Peer};
use crate::support::*;

fn copy(from: &Node, key: &str, to: &Node, new_key: &str) -> Value {
    let Value::Bulk(payload) = from.run(&format!("DUMP {key}")) else { panic!("no {key}") };
    to.connect().call(&[b"RESTORE", new_key.as_bytes(), b"0", &payload])
}

#[test]
fn groups_and_pending_lists_survive_both_directions() {
    for peer in PEERS {
        let (ours, theirs) = (Node::start(&[]), peer.start_in(TempDir::new().unwrap(), &[]));
        for (home, away, key) in [(&ours, &theirs, "ours"), (&theirs, &ours, "theirs")] {
            work_on_stream(home, key);
            assert_eq!(copy(home, key, away, key), Value::ok());
            for read in ["XRANGE @ - +", "XINFO GROUPS @", "XPENDING @ workers", "XPENDING @ late"]
            {
                let read = read.replace('@', key);
                assert_eq!(home.run(&read), away.run(&read), "{read} with {peer:?}");
            }
            assert_eq!(copy(away, key, home, "back"), Value::ok());
            // All but the length and the counts of nodes.
            let [before, after] =
                [key, "back"].map(|key| home.run(&format!("XINFO STREAM {key} FULL COUNT 0")));
            assert!(before.items()[6..] == after.items()[6..], "{key} with {peer:?}");
            home.run("DEL back");
        }
    }
}

#[test]
fn what_only_redis_8_can_hold_is_refused_by_name() {
    let (ours, theirs) = (Node::start(&[]), Peer::Redis.start_in(TempDir::new().unwrap(), &[]));
    for (key, change, reason) in [
        ("released", "XNACK released g FAIL IDS 1 1-0", "entries released by XNACK"),
        ("once", "XADD once IDMP producer 1 * f v", "idempotent producers"),
    ] {
        for line in
            ["XADD @ 1 f v", "XGROUP CREATE @ g 0", "XREADGROUP GROUP g c STREAMS @ >", change]
        {
            assert!(!matches!(theirs.run(&line.replace('@', key)), Value::Error(_)), "{line}");
        }
        let refusal = copy(&theirs, key, &ours, key).error().to_string();
        assert!(refusal.contains(key) && refusal.contains(reason), "{refusal}");
    }
}
