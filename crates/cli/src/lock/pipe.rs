//! A pipe to a child process that leaves its standard streams to the command.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};

use rustix::io::{FdFlags, fcntl_setfd};

/// The next child inherits the reader, and must be told its number.
pub fn to_child() -> io::Result<(PipeReader, PipeWriter)> {
    let (reader, writer) = io::pipe()?;
    fcntl_setfd(&reader, FdFlags::empty())?;
    Ok((reader, writer))
}

/// Exchanges the inherited descriptor for one that the command does not inherit.
pub fn from_parent(inherited_fd: i32) -> io::Result<File> {
    let reader = File::open(format!("/dev/fd/{inherited_fd}"))?;
    nix::unistd::close(inherited_fd)?;
    Ok(reader)
}
