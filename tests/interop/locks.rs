//! The Python example of the lock guide works as printed.

use std::fs;
use std::process::Command;

use crate::peers::installed;
use crate::support::*;

#[test]
fn redis_py_runs_the_example_in_the_guide() {
    let guide = fs::read_to_string(repository().join("docs/locks.md")).unwrap();
    assert!(guide.contains(include_str!("clients/redis_py_lock.py")));

    let cluster = Cluster::start(3, &[]);
    let mut python = Command::new(installed("PYTHON_BIN").join("python"));
    python.arg("-B").arg(repository().join("tests/interop/clients/redis_py_lock_check.py"));
    run(python.arg(cluster.nodes[0].port().to_string())).success();
}
