//! Files, folders and their names.

use std::borrow::Cow;
use std::ffi::{OsStr, c_int};
use std::fs::{self, File, FileType, Metadata, OpenOptions};
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::SystemTime;

use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::platform::Stat;

/// Marks Esker's read-only descriptors. It means nothing to them, and other processes can see it.
pub(in crate::platform) const READER_FLAG: c_int = libc::O_APPEND;
/// Whether others may not see a write in the file's time until the file is closed.
pub(crate) const STAMPS_LATE: bool = false;
/// Whether a write past a file's end leaves a hole, where the file system would otherwise store zeros.
pub const LEAVES_HOLES: bool = true;
/// The system's codes for a device that fails, and for one that is full.
pub(crate) const DEVICE_FAILED: i32 = libc::EIO;
pub(crate) const DEVICE_FULL: i32 = libc::ENOSPC;

/// The name that `bytes` spell, as they come from a file or from [`OsStr::as_encoded_bytes`].
pub fn os_str(bytes: &[u8]) -> Cow<'_, OsStr> {
    OsStr::from_bytes(bytes).into()
}

fn stat_of(metadata: Metadata) -> Stat {
    let modified = (metadata.mtime(), metadata.mtime_nsec());
    Stat { device: metadata.dev(), inode: metadata.ino(), links: metadata.nlink(), modified, metadata }
}

pub fn stat(file: &File) -> io::Result<Stat> {
    file.metadata().map(stat_of)
}

/// Follows symbolic links.
pub fn stat_at(path: &Path) -> io::Result<Stat> {
    path.metadata().map(stat_of)
}

/// A time that changes when a file is replaced, even by one with the same time of modification.
pub fn time_of_change(file: &Metadata) -> (i64, i64) {
    (file.ctime(), file.ctime_nsec())
}

/// Sets the time of modification of a file or a folder.
pub fn set_modified(path: &Path, time: SystemTime) -> io::Result<()> {
    File::open(path)?.set_modified(time)
}

/// Makes `copy` a symbolic link with the same text as `link`.
pub fn copy_link(link: &Path, copy: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(link.read_link()?, copy)
}

pub fn is_pipe(kind: FileType) -> bool {
    kind.is_fifo()
}

/// Opens a store's file, so that a writer can tell it from another program's.
pub(crate) fn open_store(options: &mut OpenOptions, path: &Path, writing: bool) -> io::Result<File> {
    options.custom_flags(if writing { 0 } else { READER_FLAG }).open(path)
}

/// Opens a file or a folder to read.
pub fn open_any(path: &Path) -> io::Result<File> {
    File::open(path)
}

/// Opens a file to write, without following a link or waiting for a pipe.
pub(crate) fn open_directly(path: &Path) -> io::Result<File> {
    File::options().write(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)
}

/// Makes a file that does not exist yet. Only its owner can open a `private` one, where the system has modes.
pub fn create_new(path: &Path, private: bool) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(if private { 0o600 } else { 0o666 }).open(path)
}

pub fn check_writable(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::access(path, rustix::fs::Access::WRITE_OK)?)
}

/// Reads once. On Windows this and [`write_all_at`] move the file's position.
#[inline]
pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    file.read_at(buffer, offset)
}

#[inline]
pub fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(buffer, offset)
}

#[inline]
pub fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}

/// Whether the system refuses even a write of nothing, as under a mandatory lock.
pub(crate) fn refuses_writes(file: &File) -> bool {
    file.write_at(&[], 0).is_err()
}

/// Reports what closing would. A network file system tells of a full quota only then.
pub fn check_close(file: &File) -> io::Result<()> {
    // Closing any descriptor of an open file flushes it, and the locks stay with the others.
    // SAFETY: the descriptor is our own copy, and is not used again.
    match unsafe { libc::close(file.try_clone()?.into_raw_fd()) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Renames `from` to `to`. If the system refuses because one is open, `let_go` closes the caller's own handles first.
pub fn rename(from: &Path, to: &Path, _let_go: impl FnOnce()) -> io::Result<()> {
    fs::rename(from, to)
}

/// Swaps two names in one step, and says whether the file system could.
pub fn exchange(one: &Path, other: &Path) -> bool {
    renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE).is_ok()
}

/// Removes a symbolic link, or a file that may be open, so that its name is free at once.
pub fn remove_file(path: &Path) -> io::Result<()> {
    fs::remove_file(path)
}

/// Whether the names in `folder` stand for open files, which need have no other name.
pub fn lists_descriptors(folder: &Path) -> bool {
    folder.canonicalize().is_ok_and(|it| it.starts_with("/proc") || it == Path::new("/dev/fd"))
}

/// The file's number in this process, where the C library and other processes know it by one.
pub fn descriptor(file: &File) -> Option<c_int> {
    Some(file.as_raw_fd())
}

/// The file behind one of the C library's descriptors, if [`read_at`] leaves its position alone.
///
/// # Safety
/// The descriptor must stay open for as long as the result is used.
pub unsafe fn borrow_descriptor(number: c_int) -> Option<ManuallyDrop<File>> {
    // SAFETY: the descriptor is open, and is never closed through this.
    Some(ManuallyDrop::new(unsafe { File::from_raw_fd(number) }))
}

pub(crate) fn page_size() -> u64 {
    // SAFETY: the call takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}
