//! How the handles on one file know of each other.
//!
//! Stock HDF5 takes `flock`: shared to read, exclusive to write. Esker takes it shared to do either, which
//! keeps stock writers out and lets stock readers in. Among themselves Esker's handles use open file
//! description locks, on bytes far beyond any file's end. Where `flock` is a lock on every byte, a handle
//! keeps only the last byte of it.

mod list;

use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use esker_error::{Error, Result, error};
use libc::{F_GETLK, F_OFD_GETLK, F_OFD_SETLK, F_RDLCK, F_UNLCK, F_WRLCK, LOCK_EX, LOCK_SH, LOCK_UN, c_int};
use rustix::io::Errno;

pub(crate) use self::list::listed;
use crate::mount::{Kind, Mount};

/// The holder of a [`Claim`](crate::Claim) has a read lock on one of the 2^60 bytes from here.
pub(crate) const CLAIMS: u64 = 1 << 61;
/// A reader holds either this or the byte of commit 0, so that readers can be counted.
pub(crate) const MOVED: u64 = WRITER - 2;
pub(crate) const WRITER: u64 = READERS - 1;
/// A reader of commit N holds a read lock on byte `READERS + N`.
pub(crate) const READERS: u64 = 1 << 62;
/// Stands for `flock` where that is a byte lock, or is missing.
const LAST: u64 = i64::MAX as u64;

/// Whether to lock files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Locking {
    /// As `HDF5_USE_FILE_LOCKING` says, and without it [`Self::BestEffort`].
    #[default]
    Default,
    /// Fail if the file system has no locks.
    Required,
    /// Use whichever locks the file system has.
    BestEffort,
    /// Take none, whatever the environment says.
    Off,
}

impl Locking {
    /// What a user's wish for no locks comes to. The environment overrides it, as in the stock library.
    pub fn declined() -> Self {
        Self::of_environment().unwrap_or(Self::Off)
    }

    fn of_environment() -> Option<Self> {
        match std::env::var("HDF5_USE_FILE_LOCKING").as_deref() {
            Ok("FALSE" | "0") => Some(Self::Off),
            Ok("TRUE" | "1") => Some(Self::Required),
            Ok("BEST_EFFORT") => Some(Self::BestEffort),
            _ => None,
        }
    }

    pub(crate) fn resolve(self) -> Self {
        if self == Self::Off { self } else { Self::of_environment().unwrap_or(self) }
    }
}

/// The registry of readers and the writer of one file. Commit numbers are below 2^62. Locks may be missing, or
/// reach only one machine, so a handle that is not seen may still be there.
pub trait Locks: Send + Sync {
    /// Marks this handle as a reader of `commit`, until it is closed. A reader begins with commit 0.
    fn register(&self, commit: u64) -> Result<()>;

    fn unregister(&self, commit: u64) -> Result<()>;

    /// A commit in `commits` that another handle reads, if there is any. While a lock on the whole file hides the
    /// readers, a writer is told the first.
    fn any_reader(&self, commits: Range<u64>) -> Result<Option<u64>>;

    /// Whether another handle is seen to have the file open for writing, by its lock or its lease.
    fn has_writer(&self) -> Result<bool>;

    /// Whether this handle takes locks. If not, it sees no other handle and none sees it.
    fn is_enforced(&self) -> bool {
        true
    }

    /// For a writer: whether nothing else has the file open, where that can be known. It takes a few microseconds,
    /// in one of which an `open` with `O_NONBLOCK` would be told to try again, so ask only when the answer is of use.
    fn is_alone(&self) -> Option<bool> {
        None
    }

    /// For a writer: whether something that is not a registered reader may have the file open. It can take
    /// milliseconds.
    fn has_stock_reader(&self) -> Result<bool> {
        Ok(false)
    }
}

fn outcome(code: c_int) -> Result<(), Errno> {
    let errno = || Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO);
    if code == -1 { Err(errno()) } else { Ok(()) }
}

