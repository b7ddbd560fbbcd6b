//! A file that names a writer for as long as it is at work, so that nothing rests on a lock.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use esker_array::parallel::poll;
use esker_error::{ErrorKind, Result, ensure, error};

use crate::claim::is_recently_written;
use crate::locks::refusal;
use crate::platform;
use crate::sync::Mutex;
use crate::{Access, Claim, Disk, Locking, Presence, Store, process_id};

/// How long a writer goes on writing before it looks again whether the lease is its own.
const TERM: Duration = Duration::from_millis(50);
/// How long to watch for a sign of life from a holder that cannot be judged.
const PATIENCE: Duration = Duration::from_secs(5);
const TAKEN: &str = "another writer has the dataset open";

/// Dropping it removes the file.
pub struct Lease {
    path: PathBuf,
    /// With the time when it was last known to be its own. There is none once it has been given up.
    held: Mutex<Option<(Disk, Instant)>>,
    claim: Option<Claim>,
    process: u32,
    /// Whether it guards one file, whose writer can tell by other means that a rival has come and gone.
    is_beside: bool,
}

/// A lease as it is now. Only opening it anew gets past a network file system's cache.
struct Found {
    file: Disk,
    /// There is none in a lease that is being made, or that a loss of power has emptied.
    claim: Option<Claim>,
    version: String,
}

impl Found {
    fn at(path: &Path) -> Result<Option<Self>> {
        let file = match Disk::under_lease(path, Access::Read, Locking::BestEffort) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        let (version, mut bytes) = (file.version()?, [0; Claim::LEN]);
        file.read_up_to(0, &mut bytes)?;
        Ok(Some(Self { file, claim: Claim::from_bytes(&bytes), version }))
    }

    fn presence(&self) -> Result<Presence> {
        self.claim.map_or(Ok(Presence::Unknown), |claim| self.file.judge(&claim))
    }

    fn is_still_at(&self, path: &Path) -> Result<bool> {
        Ok(Self::at(path)?.is_some_and(|now| now.claim == self.claim && now.version == self.version))
    }

    /// Removes this lease, and never one that has taken its place. Rivals take turns, by a lease on the lease.
    fn evict(self, path: &Path) -> Result<()> {
        if !self.is_still_at(path)? {
            return Ok(());
        }
        let mut turn = path.as_os_str().to_owned();
        turn.push("~");
        let (_turn, is_there) = (Lease::take(turn.into())?, self.is_still_at(path)?);
        drop(self);
        if is_there { remove(path) } else { Ok(()) }
    }
}

fn remove(path: &Path) -> Result<()> {
    match platform::remove_file(path) {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error.into()),
        _ => Ok(()),
    }
}

fn place_of(file: &File, opened_as: &Path) -> Option<PathBuf> {
    platform::place_of(file).or_else(|| opened_as.canonicalize().ok())
}

/// The lease of one file is named after its inode, so that it is short and serves every name in the folder.
fn path_beside(file: &File, opened_as: &Path) -> Option<PathBuf> {
    let found = platform::stat(file).ok().filter(|found| found.metadata.is_file() && found.links > 0)?;
    Some(place_of(file, opened_as)?.with_file_name(format!(".esker-{:x}.writer", found.inode)))
}

/// Removes the lease at `path` unless its holder shows a sign of life, and says whether that holder may yet wake.
fn make_way(path: &Path, guarded: Option<&File>) -> Result<bool> {
    let Some(found) = Found::at(path)? else {
        return if path.is_symlink() { remove(path).map(|()| false) } else { Ok(false) };
    };
    let presence = found.presence()?;
    let has_lapsed = match (presence, guarded.filter(|_| found.claim.is_some())) {
        (Presence::Unknown, Some(file))
            if found.file.is_recently_written()? || is_recently_written(file)? =>
        {
            return Err(refusal(
                "a writer on another machine has the file open; if it has died, try again in a minute",
            ));
        }
        (Presence::Unknown, None) if found.file.is_recently_written()? => {
            !poll(Some(PATIENCE), || Ok(!found.is_still_at(path)?))?
        }
        _ => presence != Presence::Alive,
    };
    if has_lapsed {
        found.evict(path)?;
    }
    Ok(has_lapsed && presence == Presence::Unknown)
}

impl Lease {
    /// Takes a lease that is free, or whose holder has died or is silent.
    pub fn take(path: PathBuf) -> Result<Self> {
        Self::take_for(path, None)
    }

    /// Takes the lease of one file. There is none where the folder has no room for it, or cannot be written.
    pub(crate) fn beside(file: &File, opened_as: &Path) -> Result<Option<Box<Self>>> {
        let Some(path) = path_beside(file, opened_as) else { return Ok(None) };
        match Self::take_for(path, Some(file)) {
            Err(error) if error.kind() == ErrorKind::Locked && error.code().is_none() => {
                Err(refusal("another writer has the file open"))
            }
            Err(error) if error.kind() != ErrorKind::Locked && error.code().is_some() => Ok(None),
            lease => Ok(Some(Box::new(lease?))),
        }
    }

