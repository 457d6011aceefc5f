use mortise_store::Memo;

use crate::testing::TestClient;
use crate::{ReplayError, Replayer};

#[test]
fn the_keys_of_migrate_are_told_from_its_options() {
    TestClient::new().check(
        r#"COMMAND GETKEYS MIGRATE h 1 k 0 5 COPY => *1 $1 k
        COMMAND GETKEYS MIGRATE h 1 "" 0 5 AUTH KEYS KEYS a b => *2 $1 a $1 b
        COMMAND GETKEYS MIGRATE h 1 "" 0 5 AUTH2 keys keys keys KEYS => *1 $4 KEYS"#,
    );
}

#[test]
fn keys_without_a_ticket_change_nothing() {
    let mut client = TestClient::new();
    client.check(
        "CLUSTER RECEIVE 1 NEW k 0 junk => -ERR DUMP payload version or checksum are wrong
        CLUSTER RECEIVE 1 NEW k 0 junk k => -ERR wrong number of arguments for 'cluster|receive' command
        CLUSTER RECEIVE -1 NEW k 0 junk => -ERR The ticket for these keys is no longer valid",
    );
    assert!(client.logged().is_empty());
}

#[test]
fn a_memo_in_the_stream_keeps_its_bytes_and_outlasts_a_flush() {
    let keyspace = TestClient::new().server.keyspace.clone();
    let replay = |effects: &[u8]| Replayer::default().run(&keyspace, effects, 0).map(|it| it.note);
    let note = |memo: &[u8]| {
        let head = format!("*3\r\n$8\r\nREPLCONF\r\n$9\r\nSLOT-MEMO\r\n${}\r\n", memo.len());
        [head.as_bytes(), memo, b"\r\n"].concat()
    };
    let receipt = note(b"\x05\0\x07\0\0\0\0\0\0\0\x09\0\0\0\0\0\0\0");
    assert_eq!(replay(&[&receipt[..], b"FLUSHALL\n"].concat()), Ok(None));
    assert_eq!(*keyspace.memos.get(5).unwrap(), Memo { opened_at: 7, ticket: 9, keys: [].into() });
    assert_eq!(replay(&note(b"\x05\0")), Ok(None));
    assert_eq!(keyspace.memos.get(5), None);
    let problem = "it is not a memo".into();
    assert_eq!(replay(&note(b"\x05\0\x07")), Err(ReplayError { position: 0, problem }));
}
