//! Syncs and kinds of file system.

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{OFlags, fcntl_getfl};

use crate::platform::{Kind, Locker, Mode, Stat, Whose, lock_whole};

/// These describe the old bytes, or the system sets them itself.
pub(in crate::platform) const NOT_HANDED_DOWN: [&str; 4] =
    ["com.apple.decmpfs", "com.apple.provenance", "com.apple.macl", "com.apple.rootless"];

/// Here `flock` is a lock on every byte, and in recent versions it has another owner than the same descriptor's byte
/// locks. So it would hide them all, and could not be cut down. A lock on the last byte keeps stock writers out instead.
///
/// An SMB share has no byte locks, and there even a shared `flock` shuts others out. So only a writer takes it.
pub(crate) fn flock(file: &File, mode: Option<Mode>) -> io::Result<()> {
    let has_bytes = Locker::default().find(file, Whose::Others, 0..1).is_ok();
    if has_bytes || !fcntl_getfl(file)?.contains(OFlags::RDWR) {
        return Err(io::ErrorKind::Unsupported.into());
    }
    lock_whole(file, mode)
}

pub(crate) fn sync_data(file: &File, path: &Path) -> io::Result<()> {
    sync_all(file, path)
}

/// `fsync` leaves the bytes in the drive's cache, so the standard library asks for `F_FULLFSYNC`. Network file systems
/// may lack that, and their `fsync` waits for the server.
pub fn sync_all(file: &File, _path: &Path) -> io::Result<()> {
    file.sync_all().or_else(|error| match error.raw_os_error() {
        Some(libc::ENOTSUP | libc::EOPNOTSUPP | libc::ENOTTY | libc::EINVAL) => Ok(rustix::fs::fsync(file)?),
        _ => Err(error),
    })
}

pub(crate) fn sync_file_system(_: &File) -> io::Result<bool> {
    Ok(false)
}

/// `F_PREALLOCATE` finds room only at the file's end, and a writer's log lies there.
pub(crate) fn reserve(_: &File, _: Range<u64>) {}

pub(crate) fn start_writeback(_: &File, _: Range<u64>) {}

pub(crate) fn drop_cache(_: &File, _: Range<u64>) -> io::Result<()> {
    Ok(())
}

pub(crate) fn prefer_huge_pages(_: &mut Vec<u8>) {}

/// APFS may fill a gap and HFS+ always does, so a file without holes need not be a copy.
pub(crate) fn may_have_holes(_: &Stat) -> bool {
    true
}

pub(crate) fn place_of(file: &File) -> Option<PathBuf> {
    Some(OsStr::from_bytes(rustix::fs::getpath(file).ok()?.as_bytes()).into())
}

pub(crate) fn merges_pages(_: &File) -> bool {
    false
}

pub(crate) fn kind_of(file: &File, _device: u64) -> Kind {
    let Ok(found) = rustix::fs::fstatfs(file) else { return Kind::Network };
    let name = found.f_fstypename.map(|letter| letter as u8);
    match CStr::from_bytes_until_nul(&name).map(CStr::to_bytes) {
        Ok(b"apfs" | b"hfs" | b"exfat" | b"msdos") => Kind::Local,
        _ => Kind::Network,
    }
}

pub(in crate::platform) fn with_access_list(
    old: &File,
    new: &File,
    copy: impl FnOnce() -> Vec<String>,
) -> (Vec<String>, bool) {
    let mut refused = copy();
    // SAFETY: both descriptors are open, and the call needs no state.
    let code = unsafe {
        libc::fcopyfile(old.as_raw_fd(), new.as_raw_fd(), std::ptr::null_mut(), libc::COPYFILE_ACL)
    };
    let is_kept = code == 0 || io::Error::last_os_error().raw_os_error() == Some(libc::ENOTSUP);
    // The file system keeps the list under this name.
    refused.extend((!is_kept).then(|| "com.apple.system.Security".to_owned()));
    (refused, is_kept)
}
