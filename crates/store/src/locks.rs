//! How the handles on one file know of each other.
//!
//! Stock HDF5 takes `flock`: shared to read, exclusive to write. Esker takes it shared to do either, which
//! keeps stock writers out and lets stock readers in. Among themselves Esker's handles use open file
//! description locks, on bytes far beyond any file's end.

use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;

use esker_error::{Error, Result, error};
use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;

/// A reader of commit N holds a read lock on byte `READERS + N`.
const READERS: u64 = 1 << 62;
/// The writer holds a write lock on this byte.
const WRITER: u64 = READERS - 1;

/// Whether to lock files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Locking {
    /// As `HDF5_USE_FILE_LOCKING` says; without it, a writer needs locks and a reader takes them if it can.
    #[default]
    Default,
    Required,
    /// Lock unless the file system cannot.
    BestEffort,
    Off,
}

impl Locking {
    /// The environment overrides the program, as it does in the stock library.
    pub(crate) fn resolve(self, writing: bool) -> Self {
        match (std::env::var("HDF5_USE_FILE_LOCKING").as_deref(), self) {
            (Ok("FALSE" | "0"), _) => Self::Off,
            (Ok("TRUE" | "1"), _) => Self::Required,
            (Ok("BEST_EFFORT"), _) => Self::BestEffort,
            (_, Self::Default) if writing => Self::Required,
            (_, Self::Default) => Self::BestEffort,
            _ => self,
        }
    }
}

/// The registry of readers and the writer of one file. Commit numbers are below 2^62.
pub trait Locks: Send + Sync {
    /// Marks this handle as a reader of `commit`, until it is closed.
    fn register(&self, commit: u64) -> Result<()>;

    fn unregister(&self, commit: u64) -> Result<()>;

    /// A commit in `commits` that another handle reads, if there is any.
    fn any_reader(&self, commits: Range<u64>) -> Result<Option<u64>>;

    /// Whether any handle reads `commit`, this one included. After a fork, two processes share what this one holds.
    fn is_read(&self, commit: u64) -> Result<bool>;

    /// Whether another handle has the file open for writing.
    fn has_writer(&self) -> Result<bool>;

    /// Whether this handle takes locks. If not, it sees no other handle and none sees it.
    fn is_enforced(&self) -> bool {
        true
    }
}

fn range_lock(
    file: &File,
    command: libc::c_int,
    kind: libc::c_int,
    bytes: Range<u64>,
) -> Result<libc::flock, Errno> {
    // SAFETY: `flock` is plain data, for which zeros are valid.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    lock.l_type = kind as _;
    lock.l_whence = libc::SEEK_SET as _;
    lock.l_start = bytes.start as _;
    lock.l_len = (bytes.end - bytes.start) as _;
    // SAFETY: the descriptor is open, and these commands take a pointer to a `flock`.
    if unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } == -1 {
        return Err(Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO));
    }
    Ok(lock)
}

pub(crate) fn set_reader(file: &File, commit: u64, held: bool) -> Result<()> {
    let kind = if held { libc::F_RDLCK } else { libc::F_UNLCK };
    let byte = READERS + commit % READERS;
    range_lock(file, libc::F_OFD_SETLK, kind as _, byte..byte + 1).map_err(std::io::Error::from)?;
    Ok(())
}

fn holder(file: &File, bytes: Range<u64>) -> Result<Option<u64>> {
    if bytes.is_empty() {
        return Ok(None);
    }
    let lock = range_lock(file, libc::F_OFD_GETLK, libc::F_WRLCK as _, bytes.clone())
        .map_err(std::io::Error::from)?;
    Ok((lock.l_type != libc::F_UNLCK as libc::c_short).then_some((lock.l_start as u64).max(bytes.start)))
}

pub(crate) fn any_reader(file: &File, commits: Range<u64>) -> Result<Option<u64>> {
    let bytes = READERS + commits.start.min(READERS - 1)..READERS + commits.end.min(READERS - 1);
    Ok(holder(file, bytes)?.map(|byte| byte - READERS))
}

pub(crate) fn is_read(file: &File, commit: u64) -> Result<bool> {
    let byte = READERS + commit % READERS;
    // Asked on behalf of the process, the kernel counts this description's own locks too.
    let lock =
        range_lock(file, libc::F_GETLK, libc::F_WRLCK as _, byte..byte + 1).map_err(std::io::Error::from)?;
    Ok(lock.l_type != libc::F_UNLCK as libc::c_short)
}

pub(crate) fn has_writer(file: &File) -> Result<bool> {
    Ok(holder(file, WRITER..READERS)?.is_some())
}

/// Gives up every lock. Closing the file is about to do so anyway, so a failure changes nothing.
pub(crate) fn release(file: &File) {
    let _ = flock(file, FlockOperation::NonBlockingUnlock);
    let _ = range_lock(file, libc::F_OFD_SETLK, libc::F_UNLCK as _, WRITER..2 * READERS - 1);
}

pub(crate) fn share(file: &File) -> Result<()> {
    Ok(flock(file, FlockOperation::NonBlockingLockShared).map_err(std::io::Error::from)?)
}

/// Takes the locks that a new handle needs, and says whether the file system has locks. With `alone`, no other
/// handle may have the file open, nor open it until [`share`].
pub(crate) fn acquire(file: &File, locking: Locking, writing: bool, alone: bool) -> Result<bool> {
    if locking == Locking::Off {
        return Ok(false);
    }
    let attempt = || -> Result<(), (Errno, &str)> {
        if writing {
            range_lock(file, libc::F_OFD_SETLK, libc::F_WRLCK as _, WRITER..READERS)
                .map_err(|errno| (errno, "another writer has the file open"))?;
        }
        if alone {
            return flock(file, FlockOperation::NonBlockingLockExclusive)
                .map_err(|errno| (errno, "the file is open elsewhere, so it cannot be replaced"));
        }
        flock(file, FlockOperation::NonBlockingLockShared)
            .map_err(|errno| (errno, "another program has locked the file to write it"))
    };
    match attempt() {
        Ok(()) => Ok(true),
        Err((Errno::AGAIN | Errno::ACCESS, cause)) => {
            Err(error!(Locked, "unable to lock file: {cause}").with_code(libc::EAGAIN))
        }
        Err(_) if locking == Locking::BestEffort => Ok(false),
        Err((errno, _)) => Err(Error::from(std::io::Error::from(errno))
            .context("the file system has no locks; set HDF5_USE_FILE_LOCKING=FALSE to go on without them")),
    }
}
