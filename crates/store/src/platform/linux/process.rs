//! This machine and its processes, as `/proc` shows them.

use std::fs::{self, read_to_string};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;

use crate::platform::Stat;

/// The nodes of a cluster may share one image, and so one machine id.
pub(crate) fn machine_name() -> Option<Vec<u8>> {
    let name = fs::read("/proc/sys/kernel/hostname").ok()?;
    Some([name, fs::read("/etc/machine-id").unwrap_or_default()].concat())
}

/// What no other machine has, nor this one once it has started again.
pub(crate) fn boot_id() -> Option<Vec<u8>> {
    fs::read("/proc/sys/kernel/random/boot_id").ok()
}

/// The same for processes that know each other by the same ids.
pub(crate) fn process_namespace(own_id: u32) -> Option<u64> {
    let is_own_proc = fs::read_link("/proc/self").is_ok_and(|link| link.as_os_str() == &*own_id.to_string());
    fs::metadata("/proc/self/ns/pid").ok().filter(|_| is_own_proc).map(|found| found.ino())
}

/// A process's start time, and whether it has ended but for its entry.
pub(crate) fn process_status(id: u32) -> Option<(u32, bool)> {
    let line = fs::read(format!("/proc/{id}/stat")).ok()?;
    let fields: Vec<_> = str::from_utf8(line.rsplit(|&byte| byte == b')').next()?).ok()?.split(' ').collect();
    let start = fields.get(20)?.parse::<u64>().ok()?;
    Some((start as u32, matches!(fields[1], "Z" | "X") && matches!(fields[18], "0" | "1")))
}

/// Whether a live process may have `file` open for writing, as its `descriptor`.
pub(crate) fn may_write_through(id: u32, descriptor: u32, file: &Stat) -> bool {
    let link = format!("/proc/{id}/fd/{descriptor}");
    // The link's own mode says how the file was opened.
    match fs::metadata(&link).and_then(|found| Ok((found, fs::symlink_metadata(&link)?.mode()))) {
        Ok((found, mode)) => found.ino() == file.inode && (found.is_dir() || mode & 0o200 != 0),
        Err(error) => error.kind() != ErrorKind::NotFound,
    }
}

/// The number of processors in a list such as `0-3,8`.
fn listed(list: &str) -> Option<usize> {
    let len = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(last.parse::<usize>().ok()?.checked_sub(first.parse().ok()?)? + 1)
    };
    list.trim().split(',').map(len).sum()
}

/// The cores that a job's ranks on this node have between them. Binding a rank does not change that.
pub(crate) fn cores_of_job(available: usize) -> usize {
    let status = read_to_string("/proc/self/status").unwrap_or_default();
    let bound = status.lines().find_map(|line| listed(line.strip_prefix("Cpus_allowed_list:")?));
    if bound.is_some_and(|bound| available < bound) {
        // A container's quota.
        return available;
    }
    let group = read_to_string("/proc/self/cpuset").unwrap_or_default();
    let lists = [
        format!("/sys/fs/cgroup{}/cpuset.cpus.effective", group.trim()),
        format!("/sys/fs/cgroup/cpuset{}/cpuset.cpus", group.trim()),
        "/sys/devices/system/cpu/online".into(),
    ];
    lists.iter().find_map(|path| listed(&read_to_string(path).ok()?)).unwrap_or(available)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_list_of_processors_is_counted() {
        assert_eq!(super::listed("0-3,8,10-11\n"), Some(7));
    }
}
