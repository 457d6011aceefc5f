//! This process as a shell's job.

use std::io;
use std::os::fd::AsFd;

use rustix::termios::tcgetpgrp;

/// Zero if its leader is outside this PID namespace, which rustix's `getpgrp` takes for impossible.
pub fn process_group() -> i32 {
    nix::unistd::getpgrp().as_raw()
}

pub fn is_in_foreground(terminal: impl AsFd) -> io::Result<bool> {
    Ok(tcgetpgrp(terminal)?.as_raw_pid() == process_group())
}
