use crate::testing::TestClient;

#[test]
fn config_finds_each_setting_once() {
    TestClient::new().check(
        "CONFIG SET timeout 5 maxclients => -ERR syntax error
         CONFIG SET nope 5 => -ERR no such setting
         CONFIG SET timeout 5 => +OK
         CONFIG GET TIME* *out nope => *2 $7 timeout $1 5
         CONFIG GET MaxClients => *2 $10 MaxClients $1 9",
    );
}

#[test]
fn info_gives_the_sections_asked_for_with_the_host_s_fields() {
    let mut client = TestClient::new();
    client.check(
        "INFO nope => $0
         INFO keyspace => $12 # Keyspace
         SET k v EX 5 => +OK
         INFO Keyspace cluster => $76 # Cluster cluster_enabled:1  # Keyspace db0:keys=1,expires=1,avg_ttl=0",
    );
    let replication = client.send("INFO replication");
    assert!(replication.contains(" connected_slaves:2 connected_followers:0 "), "{replication}");
    assert!(replication.ends_with(" note:one  line"), "{replication}");
    assert_eq!(client.send("INFO cpu all").matches("# ").count(), 12);
    assert_eq!(client.send("INFO").matches("# ").count(), 10);
}

#[test]
fn statistics_start_again_after_a_reset() {
    let mut client = TestClient::new();
    client.another().send("SET k v\nGET k\nGET k\nGET none\nINCR k");
    assert!(
        client
            .send("INFO stats")
            .contains("keyspace_hits:2 keyspace_misses:1 total_error_replies:1 ")
    );
    client.send("CONFIG RESETSTAT");
    client.send("GET k");
    assert!(
        client
            .send("INFO stats")
            .contains("keyspace_hits:1 keyspace_misses:0 total_error_replies:0 ")
    );
}

#[test]
fn flushing_takes_one_mode() {
    TestClient::new().check(
        "SET k v => +OK
         FLUSHALL ASYNC SYNC => -ERR syntax error
         DBSIZE => :1
         FLUSHDB async => +OK
         DBSIZE => :0",
    );
}

#[test]
fn only_a_well_formed_shutdown_reaches_the_host() {
    TestClient::new().check(
        "SHUTDOWN SAVE NOSAVE => -ERR syntax error
         SHUTDOWN NOW ABORT => -ERR syntax error
         SHUTDOWN ABORT => -ERR No shutdown in progress.
         CONFIG GET shutdown => *0
         SHUTDOWN nosave NOW =>
         CONFIG GET shutdown => *2 $8 shutdown $11 Some(false)",
    );
}
