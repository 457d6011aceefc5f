//! Machines made of namespaces, each with its own addresses, on one bridge and with one hosts file.

use std::net::IpAddr;
use std::process::Command;

use tempfile::NamedTempFile;

use crate::network::assert_isolated;
use crate::support::*;

const BRIDGE: &str = "hosts";

/// Machine `n` is called `node{n}`.
pub struct Hosts {
    /// Each keeps a machine's namespaces alive.
    holders: Vec<Process>,
    names: NamedTempFile,
    subnet: &'static str,
}

impl Hosts {
    /// `subnet` is an address without its last part, such as `10.1.0.` or `fd01::`.
    pub fn create(count: usize, subnet: &'static str) -> Self {
        assert_isolated();
        shell(&mut Command::new("sh"), &format!("ip link add {BRIDGE} up type bridge"));
        let names = NamedTempFile::new().unwrap();
        let machine = |n| {
            let script =
                "mount --bind $0 /etc/hosts && ip link set lo up && echo ready && exec cat";
            let mut command = Command::new("unshare");
            command.args(["--net", "--mount", "sh", "-c", script]).arg(names.path());
            let mut holder = Process::spawn(&mut command);
            holder.wait_until("the machine is up", |holder| holder.output().contains("ready"));
            let pid = holder.pid();
            let cable =
                format!("ip link add port{n} up master {BRIDGE} type veth peer eth0 netns {pid}");
            shell(&mut Command::new("sh"), &cable);
            holder
        };
        let mut this = Self { holders: (0..count).map(machine).collect(), names, subnet };
        this.renumber(subnet);
        this
    }

    pub fn address(&self, machine: usize) -> IpAddr {
        format!("{}{}", self.subnet, machine + 1).parse().unwrap()
    }

    /// Gives every machine a new address, and then its name.
    pub fn renumber(&mut self, subnet: &'static str) {
        self.subnet = subnet;
        let assign = |device: &str, machine| {
            let address = self.address(machine);
            let length = if address.is_ipv4() { "24" } else { "64 nodad" };
            format!(
                "ip link set {device} up && ip address flush {device} scope global && ip address add {address}/{length} dev {device}"
            )
        };
        let machines = 0..self.holders.len();
        shell(&mut Command::new("sh"), &assign(BRIDGE, machines.end));
        machines
            .clone()
            .for_each(|n| shell(&mut self.enter(n, &Command::new("sh")), &assign("eth0", n)));
        let names: String = machines.map(|n| format!("{} node{n}\n", self.address(n))).collect();
        std::fs::write(&self.names, names).unwrap();
    }

    /// `command` without its arguments, to be run on `machine`.
    pub fn enter(&self, machine: usize, command: &Command) -> Command {
        let mut entering = Command::new("nsenter");
        entering.args(["--net", "--mount", "--target", &self.holders[machine].pid().to_string()]);
        entering.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        entering.arg(command.get_program());
        entering
    }
}

impl Drop for Hosts {
    /// Left to the kernel, the cables would outlast their machines for a while.
    fn drop(&mut self) {
        let cables = (0..self.holders.len()).map(|n| format!("ip link delete port{n} && "));
        shell(
            &mut Command::new("sh"),
            &format!("{}ip link delete {BRIDGE}", cables.collect::<String>()),
        );
    }
}

#[track_caller]
fn shell(sh: &mut Command, script: &str) {
    run(sh.args(["-c", script])).success();
}
