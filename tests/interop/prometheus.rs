//! The metrics and the example alerts, as Prometheus's own tool judges them.

use std::fs::{self, File};
use std::process::Command;

use crate::peers::installed;
use crate::support::*;

fn promtool(args: &[&str]) -> Command {
    let mut command = Command::new(installed("PROMTOOL"));
    command.current_dir(repository().join("deploy/prometheus")).args(args);
    command
}

#[test]
fn the_alerts_fire_when_they_should() {
    run(&mut promtool(&["check", "rules", "alerts.yml"])).success();
    run(&mut promtool(&["test", "rules", "alerts.test.yml"])).success();
}

#[test]
fn the_metrics_are_well_formed_documented_and_all_that_the_alerts_use() {
    let (mut cluster, mut exported) = (Cluster::replicated(1, 1, &[]), String::new());
    let ports = [0, 1].map(|it| MetricsPort::open(&mut cluster.nodes[it], &["--bootstrap", "no"]));
    wait_until("both are ready", || ports.iter().all(|port| port.get("/readyz").0 == 200));
    for (node, port) in cluster.nodes.iter().zip(ports) {
        wait_until("skew is measured", || port.metric("clock_skew_seconds").is_some());
        node.run("SET k v");
        node.run("NOPE");
        let (page, file) = (port.get("/metrics").1, tempfile::NamedTempFile::new().unwrap());
        fs::write(&file, &page).unwrap();
        let verdict =
            promtool(&["check", "metrics"]).stdin(File::open(&file).unwrap()).output().unwrap();
        assert!(verdict.status.success(), "{}", String::from_utf8_lossy(&verdict.stderr));
        exported += &page;
    }
    let read = |path| fs::read_to_string(repository().join(path)).unwrap();
    let (manual, alerts) = (read("docs/monitoring.md"), read("deploy/prometheus/alerts.yml"));
    let types = exported.lines().filter_map(|line| line.strip_prefix("# TYPE mortise_"));
    let names: Vec<_> = types.filter_map(|line| line.split(' ').next()).collect();
    for name in &names {
        assert!(manual.contains(&format!("`{name}`")), "docs/monitoring.md lacks {name}");
    }
    let words = alerts.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    for name in words.filter_map(|word| word.strip_prefix("mortise_")) {
        assert!(names.contains(&name), "no node exports {name}");
    }
}
