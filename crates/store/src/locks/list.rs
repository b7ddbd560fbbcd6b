//! The kernel's list of locks.

use std::fs::{File, read_to_string};
use std::os::unix::fs::MetadataExt;

use super::{MOVED, READERS, WRITER};

/// How many of each kind of lock this machine holds on a file.
#[derive(Default)]
pub(crate) struct Listed {
    pub flocks: usize,
    pub readers: usize,
    pub writers: usize,
}

pub(crate) fn listed(file: &File) -> Option<Listed> {
    // The device is left out, since Btrfs and overlayfs give `stat` another.
    let inode = format!(":{}", file.metadata().ok()?.ino());
    let mut listed = Listed::default();
    for line in read_to_string("/proc/locks").ok()?.lines() {
        let words: Vec<_> = line.split_whitespace().collect();
        let [_, kind, _, _, _, place, start, _] = words[..] else { continue };
        match (kind, start.parse()) {
            _ if !place.ends_with(&inode) => {}
            ("FLOCK", _) => listed.flocks += 1,
            ("OFDLCK", Ok(MOVED | READERS)) => listed.readers += 1,
            ("OFDLCK", Ok(WRITER)) => listed.writers += 1,
            _ => {}
        }
    }
    Some(listed)
}
