use crate::testing::TestClient;

#[test]
fn a_second_snapshot_is_refused_or_scheduled() {
    TestClient::new().check(
        "BGSAVE NOW => -ERR syntax error
         BGSAVE SCHEDULE SCHEDULE => -ERR syntax error
         BGSAVE schedule => +Background saving started
         BGSAVE => -ERR Background save already in progress
         BGSAVE SCHEDULE => +Background saving scheduled
         BGREWRITEAOF => +Background append only file rewriting scheduled
         LASTSAVE => :12",
    );
    TestClient::new().check("BGREWRITEAOF => +Background append only file rewriting started");
}
