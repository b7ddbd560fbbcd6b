//! Files, folders and their names. The standard library lets others read, write, rename and remove what it opens.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString, c_int};
use std::fs::{self, File, FileType, Metadata, OpenOptions};
use std::io::{self, ErrorKind};
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::os::windows::ffi::OsStringExt;
use std::os::windows::fs::{FileExt, FileTypeExt, MetadataExt, OpenOptionsExt, symlink_dir, symlink_file};
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, ERROR_DIRECTORY_NOT_SUPPORTED, ERROR_DISK_FULL, ERROR_IO_DEVICE,
    ERROR_SHARING_VIOLATION, INVALID_HANDLE_VALUE,
};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, DELETE, FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_OPEN_REPARSE_POINT,
    FILE_ID_INFO, FILE_SHARE_DELETE, FILE_SHARE_READ, FILE_SHARE_WRITE, FILE_WRITE_ATTRIBUTES, FileIdInfo,
    GetFileInformationByHandle, GetFileInformationByHandleEx, GetFinalPathNameByHandleW, ReOpenFile,
};

use super::mount::remote_protocol;
use super::{checked, has_code};
use crate::platform::{Readers, Stat};

/// Windows promises a true time only once the handle that wrote is closed.
pub(crate) const STAMPS_LATE: bool = true;
/// NTFS leaves them only in a file that is marked as sparse, for good.
pub const LEAVES_HOLES: bool = false;
pub(crate) const DEVICE_FAILED: i32 = ERROR_IO_DEVICE as i32;
pub(crate) const DEVICE_FULL: i32 = ERROR_DISK_FULL as i32;

/// A name is text here, and stock HDF5 takes the names in a file as UTF-8.
pub fn os_str(bytes: &[u8]) -> Cow<'_, OsStr> {
    match String::from_utf8_lossy(bytes) {
        Cow::Borrowed(text) => OsStr::new(text).into(),
        Cow::Owned(text) => OsString::from(text).into(),
    }
}

pub fn stat(file: &File) -> io::Result<Stat> {
    const TICKS: i64 = 10_000_000;
    const SECONDS_BEFORE_1970: i64 = 11_644_473_600;
    let (mut found, mut wide) = (BY_HANDLE_FILE_INFORMATION::default(), FILE_ID_INFO::default());
    let (handle, size) = (file.as_raw_handle(), size_of::<FILE_ID_INFO>() as u32);
    // SAFETY: the handle is open, and each call fills the structure that it is given.
    let has_wide = unsafe {
        checked(GetFileInformationByHandle(handle, &raw mut found))?;
        GetFileInformationByHandleEx(handle, FileIdInfo, (&raw mut wide).cast(), size) != 0
    };
    // ReFS needs 128 bits to tell its files apart.
    let inode = match u128::from_le_bytes(wide.FileId.Identifier) {
        id if has_wide && id >> 64 != 0 => (id as u64) ^ ((id >> 64) as u64).rotate_left(32),
        _ => u64::from(found.nFileIndexHigh) << 32 | u64::from(found.nFileIndexLow),
    };
    let metadata = file.metadata()?;
    let time = metadata.last_write_time() as i64;
    let modified = (time / TICKS - SECONDS_BEFORE_1970, time % TICKS * 100);
    Ok(Stat {
        device: found.dwVolumeSerialNumber.into(),
        inode,
        links: found.nNumberOfLinks.into(),
        modified,
        metadata,
    })
}

/// Opens a file or a folder with these rights.
pub(super) fn open_for(rights: u32, path: &Path) -> io::Result<File> {
    File::options().access_mode(rights).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)
}

pub fn stat_at(path: &Path) -> io::Result<Stat> {
    // A handle without rights conflicts with no other.
    stat(&open_for(0, path)?)
}

/// The standard library gives only the time of creation.
pub fn time_of_change(file: &Metadata) -> (i64, i64) {
    (file.creation_time() as i64, 0)
}

