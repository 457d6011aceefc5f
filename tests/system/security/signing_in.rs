use super::*;

#[test]
fn nothing_but_the_handshake_runs_before_signing_in() {
    let node = Node::start(&["--requirepass", "pw"]);
    let (mut admin, mut client) = (node.connect(), stranger(&node));
    let names: Vec<_> = admin.run("COMMAND LIST").items().iter().map(Reply::text).collect();
    let arity =
        |name: &String| admin.call(&["COMMAND", "INFO", name]).items()[0].items()[1].integer();
    let arities: Vec<_> = names.iter().map(arity).collect();
    admin.run("CONFIG RESETSTAT");
    let mut let_in = Vec::new();
    for (name, arity) in names.iter().zip(arities) {
        let is_container = names.iter().any(|other| other.starts_with(&format!("{name}|")));
        if is_container && arity < -1 {
            continue;
        }
        let mut words: Vec<_> = name.split('|').collect();
        words.resize(arity.unsigned_abs() as usize, "1");
        match client.call(&words) {
            Value::Error(error) if error.ends_with(NO_AUTH) => {}
            _ => {
                let_in.push(&**name);
                assert_eq!(
                    client.try_call(&["PING"]).is_ok_and(|it| it.error() == NO_AUTH),
                    name != "quit"
                );
                client = stranger(&node);
            }
        }
    }
    let_in.sort_unstable();
    assert_eq!(let_in, ["auth", "hello", "quit", "reset"]);
    assert!(names.len() > 300 && names.contains(&"cluster|meet".into()), "{names:?}");
    let statistics = admin.run("INFO commandstats").text();
    let ran = statistics
        .lines()
        .filter(|line| line.starts_with("cmdstat_") && !line.contains(":calls=0,"));
    let mut ran: Vec<_> =
        ran.filter_map(|line| line["cmdstat_".len()..].split(':').next()).collect();
    ran.retain(|name| !let_in.contains(name));
    assert_eq!(ran, ["config|resetstat"]);
}

#[test]
fn hello_signs_in_and_reset_signs_out() {
    let node = Node::start(&["--requirepass", "pw"]);
    let mut client = stranger(&node);
    assert!(client.run("HELLO 3").error().starts_with("NOAUTH HELLO must be called"));
    assert!(client.run("HELLO 3 AUTH default wrong").error().starts_with("WRONGPASS"));
    assert!(matches!(client.run("HELLO 3 AUTH default pw"), Value::Map(_)));
    assert!(client.run("AUTH wrong").error().starts_with("WRONGPASS"));
    assert_eq!(client.run("ACL WHOAMI").text(), "default");
    client.run("RESET");
    assert_eq!(client.run("GET k").error(), NO_AUTH);
    assert_eq!(node.info("acl_access_denied_auth"), "2");

    let refusal = node.connect().call(&[&b"CONFIG"[..], b"SET", b"requirepass", b"\xff"]);
    assert!(refusal.error().ends_with("must be UTF-8"));
    node.ok("CONFIG SET requirepass new");
    assert_eq!(["pw", "new"].map(|password| accepts(&node, password)), [false, true]);
    signed_in(&node, "new").call(&["CONFIG", "SET", "requirepass", ""]);
    assert_eq!(client.run("GET k"), Value::Null);
}

#[test]
fn a_stranger_can_make_the_node_hold_little() {
    let node = Node::start(&["--requirepass", "pw"]);
    for (request, what) in [("*11\r\n", "multibulk"), ("*1\r\n$16385\r\n", "bulk")] {
        let mut client = stranger(&node);
        client.send_bytes(request.as_bytes());
        let expected = format!("-ERR Protocol error: unauthenticated {what} length\r\n");
        assert_eq!(client.until_closed(), expected.as_bytes());
    }
    // Its replies would take 70 MB, and it reads none of them until it has sent all.
    let mut client = stranger(&node);
    _ = std::io::Write::write_all(&mut client.stream, "PING\n".repeat(2 << 20).as_bytes());
    assert!(client.until_closed().len() < 32 << 20);
}

#[test]
fn no_secret_is_shown_or_stored() {
    let mut node = Node::start(&["--requirepass", "hunter2a", "--loglevel", "debug"]);
    let (mut monitor, mut admin) = (node.connect(), node.connect());
    monitor.run("MONITOR");
    let mut shown = String::new();
    for request in [
        "CONFIG SET slowlog-log-slower-than 0 requirepass hunter2b",
        "ACL SETUSER u on >hunter2c",
        "ACL SETUSER u <hunter2d",
        "AUTH u hunter2e",
        "HELLO 2 AUTH default hunter2b",
        "CONFIG GET *",
        "INFO everything",
        "CLIENT LIST",
        "ACL LIST",
        "ACL LOG",
        "SLOWLOG GET",
        "ECHO done",
    ] {
        match admin.run(request) {
            Value::Error(error) => shown += &error,
            reply => shown += &flattened(&reply),
        }
    }
    while !shown.ends_with(r#""ECHO" "done""#) {
        shown += &monitor.reply().text();
    }
    node.stop();
    shown += &node.process.output();
    for file in std::fs::read_dir(node.dir().join("cluster")).unwrap() {
        shown += &String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap());
    }
    assert!(shown.contains("(redacted)") && !shown.contains("hunter2"), "{shown}");
}

fn flattened(reply: &Value) -> String {
    match reply {
        Value::Array(items) => items.iter().map(flattened).collect(),
        Value::Integer(_) => String::new(),
        text => text.text(),
    }
}
