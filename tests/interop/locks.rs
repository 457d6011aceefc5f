//! The Python example of the lock guide works as printed, and `mortise lock` in a container.

use std::fs;
use std::process::Command;

use crate::peers::python;
use crate::support::*;

#[test]
fn redis_py_runs_the_example_in_the_guide() {
    let guide = fs::read_to_string(repository().join("docs/locks.md")).unwrap();
    assert!(guide.contains(include_str!("clients/redis_py_lock.py")));

    let cluster = Cluster::start(3, &[]);
    run(python("redis_py_lock_check.py").arg(cluster.nodes[0].port().to_string())).success();
}

#[test]
fn a_command_is_guarded_where_the_process_group_has_no_number() {
    let node = Node::start(&[]);
    let mut contained = Command::new("unshare");
    contained.args(["--user", "--map-root-user", "--pid", "--fork", "--mount-proc"]);
    contained.arg(mortise().get_program()).args(["lock", "--address", &node.port().to_string()]);
    assert_eq!(run(contained.args(["job", "--", "sh", "-c", "exit 7"])).status.code(), Some(7));
}
