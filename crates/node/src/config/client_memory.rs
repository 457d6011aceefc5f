//! A limit on clients' buffers that fits the memory which the process may use.

use std::fs;
use std::path::Path;

use super::kinds::{Kind, Limit};
use crate::machine::installed_bytes;

const MOST_BYTES: u64 = 2 << 30;

/// A [`Limit`], or `auto`.
pub struct ClientMemory;

impl Kind for ClientMemory {
    type Value = usize;

    fn parse(&self, text: &str) -> Result<usize, String> {
        if !text.eq_ignore_ascii_case("auto") {
            return Limit.parse(text);
        }
        let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let allowed =
            group_limits(Path::new("/sys/fs/cgroup"), &groups).fold(installed_bytes(), u64::min);
        Ok((allowed / 4).min(MOST_BYTES) as usize)
    }

    fn show(&self, value: &usize) -> String {
        Limit.show(value)
    }

    fn allowed(&self) -> String {
        format!("auto, {}", Limit.allowed())
    }
}

/// The memory limits of the process's control group and of those above it, in either version.
fn group_limits(mount: &Path, groups: &str) -> impl Iterator<Item = u64> {
    let files =
        groups.lines().filter_map(|line| match line.split_once(':')?.1.split_once(":/")? {
            ("", group) => Some(("", group, "memory.max")),
            ("memory", group) => Some(("memory", group, "memory.limit_in_bytes")),
            _ => None,
        });
    files.flat_map(move |(controller, group, file)| {
        Path::new(group).ancestors().filter_map(move |group| {
            let path = mount.join(controller).join(group).join(file);
            fs::read_to_string(path).ok()?.trim().parse().ok()
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_are_found_in_a_group_and_above_it() {
        let mount = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("slice/unit/memory.max", "max\n"),
            ("slice/memory.max", "700\n"),
            ("other/memory.max", "1\n"),
            ("memory/memory.limit_in_bytes", "500\n"),
        ] {
            let path = mount.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, limit).unwrap();
        }
        let limits = |groups| group_limits(mount.path(), groups).collect::<Vec<_>>();
        assert_eq!(limits("0::/slice/unit\n"), [700]);
        // A container sees its own group at the root, under a name from outside.
        assert_eq!(limits("5:cpu:/other\n4:memory:/docker/1f\n0::/\n"), [500]);
    }
}
