//! This process as a shell's job.

use std::io;
use std::os::fd::AsFd;

use rustix::termios::tcgetpgrp;

pub fn is_in_foreground(terminal: impl AsFd) -> io::Result<bool> {
    // The group is zero if its leader is outside this PID namespace, which rustix takes for impossible.
    Ok(tcgetpgrp(terminal)?.as_raw_pid() == nix::unistd::getpgrp().as_raw())
}
