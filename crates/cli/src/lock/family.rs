//! The descendants of this process, whatever groups and sessions they have moved to.

use std::collections::HashMap;
use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, getpid, kill_process};

const KILL_INTERVAL: Duration = Duration::from_millis(5);

pub struct Family {
    /// Children of a shell that became this process with `exec`.
    strangers: Vec<Pid>,
}

impl Family {
    /// Covers the processes started from now on. Those that lose their parent become our children.
    pub fn found() -> Result<Self> {
        rustix::process::set_child_subreaper(Some(getpid()))?;
        // Fails now, rather than when something must be killed.
        fs::metadata("/proc/self/stat").context("this command needs the /proc of Linux")?;
        Ok(Self { strangers: descendants(&[]) })
    }

    /// Returns how many processes took the signal.
    pub fn signal(&self, signal: Signal) -> usize {
        let members = descendants(&self.strangers);
        members.into_iter().filter(|&pid| kill_process(pid, signal).is_ok()).count()
    }

    /// Repeats until nobody is left, since one may have forked just before it was killed.
    pub async fn kill(&self) {
        while self.signal(Signal::KILL) > 0 {
            tokio::time::sleep(KILL_INTERVAL).await;
        }
    }
}

/// Parents come before their children, so that none sees a child end and moves on to its next step.
fn descendants(except: &[Pid]) -> Vec<Pid> {
    let mut children = HashMap::<Pid, Vec<Pid>>::new();
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        let stat = fs::read(entry.path().join("stat")).unwrap_or_default();
        if let Some((pid, parent)) = living(&String::from_utf8_lossy(&stat))
            && !except.contains(&pid)
        {
            children.entry(parent).or_default().push(pid);
        }
    }
    let mut found = children.remove(&getpid()).unwrap_or_default();
    let mut visited = 0;
    while let Some(parent) = found.get(visited) {
        found.extend(children.remove(parent).unwrap_or_default());
        visited += 1;
    }
    found
}

/// A process and its parent, from `pid (name) state parent ...`. The name may hold anything.
fn living(stat: &str) -> Option<(Pid, Pid)> {
    let pid = |text: &str| Pid::from_raw(text.parse().ok()?);
    let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let (state, parent, threads) = (*fields.first()?, *fields.get(1)?, *fields.get(17)?);
    // A process whose first thread has ended looks like a zombie while its others run.
    let ended = matches!(state, "Z" | "X") && matches!(threads, "0" | "1");
    Some((pid(stat.split_once(' ')?.0)?, pid(parent)?)).filter(|_| !ended)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_is_read_whatever_its_name_until_its_last_thread_ends() {
        let read = |name: &str, state: char, threads: u8| {
            let stat = format!("12 ({name}) {state} 7 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 {threads} 0");
            living(&stat).map(|(pid, parent)| (pid.as_raw_pid(), parent.as_raw_pid()))
        };
        assert_eq!(read("a) Z 1 (b", 'S', 1), Some((12, 7)));
        assert_eq!(read("sh", 'Z', 2), Some((12, 7)));
        assert_eq!(read("sh", 'Z', 1), None);
    }
}
