//! A file that names a writer for as long as it is at work, so that nothing rests on a lock.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use esker_array::parallel::poll;
use esker_error::{ErrorKind, Result, ensure, error};
use esker_store::sync::Mutex;
use esker_store::{Access, Claim, Disk, Locking, Presence, Store, process_id};

/// How long a writer goes on writing before it looks again whether the lease is its own.
const TERM: Duration = Duration::from_millis(50);
/// How long to watch for a sign of life from a writer on another machine.
const PATIENCE: Duration = Duration::from_secs(5);
const TAKEN: &str = "another writer has the dataset open";

/// Dropping it removes the file.
pub struct Lease {
    path: PathBuf,
    /// There is none only while the lease is dropped.
    file: Option<Disk>,
    claim: Option<Claim>,
    process: u32,
    renewed: Mutex<Instant>,
}

/// A lease as it is now. Only opening it anew gets past a network file system's cache.
fn read(path: &Path) -> Result<Option<(Disk, Option<Claim>)>> {
    let file = match Disk::open(path, Access::Read, Locking::BestEffort) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        file => file?,
    };
    let mut bytes = [0; Claim::LEN];
    file.read_up_to(0, &mut bytes)?;
    Ok(Some((file, Claim::from_bytes(&bytes))))
}

fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error.into()),
        _ => Ok(()),
    }
}

/// Whether the holder of a lease shows no sign of life.
fn has_lapsed(path: &Path) -> Result<bool> {
    let Some((file, Some(claim))) = read(path)? else { return Ok(true) };
    match file.judge(&claim)? {
        Presence::Unknown if file.is_recently_written()? => {
            let (before, mut now) = (Some(file.version()?), None);
            let has_changed = poll(Some(PATIENCE), || {
                now = read(path)?.map(|found| found.0.version()).transpose()?;
                Ok(now != before)
            })?;
            Ok(!has_changed || now.is_none())
        }
        presence => Ok(presence != Presence::Alive),
    }
}

impl Lease {
    /// Takes a lease that is free, or whose holder has died or is silent.
    pub fn take(path: PathBuf) -> Result<Self> {
        let create = || Disk::open(&path, Access::CreateNew, Locking::BestEffort);
        let mut file = create();
        let was_held = file.as_ref().is_err_and(|error| error.kind() == ErrorKind::Exists);
        if was_held && has_lapsed(&path)? {
            file = remove(&path).and_then(|()| create());
        }
        let file = file.map_err(|error| match error.kind() {
            ErrorKind::Exists => error!(Locked, "{TAKEN}"),
            _ => error,
        })?;
        let (claim, renewed) = (file.claim(), Mutex::new(Instant::now()));
        let written = claim.map_or(Ok(()), |claim| file.write_at(0, &claim.to_bytes()));
        written.and_then(|()| file.check_close()).inspect_err(|_| _ = remove(&path))?;
        let lease = Self { path, file: Some(file), claim, process: process_id(), renewed };
        if was_held {
            // The last holder's term runs out, and so does that of a rival who took the lease at the same moment.
            poll(Some(2 * TERM), || Ok(false))?;
            ensure!(lease.is_own()?, Locked, "{TAKEN}");
        }
        Ok(lease)
    }

    fn is_own(&self) -> Result<bool> {
        Ok(read(&self.path)?.is_some_and(|found| found.1 == self.claim))
    }

    /// Comes before each write, and fails if another writer has taken over.
    pub fn renew(&self) -> Result<()> {
        let mut renewed = self.renewed.lock();
        if let Some(file) = self.file.as_ref().filter(|_| renewed.elapsed() >= TERM) {
            let now = Instant::now();
            ensure!(self.is_own()?, Locked, "another writer has taken the dataset over, or it was removed");
            // Without this sign of life a rival is let in, which the line above makes harmless.
            let _ = file.file().set_modified(SystemTime::now());
            *renewed = now;
        }
        Ok(())
    }

    /// Says that nothing is left of what an earlier writer may have torn.
    pub(crate) fn vouch(&self) -> Result<()> {
        self.file.iter().try_for_each(|file| file.set_size(Claim::LEN as u64 + 1))
    }

    /// Whether the holder is there. One that has yet to vouch for its dataset counts as unknown.
    pub fn presence(path: &Path) -> Presence {
        let judge = || -> Result<_> {
            let Some((file, Some(claim))) = read(path)? else { return Ok(Presence::Gone) };
            Ok(match file.judge(&claim)? {
                Presence::Alive if file.size()? <= Claim::LEN as u64 => Presence::Unknown,
                presence => presence,
            })
        };
        judge().unwrap_or(Presence::Unknown)
    }

    /// Removes a lease whose holder has died, or is on another machine and has long been silent.
    pub fn clear(path: &Path) -> Result<()> {
        let Some((file, claim)) = read(path)? else { return Ok(()) };
        let presence = claim.map_or(Ok(Presence::Unknown), |claim| file.judge(&claim))?;
        let is_stale =
            presence == Presence::Gone || (presence == Presence::Unknown && !file.is_recently_written()?);
        drop(file);
        if is_stale { remove(path) } else { Ok(()) }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.process == process_id() && self.is_own().unwrap_or(false) {
            // While the claim stands nobody takes the lease, so the file that goes is this one.
            if remove(&self.path).is_err() && self.file.take().is_some() {
                // SMB removes no open file. One that stays behind names a writer that is gone.
                let _ = remove(&self.path);
            }
        }
    }
}