    fn take_for(path: PathBuf, guarded: Option<&File>) -> Result<Self> {
        let create = || (Instant::now(), Disk::under_lease(&path, Access::CreateNew, Locking::BestEffort));
        let ((mut since, mut file), mut has_ousted) = (create(), false);
        if file.as_ref().is_err_and(|error| error.kind() == ErrorKind::Exists) {
            has_ousted = make_way(&path, guarded)?;
            (since, file) = create();
        }
        let file = file.map_err(|error| match error.kind() {
            ErrorKind::Exists => error!(Locked, "{TAKEN}"),
            _ => error,
        })?;
        let claim = file.claim();
        let written = claim.map_or(Ok(()), |claim| file.write_at(0, &claim.to_bytes()));
        written.and_then(|()| file.check_close()).inspect_err(|_| _ = remove(&path))?;
        let held = Mutex::new(Some((file, since)));
        let lease = Self { path, held, claim, process: process_id(), is_beside: guarded.is_some() };
        if has_ousted {
            // The last holder's term runs out.
            poll(Some(2 * TERM), || Ok(false))?;
        }
        ensure!(since.elapsed() < TERM || lease.is_at(&lease.path)? == Some(true), Locked, "{TAKEN}");
        Ok(lease)
    }

    /// Whether the lease at `path` is this one, if there is any.
    fn is_at(&self, path: &Path) -> Result<Option<bool>> {
        Ok(Found::at(path)?.map(|found| found.claim == self.claim))
    }

    /// Comes before each write, and fails if another writer has taken over.
    pub fn renew(&self) -> Result<()> {
        if let Some((file, renewed)) = self.held.lock().as_mut().filter(|held| held.1.elapsed() >= TERM) {
            let now = Instant::now();
            let is_own = match self.is_at(&self.path) {
                // Running out of descriptors, or of rights to the folder, is no reason to lose a commit.
                Err(_) if self.is_beside => true,
                is_own => is_own?.unwrap_or(self.is_beside),
            };
            ensure!(is_own, Locked, "another writer has taken the dataset over, or it was removed");
            // Without this sign of life a rival is let in, which the line above makes harmless.
            let _ = file.file().set_modified(SystemTime::now());
            *renewed = now;
        }
        Ok(())
    }

    /// Says that nothing is left of what an earlier writer may have torn.
    pub fn vouch(&self) -> Result<()> {
        self.held.lock().iter().try_for_each(|held| held.0.set_size(Claim::LEN as u64 + 1))
    }

    /// Whether the holder is there. One that has yet to vouch for its dataset counts as unknown.
    pub fn presence(path: &Path) -> Presence {
        let judge = || -> Result<_> {
            let Some(found) = Found::at(path)?.filter(|found| found.claim.is_some()) else {
                return Ok(Presence::Gone);
            };
            Ok(match found.presence()? {
                Presence::Alive if found.file.size()? <= Claim::LEN as u64 => Presence::Unknown,
                presence => presence,
            })
        };
        judge().unwrap_or(Presence::Unknown)
    }

    /// Whether one file's lease has a holder that is known to be alive.
    pub(crate) fn is_held_beside(file: &File, opened_as: &Path) -> bool {
        let found = path_beside(file, opened_as).and_then(|path| Found::at(&path).ok()?);
        found.is_some_and(|found| found.presence().is_ok_and(|presence| presence == Presence::Alive))
    }

    /// Removes a lease whose holder has died, or is on another machine and has long been silent.
    pub fn clear(path: &Path) -> Result<()> {
        let Some(found) = Found::at(path)? else { return Ok(()) };
        let presence = found.presence()?;
        let is_stale = presence == Presence::Gone
            || (presence == Presence::Unknown && !found.file.is_recently_written()?);
        if is_stale { found.evict(path) } else { Ok(()) }
    }

    /// As [`Self::clear`], for the lease of one file. One that cannot be removed keeps nobody out.
    pub fn clear_beside(file: &File, opened_as: &Path) {
        let _ = path_beside(file, opened_as).map(|path| Self::clear(&path));
    }

    pub(crate) fn give_up(&self) {
        let Some((file, _)) = self.held.lock().take().filter(|_| self.process == process_id()) else {
            return;
        };
        let path = place_of(file.file(), &self.path).unwrap_or_else(|| self.path.clone());
        // While the claim stands nobody takes the lease, so the file that goes is this one.
        if matches!(self.is_at(&path), Ok(Some(true))) && remove(&path).is_err() {
            // SMB removes no open file. One that stays behind names a writer that is gone.
            drop(file);
            let _ = remove(&path);
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.give_up();
    }
}
