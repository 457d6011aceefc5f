use crate::testing::TestClient;

#[test]
fn hello_changes_everything_or_nothing() {
    TestClient::new().check(
        "HELLO x => -ERR Protocol version is not an integer or out of range
         HELLO 1 => -NOPROTO unsupported protocol version
         HELLO 3 SETNAME a AUTH default => -ERR Syntax error in HELLO option 'AUTH'
         HELLO 3 SETNAME a AUTH root x => -WRONGPASS invalid username-password pair or user is disabled.
         CLIENT GETNAME => $-1
         HELLO 3 AUTH default x SETNAME a => %7 $6 server $5 redis $7 version $5 7.4.0 $5 proto :3 $2 id :1 $4 mode $7 cluster $4 role $6 master $7 modules *0
         CLIENT GETNAME => $1 a
         GET k => _
         RESET => +RESET
         CLIENT GETNAME => $-1",
    );
}

#[test]
fn a_cluster_has_one_user_and_one_database() {
    TestClient::new().check(
        "AUTH default anything => +OK
         AUTH a b c => -ERR syntax error
         SELECT 0 => +OK
         SELECT 1 => -ERR SELECT is not allowed in cluster mode
         SWAPDB 0 0 => -ERR SWAPDB is not allowed in cluster mode
         ECHO hi => $2 hi
         PING a b => -ERR wrong number of arguments for 'ping' command",
    );
}

#[test]
fn a_label_cannot_forge_a_field_or_fill_memory() {
    let mut client = TestClient::new();
    client.check(
        r#"CLIENT SETNAME "a id=9" => -ERR Client names cannot contain spaces, newlines or special characters.
           CLIENT SETINFO lib-ver "1\n" => -ERR lib-ver cannot contain spaces, newlines or special characters.
           CLIENT SETINFO colour red => -ERR Unrecognized option 'colour'"#,
    );
    let long = "n".repeat(4097);
    client.check(&format!("CLIENT SETNAME {long} => -ERR Client names cannot exceed 4096 bytes."));
}

#[test]
fn others_see_what_a_client_said_until_it_resets() {
    let mut client = TestClient::new();
    let mut observer = client.another();
    observer.now_ms += 3000;
    client.send("HELLO 3 SETNAME n\nCLIENT SETINFO LIB-NAME l\nCLIENT NO-EVICT on\nCLIENT NO-TOUCH on\nGET k");
    let line = observer.send("CLIENT LIST ID 1 7");
    assert!(
        line.contains(" id=1 addr=127.0.0.1:1 laddr=127.0.0.1:1 name=n age=3 idle=3 flags=eT "),
        "{line}"
    );
    assert!(line.ends_with(" cmd=get user=default redir=-1 resp=3 lib-name=l lib-ver="), "{line}");
    let line = client.send("RESET\nCLIENT INFO");
    assert!(
        line.contains(" name= age=0 idle=0 flags=N ") && line.contains(" resp=2 lib-name=l "),
        "{line}"
    );
    assert_eq!(observer.send("CLIENT LIST TYPE normal").lines().count(), 2);
    observer.check("CLIENT LIST TYPE pubsub => $0\nCLIENT LIST ID x => -ERR Invalid client ID");
}

#[test]
fn kill_spares_the_caller_unless_told_otherwise() {
    let mut client = TestClient::new();
    let victim = client.another();
    client.check(
        "CLIENT KILL 127.0.0.1:2 => -ERR No such client
         CLIENT KILL ID 0 => -ERR client-id should be greater than 0
         CLIENT KILL USER root => -ERR No such user 'root'
         CLIENT KILL ID 2 TYPE => -ERR syntax error
         CLIENT KILL ID 2 TYPE replica => :0
         CLIENT KILL ID 1 => :0",
    );
    assert!(!victim.session.client.is_disconnected());
    client.check("CLIENT KILL ADDR 127.0.0.1:1 USER default => :1");
    assert!(victim.session.client.is_disconnected());
    assert_eq!(client.send("CLIENT KILL SKIPME no\nPING"), ":1");
}