pub fn set_modified(path: &Path, time: SystemTime) -> io::Result<()> {
    open_for(FILE_WRITE_ATTRIBUTES, path)?.set_modified(time)
}

/// A link says whether it leads to a folder. Making one needs an administrator, or developer mode.
pub fn copy_link(link: &Path, copy: &Path) -> io::Result<()> {
    let (text, kind) = (link.read_link()?, link.symlink_metadata()?.file_type());
    if kind.is_symlink_dir() { symlink_dir(text, copy) } else { symlink_file(text, copy) }
}

/// A pipe has no type of its own here.
pub fn is_pipe(_: FileType) -> bool {
    false
}

pub(crate) fn open_store(options: &mut OpenOptions, path: &Path, _writing: bool) -> io::Result<File> {
    options.open(path).map_err(|error| match error.kind() {
        // Windows says only that access to a folder is denied.
        ErrorKind::PermissionDenied if path.is_dir() => {
            io::Error::from_raw_os_error(ERROR_DIRECTORY_NOT_SUPPORTED as i32)
        }
        _ => error,
    })
}

pub fn open_any(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)
}

pub(crate) fn open_directly(path: &Path) -> io::Result<File> {
    File::options().write(true).custom_flags(FILE_FLAG_OPEN_REPARSE_POINT).open(path)
}

/// A new file has its folder's access list.
pub fn create_new(path: &Path, _private: bool) -> io::Result<File> {
    File::options().write(true).create_new(true).open(path)
}

pub fn check_writable(path: &Path) -> io::Result<()> {
    File::options().write(true).open(path).map(drop)
}

#[inline]
pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    // The offsets that are negative as signed numbers have meanings of their own.
    if offset > i64::MAX as u64 {
        Err(ErrorKind::InvalidInput.into())
    } else {
        file.seek_read(buffer, offset)
    }
}

pub fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    let mut done = 0;
    while done < buffer.len() {
        match read_at(file, &mut buffer[done..], offset + done as u64)? {
            0 => return Err(ErrorKind::UnexpectedEof.into()),
            count => done += count,
        }
    }
    Ok(())
}

pub fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    if offset > i64::MAX as u64 {
        return Err(ErrorKind::InvalidInput.into());
    }
    let mut done = 0;
    while done < bytes.len() {
        match file.seek_write(&bytes[done..], offset + done as u64)? {
            0 => return Err(ErrorKind::WriteZero.into()),
            count => done += count,
        }
    }
    Ok(())
}

pub(crate) fn refuses_writes(file: &File) -> bool {
    file.seek_write(&[], 0).is_err()
}

/// Closing reports nothing here, so what a server has yet to accept is flushed.
pub fn check_close(file: &File) -> io::Result<()> {
    match remote_protocol(file).map(|_| file.sync_all()) {
        // A handle that cannot flush has not written.
        Some(Err(error)) if !has_code(&error, &[ERROR_ACCESS_DENIED]) => Err(error),
        _ => Ok(()),
    }
}

pub(crate) fn sync_data(file: &File, path: &Path) -> io::Result<()> {
    sync_all(file, path)
}

/// Only a handle that can write can flush. NTFS then flushes a folder too, but no file system promises to.
pub fn sync_all(file: &File, path: &Path) -> io::Result<()> {
    let anew = || File::options().write(true).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)?.sync_all();
    match file.sync_all() {
        Err(_) if file.metadata()?.is_dir() => anew().or(Ok(())),
        Err(error) if has_code(&error, &[ERROR_ACCESS_DENIED]) => anew(),
        done => done,
    }
}

/// That needs an administrator.
pub(crate) fn sync_file_system(_: &File) -> io::Result<bool> {
    Ok(false)
}

fn is_in_use(outcome: &io::Result<()>) -> bool {
    outcome.as_ref().is_err_and(|error| has_code(error, &[ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION]))
}

