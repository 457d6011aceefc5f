//! The wire format, bad input, and scripts that pin each guard against a false verdict.

use super::*;
use crate::message::{MAX_MESSAGE_BYTES, MAX_NOTICE_NODES};

fn id(byte: u8) -> NodeId {
    NodeId([byte; 20])
}

fn at(ms: u64) -> Now {
    Now { monotonic: Duration::from_millis(ms), wall_ms: ms }
}

fn encode(epoch: u64, body: Body) -> Vec<u8> {
    bincode::serde::encode_to_vec(Message { epoch, body }, bincode::config::standard()).unwrap()
}

fn cluster_of(size: u8) -> Gossip {
    let mut gossip = Gossip::new(id(0), 1, at(0));
    gossip.set_members((0..size).map(id), [id(1)]);
    gossip
}

const FINDINGS: [Finding; 5] =
    [Finding::Reached, Finding::Undecided, Finding::Silent, Finding::Overdue, Finding::Refused];

#[test]
fn the_encoding_is_stable() {
    let subject = id(7);
    let with_id = |head: &[u8], tail: &[u8]| [head, &[7; 20], tail].concat();
    assert_eq!(encode(9, Body::Ping { stamp: 300 }), [9, 0, 251, 44, 1]);
    assert_eq!(encode(9, Body::Pong { stamp: 5, wall_ms: 6 }), [9, 1, 5, 6]);
    assert_eq!(encode(9, Body::Probe { stamp: 5, subject }), with_id(&[9, 2, 5], &[]));
    for (finding, code) in FINDINGS.into_iter().zip(0..) {
        let report = Body::Report { stamp: 5, subject, finding };
        assert_eq!(encode(9, report), with_id(&[9, 3, 5], &[code]));
    }
    let notice = Body::Notice { failed: true, nodes: vec![subject] };
    assert_eq!(encode(9, notice), with_id(&[9, 4, 1, 1], &[]));
    assert_eq!(encode(9, Body::NewEpoch), [9, 5]);
}

#[test]
fn the_longest_message_is_within_the_limit() {
    let notice = Body::Notice { failed: true, nodes: vec![id(255); MAX_NOTICE_NODES] };
    assert!(encode(u64::MAX, notice).len() <= MAX_MESSAGE_BYTES);
}

#[test]
fn an_epoch_that_was_only_heard_of_is_reported_but_not_repeated() {
    let mut gossip = cluster_of(3);
    let stranger = id(99);
    gossip.receive(at(1), stranger, Message { epoch: u64::MAX, body: Body::Ping { stamp: 4 } });
    let pong = Message { epoch: 0, body: Body::Pong { stamp: 4, wall_ms: 1 } };
    let expected = [
        Action::NewerEpoch { epoch: u64::MAX, holder: stranger },
        Action::Send { to: stranger, message: pong },
    ];
    assert_eq!(gossip.actions(), expected);
    assert_eq!(gossip.status(stranger), None);
}

#[test]
fn hearsay_alone_condemns_nobody() {
    let mut gossip = cluster_of(4);
    for witness in [id(2), id(3)] {
        let notice = Body::Notice { failed: true, nodes: vec![id(1)] };
        let report = Body::Report { stamp: 1000, subject: id(1), finding: Finding::Overdue };
        for body in [notice, report] {
            gossip.receive(at(1), witness, Message { epoch: 0, body });
        }
    }
    assert!(gossip.is(id(1), Health::Healthy));
    gossip.connection_refused(at(2), id(1));
    assert!(gossip.is(id(1), Health::Failed));
}

#[test]
fn a_node_that_refused_is_asked_as_soon_as_it_is_back() {
    let mut gossip = cluster_of(3);
    gossip.check(at(1), id(1));
    gossip.connection_refused(at(2), id(1));
    gossip.actions();
    gossip.receive(at(3), id(1), Message { epoch: 0, body: Body::Ping { stamp: 0 } });
    let message = Message { epoch: 0, body: Body::Ping { stamp: 3000 } };
    assert!(gossip.actions().contains(&Action::Send { to: id(1), message }));
}

#[test]
fn a_removed_member_is_left_alone() {
    let mut gossip = cluster_of(3);
    gossip.connection_refused(at(1), id(1));
    gossip.set_members([id(0), id(2)], [id(1)]);
    gossip.actions();
    (1..30).for_each(|round| gossip.tick(at(round * 100)));
    let sent_to =
        |node| move |action: &Action| matches!(action, Action::Send { to, .. } if *to == node);
    let actions = gossip.actions();
    assert!(actions.iter().any(sent_to(id(2))) && !actions.iter().any(sent_to(id(1))));
}

