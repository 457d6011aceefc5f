//! The memory limit, with a real allocator, log and replica.

use crate::support::*;

const MB: u64 = 1 << 20;
const QUIET_DISK: [&str; 4] = ["--appendfsync", "no", "--save", ""];

impl Node {
    fn counted_memory(&self) -> u64 {
        let info = self.run("INFO memory");
        let figure = |name| info.field(name).parse::<u64>().unwrap();
        figure("used_memory").saturating_sub(figure("mem_not_counted_for_evict"))
    }

    /// Leaves this much room under the limit, which it returns.
    fn leave_room(&self, bytes: u64, policy: &str) -> u64 {
        let limit = self.counted_memory() + bytes;
        self.ok(&format!("CONFIG SET maxmemory {limit} maxmemory-policy {policy}"));
        limit
    }

    fn key_count(&self) -> u64 {
        self.run("DBSIZE").integer() as u64
    }
}

#[test]
fn every_policy_keeps_to_the_limit_and_to_its_keys() {
    let node = Node::start(&["--appendonly", "no"]);
    let (mut client, value) = (node.connect(), "v".repeat(20_000));
    for order in ["lru", "lfu", "random", "ttl"] {
        for scope in ["volatile", "allkeys"].into_iter().take(if order == "ttl" { 1 } else { 2 }) {
            node.ok("CONFIG SET maxmemory 0");
            node.ok("FLUSHALL");
            node.ok("CONFIG RESETSTAT");
            wait_until("the keys are freed", || node.number("lazyfree_pending_bytes") == 0);
            let limit = node.leave_room(10 * MB, &format!("{scope}-{order}"));
            node.fill("lasting", 100, 10);
            for n in 0..1500 {
                assert_eq!(client.call(&["SETEX", &n.to_string(), "900", &value]), Value::ok());
            }
            wait_until("memory is within the limit", || node.counted_memory() < limit + MB);
            let keys = node.key_count();
            assert!((200..700).contains(&keys), "{scope}-{order}: {keys}");
            wait_until("evictions add up", || {
                node.key_count() + node.number("evicted_keys") == 1600
            });
            let lasting = node.run("KEYS lasting*").items().len();
            assert_eq!(lasting == 100, scope == "volatile", "{scope}-{order}: {lasting}");
        }
    }
}

#[test]
fn a_full_node_takes_writes_again_as_soon_as_data_is_removed() {
    let node = Node::start(&QUIET_DISK);
    node.leave_room(20 * MB, "noeviction");
    let mut client = node.connect();
    for removal in [&["DEL", "huge"][..], &["FLUSHALL"], &["PEXPIREAT", "huge", "1"]] {
        client.send(&["SETRANGE", "huge", "60000000", "x"]);
        client.send(&["SET", "k", "v"]);
        client.send(removal);
        client.send(&["SET", "k", "v"]);
        let replies = [(); 4].map(|()| client.reply());
        assert!(replies[1].error().starts_with("OOM "), "{removal:?}");
        assert_eq!(replies[3], Value::ok(), "{removal:?}");
        wait_until("the value is freed", || node.number("lazyfree_pending_bytes") == 0);
    }
}

#[test]
fn evicting_one_huge_value_spares_the_rest() {
    let node = Node::start(&QUIET_DISK);
    node.fill("small", 1000, 10);
    let mut client = node.connect();
    let element = "e".repeat(4000);
    for _ in 0..100 {
        client.call(&[&["RPUSH", "huge"], &[&*element; 100][..]].concat()).integer();
    }
    client.run("EXPIRE huge 100");
    (0..1000).for_each(|n| _ = client.run(&format!("EXPIRE small{n} 900")));
    let limit = node.counted_memory() - 20 * MB;
    node.ok(&format!(
        "CONFIG SET maxmemory {limit} maxmemory-policy volatile-ttl maxmemory-samples 64"
    ));
    wait_until("the list is freed", || node.counted_memory() < limit - 10 * MB);
    assert_eq!(node.run("EXISTS huge"), Value::Integer(0));
    assert!(node.key_count() > 900);
}

