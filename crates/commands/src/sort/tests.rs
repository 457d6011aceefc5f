use crate::testing::TestClient;

/// The elements of a reply, with `nil` for a null.
fn sorted(client: &mut TestClient, arguments: &str) -> String {
    let reply = client.send(&format!("SORT {arguments}")).replace("$-1", "nil");
    assert!(reply.starts_with('*'), "{reply}");
    reply.split(' ').filter(|word| !word.starts_with(['*', '$'])).collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn check(client: &mut TestClient, cases: &[(&str, &str)]) {
    for (arguments, expected) in cases {
        assert_eq!(sorted(client, arguments), *expected, "{arguments}");
    }
}

#[test]
fn numbers_sort_by_value_and_then_as_text() {
    let mut client = TestClient::new();
    client.send("RPUSH l 10 0 -inf 1e1 -2.5 9 -0 0x0b");
    check(
        &mut client,
        &[
            ("l", "-inf -2.5 -0 0 9 10 1e1 0x0b"),
            ("l DESC LIMIT 1 2", "1e1 10"),
            ("l LIMIT -5 1", "-inf"),
            ("l LIMIT 6 -1", "1e1 0x0b"),
            ("l LIMIT 9223372036854775807 9223372036854775807", ""),
            ("l ALPHA LIMIT 3 9", "0 0x0b 10 1e1 9"),
            ("none", ""),
        ],
    );
    client.check(
        "RPUSH l nan => :9
         SORT l LIMIT 0 0 => -ERR One or more scores can't be converted into double
         SORT l LIMIT 0 => -ERR syntax error
         SORT_RO l ALPHA STORE l => -ERR syntax error
         SET s 1 => +OK
         SORT s => -WRONGTYPE Operation against a key holding the wrong kind of value",
    );
}

#[test]
fn any_part_of_an_alphabetical_order_is_that_of_a_plain_sort() {
    let (mut client, mut rng) = (TestClient::new(), fastrand::Rng::with_seed(1));
    for _ in 0..200 {
        let prefix = "p".repeat(rng.usize(1..12));
        let word = |_| {
            (0..rng.usize(..12))
                .fold(prefix.clone(), |word, _| word + ["a", "a", "a", "b"][rng.usize(..4)])
        };
        let mut words: Vec<_> = (0..30).map(word).collect();
        client.send(&format!("DEL l\nRPUSH l {}", words.join(" ")));
        words.sort();
        let (start, count) = (rng.usize(..15), rng.usize(..=15));
        check(
            &mut client,
            &[(&format!("l ALPHA LIMIT {start} {count}"), &words[start..][..count].join(" "))],
        );
    }
}

#[test]
fn a_constant_pattern_keeps_each_type_s_own_order() {
    let mut client = TestClient::new();
    client.send("RPUSH l c a b\nZADD z 1 c 2 a 3 b\nSADD {t}s 9 10 8");
    for key in ["l", "z"] {
        check(
            &mut client,
            &[
                (&format!("{key} BY nosort"), "c a b"),
                (&format!("{key} BY nosort DESC LIMIT 1 5"), "a c"),
                (&format!("{key} ALPHA"), "a b c"),
            ],
        );
    }
    check(&mut client, &[("{t}s DESC", "10 9 8"), ("{t}s BY nosort LIMIT 1 1", "9")]);
    client.check_effects(
        "SORT {t}s BY nosort STORE {t}to => MULTI; DEL {t}to; RPUSH {t}to 10 8 9; EXEC",
    );
}

#[test]
fn patterns_reach_strings_and_fields_in_the_same_slot() {
    let mut client = TestClient::new();
    client.send(
        "RPUSH {t}l a b c\nMSET {t}w:a 2 {t}w:b -1 {t}w:c-> x\nHSET {t}h:a f y\nHSET {t}h:c f x",
    );
    check(
        &mut client,
        &[
            ("{t}l BY {t}w:*", "b c a"),
            ("{t}l BY {t}w:* ALPHA", "c b a"),
            ("{t}l BY {t}h:*->f ALPHA GET # GET {t}h:*->f", "b nil c x a y"),
            ("{t}l ALPHA GET {t}w:*->", "nil nil x"),
            ("{t}l ALPHA LIMIT 0 1 GET {t}h:* GET {t}w:*->f GET {t}w:a", "nil nil nil"),
        ],
    );
    for option in ["BY w:*", "BY {*}", "BY {u}*", "BY *{t}", "GET {}{t}*", "GET plain"] {
        let reply = client.send(&format!("SORT {{t}}l {option}"));
        assert!(reply.contains("option of SORT denied in Cluster mode"), "{option}: {reply}");
    }
}

#[test]
fn a_stored_result_is_logged_as_it_came_out() {
    let mut client = TestClient::new();
    client.send("RPUSH {t}l 2 1\nSET {t}v1 x\nSET {t}v2 y PX 5\nSET {t}to old PX 900");
    client.now_ms += 10;
    client.check_effects(
        "SORT {t}l GET {t}v* GET # STORE {t}to => DEL {t}v2; MULTI; DEL {t}to; RPUSH {t}to x 1  2; EXEC
         SORT {t}l =>
         SORT {t}none STORE {t}l => DEL {t}l
         SORT {t}none STORE {t}l =>",
    );
    client.check(
        "LRANGE {t}to 0 2 => *3 $1 x $1 1 $0
         PTTL {t}to => :-1
         SORT {t}to STORE by STORE {t}l ALPHA => :4
         SORT {t}to BY store STORE other => -CROSSSLOT Keys in request don't hash to the same slot",
    );
}