#[test]
fn nonsense_neither_panics_nor_grows_state() {
    for seed in 0..20 {
        println!("seed {seed}");
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut gossip = cluster_of(8);
        let mut time_ms = 0;
        for _ in 0..2000 {
            time_ms += if rng.u8(..100) == 0 { rng.u64(..3000) } else { rng.u64(..5) };
            let mut number = || {
                let recent = gossip.clock.awake.saturating_sub(rng.u64(..200_000));
                rng.choice([0, recent, recent, 1 << 63, u64::MAX]).unwrap()
            };
            let (stamp, epoch, wall_ms) = (number(), number(), number());
            // The monotonic clock may even step back a little.
            let now = Now { wall_ms: number(), ..at(time_ms.saturating_sub(rng.u64(..3))) };
            let (from, subject) = (id(rng.u8(..12)), id(rng.u8(..12)));
            let finding = rng.choice(FINDINGS).unwrap();
            let body = match rng.u8(..5) {
                0 => Body::Ping { stamp },
                1 => Body::Pong { stamp, wall_ms },
                2 => Body::Probe { stamp, subject },
                3 => Body::Report { stamp, subject, finding },
                _ => Body::Notice { failed: rng.bool(), nodes: vec![subject; rng.usize(..500)] },
            };
            gossip.receive(now, from, Message { epoch, body });
            assert!(gossip.actions().len() <= 4 * MAX_NOTICE_NODES);
            match rng.u8(..50) {
                0 => gossip.set_node_timeout(now, Duration::from_millis(stamp)),
                1 => gossip.set_members((0..rng.u8(..9)).map(id), [subject]),
                2..5 => gossip.connection_refused(now, subject),
                _ => gossip.tick(now),
            }
            gossip.actions();
            assert!(gossip.inquiries.keys().all(|peer| gossip.status(*peer).is_some()));
            assert!(gossip.probes.len() <= receive::MAX_PENDING_PROBES);
        }
    }
}

/// Node 0 of four. Node 1 never answers it, and the test speaks for node 2 as a witness.
struct Script {
    gossip: Gossip,
    time_ms: u64,
}

impl Script {
    fn new() -> Self {
        let mut gossip = cluster_of(4);
        gossip.tick(at(0));
        Self { gossip, time_ms: 0 }
    }

    fn hear(&mut self, from: u8, body: Body) -> Health {
        self.gossip.receive(at(self.time_ms), id(from), Message { epoch: 0, body });
        self.health()
    }

    fn health(&self) -> Health {
        self.gossip.status(id(1)).unwrap().health
    }

    fn run_unanswered(&mut self, rounds: u32) {
        for _ in 0..rounds {
            self.time_ms += 100;
            self.gossip.tick(at(self.time_ms));
        }
    }

    fn run(&mut self, rounds: u32) -> Health {
        for _ in 0..rounds {
            self.run_unanswered(1);
            for peer in [2, 3] {
                self.hear(peer, Body::Pong { stamp: self.gossip.clock.awake, wall_ms: 0 });
            }
        }
        self.health()
    }

    fn report(&self, finding: Finding) -> Body {
        Body::Report { stamp: self.gossip.clock.awake, subject: id(1), finding }
    }

    fn testify(&mut self, finding: Finding) -> Health {
        self.hear(2, self.report(finding))
    }
}

#[test]
fn time_spent_paused_is_not_the_peers_silence() {
    let mut script = Script::new();
    script.run(4);
    script.time_ms += 800;
    assert_eq!(script.run(3), Health::Healthy);
    assert_eq!(script.testify(Finding::Silent), Health::Healthy);
    assert_eq!(script.run(2), Health::Failed);
}

#[test]
fn a_report_that_lay_in_a_buffer_during_a_pause_is_void() {
    let mut script = Script::new();
    script.run(10);
    let buffered = script.report(Finding::Overdue);
    script.time_ms += 800;
    assert_eq!(script.hear(2, buffered), Health::Suspected);
    assert_eq!(script.testify(Finding::Overdue), Health::Failed);
}

#[test]
fn a_long_pause_withdraws_earlier_verdicts() {
    let mut script = Script::new();
    script.run(10);
    assert_eq!(script.testify(Finding::Silent), Health::Failed);
    script.time_ms += 5000;
    assert_eq!(script.run(1), Health::Suspected);
}

#[test]
fn silence_heard_while_nobody_answered_is_discarded() {
    let mut script = Script::new();
    // Too large for the node to learn in this time that most members are silent.
    script.gossip.set_members((0..=255).map(id), [id(1)]);
    script.run_unanswered(10);
    assert!(!script.gossip.cut_off);
    assert_eq!(script.testify(Finding::Silent), Health::Suspected);
}

#[test]
fn testimony_expires() {
    let mut script = Script::new();
    script.run(3);
    script.testify(Finding::Silent);
    assert_eq!(script.run(7), Health::Suspected);
}

#[test]
fn one_witness_that_reaches_the_peer_outweighs_others() {
    for (finding, rounds_to_lapse) in [(Finding::Overdue, 10), (Finding::Refused, 3)] {
        let mut script = Script::new();
        script.run(10);
        script.gossip.connection_refused(at(script.time_ms), id(1));
        script.hear(3, script.report(Finding::Reached));
        script.run(rounds_to_lapse - 1);
        assert_eq!(script.testify(finding), Health::Suspected);
        assert_eq!(script.run(1), Health::Failed);
    }
}

#[test]
fn lowering_the_timeout_withdraws_no_verdict() {
    let mut script = Script::new();
    script.gossip.set_node_timeout(at(0), Duration::from_secs(20));
    script.gossip.connection_refused(at(0), id(1));
    assert_eq!(script.testify(Finding::Refused), Health::Failed);
    script.gossip.set_node_timeout(at(2000), Duration::from_secs(1));
    script.gossip.tick(at(2000));
    assert_eq!(script.health(), Health::Failed);
    let body = Body::Pong { stamp: 2_000_000, wall_ms: 2001 };
    script.gossip.receive(at(2001), id(2), Message { epoch: 0, body });
    assert_eq!(script.health(), Health::Failed);
}
