//! `mortise serve` and its settings.

use std::fs;
use std::net::TcpListener;
use std::process::{Command, Stdio};

use mortise_node::config::SETTINGS;
use mortise_slot_map::BUS_PORT_OFFSET;
use tempfile::TempDir;

use crate::support::*;

fn serve(ports: &Ports, dir: &TempDir) -> Command {
    let mut command = mortise();
    command.current_dir(dir).args(["serve", "--port", &ports.first().to_string()]);
    command
}

#[test]
fn a_lone_node_serves_every_slot() {
    let node = Node::start(&[]);
    for key in ["a", "b", "c"] {
        assert_eq!(node.run(&format!("SET {key} 1")), Value::ok());
    }
    assert_eq!(node.run("DBSIZE").integer(), 3);
}

#[test]
fn settings_come_from_the_file_then_flags_then_config_set() {
    let dir = TempDir::new().unwrap();
    let file = dir.path().join("node.toml");
    let text = "\u{feff}maxclients = 7\r\ntimeout = 70\r\nmaxmemory-clients = \"1GB\"\r\n";
    fs::write(&file, text).unwrap();
    let node = Node::start(&[file.to_str().unwrap(), "--timeout", "80", "--timeout=90"]);
    let setting = |name: &str| node.run(&format!("CONFIG GET {name}")).items()[1].text();
    assert_eq!(["maxclients", "timeout"].map(setting), ["7", "90"]);
    assert_eq!(setting("maxmemory-clients"), "1073741824");

    assert_eq!(node.run("CONFIG SET maxclients 8"), Value::ok());
    assert_eq!(
        node.run("CONFIG SET maxclients 9 port 1").error(),
        "ERR CONFIG SET failed (possibly related to argument 'port') - can't set immutable config"
    );
    assert_eq!(setting("maxclients"), "8");
}

#[test]
fn a_bad_setting_is_explained_and_nothing_is_created() {
    let (ports, dir) = (Ports::reserve(1), TempDir::new().unwrap());
    fs::write(dir.path().join("node.toml"), "loglevel = \"loud\"").unwrap();
    for (arguments, phrases) in [
        (&["node.toml"][..], &["node.toml", "loglevel", "loud", "notice, warning"][..]),
        (&["missing.toml"], &["cannot read", "missing.toml"]),
        (&["--maxclient", "5"], &["--maxclients"]),
        (&["--maxclients"], &["--maxclients", "required"]),
        (&["--threads", "-1"], &["threads", "1 to 1024"]),
        (&["--bind", "192.0.2.1"], &["requirepass", "loopback"]),
    ] {
        run(serve(&ports, &dir).args(arguments)).fails_with(phrases);
    }
    assert!(!dir.path().join("data").exists());
}

#[test]
fn help_lists_every_setting() {
    let help = run(mortise().args(["serve", "--help"])).success();
    for setting in SETTINGS {
        assert!(help.contains(&format!("--{} <", setting.name)) && help.contains(setting.help));
    }
}

#[test]
fn a_busy_port_says_so() {
    for offset in [0, BUS_PORT_OFFSET] {
        let (ports, dir) = (Ports::reserve(1), TempDir::new().unwrap());
        let port = ports.first() + offset;
        let _listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
        run(&mut serve(&ports, &dir)).fails_with(&[&port.to_string(), "in use"]);
    }
}

#[test]
fn a_data_directory_in_use_says_so() {
    let (node, ports) = (Node::start(&[]), Ports::reserve(1));
    run(node.command().args(["--port", &ports.first().to_string()]))
        .fails_with(&[node.dir().to_str().unwrap(), "in use"]);
    assert_eq!(node.run("PING").text(), "PONG");
}

#[test]
fn signals_and_shutdown_stop_a_node_cleanly() {
    let mut node = Node::start(&[]);
    for signal in [Signal::TERM, Signal::INT] {
        node.process.signal(signal);
        assert!(node.process.wait().success());
        node.restart();
    }
    node.connect().try_call(&["SHUTDOWN"]).unwrap_err();
    assert!(node.process.wait().success());
}

#[test]
fn loglevel_decides_what_is_logged() {
    let mut node = Node::start(&[]);
    node.stop();
    assert!(node.process.output().contains("ready to accept connections"));
    node.restart_with(&["--loglevel", "nothing"]);
    node.stop();
    assert_eq!(node.process.output(), "");
}

#[test]
fn a_node_outlives_the_reader_of_its_log() {
    let (ports, dir) = (Ports::reserve(1), TempDir::new().unwrap());
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut child = serve(&ports, &dir).stdin(Stdio::piped()).stderr(writer).spawn().unwrap();
    wait_until("the node answers", || {
        assert_eq!(child.try_wait().unwrap(), None);
        let connection = Connection::open(([127, 0, 0, 1], ports.first()).into());
        connection.and_then(|mut connection| connection.try_call(&["PING"])).is_ok()
    });
    // Waiting closes its standard input, which stops it.
    assert!(child.wait().unwrap().success());
}
