//! However a slot is closed, no key is left behind.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use super::*;

#[test]
fn a_slot_changes_hands_only_once_its_source_is_empty() {
    let nodes = Cluster::start(3, &[]).nodes;
    let [source, target, other] = &nodes[..] else { unreachable!() };
    let slots = (0..).map(Slot::nth).filter(|slot| slot.number < 5000);
    for (slot, first) in slots.zip([target, source, other]) {
        slot.check(source, "MSET @a 1 @b 2 => OK");
        let refusal = slot.spell("ERR Can't assign hashslot # to a different node");
        assert!(first.run(&slot.give_to(target)).error().starts_with(&refusal));
        assert!(marks(source).is_empty());
        slot.open(source, target);
        source.ok(&slot.migrate(target.port(), "@a"));
        for heir in [source, target] {
            assert!(first.run(&slot.give_to(heir)).error().starts_with(&refusal));
        }
        source.ok(&slot.migrate(target.port(), "@b"));
        first.ok(&slot.give_to(target));
        slot.check(target, "MGET @a @b => [1 2]");
        slot.check(source, &format!("GET @a => MOVED # {}", target.address()));
        nodes.iter().for_each(|node| node.ok(&slot.give_to(target)));
        assert!(nodes.iter().all(|node| marks(node).is_empty()));
    }
}

#[test]
fn stable_closes_a_slot_unless_that_would_lose_keys() {
    let ([source, target], slot) = (two_masters(), Slot::nth(0));
    let stable = || [&source, &target].map(|node| node.ok(&slot.spell("CLUSTER SETSLOT # STABLE")));
    slot.check(&source, "MSET @a 1 @b 2 => OK");
    slot.open(&source, &target);
    stable();
    assert!(marks(&source).is_empty() && marks(&target).is_empty());
    slot.check(&source, "MGET @a @b @c => [1 2 nil]");

    slot.open(&source, &target);
    source.ok(&slot.migrate(target.port(), "@a"));
    stable();
    assert_eq!(marks(&source).len(), 1);
    assert_eq!(follow(source.address(), &slot.spell("GET @a")), "1");
    let forget = format!("CLUSTER FORGET {} => ERR Slot # is open", target.id());
    slot.check(&source, &format!("{forget}\nCLUSTER DELSLOTSRANGE # # => ERR Slot # is open"));

    slot.check(&source, "CLUSTER DELSLOTS # => OK\nCLUSTER ADDSLOTS # => OK");
    target.ok(&slot.migrate(source.port(), "@a"));
    source.ok(&slot.give_to(&source));
    slot.check(&source, "MGET @a @b => [1 2]");
}

#[test]
fn a_turn_does_not_send_clients_back_and_forth() {
    /// To the source, after the turn to the new source, and from there to the new target.
    const MOST_REDIRECTS: usize = 4;
    let (nodes, slot) = (two_masters(), Slot::nth(0));
    slot.open(&nodes[0], &nodes[1]);
    let mut connections = nodes.each_ref().map(Node::connect);
    let mut read = |mut at: usize| {
        let mut replies: Vec<String> = Vec::new();
        while replies.last().is_none_or(|reply| reply != "nil") {
            if replies.last().is_some_and(|reply| reply.starts_with("ASK")) {
                connections[at].run("ASKING");
            }
            replies.push(show(&connections[at].run(&slot.spell("GET @missing"))));
            assert!(replies.len() <= MOST_REDIRECTS + 1, "{replies:?}");
            at = 1 - at;
        }
    };
    for source in nodes.iter().cycle().take(30) {
        thread::scope(|scope| {
            let turn = scope
                .spawn(|| slot.check(source, "CLUSTER DELSLOTS # => OK\nCLUSTER ADDSLOTS # => OK"));
            (0..2).cycle().take_while(|_| !turn.is_finished()).for_each(&mut read);
        });
    }
}

#[test]
fn stale_keys_do_not_come_back_with_a_slot() {
    let ([first, second], slot) = (two_masters(), Slot::nth(0));
    slot.check(&first, "SET @stale 1 => OK\nCLUSTER DELSLOTS # => OK");
    second.ok(&slot.give_to(&second));
    first.ok(&slot.give_to(&first));
    slot.check(&first, "GET @stale => nil");
}

#[test]
fn counters_count_exactly_while_their_slot_goes_back_and_forth() {
    const KEYS: usize = 8;
    let (nodes, slot, is_over) = (two_masters(), Slot::nth(0), AtomicBool::new(false));
    let count = |writer: usize| {
        let mut expected = [0; KEYS];
        for round in (0..).take_while(|_| !is_over.load(SeqCst)) {
            let (key, count) =
                (format!("{}{writer}:{}", slot.tag, round % KEYS), &mut expected[round % KEYS]);
            *count += 1;
            assert_eq!(follow(nodes[0].address(), &format!("INCR {key}")), count.to_string());
            if round % 5 == 0 {
                assert_eq!(follow(nodes[1].address(), &format!("DEL {key}")), "1");
                *count = 0;
            }
        }
    };
    let shuttle = || {
        for round in 0..10 {
            let (source, target) = (&nodes[round % 2], &nodes[1 - round % 2]);
            slot.open(source, target);
            target.ok(&slot.spell("CLUSTER SETSLOT # STABLE"));
            slot.open(source, target);
            while let keys @ [_, ..] = source.run(&slot.spell("CLUSTER GETKEYSINSLOT # 3")).items()
            {
                let keys = keys.iter().map(Reply::text).collect::<Vec<_>>().join(" ");
                let reply = show(&source.run(&slot.migrate(target.port(), &keys)));
                assert!(reply == "OK" || reply == "NOKEY", "{reply}");
            }
            target.ok(&slot.give_to(target));
        }
    };
    thread::scope(|scope| {
        (0..3).for_each(|writer| _ = scope.spawn(move || count(writer)));
        let shuttled = scope.spawn(shuttle).join();
        is_over.store(true, SeqCst);
        shuttled.unwrap();
    });
}
