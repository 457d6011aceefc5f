//! `mortise lock`.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Pid, kill_process, kill_process_group};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use super::*;

/// Only SIGKILL ends this, or its child, or its orphan in another session.
const STUBBORN: &str = r#"
    trap '' TERM
    sleep 600 & child=$!
    orphan=$(setsid sleep 600 >/dev/null & echo $!)
    trap 'echo asked to stop' TERM
    echo "started $MORTISE_LOCK_TOKEN $PPID $$ $child $orphan"
    while :; do wait; done"#;

const WITH_CHILD: &str = r#"sleep 600 & echo "started $MORTISE_LOCK_TOKEN $PPID $$ $!"; wait"#;

/// `mortise lock` for the lock `job`, in a process group that no terminal has in the foreground.
fn lock(node: &Node, options: &[&str], command: &[&str]) -> Command {
    let mut lock = mortise();
    lock.args(["lock", "--address", &node.port().to_string(), "--lease", LEASE_TEXT]);
    lock.args(options).args(["job", "--"]).args(command).process_group(0);
    lock
}

/// Runs `inner` as the arguments of a shell script.
fn wrapped(script: &str, inner: &Command) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", script, "sh"]).arg(inner.get_program()).args(inner.get_args());
    shell
}

fn pid(number: impl TryInto<i32>) -> Pid {
    number.try_into().ok().and_then(Pid::from_raw).unwrap()
}

fn is_alive(pid: u64) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// A script under the lock, which has printed `started TOKEN KEEPER PID...`.
struct Job {
    lock: Process,
    token: u64,
    keeper: u64,
    pids: Vec<u64>,
}

impl Job {
    fn start(node: &Node, script: &str) -> Self {
        Self::spawn(&mut lock(node, &[], &["sh", "-c", script]))
    }

    fn spawn(command: &mut Command) -> Self {
        let mut lock = Process::spawn(command);
        lock.wait_until("the script starts", |lock| lock.output().contains('\n'));
        let output = lock.output();
        let line = output.lines().next().and_then(|line| line.strip_prefix("started "));
        let mut numbers = line.unwrap().split(' ').map(|number| number.parse().unwrap());
        let (token, keeper) = (numbers.next().unwrap(), numbers.next().unwrap());
        Self { lock, token, keeper, pids: numbers.collect() }
    }

    fn wait_for_output(&self, text: &str) {
        wait_until(text, || self.lock.output().contains(text));
    }

    #[track_caller]
    fn assert_ended(&self) {
        let living: Vec<_> = self.pids.iter().filter(|&&pid| is_alive(pid)).collect();
        assert!(living.is_empty(), "{living:?} of {:?} still run", self.pids);
    }

    #[track_caller]
    fn assert_exits_with(&mut self, code: i32) {
        assert_eq!(self.lock.wait().code(), Some(code));
        self.assert_ended();
    }
}

