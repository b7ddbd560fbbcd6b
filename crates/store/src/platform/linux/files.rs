//! `flock`, syncs, and advice about the page cache.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Advice, FallocateFlags, fadvise, fallocate, fremovexattr};

use crate::platform::{Mode, Stat, lock_whole, page_size};

/// These extended attributes describe the old bytes, or where the file system put them.
pub(in crate::platform) const NOT_HANDED_DOWN: [&str; 5] =
    ["trusted.", "lustre.", "security.capability", "security.ima", "security.evm"];

/// Takes the lock that stock HDF5 takes, or with `None` gives it up. It never waits.
pub(crate) fn flock(file: &File, mode: Option<Mode>) -> io::Result<()> {
    lock_whole(file, mode)
}

/// Returns once the bytes and the size of the file that was opened as `path` would survive a loss of power.
pub(crate) fn sync_data(file: &File, _path: &Path) -> io::Result<()> {
    file.sync_data()
}

/// The same, for its permissions too, or for the names in a folder.
pub fn sync_all(file: &File, _path: &Path) -> io::Result<()> {
    file.sync_all()
}

/// Syncs the whole file system that holds `file`, and says whether the system could.
pub(crate) fn sync_file_system(file: &File) -> io::Result<bool> {
    Ok(rustix::fs::syncfs(file).map(|()| true)?)
}

/// Finds room for a large write, and keeps the size. If there is no room, the write says so.
pub(crate) fn reserve(file: &File, range: Range<u64>) {
    let _ = fallocate(file, FallocateFlags::KEEP_SIZE, range.start, range.end - range.start);
}

/// Starts to send `range` to the disk. The next sync reports any error.
pub(crate) fn start_writeback(file: &File, range: Range<u64>) {
    let (start, len) = (range.start as _, (range.end - range.start) as _);
    // SAFETY: the descriptor is open, and the call takes no pointer.
    unsafe { libc::sync_file_range(file.as_raw_fd(), start, len, libc::SYNC_FILE_RANGE_WRITE) };
}

/// Forgets what this machine has cached of `range`. It is needed only where `merges_pages` holds.
pub(crate) fn drop_cache(file: &File, range: Range<u64>) -> io::Result<()> {
    // The kernel caches in pieces of up to this size, and drops only whole ones.
    const FOLIO: u64 = 2 << 20;
    let (start, end) = (range.start / FOLIO * FOLIO, range.end.next_multiple_of(FOLIO));
    Ok(fadvise(file, start, (end - start).try_into().ok(), Advice::DontNeed)?)
}

/// Asks for large pages under a large buffer, since filling fresh memory is mostly the cost of its page faults.
pub(crate) fn prefer_huge_pages(bytes: &mut Vec<u8>) {
    if bytes.capacity() >= 4 << 20 {
        // All of its mapping gets the advice, or the allocator could no longer move that whole.
        let lead = bytes.as_ptr().addr() % page_size() as usize;
        let start = bytes.as_mut_ptr().wrapping_sub(lead).cast();
        // SAFETY: the pages are mapped, and this advice changes none of their bytes.
        unsafe { libc::madvise(start, lead + bytes.capacity(), libc::MADV_HUGEPAGE) };
    }
}

/// Whether a gap that a writer left may still be there, as it would not be after a copy over the file.
pub(crate) fn may_have_holes(file: &Stat) -> bool {
    file.metadata.blocks() * 512 < file.metadata.len()
}

/// Where an open file is now, whatever links led to it and whatever has been renamed since.
pub(crate) fn place_of(file: &File) -> Option<PathBuf> {
    fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok()
}

/// Copies the access list along with the attributes. Gives what `copy` refused, and whether the list is kept.
pub(in crate::platform) fn with_access_list(
    _old: &File,
    new: &File,
    copy: impl FnOnce() -> Vec<String>,
) -> (Vec<String>, bool) {
    const ACL: &str = "system.posix_acl_access";
    // The folder's default list may admit more than the old file did.
    let _ = fremovexattr(new, ACL);
    let refused = copy();
    let is_kept = !refused.iter().any(|name| name == ACL);
    (refused, is_kept)
}
