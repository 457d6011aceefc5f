use std::time::{Duration, Instant};

use mortise_client::{Info, Member};
use mortise_resp::Value;
use mortise_slot_map::NodeId;
use ratatui::Terminal;
use ratatui::backend::TestBackend;

use super::model::{Model, News};
use super::probe::{Load, Reading, Totals};
use super::view;

/// Two nodes, as `me` sees them when `master` is the master.
fn members(me: u8, master: u8) -> Vec<Member> {
    let line = |number| {
        let (id, myself) = (NodeId([number; 20]), if number == me { "myself," } else { "" });
        match number == master {
            true => format!("{id} 127.0.0.1:{number}@1 {myself}master - 0 0 1 connected 0-16383"),
            false => format!(
                "{id} 127.0.0.1:{number}@1 {myself}slave {} 0 0 1 connected",
                NodeId([master; 20])
            ),
        }
    };
    [1, 2].map(|number| line(number).parse().unwrap()).into()
}

fn report(me: u8, master: u8, epoch: u64, info: &str) -> News {
    let reading = Reading {
        info: Info(info.into()),
        cluster: Info(format!("cluster_state:ok\ncluster_current_epoch:{epoch}")),
        members: members(me, master),
        round_trip: Duration::from_micros(80),
        load: Some(Load { per_second: 1234.0, p99: Some(Duration::from_micros(4)) }),
        hot_keys: vec![(b"a\x1b[2J\n\xff".into(), 99)],
    };
    News::Node(format!("127.0.0.1:{me}").parse().unwrap(), Ok(reading.into()))
}

/// With one space for each run of them.
fn screen(model: &mut Model, width: u16, height: u16) -> String {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    let frame = terminal.draw(|frame| view::draw(model, frame)).unwrap();
    let text: String = frame.buffer.content.iter().map(|cell| cell.symbol()).collect();
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn a_failover_is_shown_by_the_newest_map() {
    let mut model = Model::new(members(1, 1));
    let links = format!("replica_lag_bytes_{}:2048", NodeId([2; 20]));
    model.take(report(1, 1, 5, &format!("used_memory:1048576\ndb0:keys=7,expires=0\n{links}")));
    model.take(report(2, 1, 5, "role:slave\nin_sync:1\nmaster_link_status:up"));
    let before = screen(&mut model, 140, 30);
    for part in [
        "2 nodes, all well 2,468 ops/s 7 keys",
        "127.0.0.1:1 master ok 0-16383 1,234 4µs 1.00 MiB 7",
        "127.0.0.1:2 replica in-sync 1,234 4µs - 2.00 KiB 0",
        r"99 a\x1b[2J\n\xff 127.0.0.1:1",
    ] {
        assert!(before.contains(part), "{part} is not in {before}");
    }
    model.take(report(2, 2, 6, ""));
    model.take(report(1, 1, 5, ""));
    model.take(News::Node("127.0.0.1:1".parse().unwrap(), Err("no\x1breply".into())));
    let after = screen(&mut model, 140, 30);
    for part in ["127.0.0.1:1 replica unreachable", "127.0.0.1:1 does not answer: no reply"] {
        assert!(after.contains(part), "{part} is not in {after}");
    }
    assert_eq!(after.matches("took over from").count(), 1, "{after}");
    for (width, height) in [(0, 0), (1, 1), (20, 13), (80, 5), (13, 200)] {
        model.first_row = 99;
        screen(&mut model, width, height);
        assert!(model.first_row <= 2);
    }
}

#[test]
fn load_is_what_others_did_between_two_readings() {
    let start = Instant::now();
    let totals = |seconds, calls, steps: &[i64]| {
        let info =
            Info(format!("cmdstat_get:calls={calls},usec=1\ncmdstat_info:calls={calls},usec=1"));
        let histogram = |steps: &[i64]| {
            Value::Array(vec![Value::Array(steps.iter().copied().map(Value::Integer).collect())])
        };
        let both = vec![
            Value::bulk("get"),
            histogram(steps),
            Value::bulk("info"),
            histogram(&[999, calls]),
        ];
        Totals::read(&info, &Value::Array(both), start + Duration::from_secs(seconds))
    };
    let first = totals(0, 100, &[1, 50, 528, 100]);
    let later = totals(2, 1100, &[1, 1030, 8, 1045, 528, 1100]);
    assert_eq!(
        later.since(&first),
        Some(Load { per_second: 500.0, p99: Some(Duration::from_micros(8)) })
    );
    assert_eq!(totals(1, 100, &[1, 50, 528, 100]).since(&first).unwrap().p99, None);
    assert_eq!(totals(3, 5, &[]).since(&later), None);
}
