use super::Request::{Extend, Release};
use super::*;

const WRITE: Request = Request::Acquire(Mode::Exclusive, 0);
const READ: Request = Request::Acquire(Mode::Shared, 0);
const REENTER: Request = Request::Acquire(Mode::Exclusive, 1);
const PERMIT: Request = Request::Acquire(Mode::Permits(2), 0);

/// The second at which an owner sent a request, and what it was told a second later.
type Line = (u64, u64, Request, Option<u64>);

/// Owner 1 begins with token 5, and every lease is 10 seconds.
fn verdict(lines: &[Line]) -> Verdict {
    let call = |&(second, owner, request, answer): &Line| Call {
        lock: "lock",
        owner,
        lease: Duration::from_secs(10),
        request,
        sent_at: Duration::from_secs(second),
        answered: answer.map(|answer| (Duration::from_secs(second + 1), answer)),
    };
    let history: Vec<_> = [(0, 1, WRITE, Some(5))].iter().chain(lines).map(call).collect();
    check(&history, Duration::from_secs(60))
}

const RELEASED: Line = (2, 1, Release(5, 0), Some(1));
const REENTERED: Line = (2, 1, REENTER, Some(5));
const TWO_PERMITS: [Line; 3] = [RELEASED, (4, 2, PERMIT, Some(6)), (6, 3, PERMIT, Some(7))];

fn after_two_permits(lines: &[Line]) -> Vec<Line> {
    [&TWO_PERMITS, lines].concat()
}

#[test]
fn histories_that_one_server_could_give_pass() {
    for lines in [
        &[(2, 2, WRITE, Some(0)), (4, 1, Release(5, 0), Some(1)), (6, 2, WRITE, Some(6))][..],
        &[(10, 2, WRITE, Some(6)), (12, 1, Extend(5), Some(0)), (14, 1, Release(5, 0), Some(0))],
        &[(2, 1, WRITE, Some(5)), (50, 1, Extend(5), Some(1))],
        &[(2, 1, Release(5, 0), None), (4, 2, WRITE, Some(6))],
        &[RELEASED, (4, 2, WRITE, None), (6, 3, WRITE, Some(0)), (8, 3, WRITE, Some(0))],
        &[RELEASED, (4, 2, READ, None), (6, 3, READ, Some(7)), (8, 2, READ, Some(6))],
        &[
            REENTERED,
            (4, 1, Release(5, 0), Some(1)),
            (6, 1, Release(5, 1), Some(1)),
            (8, 2, WRITE, Some(6)),
        ],
        &[
            REENTERED,
            (4, 1, Release(5, 1), None),
            (6, 1, Release(5, 1), Some(0)),
            (8, 1, Extend(5), Some(1)),
        ],
        &[(2, 1, REENTER, None), (4, 1, Release(5, 0), Some(1)), (6, 1, Release(5, 1), Some(1))],
        &[(2, 1, REENTER, None), (4, 1, Release(5, 0), Some(1)), (6, 2, WRITE, Some(6))],
        &after_two_permits(&[(8, 4, PERMIT, Some(0)), (14, 4, PERMIT, Some(8))]),
        // The older lease was lengthened unseen, so it is the newer that lapsed.
        &after_two_permits(&[
            (8, 2, Extend(6), None),
            (16, 4, PERMIT, Some(8)),
            (18, 2, Extend(6), Some(1)),
        ]),
    ] {
        assert_eq!(verdict(lines), Verdict::Linearizable, "{lines:?}");
    }
}

#[test]
fn each_kind_of_anomaly_is_a_violation() {
    for (anomaly, lines) in [
        ("two holders", &[(8, 2, WRITE, Some(6))][..]),
        ("a reader beside a writer", &[(2, 2, READ, Some(6))]),
        ("a writer beside a reader", &[RELEASED, (4, 2, READ, Some(6)), (6, 3, WRITE, Some(7))]),
        ("a lost grant", &[(2, 1, Extend(5), Some(0))]),
        ("a lost renewal", &[(6, 1, Extend(5), Some(1)), (12, 2, WRITE, Some(6))]),
        ("a lost release", &[RELEASED, (4, 2, WRITE, Some(0))]),
        ("a resend with a new token", &[(2, 1, WRITE, Some(6))]),
        ("a repeated token", &[RELEASED, (4, 2, WRITE, Some(5))]),
        ("a lapsed grant renewed", &[(10, 2, WRITE, Some(6)), (12, 1, Extend(5), Some(1))]),
        ("another's grant released", &[(2, 2, Release(5, 0), Some(1))]),
        ("a re-entry with a new token", &[(2, 1, REENTER, Some(6))]),
        ("a re-entry turned away", &[(2, 1, REENTER, Some(0))]),
        ("a lost hold", &[REENTERED, (4, 1, Release(5, 1), Some(0))]),
        ("a hold that was never taken", &[(2, 1, Release(5, 1), Some(1))]),
        (
            "freed with a hold left",
            &[REENTERED, (4, 1, Release(5, 0), Some(1)), (6, 2, WRITE, Some(6))],
        ),
        ("a permit beside a writer", &[(2, 2, PERMIT, Some(6))]),
        ("a free permit withheld", &[RELEASED, (4, 2, PERMIT, Some(6)), (6, 3, PERMIT, Some(0))]),
        ("a third permit", &after_two_permits(&[(8, 4, PERMIT, Some(8))])),
        (
            "three permits renewed",
            &after_two_permits(&[
                (20, 4, PERMIT, Some(8)),
                (22, 2, Extend(6), Some(1)),
                (24, 3, Extend(7), Some(1)),
            ]),
        ),
    ] {
        assert_eq!(verdict(lines), Verdict::Violated { key: "lock".into() }, "{anomaly}");
    }
}
