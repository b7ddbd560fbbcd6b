//! Kinds of file system, by the magic numbers of `statfs`.

use std::fs::File;
use std::os::fd::AsRawFd;

use rustix::fs::{major, minor};

use crate::platform::Kind;

fn has_option(device: u64, option: &str) -> bool {
    let device = format!("{}:{}", major(device), minor(device));
    let table = std::fs::read_to_string("/proc/self/mountinfo").unwrap_or_default();
    let mut lines = table.lines().filter(|line| line.split(' ').nth(2) == Some(&device));
    lines.any(|line| line.split([' ', ',']).any(|word| word == option))
}

fn type_of(file: &File) -> u32 {
    // SAFETY: zeros are a valid `statfs`, and stay if the call fails. The descriptor is open.
    let found = unsafe {
        let mut found: libc::statfs = std::mem::zeroed();
        libc::fstatfs(file.as_raw_fd(), &raw mut found);
        found
    };
    found.f_type as u32
}

/// Whether the file system is known to keep what several machines write to different pages of one file. Those over
/// object storage, for one, keep only the last machine's copy.
pub(crate) fn merges_pages(file: &File) -> bool {
    // NFS, Lustre, GPFS, BeeGFS, PanFS, CephFS, GFS2, OCFS2
    [0x6969, 0x0BD0_0BD0, 0x4750_4653, 0x1983_0326, 0xAAD7_AAEA, 0x00C3_6400, 0x0116_1970, 0x7461_636F]
        .contains(&type_of(file))
}

pub(crate) fn kind_of(file: &File, device: u64) -> Kind {
    match type_of(file) {
        // ext4, XFS, Btrfs, tmpfs, ramfs, overlayfs, ZFS, F2FS, bcachefs
        0xEF53 | 0x5846_5342 | 0x9123_683E | 0x0102_1994 | 0x8584_58F6 | 0x794C_7630 | 0x2FC1_2FC1
        | 0xF2F5_2010 | 0xCA45_1A4E => Kind::Local,
        // CIFS, SMB2
        0xFF53_4D42 | 0xFE53_4D42 if !has_option(device, "nobrl") => Kind::Mandatory,
        // CephFS, GFS2, OCFS2
        0x00C3_6400 | 0x0116_1970 | 0x7461_636F => Kind::Opaque,
        _ => Kind::Network,
    }
}
