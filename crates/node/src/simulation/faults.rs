//! What can go wrong. A fault lasts for the time that it is given, or until [`Simulation::heal`].

use mortise_persistence::disk::SimDisk;

use super::{Millis, Simulation};
use crate::shutdown::Shutdown;

impl Simulation {
    pub fn data_disk(&self, node: usize) -> &SimDisk {
        self.nodes[node].hardware.data_disk.as_ref().expect("it holds data")
    }

    /// As `kill -9`: what it handed to its files stays, though not yet on the disk.
    pub fn kill(&mut self, number: usize, downtime: Millis) {
        let node = &mut self.nodes[number];
        node.hardware.data_disk.iter().for_each(SimDisk::kill);
        node.hardware.control_disk = node.hardware.control_disk.reboot();
        // Dropped outside the lock, with the connections that it has yet to accept.
        let listener = self.network.lock().listeners.remove(&number);
        drop((node.process.take(), listener));
        node.hardware.data_disk.iter().for_each(SimDisk::restart);
        node.paused_until = self.now + downtime;
    }

    pub fn cut_power(&mut self, node: usize, downtime: Millis) {
        self.kill(node, downtime);
        self.network.lock().dark_until[node] = self.now + downtime;
        self.nodes[node].hardware.data_disk.iter().for_each(SimDisk::power_cycle);
        self.nodes[node].is_damaged = true;
    }

    /// It comes back under its old id, with no data.
    pub fn wipe_data(&mut self, node: usize, downtime: Millis) {
        self.kill(node, downtime);
        self.nodes[node].hardware.data_disk = Some(SimDisk::new(self.rng.u64(..)));
        self.nodes[node].is_damaged = true;
    }

    /// As SIGTERM. It starts again soon after it has stopped.
    pub fn terminate(&mut self, node: usize) {
        if let Some(process) = &self.nodes[node].process {
            process.shutdown.send(Shutdown::default()).ok();
        }
    }

    pub fn freeze(&mut self, node: usize, time: Millis) {
        self.nodes[node].paused_until = self.now + time;
    }

    pub fn stall_disk(&mut self, node: usize, time: Millis) {
        self.nodes[node].disk_stalled_until = self.now + time;
    }

    /// Writes go on. It lasts for its time, or until the process ends.
    pub fn stall_periodic_fsync(&mut self, node: usize, time: Millis) {
        self.nodes[node].process.as_mut().expect("it is running").log_tick_at = self.now + time;
    }

    /// Holds back what any of `from` sends to any of `to`.
    pub fn block(&mut self, from: &[usize], to: &[usize], time: Millis) {
        let mut network = self.network.lock();
        for &from in from {
            to.iter().for_each(|&to| network.block(from, to, self.now + time));
        }
    }

    pub fn part(&mut self, one: &[usize], other: &[usize], time: Millis) {
        self.block(one, other, time);
        self.block(other, one, time);
    }

    pub fn all_but(&self, nodes: &[usize]) -> Vec<usize> {
        (0..self.nodes.len()).filter(|node| !nodes.contains(node)).collect()
    }

    pub fn isolate(&mut self, nodes: &[usize], time: Millis) {
        self.part(nodes, &self.all_but(nodes), time);
    }

    pub fn heal(&mut self) {
        self.network.lock().heal();
        for node in &mut self.nodes {
            (node.paused_until, node.disk_stalled_until) = (0, 0);
            // Calls off a crash that has been set up.
            node.hardware.data_disk.iter().for_each(SimDisk::restart);
        }
    }
}