/// NTFS replaces an open file if every handle allows that, as Esker's do and the C library's do not. Other file systems
/// never do, and none moves a folder with an open file in it. So whoever opens it after `let_go` makes the rename fail.
pub fn rename(from: &Path, to: &Path, let_go: impl FnOnce()) -> io::Result<()> {
    let first = fs::rename(from, to);
    if !is_in_use(&first) {
        return first;
    }
    let_go();
    // A virus scanner opens a new file for a moment.
    for pause in 0..10 {
        let outcome = fs::rename(from, to);
        if !is_in_use(&outcome) {
            return outcome;
        }
        std::thread::sleep(Duration::from_millis(1 << pause));
    }
    Err(io::Error::other("Windows refuses to replace it: a program has it open, or you may not delete it"))
}

pub fn exchange(_: &Path, _: &Path) -> bool {
    false
}

/// Except on NTFS, a removed file keeps its name until its last handle closes. So it gets another first.
pub fn remove_file(path: &Path) -> io::Result<()> {
    let aside = path.with_file_name(format!(".esker-{:x}.removed", fastrand::u64(..)));
    let kind = path.symlink_metadata()?.file_type();
    if kind.is_symlink_dir() {
        return fs::remove_dir(path);
    }
    if !kind.is_file() || fs::rename(path, &aside).is_err() {
        return fs::remove_file(path);
    }
    fs::remove_file(&aside).inspect_err(|_| _ = fs::rename(&aside, path))
}

pub fn lists_descriptors(_: &Path) -> bool {
    false
}

/// Windows does not list a process's files.
pub fn is_written_here(_: &Path) -> bool {
    false
}

pub fn descriptor(_: &File) -> Option<c_int> {
    None
}

/// # Safety
/// As on Unix.
pub unsafe fn borrow_descriptor(_: c_int) -> Option<ManuallyDrop<File>> {
    None
}

pub(crate) fn place_of(file: &File) -> Option<PathBuf> {
    let mut name = vec![0; 1 << 15];
    // SAFETY: the handle is open, and the call writes no more than the length.
    let len =
        unsafe { GetFinalPathNameByHandleW(file.as_raw_handle(), name.as_mut_ptr(), name.len() as u32, 0) };
    name.get(..len as usize).filter(|name| !name.is_empty()).map(|name| OsString::from_wide(name).into())
}

pub(crate) fn is_only_description(_: &File) -> Option<bool> {
    None
}

/// The writer's lock is exclusive here, so a rival never gets so far.
pub(crate) fn has_rival_writer(_: &File) -> bool {
    false
}

/// Stock HDF5 opens a file through the C library, which lets nobody delete it. Esker's handles do. So a stock reader,
/// even one without a lock or on another machine, shows when the right to delete is asked for.
pub(crate) fn find_readers(file: &File, _has_flock: bool) -> Readers {
    let sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    // SAFETY: the handle is open.
    match unsafe { ReOpenFile(file.as_raw_handle(), DELETE, sharing, 0) } {
        // A user who lacks that right cannot tell.
        INVALID_HANDLE_VALUE => Readers::Stock,
        handle => {
            // SAFETY: the new handle is ours to close.
            drop(unsafe { OwnedHandle::from_raw_handle(handle) });
            Readers::Unseen
        }
    }
}

/// NTFS leaves no holes unless it is asked to, so a file without any need not be a copy.
pub(crate) fn may_have_holes(_: &Stat) -> bool {
    true
}

pub(crate) fn reserve(_: &File, _: Range<u64>) {}

pub(crate) fn start_writeback(_: &File, _: Range<u64>) {}

pub(crate) fn drop_cache(_: &File, _: Range<u64>) -> io::Result<()> {
    Ok(())
}

pub(crate) fn prefer_huge_pages(_: &mut Vec<u8>) {}

pub(crate) fn page_size() -> u64 {
    4096
}