fn flock(file: &File, how: c_int) -> Result<(), Errno> {
    // SAFETY: the descriptor is open.
    outcome(unsafe { libc::flock(file.as_raw_fd(), how | libc::LOCK_NB) })
}

fn range_lock(file: &File, command: c_int, kind: c_int, bytes: Range<u64>) -> Result<libc::flock, Errno> {
    // SAFETY: `flock` is plain data, for which zeros are valid.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    lock.l_type = kind as _;
    lock.l_whence = libc::SEEK_SET as _;
    lock.l_start = bytes.start as _;
    // A length of 0 reaches the last byte.
    lock.l_len = if bytes.end > LAST { 0 } else { (bytes.end - bytes.start) as _ };
    // SAFETY: the descriptor is open, and these commands take a pointer to a `flock`.
    outcome(unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) }).map(|()| lock)
}

fn set(file: &File, kind: c_int, byte: u64) -> Result<(), Errno> {
    range_lock(file, F_OFD_SETLK, kind, byte..byte + 1).map(drop)
}

/// Where some lock on `bytes` starts. `F_GETLK` counts this description's own locks, and `F_OFD_GETLK` does not.
fn first_held(file: &File, command: c_int, bytes: Range<u64>) -> Result<Option<u64>, Errno> {
    let lock = range_lock(file, command, F_WRLCK, bytes)?;
    Ok((c_int::from(lock.l_type) != F_UNLCK).then_some(lock.l_start as u64))
}

fn is_conflict(errno: Errno) -> bool {
    matches!(errno, Errno::AGAIN | Errno::ACCESS)
}

pub(crate) fn refusal(cause: &str) -> Error {
    error!(Locked, "unable to lock file: {cause}").with_code(libc::EAGAIN)
}

/// What a look at some of Esker's bytes finds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sight {
    Free,
    Mark(u64),
    /// Another program's lock on the whole file, behind which there may be marks.
    Covered,
}

type Emptying<'a> = &'a dyn Fn(&Hold) -> Result<()>;

/// The locks that one description of a file holds.
#[derive(Default)]
pub(crate) struct Hold {
    mount: Option<Mount>,
    has_flock: AtomicBool,
    has_bytes: AtomicBool,
    has_moved: AtomicBool,
}

impl Hold {
    /// Takes the locks that a new handle needs. With `empty`, which is then called, no other may have the file open.
    pub fn acquire(
        file: &File,
        locking: Locking,
        writing: bool,
        empty: Option<Emptying<'_>>,
    ) -> Result<Self> {
        let mut hold = Self::default();
        if locking == Locking::Off {
            return empty.map_or(Ok(()), |empty| empty(&hold)).map(|()| hold);
        }
        hold.mount = Some(Mount::of(file)?);
        match hold.enter(file, writing, empty.is_some()) {
            Err(errno) if is_conflict(errno) => {
                return Err(refusal(match writing && is_marked(file) {
                    true => "another writer has the file open",
                    _ if empty.is_some() => "the file is open elsewhere, so it cannot be replaced",
                    _ => "another program has locked the file to write it",
                }));
            }
            Err(errno) if locking == Locking::Required => {
                return Err(Error::from(std::io::Error::from(errno)).context(
                    "the file system has no locks; set HDF5_USE_FILE_LOCKING=BEST_EFFORT to go on without them",
                ));
            }
            _ => {}
        }
        if let Some(empty) = empty {
            empty(&hold)?;
            hold.share(file).map_err(std::io::Error::from)?;
        }
        if writing && hold.has_bytes() {
            hold.mark_writer(file, true)?;
        }
        Ok(hold)
    }

    pub fn kind(&self, file: &File) -> Kind {
        self.mount.or_else(|| Mount::of(file).ok()).map_or(Kind::Network, |mount| mount.kind)
    }

    fn is_mandatory(&self) -> bool {
        self.mount.is_some_and(|mount| mount.kind == Kind::Mandatory)
    }

