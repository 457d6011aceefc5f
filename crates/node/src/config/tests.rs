use std::fs;
use std::time::Duration;

use super::*;

const MANUAL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/configuration.md");

fn pairs(settings: &[(&str, &str)]) -> Vec<(String, String)> {
    settings.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

fn from_flag(name: &str, value: &str) -> Result<Config, ConfigError> {
    Config::load(None, &pairs(&[(name, value)]))
}

fn from_file(text: &str, flags: &[(&str, &str)]) -> Result<Config, String> {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("node.toml");
    fs::write(&path, text).unwrap();
    Config::load(Some(&path), &pairs(flags))
        .map(|config| Config { file: None, ..config })
        .map_err(|error| error.to_string().replace(path.to_str().unwrap(), "FILE"))
}

#[test]
fn every_setting_reads_back_what_it_shows() {
    let shown = Config::default().settings();
    for (name, value) in &shown {
        assert_eq!(from_flag(name, value).unwrap().settings(), shown, "{name}");
    }
}

#[test]
fn sizes_are_read_as_redis_reads_them() {
    for (text, bytes) in [
        ("7", 7),
        ("7b", 7),
        ("1k", 1000),
        ("1Kb", 1024),
        ("2m", 2_000_000),
        ("2mb", 2 << 20),
        ("1G", 1_000_000_000),
        ("1GB", 1 << 30),
        ("0", usize::MAX),
    ] {
        assert_eq!(from_flag("maxmemory-clients", text).unwrap().maxmemory_clients, bytes);
    }
    for text in ["", "gb", "-1", "1.5gb", "1 gb", "1tb", "1é", "9223372036854775807gb"] {
        assert!(from_flag("maxmemory-clients", text).is_err(), "{text}");
    }
    let limit = from_flag("client-output-buffer-limit", "NORMAL 1mb 0 0").unwrap();
    let limits = limit.client_output_buffer_limit;
    assert_eq!([limits.normal, limits.pubsub], [1 << 20, 32 << 20]);
    let limit = from_flag("client-output-buffer-limit", "pubsub 0 0 0 normal 2mb 0 0").unwrap();
    let limits = limit.client_output_buffer_limit;
    assert_eq!([limits.normal, limits.pubsub], [2 << 20, usize::MAX]);
    assert!(from_flag("client-output-buffer-limit", "normal 1mb 1kb 60").is_err());
}

#[test]
fn bare_durations_keep_their_redis_units() {
    let node_timeout = |text| from_flag("cluster-node-timeout", text).unwrap().cluster_node_timeout;
    assert_eq!(node_timeout("1500"), Duration::from_millis(1500));
    assert_eq!(node_timeout("2S"), Duration::from_secs(2));
    assert_eq!(from_flag("timeout", "90").unwrap().timeout, Duration::from_secs(90));
    assert_eq!(from_flag("timeout", "2m").unwrap().timeout, Duration::from_secs(120));
    assert!(from_flag("timeout", "500ms").is_err());
}

#[test]
fn any_address_beyond_loopback_exposes_the_node() {
    for addresses in ["127.0.0.1", "127.1.2.3 -::1", "::ffff:127.0.0.1"] {
        assert!(!from_flag("bind", addresses).unwrap().is_exposed(), "{addresses}");
    }
    for addresses in ["0.0.0.0", "*", "::1 -::*", "192.0.2.1", "::ffff:192.0.2.1"] {
        assert!(from_flag("bind", addresses).unwrap().is_exposed(), "{addresses}");
    }
    assert!(["", "-", "localhost", "::1,::2"].iter().all(|text| from_flag("bind", text).is_err()));
}

#[test]
fn network_settings_that_cannot_work_together_are_refused() {
    let pair = "tls-cert-file = 'c'\ntls-key-file = 'k'\n";
    for (text, expected) in [
        ("port = 0".to_owned(), "tls-port must be set"),
        ("cluster-port = 6379".into(), "must all differ"),
        ("tls-port = 7000".into(), "TLS needs tls-cert-file"),
        (format!("{pair}tls-port = 7000"), "or tls-auth-clients no"),
        (format!("{pair}tls-replication = true"), "needs tls-ca-cert-file"),
        ("tls-client-key-file = 'k'".into(), "go together"),
        ("cluster-secret = 'short'".into(), "at least 16 bytes"),
        ("cluster-previous-secret = '0123456789abcdef'".into(), "needs cluster-secret"),
    ] {
        let error = from_file(&text, &[]).unwrap().check_network().unwrap_err();
        assert!(error.contains(expected), "{text}: {error}");
    }
}

#[test]
fn the_bus_follows_the_port_that_it_follows_in_redis() {
    for (text, port) in [
        ("tls-port = 7000", 16379),
        ("tls-port = 7000\ntls-cluster = true", 17000),
        ("tls-port = 7000\nport = 0", 17000),
        ("tls-cluster = true", 16379),
        ("cluster-port = 9", 9),
    ] {
        assert_eq!(from_file(text, &[]).unwrap().bus_port(), port, "{text}");
    }
}

#[test]
fn flags_override_the_file() {
    let config = from_file("port = 7000\nbootstrap = false\n", &[("port", "7001")]).unwrap();
    assert_eq!((config.port, config.bus_port(), config.bootstrap), (7001, 17001, false));
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let plain = from_file("# a node\nbootstrap = \"no\"\nmaxmemory-clients = \"1gb\"\n", &[]);
    let windows = "\u{feff}# a node\r\nBootstrap = \"NO\"\r\nmaxmemory-clients = \"1GB\"";
    assert_eq!(from_file(windows, &[]).unwrap(), plain.unwrap());
}

#[test]
fn a_bad_setting_names_the_file_the_key_and_what_is_allowed() {
    let error = |text| from_file(text, &[]).unwrap_err();
    assert_eq!(
        error("port = 60000"),
        "\"FILE\": port cannot be \"60000\": argument must be between 0 and 55535 inclusive \
         (allowed: 0 to 55535)"
    );
    assert!(error("proto-max-bulk-len = \"1gb\"").ends_with("(allowed: 1mb to 512mb)"));
    assert!(error("databases = 16").ends_with("only database 0 (allowed: only \"1\")"));
    assert!(
        error("prot = 1").starts_with("\"FILE\": unknown setting \"prot\"; the settings are b")
    );
    assert!(error("\r\nmaxmemory = 1gb").starts_with("\"FILE\", line 2: \"maxmemory = 1gb\": "));
    assert!(error("dir = [1]").ends_with("a quoted string, a whole number, true or false"));
    for text in ["\"\\u001b[2J\" = 1", "port = \"\\u001b\\n\"", "\u{1b}[2J", "dir = \"a\\node\""] {
        assert!(!error(text).contains(char::is_control), "{text:?}");
    }
}

#[test]
fn config_set_changes_all_or_nothing() {
    let mut config = Config::default();
    config.reconfigure(&pairs(&[("timeout", "5"), ("maxclients", "0")])).unwrap_err();
    assert_eq!(config, Config::default());
    config.reconfigure(&pairs(&[("timeout", "5"), ("MaxClients", "7")])).unwrap();
    assert_eq!((config.timeout, config.maxclients), (Duration::from_secs(5), 7));
}

/// The expected texts are Valkey 9.1's.
#[test]
fn config_set_refuses_in_the_words_of_redis() {
    let error = |changes: &[_]| Config::default().reconfigure(&pairs(changes)).unwrap_err();
    assert_eq!(
        error(&[("timeout", "x"), ("a\r\nb", "1")]),
        "Unknown option or number of arguments for CONFIG SET - 'a  b'"
    );
    for (changes, name, reason) in [
        (&[("TimeOut", "x")][..], "timeout", "argument couldn't be parsed into an integer"),
        (&[("timeout", "-1")], "timeout", "argument must be between 0 and 2147483647 inclusive"),
        (&[("timeout", "1"), ("TIMEOUT", "2")], "TIMEOUT", "duplicate parameter"),
        (&[("Databases", "1")], "Databases", "can't set immutable config"),
        (&[("appendonly", "x")], "appendonly", "argument must be 'yes' or 'no'"),
        (&[("maxclients", "+5")], "maxclients", "argument couldn't be parsed into an integer"),
        (&[("maxmemory", "1.5gb")], "maxmemory", "argument must be a memory value"),
    ] {
        let expected =
            format!("CONFIG SET failed (possibly related to argument '{name}') - {reason}");
        assert_eq!(error(changes), expected);
    }
}

#[test]
fn the_manual_lists_every_setting() {
    let mut table = String::from("|---|---|---|---|---|\n");
    for Setting { name, default, change, help, allowed, .. } in SETTINGS {
        let default = if default.is_empty() { "\"\"" } else { default };
        let live = if *change == Change::AnyTime { "yes" } else { "no" };
        table += &format!("| `{name}` | `{default}` | {} | {live} | {help} |\n", allowed());
    }
    let manual = fs::read_to_string(MANUAL).unwrap() + "\n";
    assert!(manual.contains(&format!("{table}\n")), "the table in {MANUAL} should read:\n{table}");
}

#[test]
fn settings_without_effect_are_checked_stored_and_listed() {
    let mut config = Config::default();
    config.reconfigure(&pairs(&[("zset-max-ziplist-value", "1kb")])).unwrap();
    config.reconfigure(&pairs(&[("zset-max-listpack-value", "-1")])).unwrap_err();
    assert!(config.settings().contains(&("zset-max-listpack-value", "1024".into())));
    let manual = fs::read_to_string(MANUAL).unwrap();
    for Setting { name, .. } in INERT_SETTINGS {
        assert!(manual.contains(&format!("`{name}`")), "{name}");
    }
}
