//! How the handles on one file know of each other.
//!
//! Stock HDF5 takes `flock`: shared to read, exclusive to write. Esker takes it shared to do either, which
//! keeps stock writers out and lets stock readers in. Among themselves Esker's handles lock
//! [bytes](crate::platform::marks) far beyond any file's end. Where stock's lock is one on every byte, as on NFS,
//! macOS and Windows, a handle keeps only the last byte of it.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use esker_error::{Error, Result, error};

use crate::mount::Mount;
use crate::platform::marks::{CLAIMS, LAST, MOVED, READERS, UNUSED, WRITER};
use crate::platform::{self, Kind, Locker, Mode, Whose, flock, is_conflict};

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

pub(crate) fn refusal(cause: &str) -> Error {
    error!(Locked, "unable to lock file: {cause}").with_code(platform::EAGAIN)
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
    locker: Locker,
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
            Err(error) if is_conflict(&error) => {
                return Err(refusal(match writing && hold.is_marked(file) {
                    true => "another writer has the file open",
                    _ if empty.is_some() => "the file is open elsewhere, so it cannot be replaced",
                    _ => "another program has locked the file to write it",
                }));
            }
            Err(error) if locking == Locking::Required => {
                return Err(Error::from(error).context(
                    "the file system has no locks; set HDF5_USE_FILE_LOCKING=BEST_EFFORT to go on without them",
                ));
            }
            _ => {}
        }
        if let Some(empty) = empty {
            empty(&hold)?;
            hold.share(file)?;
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
        platform::LOCKS_ARE_MANDATORY || self.mount.is_some_and(|mount| mount.kind == Kind::Mandatory)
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
    fn enter(&mut self, file: &File, writing: bool, alone: bool) -> io::Result<()> {
        let mode = if alone { Mode::Exclusive } else { Mode::Shared };
        match if self.is_mandatory() {
            Err(io::ErrorKind::Unsupported.into())
        } else {
            flock(file, Some(mode))
        } {
            Ok(()) => *self.has_flock.get_mut() = true,
            // Only where `flock` is a byte lock can a writer's mark be what stands in its way.
            Err(error) if is_conflict(&error) => {
                if writing || !self.is_marked(file) {
                    return Err(error);
                }
            }
            Err(_) => {}
        }
        let Some(mount) = self.mount.as_mut().filter(|_| *self.has_flock.get_mut()) else {
            self.locker.lock(file, mode, LAST)?;
            *self.has_bytes.get_mut() = true;
            return Ok(());
        };
        let seen = if mount.is_plain {
            Ok(None)
        } else {
            self.locker.find(file, Whose::Anyones, UNUSED..UNUSED + 1)
        };
        if !mount.is_plain && mount.kind == Kind::Local && matches!(seen, Ok(None)) {
            mount.note(|mount| mount.is_plain = true);
        }
        *self.has_bytes.get_mut() = seen.is_ok();
        if !alone {
            self.trim(file, writing);
        }
        Ok(())
    }

    /// Turns the exclusive lock into the shared one.
    fn share(&mut self, file: &File) -> io::Result<()> {
        if self.has_flock() {
            flock(file, Some(Mode::Shared))?;
            self.trim(file, true);
        } else if self.has_bytes() {
            // An SMB server converts no lock.
            self.unlock(file, LAST).and_then(|()| self.locker.lock(file, Mode::Shared, LAST))?;
        }
        Ok(())
    }

    /// Where `flock` is a byte lock, gives up all but its last byte. Elsewhere that changes nothing.
    fn trim(&mut self, file: &File, writing: bool) {
        if self.is_plain() || !self.has_bytes() {
            return;
        }
        if writing && platform::refuses_writes(file) {
            self.mount.iter_mut().for_each(|mount| mount.kind = Kind::Mandatory);
        }
        *self.has_bytes.get_mut() = self.locker.unlock(file, 0..LAST).is_ok();
    }

    /// An exclusive mark would shut stock readers out where `flock` is a byte lock. So there it is shared, and the
    /// writer looks for a rival, unless a stock reader's lock would forbid its writes.
    pub fn mark_writer(&self, file: &File, can_write: bool) -> Result<()> {
        let mode = if can_write && (self.is_plain() || self.is_mandatory()) {
            Mode::Exclusive
        } else {
            Mode::Shared
        };
        let mut sight = Sight::Free;
        // Two writers that come together both step back, and a handle covers the file for a moment as it opens.
        for _ in 0..if self.is_plain() { 1 } else { 8 } {
            if sight != Sight::Free {
                let _ = self.unlock(file, WRITER);
                std::thread::sleep(Duration::from_micros(fastrand::u64(..2000)));
            }
            sight = match self.locker.lock(file, mode, WRITER) {
                Ok(()) if mode == Mode::Exclusive => Sight::Free,
                Ok(()) => self.look(file, Whose::Others, WRITER..READERS)?,
                Err(error) if is_conflict(&error) => Sight::Mark(WRITER),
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
            Sight::Covered if !platform::has_rival_writer(file) => Ok(()),
            _ if mode == Mode::Exclusive && self.is_covered(file)? => {
                Err(refusal("another program has a lock on the whole file"))
            }
            _ => Err(refusal("another writer has the file open")),
        }
    }

    /// Whether another program holds a byte lock on the whole file.
    pub fn is_covered(&self, file: &File) -> Result<bool> {
        Ok(self.has_bytes() && self.locker.find(file, Whose::Others, UNUSED..UNUSED + 1)?.is_some())
    }

    pub fn look(&self, file: &File, whose: Whose, bytes: Range<u64>) -> Result<Sight> {
        if bytes.is_empty() || !self.has_bytes() {
            return Ok(Sight::Free);
        }
        Ok(match self.locker.find(file, whose, bytes.clone())? {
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
            && self.locker.lock(file, Mode::Shared, byte).is_ok()
            && matches!(self.locker.find(file, Whose::Anyones, byte..byte + 1), Ok(Some(_)))
    }

    pub fn set_reader(&self, file: &File, commit: u64, held: bool) -> Result<()> {
        if !self.has_bytes() {
            return Ok(());
        }
        let change = || {
            if commit == 0 && held && self.has_moved.swap(false, Relaxed) {
                self.unlock(file, MOVED)?;
            }
            let byte = READERS + commit % READERS;
            if held { self.locker.lock(file, Mode::Shared, byte) } else { self.unlock(file, byte) }?;
            if commit == 0 && !held && !self.has_moved.swap(true, Relaxed) {
                self.locker.lock(file, Mode::Shared, MOVED)?;
            }
            Ok(())
        };
        match change() {
            Err(error) if platform::lacks_locks(&error) => Ok(()),
            done => Ok(done?),
        }
    }

    pub fn reader(&self, file: &File, commits: Range<u64>) -> Result<Sight> {
        let byte = |commit: u64| READERS + commit.min(READERS - 1);
        self.look(file, Whose::Others, byte(commits.start)..byte(commits.end))
    }

    /// Gives up `flock` for the byte that stands for it, since it has turned out to forbid writes.
    pub fn make_way_for_writes(&self, file: &File) {
        if self.is_plain() && self.has_flock.swap(false, Relaxed) {
            let _ = flock(file, None);
            let _ = self.locker.lock(file, Mode::Shared, LAST);
        }
    }

    /// Gives up every lock. Closing the file does so anyway, so a failure is only a delay.
    pub fn release(&self, file: &File) {
        if self.has_flock.swap(false, Relaxed) {
            let _ = flock(file, None);
        }
        if self.has_bytes.swap(false, Relaxed) {
            let _ = self.locker.unlock(file, 0..LAST + 1);
        }
    }

    fn is_marked(&self, file: &File) -> bool {
        matches!(self.locker.find(file, Whose::Others, WRITER..READERS), Ok(Some(WRITER)))
    }

    fn unlock(&self, file: &File, byte: u64) -> io::Result<()> {
        self.locker.unlock(file, byte..byte + 1)
    }
}

#[cfg(test)]
mod tests;
