use mortise_store::{Counting, Order};

use super::*;
use crate::outbox::Class;
use crate::testing::TestClient;
use crate::{Admission, Duty, Role};

const LIMIT: usize = 1000;
const OOM: &str = "OOM command not allowed when used memory > 'maxmemory'.";

impl TestClient {
    /// The test's host measures nothing, so the estimate stays where this and evictions put it.
    fn exceed_limit_by(&self, bytes: i64, policy: Option<Policy>) {
        let memory = &self.server.limits.memory;
        memory.configure(LIMIT, Eviction { policy, samples: 5 });
        memory.used.store(LIMIT as i64 + bytes, Relaxed);
    }

    fn check_with_oom(&mut self, script: &str) {
        self.check(&script.replace("<OOM>", OOM));
    }

    fn evict_all_it_can(&self) {
        let mut evictor = Evictor::default();
        while evictor.run(&self.server, self.now_ms) {}
    }
}

fn policy(order: Order, volatile_only: bool) -> Option<Policy> {
    Some(Policy { order, volatile_only })
}

#[test]
fn at_the_limit_only_commands_that_add_data_are_refused() {
    let mut client = TestClient::new();
    client.send("MSET {t}a 1 {t}b 2");
    client.exceed_limit_by(1000, None);
    client.check_with_oom(
        "SET {t}a 3 => -<OOM>
         RPUSH list x => -<OOM>
         FUNCTION LOAD x => -<OOM>
         GET {t}a => $1 1
         EXPIRE {t}a 9 => :1",
    );
    let pipeline = client.send("DEL {t}a\nINCR {t}b\nGET {t}b");
    assert_eq!(pipeline, format!(":1 -{OOM} $1 2"));
    client.exceed_limit_by(0, None);
    client.check("INCR {t}b => :3");
}

#[test]
fn a_transaction_is_refused_when_it_queues_or_as_a_whole() {
    let mut client = TestClient::new();
    client.exceed_limit_by(1, None);
    client.check_with_oom(
        "MULTI => +OK
         GET k => -<OOM>
         EXEC => -EXECABORT Transaction discarded because of previous errors.",
    );
    for (queued, reply) in [
        ("SET k v", format!("-EXECABORT Transaction discarded because of: {OOM}")),
        ("DEL k", "*1 :0".into()),
    ] {
        client.exceed_limit_by(0, None);
        client.send(&format!("MULTI\n{queued}"));
        client.exceed_limit_by(1, None);
        assert_eq!(client.send("EXEC"), reply);
        client.check("EXISTS k => :0");
    }
}

#[test]
fn a_script_is_refused_only_before_its_first_write() {
    let mut client = TestClient::new();
    client.exceed_limit_by(1, None);
    client.check_with_oom(
        r##"EVAL "return redis.pcall('set', 'k', 1)" 0 => -<OOM>
         EVAL "return 1" 0 => :1
         EVAL "#!lua\nreturn 1" 0 => -<OOM>
         EVAL "#!lua flags=no-writes\nreturn 1" 0 => :1
         EVAL "#!lua flags=allow-oom\nreturn redis.call('incr', 'k')" 1 k => :1
         EVAL "redis.call('del', 'none') return redis.call('incr', 'k')" 0 => :2"##,
    );
}

#[test]
fn an_eviction_is_logged_announced_and_seen_by_watchers() {
    let mut client = TestClient::new();
    let (mut watcher, mut listener) = (client.another(), client.another());
    client.send("SET kept 1\nSET gone 1 EX 100\nLOCK.FENCE pinned 1\nEXPIRE pinned 100");
    client.server.hub.events.configure(Class::from_letters("Ee").unwrap());
    listener.send("SUBSCRIBE __keyevent@0__:evicted");
    watcher.send("WATCH gone\nMULTI");
    let earlier = client.logged().len();
    client.exceed_limit_by(1 << 20, policy(Order::Expiry, true));
    client.evict_all_it_can();
    assert_eq!(client.logged()[earlier..], ["DEL gone"]);
    assert_eq!(listener.receive(), "*3 $7 message $22 __keyevent@0__:evicted $4 gone");
    assert_eq!(watcher.send("EXEC"), "*-1");
    client.exceed_limit_by(1 << 20, policy(Order::Random, false));
    client.evict_all_it_can();
    client.check("KEYS * => *1 $6 pinned");
    assert!(client.send("INFO stats").contains(" evicted_keys:2 "));
}

#[test]
fn only_a_master_that_can_log_it_evicts() {
    let mut client = TestClient::new();
    client.send("SET k 1");
    client.exceed_limit_by(1, policy(Order::Recency, false));
    *client.journal.admission.lock() = Admission::Backlogged;
    client.evict_all_it_can();
    *client.journal.admission.lock() = Admission::Open;
    client.server.duty.store(Duty::ungated(Role::Replica { readable: true }).into());
    client.evict_all_it_can();
    client.replay(&["SET other 1"]);
    assert_eq!(client.server.keyspace.key_count(), 2);
    client.server.duty.store(Duty::ungated(Role::Master).into());
    client.evict_all_it_can();
    assert_eq!(client.server.keyspace.key_count(), 1);
}

#[test]
fn lfu_counts_uses_and_evicts_the_least_used() {
    let mut client = TestClient::new();
    let counting = Counting { log_factor: 0, decay_minutes: 1 };
    client.server.keyspace.usage.track(Some(Order::Frequency), counting);
    client.check(
        "SET often v => +OK
         OBJECT FREQ often => :5
         GET often => $1 v
         SET often w => +OK
         OBJECT FREQ often => :7
         SET seldom v => +OK",
    );
    assert!(client.send("OBJECT IDLETIME often").contains("is selected, idle time not tracked"));
    client.now_ms += 120_000;
    client.check("OBJECT FREQ often => :5");
    client.exceed_limit_by(1, policy(Order::Frequency, false));
    client.evict_all_it_can();
    client.check("KEYS * => *1 $5 often");
}

#[test]
fn a_filter_larger_than_the_limit_is_refused() {
    let mut client = TestClient::new();
    client.exceed_limit_by(-500, None);
    client.check(
        "BF.RESERVE large 0.01 10000 => -ERR Insufficient memory to create filter
         BF.RESERVE small 0.01 100 => +OK",
    );
    client.replay(&["BF.RESERVE large 0.01 10000"]);
    client.check("EXISTS large => :1");
}

#[test]
fn nothing_is_evicted_during_a_pause() {
    let mut client = TestClient::new();
    client.send("SET k v\nCLIENT PAUSE 1000 WRITE");
    client.exceed_limit_by(1000, policy(Order::Random, false));
    client.evict_all_it_can();
    client.check("DBSIZE => :1\nCLIENT UNPAUSE => +OK");
    client.evict_all_it_can();
    client.check("DBSIZE => :0");
}