    pub fn is_plain(&self) -> bool {
        self.mount.is_some_and(|mount| mount.is_plain)
    }

    pub fn has_flock(&self) -> bool {
        self.has_flock.load(Relaxed)
    }

    pub fn has_bytes(&self) -> bool {
        self.has_bytes.load(Relaxed)
    }

    /// Whether a writer's lock is known to be seen by every machine that can open the file.
    pub fn is_seen_everywhere(&self, file: &File) -> bool {
        let Some(mut mount) = self.mount.filter(|it| it.kind != Kind::Network && self.has_bytes()) else {
            return false;
        };
        if !mount.keeps_locks && self.mark(file, CLAIMS) {
            mount.note(|mount| mount.keeps_locks = true);
        }
        mount.keeps_locks
    }

    /// Takes `flock`, or the byte that stands for it. Fails if another holds it, or if no kind of lock works.
    fn enter(&mut self, file: &File, writing: bool, alone: bool) -> Result<(), Errno> {
        let how = if alone { LOCK_EX } else { LOCK_SH };
        match if self.is_mandatory() { Err(Errno::NOTSUP) } else { flock(file, how) } {
            Ok(()) => *self.has_flock.get_mut() = true,
            // Only where `flock` is a byte lock can a writer's mark be what stands in its way.
            Err(errno) if is_conflict(errno) => {
                if writing || !is_marked(file) {
                    return Err(errno);
                }
            }
            Err(_) => {}
        }
        let Some(mount) = self.mount.as_mut().filter(|_| *self.has_flock.get_mut()) else {
            set(file, if alone { F_WRLCK } else { F_RDLCK }, LAST)?;
            *self.has_bytes.get_mut() = true;
            return Ok(());
        };
        let seen = if mount.is_plain { Ok(None) } else { first_held(file, F_GETLK, 0..1) };
        if !mount.is_plain && mount.kind == Kind::Local && seen == Ok(None) {
            mount.note(|mount| mount.is_plain = true);
        }
        *self.has_bytes.get_mut() = seen.is_ok();
        if !alone {
            self.trim(file, writing);
        }
        Ok(())
    }

    /// Turns the exclusive lock into the shared one.
    fn share(&mut self, file: &File) -> Result<(), Errno> {
        if self.has_flock() {
            flock(file, LOCK_SH)?;
            self.trim(file, true);
        } else if self.has_bytes() {
            // An SMB server converts no lock.
            set(file, F_UNLCK, LAST).and_then(|()| set(file, F_RDLCK, LAST))?;
        }
        Ok(())
    }

    /// Where `flock` is a byte lock, gives up all but its last byte. Elsewhere that changes nothing.
    fn trim(&mut self, file: &File, writing: bool) {
        if self.is_plain() || !self.has_bytes() {
            return;
        }
        if writing && std::os::unix::fs::FileExt::write_at(file, &[], 0).is_err() {
            self.mount.iter_mut().for_each(|mount| mount.kind = Kind::Mandatory);
        }
        *self.has_bytes.get_mut() = range_lock(file, F_OFD_SETLK, F_UNLCK, 0..LAST).is_ok();
    }

    /// An exclusive mark would shut stock readers out where `flock` is a byte lock. So there it is shared, and the
    /// writer looks for a rival, unless a stock reader's lock would forbid its writes.
    pub fn mark_writer(&self, file: &File, can_write: bool) -> Result<()> {
        let kind = if can_write && (self.is_plain() || self.is_mandatory()) { F_WRLCK } else { F_RDLCK };
        let mut sight = Sight::Free;
        // Two writers that come together both step back, and a handle covers the file for a moment as it opens.
        for _ in 0..if self.is_plain() { 1 } else { 8 } {
            if sight != Sight::Free {
                let _ = set(file, F_UNLCK, WRITER);
                std::thread::sleep(Duration::from_micros(fastrand::u64(..2000)));
            }
            sight = match set(file, kind, WRITER) {
                Ok(()) if kind == F_WRLCK => Sight::Free,
                Ok(()) => self.look(file, F_OFD_GETLK, WRITER..READERS)?,
                Err(errno) if is_conflict(errno) => Sight::Mark(WRITER),
                Err(_) => {
                    self.has_bytes.store(false, Relaxed);
                    Sight::Free
                }
            };
            if sight == Sight::Free {
                return Ok(());
            }
        }
        match sight {
            Sight::Covered if listed(file).is_none_or(|listed| listed.writers <= 1) => Ok(()),
            _ if kind == F_WRLCK && self.is_covered(file)? => {
                Err(refusal("another program has a lock on the whole file"))
            }
            _ => Err(refusal("another writer has the file open")),
        }
    }

