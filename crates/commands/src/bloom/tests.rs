use crate::testing::TestClient;

#[test]
fn items_are_added_once_and_found() {
    let mut client = TestClient::new();
    client.check(
        "BF.EXISTS f a => :0
         BF.CARD f => :0
         BF.INFO f => -ERR not found
         BF.INSERT f NOCREATE ITEMS a => -ERR not found
         BF.ADD f a => :1
         BF.MADD f a b => *2 :0 :1
         BF.MEXISTS f b c => *2 :1 :0
         BF.CARD f => :2
         TYPE f => +MBbloom--
         BF.RESERVE f 0.1 5 => -ERR item exists
         BF.INSERT g CAPACITY 2 ERROR 0.001 EXPANSION 3 ITEMS a b c => *3 :1 :1 :1
         BF.INFO g capacity => *1 :8
         BF.INFO g FILTERS => *1 :2
         BF.INFO g nothing => -ERR Invalid information value",
    );
    assert!(client.send("BF.INFO f").ends_with("+Number of items inserted :2 +Expansion rate :2"));
    client.send("HELLO 3");
    client.check("BF.ADD f a => #f\nBF.MEXISTS f a => *1 #t\nBF.INFO f ITEMS => %1 +Number of items inserted :2");
}

#[test]
fn bad_arguments_change_nothing() {
    let mut client = TestClient::new();
    client.check(
        "BF.RESERVE f x 1 => -ERR bad error rate
         BF.RESERVE f 1 1 => -ERR error rate must be in the range (0.000000, 1.000000)
         BF.RESERVE f 0.1 0 => -ERR capacity must be in the range [1, 1073741824]
         BF.RESERVE f 0.1 1 EXPANSION x => -ERR bad expansion
         BF.RESERVE f 0.1 1 EXPANSION 2 NONSCALING => -ERR Nonscaling filters cannot expand
         BF.RESERVE f 0.1 1 EXPANSION => -ERR syntax error
         BF.RESERVE f 0.000001 1000000000 => -ERR Insufficient memory to create filter
         BF.INSERT f NOCREATE ITEMS => -ERR wrong number of arguments for 'bf.insert' command
         SET s 1 => +OK
         BF.ADD s a => -WRONGTYPE Operation against a key holding the wrong kind of value",
    );
    assert_eq!(client.logged(), ["SET s 1"]);
}

#[test]
fn only_what_was_taken_is_logged() {
    let mut client = TestClient::new();
    client.check_effects(
        "BF.INSERT f CAPACITY 2 NONSCALING ITEMS a b c d => BF.INSERT f CAPACITY 2 NONSCALING ITEMS a b
         BF.MADD f a c =>
         BF.ADD f a =>",
    );
    client.check(
        "BF.MADD f a c d => *2 :0 -ERR non scaling filter is full\nBF.INFO f EXPANSION => *1 $-1",
    );
}

#[test]
fn the_stored_bits_of_an_item_never_change() {
    let mut client = TestClient::new();
    client.send("BF.INSERT f CAPACITY 1 ERROR 0.25 ITEMS tenon mortise");
    let mut slot = client.server.keyspace.lock(mortise_slot_map::key_slot(b"f"));
    let payload =
        mortise_persistence::rdb::dump(slot.random_entry(&mut fastrand::Rng::new()).unwrap());
    let digits: String = payload.iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(
        digits,
        concat!(
            "e0000000000000d03f02000000000000000200000000000000010000000000000001000000000000",
            "00030000000000000001000000000000000200000000000000010000000000000004000000000000",
            "0001000000000000000810000000c0000000090002001000000200000b0002635ba98e24ca59"
        )
    );
}

#[test]
fn chunks_that_do_not_fit_a_filter_are_refused() {
    let shape = |bytes: u64| {
        let numbers = [0.01f64.to_bits(), 2, 5, 0, 8, bytes].into_iter().flat_map(u64::to_le_bytes);
        format!("\"{}\"", numbers.map(|byte| format!("\\x{byte:02x}")).collect::<String>())
    };
    TestClient::new().check(&format!(
        "BF.LOADCHUNK f 2 abcd => -ERR not found
         BF.LOADCHUNK f 1 abcd => -ERR received bad data
         BF.LOADCHUNK f 1 {huge} => -ERR received bad data
         BF.LOADCHUNK f 1 {empty} => -ERR received bad data
         BF.LOADCHUNK f 1 {small} => +OK
         BF.LOADCHUNK f 1 {small} => -ERR item exists
         BF.LOADCHUNK f 2 abc => -ERR received bad data
         BF.LOADCHUNK f 3 abcd => -ERR received bad data
         BF.LOADCHUNK f 0 abcd => -ERR received bad data
         BF.LOADCHUNK f 2 abcd => +OK
         BF.SCANDUMP f 1 => *2 :2 $4 abcd
         BF.SCANDUMP f 2 => *2 :0 $0",
        huge = shape(1 << 40),
        empty = shape(0),
        small = shape(4),
    ));
}
