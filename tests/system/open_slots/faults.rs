//! A `MIGRATE` that is never confirmed leaves each key in one place.

use super::wiretap::Wiretap;
use super::*;

const SOURCE: usize = 0;
const TARGET: usize = 1;
const VOID: &str = "ERR The ticket for these keys is no longer valid";

/// Two masters and their replicas. `fault` strikes with a key on its way, before and then after
/// the key has reached the target, and leaves the masters in the first two places.
fn survive(fault: impl Fn(&mut [Node])) {
    let mut nodes = Cluster::replicated(2, 1, &[]).nodes;
    for (place, has_arrived) in [false, true].into_iter().enumerate() {
        let slot = Slot::nth(place);
        let run = |nodes: &[Node], line| follow(nodes[SOURCE].address(), &slot.spell(line));
        assert_eq!(run(&nodes, "MSET @k 1 @other 1"), "OK");
        slot.open(&nodes[SOURCE], &nodes[TARGET]);
        let mut tap =
            Wiretap::catch(&nodes[SOURCE], &nodes[TARGET], |port| slot.migrate(port, "@k"));
        if has_arrived {
            assert_eq!(tap.deliver(&nodes[TARGET]), "OK");
            slot.check(&nodes[TARGET], "ASKING => OK\nINCR @k => 2");
        }
        fault(&mut nodes);
        tap.cut();
        assert!(tap.mover.try_reply().map_or(true, |reply| reply.error().starts_with("IOERR")));

        assert_eq!(run(&nodes, "INCR @k"), if has_arrived { "3" } else { "2" });
        assert_eq!(tap.deliver(&nodes[TARGET]), VOID);
        assert_eq!(run(&nodes, "DEL @k"), "1");
        assert_eq!(tap.deliver(&nodes[TARGET]), VOID);
        assert_eq!(run(&nodes, "GET @k"), "nil");

        wait_until_in_sync(&nodes, 2);
        nodes[SOURCE].ok(&slot.migrate(nodes[TARGET].port(), "@other"));
        nodes[TARGET].commit(&slot.give_to(&nodes[TARGET]));
        slot.check(&nodes[TARGET], "MGET @k @other => [nil 1]");
    }
    [SOURCE, TARGET].iter().for_each(|&side| wait_until_equal(&nodes[side], &nodes[side + 2]));
}

/// Waits until one of a side's two nodes serves, and puts it first.
fn find_master(nodes: &mut [Node], side: usize) {
    wait_until_in_sync(&*nodes, 2);
    if !nodes[side].is_master() {
        nodes.swap(side, side + 2);
    }
}

fn fail_over(nodes: &mut [Node], side: usize) {
    nodes[side].kill();
    wait_until("the replica takes over", || nodes[side + 2].is_master());
    nodes[side].restart();
    find_master(nodes, side);
}

/// Only the files remember anything.
fn restart(nodes: &mut [Node], side: usize, from_snapshot: bool) {
    for node in [side, side + 2].into_iter().filter(|_| from_snapshot) {
        nodes[node].ok("SAVE");
    }
    [side + 2, side].into_iter().for_each(|node| nodes[node].kill());
    [side, side + 2].into_iter().for_each(|node| nodes[node].restart());
    find_master(nodes, side);
}

#[test]
fn the_link_is_cut() {
    survive(|_| {});
}

#[test]
fn the_source_fails_over() {
    survive(|nodes| fail_over(nodes, SOURCE));
}

#[test]
fn the_target_fails_over() {
    survive(|nodes| fail_over(nodes, TARGET));
}

#[test]
fn the_source_restarts_from_its_log_and_the_target_from_a_snapshot() {
    survive(|nodes| {
        restart(nodes, TARGET, true);
        restart(nodes, SOURCE, false);
    });
}

#[test]
fn the_source_restarts_from_a_snapshot_and_the_target_from_its_log() {
    survive(|nodes| {
        restart(nodes, TARGET, false);
        restart(nodes, SOURCE, true);
    });
}

#[test]
fn a_key_in_doubt_waits_for_its_target_and_the_others_do_not() {
    let ([source, mut target], slot) = (two_masters(), Slot::nth(0));
    slot.check(&source, "MSET @k 1 @other 1 => OK");
    slot.open(&source, &target);
    let mut tap = Wiretap::catch(&source, &target, |port| slot.migrate(port, "@k"));
    assert_eq!(tap.deliver(&target), "OK");
    slot.check(&target, "ASKING => OK\nDEL @k => 1");
    target.freeze();
    tap.cut();
    assert!(tap.mover.reply().error().starts_with("IOERR"));
    source.ok("CONFIG SET cluster-node-timeout 200");
    slot.check(&source, "GET @k => TRYAGAIN\nDEL @k => TRYAGAIN\nINCR @other => 2");
    tolerate_silence([&source]);
    target.thaw();
    assert_eq!(follow(source.address(), &slot.spell("GET @k")), "nil");
}

#[test]
fn keys_on_their_way_cannot_land_after_the_slot_is_closed_or_flushed() {
    let ([source, target], slot) = (two_masters(), Slot::nth(0));
    slot.check(&source, "SET @k 1 => OK");
    slot.open(&source, &target);
    let catch = || Wiretap::catch(&source, &target, |port| slot.migrate(port, "@k"));
    let mut tap = catch();
    target.ok("FLUSHALL");
    assert_eq!(tap.deliver(&target), VOID);
    tap.cut();

    let mut tap = catch();
    tap.cut();
    source.ok(&slot.spell("CLUSTER SETSLOT # STABLE"));
    assert!(marks(&source).is_empty());
    slot.check(&source, "DEL @k => 1");
    slot.open(&source, &target);
    assert_eq!(tap.deliver(&target), VOID);
    assert_eq!(follow(source.address(), &slot.spell("GET @k")), "nil");
}
