//! What clients asked and were told, and whether one server that never fails could have said it.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use porcupine_rs::{CheckResult, Model, Operation, check_operations_timeout};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    Get,
    Set(i64),
    SetIfAbsent(i64),
    GetSet(i64),
    Incr,
    Del,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Ok,
    Null,
    Number(i64),
}

/// A request that was refused with an error is left out, so that any effect of it is a violation.
#[derive(Clone, Debug)]
pub struct Call {
    pub key: String,
    pub port: u16,
    pub request: Request,
    pub sent_at: Duration,
    /// Without an answer, it may take effect at any later time, or never.
    pub answered: Option<(Duration, Answer)>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Linearizable,
    Violated {
        key: String,
    },
    /// The search ran out of time, which proves nothing.
    Undecided {
        key: String,
    },
}

/// Keys are independent, so each is checked alone, for at most `limit`.
pub fn check(history: &[Call], limit: Duration) -> Verdict {
    let mut by_key = BTreeMap::<_, Vec<Operation<Key>>>::new();
    for call in history {
        by_key.entry(&call.key).or_default().push(Operation {
            client_id: None,
            call_time: call.sent_at.as_nanos() as i64,
            return_time: call.answered.map_or(i64::MAX, |(at, _)| at.as_nanos() as i64),
            op: (call.request, call.answered.map(|(_, answer)| answer)),
            metadata: None,
        });
    }
    let mut verdict = Verdict::Linearizable;
    for (key, operations) in by_key {
        match check_operations_timeout(&operations, limit) {
            CheckResult::Ok => {}
            CheckResult::Illegal => return Verdict::Violated { key: key.clone() },
            CheckResult::Unknown => verdict = Verdict::Undecided { key: key.clone() },
        }
    }
    verdict
}

/// The calls on one key, a line each, in the order in which they were sent.
pub fn describe(history: &[Call], key: &str) -> String {
    let mut calls: Vec<_> = history.iter().filter(|call| call.key == key).collect();
    calls.sort_by_key(|call| call.sent_at);
    calls.iter().fold(String::new(), |mut text, Call { sent_at, port, request, answered, .. }| {
        _ = writeln!(text, "{sent_at:.4?} to {port}: {request:?} -> {answered:.4?}");
        text
    })
}

#[derive(Clone)]
struct Key;

impl Model for Key {
    type State = Option<i64>;
    type Op = (Request, Option<Answer>);
    type Metadata = ();

    fn init() -> Option<i64> {
        None
    }

    fn step(&value: &Option<i64>, &(request, answer): &Self::Op) -> (bool, Option<i64>) {
        let read = value.map_or(Answer::Null, Answer::Number);
        let (expected, next) = match request {
            Request::Get => (read, value),
            Request::SetIfAbsent(_) if value.is_some() => (Answer::Null, value),
            Request::Set(new) | Request::SetIfAbsent(new) => (Answer::Ok, Some(new)),
            Request::GetSet(new) => (read, Some(new)),
            Request::Incr => {
                let sum = value.unwrap_or(0) + 1;
                (Answer::Number(sum), Some(sum))
            }
            Request::Del => (Answer::Number(value.is_some().into()), None),
        };
        (answer.is_none_or(|answer| answer == expected), next)
    }
}

#[cfg(test)]
mod tests {
    use super::Answer::{Null, Number, Ok};
    use super::Request::*;
    use super::*;

    type Step = (u64, Request, Option<(u64, Answer)>);

    fn calls(key: &str, steps: &[Step]) -> Vec<Call> {
        let call = |&(sent_at, request, answered): &Step| Call {
            key: key.into(),
            port: 0,
            request,
            sent_at: Duration::from_secs(sent_at),
            answered: answered.map(|(at, answer)| (Duration::from_secs(at), answer)),
        };
        steps.iter().map(call).collect()
    }

    fn verdict(steps: &[Step]) -> Verdict {
        let sound = calls("another", &[(0, Set(9), Some((1, Ok)))]);
        check(&[sound, calls("k", steps)].concat(), Duration::from_secs(60))
    }

    /// One client's calls, each answered before the next.
    fn in_turn(pairs: &[(Request, Answer)]) -> Vec<Step> {
        let times = (0..).step_by(2);
        times
            .zip(pairs)
            .map(|(at, &(request, answer))| (at, request, Some((at + 1, answer))))
            .collect()
    }

    #[test]
    fn histories_that_one_server_could_give_pass() {
        let every_request = in_turn(&[
            (Get, Null),
            (Del, Number(0)),
            (SetIfAbsent(5), Ok),
            (SetIfAbsent(7), Null),
            (Incr, Number(6)),
            (GetSet(2), Number(6)),
            (Del, Number(1)),
            (Incr, Number(1)),
        ]);
        let overlapping = [(0, Incr, Some((3, Number(2)))), (1, Incr, Some((2, Number(1))))];
        let late = [(0, Set(1), None), (1, Get, Some((2, Null))), (8, Get, Some((9, Number(1))))];
        let never = [(0, Incr, None), (1, Incr, Some((2, Number(1))))];
        for steps in [&every_request[..], &overlapping, &late, &never] {
            assert_eq!(verdict(steps), Verdict::Linearizable, "{steps:?}");
        }
    }

    #[test]
    fn each_kind_of_anomaly_is_a_violation() {
        let seen = |at, answer| (at, Get, Some((at + 1, answer)));
        let granted = |at, owner| (at, SetIfAbsent(owner), Some((9, Ok)));
        for (anomaly, steps) in [
            ("lost write", in_turn(&[(Set(1), Ok), (Get, Null)])),
            ("stale read", in_turn(&[(Set(1), Ok), (Set(2), Ok), (Get, Number(1))])),
            ("lost increment", in_turn(&[(Incr, Number(1)), (Incr, Number(1))])),
            ("lost deletion", in_turn(&[(Set(1), Ok), (Del, Number(1)), (Get, Number(1))])),
            ("refused write applied", in_turn(&[(Get, Number(1))])),
            ("lock granted twice", vec![granted(0, 1), granted(1, 2)]),
            ("write seen, then undone", vec![(0, Set(1), None), seen(1, Number(1)), seen(3, Null)]),
            ("write applied twice", vec![(0, Incr, None), seen(1, Number(2))]),
            ("write seen before it was sent", vec![seen(0, Number(1)), (2, Set(1), None)]),
        ] {
            assert_eq!(verdict(&steps), Verdict::Violated { key: "k".into() }, "{anomaly}");
        }
    }

    #[test]
    fn a_search_that_runs_out_of_time_is_no_pass() {
        // To refute this, it must try every subset of the open writes.
        let mut steps = vec![(0, Incr, None); 60];
        steps.push((1, Get, Some((2, Number(61)))));
        let verdict = check(&calls("k", &steps), Duration::from_millis(50));
        assert_eq!(verdict, Verdict::Undecided { key: "k".into() });
    }
}
