//! Locks as the first release stored them, which every later one must open.

use super::*;

const FIRST_TOKEN: i64 = 1_798_890_036_388_001;

/// The node was killed with a waiter queued. Its Raft snapshot has the first five grants. Only the
/// log has the release of the fifth, and the last two.
#[test]
fn stored_locks_are_still_held() {
    let mut node = Node::start_on_fixture("locks-v1");
    for _ in 0..2 {
        for (name, owner, grant) in [
            ("nested", "ann", 0),
            ("shared", "ann", 1),
            ("shared", "bob", 2),
            ("permits", "ann", 3),
            ("permits", "bob", 5),
            ("logged", "cat", 6),
        ] {
            let extend = format!("LOCK.EXTEND {name} {owner} {} 1", FIRST_TOKEN + grant);
            assert_eq!(insist(&node, &extend), ONE, "{extend}");
        }
        assert_eq!(node.run("LOCK.ACQUIRE permits cat 600000 PERMITS 2"), Value::Null);
        node.restart();
    }
    for (hold, holders) in [("outer", &["ann"][..]), ("inner", &[])] {
        assert_eq!(
            insist(&node, &format!("LOCK.RELEASE nested ann {FIRST_TOKEN} HOLD {hold}")),
            ONE
        );
        assert_eq!(owners(&node, "nested").concat(), holders);
    }
    assert_eq!(node.run("LOCK.ACQUIRE released dan 600000").integer(), FIRST_TOKEN + 7);
    assert_eq!(node.run("LOCK.ACQUIRE shared dan 600000 SHARED").integer(), FIRST_TOKEN + 8);
}
