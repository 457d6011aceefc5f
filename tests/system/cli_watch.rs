//! `mortise top`, `cluster status --json` and completions.

mod terminal;

use std::fs;

use serde_json::{Value as Json, json};

use crate::support::*;

#[test]
fn status_as_json_says_what_is_wrong() {
    let mut cluster = Cluster::start(2, &[]);
    let addresses = cluster.addresses();
    let status = |address: &str| {
        let output = mortise().args(["cluster", "status", "--json", address]).output().unwrap();
        (output.status.code().unwrap(), serde_json::from_slice::<Json>(&output.stdout).unwrap())
    };
    let first = |report: &Json| {
        report["nodes"].as_array().unwrap().iter().find(|it| it["address"] == addresses[0]).cloned()
    };
    let report = wait_for("health", || Some(status(&addresses[0])).filter(|it| it.0 == 0)).1;
    let node = first(&report).unwrap();
    assert_eq!((&report["healthy"], &report["problems"]), (&json!(true), &json!([])));
    assert_eq!((&node["slots"], &node["state"]), (&json!([[0, 8191]]), &json!("ok")));
    cluster.nodes[0].kill();
    for (address, is_listed) in [(&addresses[1], true), (&addresses[0], false)] {
        let (code, report) = status(address);
        assert_eq!(
            (code, &report["healthy"], first(&report).is_some()),
            (1, &json!(false), is_listed)
        );
        assert!(report["problems"].to_string().contains(&addresses[0]), "{report}");
    }
}

#[test]
fn bash_completes_commands_and_settings() {
    let script = run(mortise().args(["completions", "bash"])).success();
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, script).unwrap();
    let complete = r#"source "$0"; COMP_WORDS=(mortise "$1" "$2") COMP_CWORD=2
        _mortise mortise "$2" "$1"; echo "${COMPREPLY[@]}""#;
    for (words, word) in
        [(["cluster", "sta"], "status\n"), (["serve", "--metrics-p"], "--metrics-port\n")]
    {
        let mut bash = std::process::Command::new("bash");
        assert_eq!(run(bash.args(["-c", complete]).arg(file.path()).args(words)).success(), word);
    }
}