    /// Whether another program holds a byte lock on the whole file.
    pub fn is_covered(&self, file: &File) -> Result<bool> {
        Ok(self.has_bytes() && first_held(file, F_OFD_GETLK, 0..1).map_err(std::io::Error::from)?.is_some())
    }

    pub fn look(&self, file: &File, command: c_int, bytes: Range<u64>) -> Result<Sight> {
        if bytes.is_empty() || !self.has_bytes() {
            return Ok(Sight::Free);
        }
        Ok(match first_held(file, command, bytes.clone()).map_err(std::io::Error::from)? {
            None => Sight::Free,
            // An SMB server does not say where a lock starts.
            Some(start) if start < CLAIMS || (self.is_mandatory() && self.is_covered(file)?) => {
                Sight::Covered
            }
            Some(start) => Sight::Mark(start.max(bytes.start)),
        })
    }

    /// Takes a shared lock on `byte`, and says whether it can then be seen. Some mounts grant locks and keep none.
    pub fn mark(&self, file: &File, byte: u64) -> bool {
        self.has_bytes()
            && set(file, F_RDLCK, byte).is_ok()
            && matches!(first_held(file, F_GETLK, byte..byte + 1), Ok(Some(_)))
    }

    pub fn set_reader(&self, file: &File, commit: u64, held: bool) -> Result<()> {
        if !self.has_bytes() {
            return Ok(());
        }
        let change = || {
            if commit == 0 && held && self.has_moved.swap(false, Relaxed) {
                set(file, F_UNLCK, MOVED)?;
            }
            set(file, if held { F_RDLCK } else { F_UNLCK }, READERS + commit % READERS)?;
            if commit == 0 && !held && !self.has_moved.swap(true, Relaxed) {
                set(file, F_RDLCK, MOVED)?;
            }
            Ok(())
        };
        match change() {
            // A server can run out of locks, or lose its lock daemon.
            Err(Errno::NOLCK | Errno::NOSYS | Errno::NOTSUP) => Ok(()),
            done => Ok(done.map_err(std::io::Error::from)?),
        }
    }

    pub fn reader(&self, file: &File, commits: Range<u64>) -> Result<Sight> {
        let byte = |commit: u64| READERS + commit.min(READERS - 1);
        self.look(file, F_OFD_GETLK, byte(commits.start)..byte(commits.end))
    }

    /// Gives up `flock` for the byte that stands for it, since it has turned out to forbid writes.
    pub fn make_way_for_writes(&self, file: &File) {
        if self.is_plain() && self.has_flock.swap(false, Relaxed) {
            let _ = flock(file, LOCK_UN);
            let _ = set(file, F_RDLCK, LAST);
        }
    }

    /// Gives up every lock. Closing the file does so anyway, so a failure is only a delay.
    pub fn release(&self, file: &File) {
        if self.has_flock.swap(false, Relaxed) {
            let _ = flock(file, LOCK_UN);
        }
        if self.has_bytes.swap(false, Relaxed) {
            let _ = range_lock(file, F_OFD_SETLK, F_UNLCK, 0..LAST + 1);
        }
    }
}

fn is_marked(file: &File) -> bool {
    first_held(file, F_OFD_GETLK, WRITER..READERS) == Ok(Some(WRITER))
}
