//! Open file description locks, which last until the last copy of the descriptor is closed.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;

use libc::{F_GETLK, F_OFD_GETLK, F_OFD_SETLK, F_RDLCK, F_UNLCK, F_WRLCK, c_int, c_short};

use crate::platform::marks::LAST;
use crate::platform::{Mode, Whose};

/// Whether a lock forbids reads and writes on every file system. Any open file can then take an exclusive one.
pub const LOCKS_ARE_MANDATORY: bool = false;

/// Takes byte locks for one open file. None of its calls waits for another's lock.
#[derive(Default)]
pub struct Locker(());

// The kinds of lock are `int` on Linux and `short` on macOS.
const SHARED: c_short = F_RDLCK as _;
const EXCLUSIVE: c_short = F_WRLCK as _;
const UNLOCKED: c_short = F_UNLCK as _;

fn call(file: &File, command: c_int, kind: c_short, bytes: Range<u64>) -> io::Result<libc::flock> {
    // SAFETY: `flock` is plain data, for which zeros are valid.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    lock.l_type = kind;
    lock.l_whence = libc::SEEK_SET as _;
    lock.l_start = bytes.start as _;
    // A length of 0 reaches the last byte.
    lock.l_len = if bytes.end > LAST { 0 } else { (bytes.end - bytes.start) as _ };
    // SAFETY: the descriptor is open, and these commands take a pointer to a `flock`.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(lock),
    }
}

impl Locker {
    pub fn lock(&self, file: &File, mode: Mode, byte: u64) -> io::Result<()> {
        let kind = if mode == Mode::Shared { SHARED } else { EXCLUSIVE };
        call(file, F_OFD_SETLK, kind, byte..byte + 1).map(drop)
    }

    pub fn unlock(&self, file: &File, bytes: Range<u64>) -> io::Result<()> {
        call(file, F_OFD_SETLK, UNLOCKED, bytes).map(drop)
    }

    /// Where some lock on `bytes` starts.
    pub fn find(&self, file: &File, whose: Whose, bytes: Range<u64>) -> io::Result<Option<u64>> {
        let lock = call(file, if whose == Whose::Anyones { F_GETLK } else { F_OFD_GETLK }, EXCLUSIVE, bytes)?;
        Ok((lock.l_type != UNLOCKED).then_some(lock.l_start as u64))
    }
}

/// Calls `flock`, without waiting. `None` gives the lock up.
pub(in crate::platform) fn lock_whole(file: &File, mode: Option<Mode>) -> io::Result<()> {
    let how = match mode {
        Some(Mode::Shared) => libc::LOCK_SH,
        Some(Mode::Exclusive) => libc::LOCK_EX,
        None => libc::LOCK_UN,
    };
    // SAFETY: the descriptor is open.
    match unsafe { libc::flock(file.as_raw_fd(), how | libc::LOCK_NB) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// Whether a lock was refused because another holds one.
pub fn is_conflict(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES))
}

/// Whether a lock was refused because there are none to be had. A server can run out, or lose its lock daemon.
pub fn lacks_locks(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOLCK | libc::ENOSYS | libc::ENOTSUP))
}

/// Whether a mandatory lock may be why a write failed.
pub fn is_locked_out(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::EACCES)
}