#[test]
fn the_command_gets_its_input_and_token_and_gives_its_status() {
    let node = Node::start(&[]);
    let script = r#"cat; echo "$MORTISE_LOCK_NAME $1 $MORTISE_LOCK_TOKEN"; exit 7"#;
    let inner = lock(&node, &[], &["sh", "-c", script, "sh", "--wait"]);
    let Finished { status, output } = run(&mut wrapped(r#"echo input | "$@""#, &inner));
    assert_eq!(status.code(), Some(7));
    let token = output.strip_prefix("input\njob --wait ").unwrap().trim().parse().unwrap();
    assert!(is_free(&node));

    for (command, code) in
        [(&["sh", "-c", "kill -9 $$"][..], 137), (&["/no/such"], 127), (&["/"], 126)]
    {
        assert_eq!(run(&mut lock(&node, &[], command)).status.code(), Some(code), "{command:?}");
        assert!(is_free(&node));
    }
    assert!(take_over(&node) > token);
}

#[test]
fn the_command_inherits_only_its_callers_descriptors() {
    let node = Node::start(&[]);
    let guarded = run(&mut lock(&node, &[], &["ls", "/proc/self/fd"]));
    assert_eq!(guarded.output, run(Command::new("ls").arg("/proc/self/fd")).output);
}

#[test]
fn a_queued_command_runs_although_the_program_was_replaced() {
    let node = Node::start(&[]);
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (program, inner) =
        (directory.path().join("mortise"), lock(&node, &[], &["echo", "it ran"]));
    fs::hard_link(inner.get_program(), &program).unwrap();
    let token = take_over(&node);
    let mut waiter = Process::spawn(Command::new(&program).args(inner.get_args()));
    wait_for_waiters(&node, 1);
    fs::remove_file(&program).unwrap();
    fs::write(&program, "another build").unwrap();
    break_lock(&node, token);
    assert_eq!((waiter.wait().code(), waiter.output()), (Some(0), "it ran\n".into()));
}

#[test]
fn without_the_lock_the_command_does_not_run() {
    let mut node = Node::start(&[]);
    let attempt = |node: &Node, options: &[&str], code, message: &str| {
        let Finished { status, output } = run(&mut lock(node, options, &["echo", "it ran"]));
        assert_eq!((status.code(), output.contains("it ran")), (Some(code), code == 0), "{output}");
        assert!(output.contains(message), "{output}");
    };
    let reader = node.run("LOCK.ACQUIRE job reader 600000 SHARED").integer();
    attempt(&node, &["--shared"], 0, "it ran");
    attempt(&node, &["--wait", "0"], 124, "not granted in time");
    attempt(&node, &["--wait", "100ms", "--permits", "2"], 124, "not granted in time");
    attempt(&node, &["--permits", "0"], 125, "ERR");
    attempt(&node, &["--wait", "soon"], 2, "--wait");

    let mut waiter = Process::spawn(&mut lock(&node, &[], &["echo", "it ran"]));
    wait_for_waiters(&node, 1);
    waiter.signal(Signal::TERM);
    wait_for_waiters(&node, 0);
    break_lock(&node, reader as u64);
    assert_eq!((waiter.wait().success(), waiter.output()), (false, String::new()));

    node.kill();
    attempt(&node, &[], 125, "cannot take the lock");
}

#[test]
fn the_lock_is_renewed_until_what_the_command_left_running_has_ended() {
    let node = Node::start(&[]);
    let mut job = Job::start(&node, &WITH_CHILD.replace("wait", "exit 3"));
    let wait_ms = LEASE.as_millis() * 5 / 4;
    assert_eq!(node.run(&format!("LOCK.ACQUIRE job rival 1 WAIT {wait_ms}")), Value::Null);
    assert_eq!((is_alive(job.pids[0]), is_alive(job.pids[1])), (false, true));
    kill_process(pid(job.pids[1]), Signal::TERM).unwrap();
    job.assert_exits_with(3);
    assert!(is_free(&node));
}

#[test]
fn signals_reach_the_command_unless_they_were_ignored() {
    let node = Node::start(&[]);
    let script = format!("trap 'echo got USR1' USR1; {WITH_CHILD}; wait");
    let inner = lock(&node, &[], &["sh", "-c", &script]);
    let mut job = Job::spawn(&mut wrapped(r#"trap '' HUP; exec "$@""#, &inner));
    job.lock.signal(Signal::HUP);
    job.lock.signal(Signal::USR1);
    job.wait_for_output("got USR1");
    assert!(job.pids.iter().all(|&pid| is_alive(pid)));

    job.lock.signal(Signal::TERM);
    job.assert_exits_with(128 + 15);
    assert!(is_free(&node));
}

#[test]
fn the_command_reads_the_terminal_and_gets_ctrl_c_once() {
    let node = Node::start(&[]);
    let terminal = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    grantpt(&terminal).and_then(|()| unlockpt(&terminal)).unwrap();
    let path = ptsname(&terminal, []).unwrap().into_string().unwrap();
    let mut keyboard = File::from(terminal);

    let script = r#"
        trap 'echo got INT' INT
        trap 'exit 5' USR2
        echo "started $MORTISE_LOCK_TOKEN $PPID $$"
        while :; do read -r line && echo "read $line"; done"#;
    let inner = lock(&node, &[], &["sh", "-c", script]);
    let in_terminal = format!(r#"exec setsid --ctty env --default-signal=INT "$@" <>{path}"#);
    let mut job = Job::spawn(&mut wrapped(&in_terminal, &inner));
    // Held back until the command has had its own, or the two could merge.
    job.lock.signal(Signal::STOP);
    keyboard.write_all(b"\x03").unwrap();
    job.wait_for_output("got INT");
    job.lock.signal(Signal::CONT);
    keyboard.write_all(b"hello\n").unwrap();
    job.wait_for_output("read hello");

    job.lock.signal(Signal::USR2);
    job.assert_exits_with(5);
    assert_eq!(job.lock.output().matches("got INT").count(), 1);
}

/// As under cron, where no shell controls the group.
#[test]
fn a_caller_with_a_suspended_process_is_not_hung_up_when_the_command_exits() {
    let node = Node::start(&[]);
    let script = r#"
        sleep 90 & kill -STOP $!
        until grep -q ') T ' /proc/$!/stat; do :; done
        "$@"; echo "status $?"
        grep -q ') T ' /proc/$!/stat && echo still suspended
        kill -KILL $!"#;
    let caller = wrapped(script, &lock(&node, &[], &["true"]));
    let Finished { output, .. } = run(&mut wrapped(r#"exec setsid "$@""#, &caller));
    assert_eq!(output, "status 0\nstill suspended\n");
}

#[test]
fn a_broken_lock_ends_the_command_and_its_descendants() {
    let node = Node::start(&[]);
    let mut job = Job::start(&node, STUBBORN);
    break_lock(&node, job.token);
    job.assert_exits_with(123);
    job.wait_for_output("no longer has the grant");
}

#[test]
fn without_a_cluster_the_command_is_asked_to_stop_and_then_killed() {
    let mut node = Node::start(&[]);
    let mut job = Job::start(&node, STUBBORN);
    node.kill();
    job.assert_exits_with(123);
    job.wait_for_output("asked to stop");
    job.wait_for_output("could not be renewed");
}

/// Whatever befalls `mortise lock`, the command has ended when the next holder begins.
fn ends_before_the_next_holder(fault: fn(&mut Job)) -> Job {
    let node = Node::start(&[]);
    let mut job = Job::start(&node, STUBBORN);
    fault(&mut job);
    assert!(take_over(&node) > job.token);
    job.assert_ended();
    job
}

#[test]
fn the_command_ends_in_time_if_its_holder_is_killed() {
    ends_before_the_next_holder(|job| job.lock.kill()).wait_for_output("asked to stop");
}

#[test]
fn the_command_ends_in_time_if_the_whole_job_is_suspended() {
    let mut job = ends_before_the_next_holder(|job| {
        kill_process_group(pid(job.lock.pid()), Signal::STOP).unwrap();
    });
    job.lock.signal(Signal::CONT);
    job.assert_exits_with(123);
}

#[test]
fn the_command_ends_in_time_if_its_keeper_is_killed() {
    ends_before_the_next_holder(|job| kill_process(pid(job.keeper), Signal::KILL).unwrap())
        .assert_exits_with(137);
}

#[test]
fn the_command_dies_with_both_its_holder_and_its_keeper() {
    let node = Node::start(&[]);
    let mut job =
        Job::start(&node, r#"echo "started $MORTISE_LOCK_TOKEN $PPID $$"; exec sleep 90"#);
    job.lock.signal(Signal::STOP);
    kill_process(pid(job.keeper), Signal::KILL).unwrap();
    wait_until("the command dies", || !is_alive(job.pids[0]));
}