#[test]
fn evictions_reach_the_log_and_the_replica_and_the_backlog_causes_none() {
    let [mut master, mut replica, _witness] = master_replica_and_witness(&QUIET_DISK);
    replica.ok("CONFIG SET maxmemory 1 maxmemory-policy allkeys-random");
    master.leave_room(16 * MB, "allkeys-lru");
    (0..40).for_each(|round| master.fill(&format!("{round}:"), 100, 10_000));
    assert!(master.number("mem_not_counted_for_evict") > 32 * MB);
    master.ok("CONFIG SET maxmemory 0");
    wait_until_equal(&master, &replica);
    let keys = master.key_count();
    assert!((600..2000).contains(&keys), "{keys}");
    assert_eq!(replica.number("evicted_keys"), 0);

    // Without its replica, the master has nowhere but its log to get the keys from.
    let before = master.contents().unwrap();
    replica.kill();
    master.restart();
    assert!(!master.dir().join("dump.rdb").exists());
    expect_same_contents(&before, &master.contents().unwrap());
}

#[test]
fn gaps_between_values_are_closed() {
    let node = Node::start(&["--appendonly", "no"]);
    node.fill("k", 40_000, 1500);
    let mut client = node.connect();
    let doomed = (0..40_000).filter(|n| n % 8 != 0);
    doomed.clone().for_each(|n| client.send(&["DEL", &format!("k{n}")]));
    doomed.for_each(|_| assert_eq!(client.reply(), Value::Integer(1)));
    wait_until("the pages are given up", || {
        node.number("allocator_active") < node.number("allocator_allocated") + 16 * MB
    });
    assert_eq!(node.run("GET k8").text(), "v".repeat(1500));
    assert_eq!(node.key_count(), 5000);
}

#[cfg(target_os = "linux")]
#[test]
fn huge_pages_begin_with_the_data_and_are_kept_out_of_its_gaps() {
    let read = |path: &str| std::fs::read_to_string(path).unwrap_or_default();
    let system = read("/sys/kernel/mm/transparent_hugepage/enabled");
    let are_offered = system.contains("[always]") || system.contains("[madvise]");
    let node = Node::start(&["--appendonly", "no", "--save", ""]);
    let about = |file| read(&format!("/proc/{}/{file}", node.process.pid()));
    let are_forbidden = || about("status").contains("THP_enabled:\t0");
    // Of the mappings that are to have no huge pages.
    let withdrawn_bytes = || {
        let (maps, mut kilobytes, mut sum) = (about("smaps"), 0, 0);
        for line in maps.lines() {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["Size:", size, _] => kilobytes = size.parse::<u64>().unwrap(),
                ["VmFlags:", ref flags @ ..] if flags.contains(&"nh") => sum += kilobytes << 10,
                _ => {}
            }
        }
        sum
    };
    assert_eq!(are_forbidden(), are_offered);
    node.fill("k", 400, 250_000);
    wait_until("huge pages are allowed", || !are_forbidden());
    let before = withdrawn_bytes();
    (0..400).step_by(2).for_each(|n| assert_eq!(node.run(&format!("DEL k{n}")).integer(), 1));
    node.ok("MEMORY PURGE");
    wait_until("the gaps are safe", || (withdrawn_bytes() > before + 50 * MB) == are_offered);
    node.ok("FLUSHALL SYNC");
    wait_until("the next data will get them", || {
        node.ok("MEMORY PURGE");
        withdrawn_bytes() < before + 30 * MB
    });
}

#[test]
fn restore_sets_what_the_policy_tracks() {
    let node = Node::start(&["--maxmemory-policy", "allkeys-lfu", "--lfu-decay-time", "0"]);
    let mut client = node.connect();
    client.run("SET k v");
    let Value::Bulk(payload) = client.run("DUMP k") else { panic!("DUMP gives a string") };
    let mut restore = |option: &str| {
        client.call(&[
            &b"RESTORE"[..],
            b"k",
            b"0",
            &payload[..],
            b"REPLACE",
            option.as_bytes(),
            b"200",
        ])
    };
    assert_eq!(restore("FREQ"), Value::ok());
    assert_eq!(node.run("OBJECT FREQ k"), Value::Integer(200));
    node.ok("CONFIG SET maxmemory-policy allkeys-lru");
    assert_eq!(restore("IDLETIME"), Value::ok());
    assert!((200..300).contains(&node.run("OBJECT IDLETIME k").integer()));
}
