//! What kind of file system a file is on. Each device is examined once.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

use esker_error::Result;
use rustix::fs::{major, minor};

use crate::sync::Mutex;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Only this machine opens its files.
    Local,
    /// `flock` is a byte lock on the whole file, and the server enforces it against reads and writes.
    Mandatory,
    /// `flock` reaches other machines, but there is no way to ask who holds it.
    Opaque,
    /// Any other, such as NFS, Lustre and GPFS.
    Network,
}

#[derive(Clone, Copy)]
pub(crate) struct Mount {
    device: u64,
    pub kind: Kind,
    /// Whether `flock` has been seen to leave the byte locks alone.
    pub is_plain: bool,
    /// Whether a byte lock that was granted has been seen.
    pub keeps_locks: bool,
}

static MOUNTS: Mutex<Vec<Mount>> = Mutex::new(Vec::new());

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

fn kind_of(file: &File, device: u64) -> Kind {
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

impl Mount {
    pub fn of(file: &File) -> Result<Self> {
        let found = file.metadata()?;
        let device = found.dev();
        let known = MOUNTS.lock().iter().find(|mount| mount.device == device).copied();
        let mount = known.unwrap_or_else(|| {
            let mount = Self { device, kind: kind_of(file, device), is_plain: false, keeps_locks: false };
            MOUNTS.lock().push(mount);
            mount
        });
        // A folder's locks say nothing about a file's.
        Ok(if found.is_file() { mount } else { Self { device: u64::MAX, ..mount } })
    }

    /// Remembers what has been learnt, for every later file on the device.
    pub fn note(&mut self, learn: fn(&mut Self)) {
        learn(self);
        MOUNTS.lock().iter_mut().filter(|it| it.device == self.device).for_each(learn);
    }
}
