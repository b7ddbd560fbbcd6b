//! A dataset, or a file of a series, that is written under a hidden name and appears only once it is sound.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use esker_error::{Error, Result, ensure};
use esker_store::{
    Access, Disk, Lease, Locking, Presence, Store, exchange, heritage, platform, process_id, sync_path,
};

use crate::folder::{Folder, INDEX, Location, is_part};

/// Dropping it removes what was written.
pub struct Draft {
    pub path: PathBuf,
    target: PathBuf,
    /// A forked process leaves the draft to its parent. There is none once it is in place.
    owner: Option<u32>,
}

fn hidden(path: &Path, ending: &str) -> PathBuf {
    let name = path.file_name().unwrap_or_default();
    path.with_file_name(OsString::from_iter([".".as_ref(), name, ending.as_ref()]))
}

/// Removes a file or a dataset that no writer has open.
pub fn remove(path: &Path) -> Result<()> {
    // A network file system cannot remove a folder whose files are open.
    hold(path).map(drop).and_then(|()| erase(path))
}

fn erase(path: &Path) -> Result<()> {
    Ok(if path.is_dir() { fs::remove_dir_all(path) } else { platform::remove_file(path) }?)
}

fn lock(path: &Path) -> Result<Option<Disk>> {
    let file = if path.is_dir() { path.join(INDEX) } else { path.into() };
    let is_bare =
        || path.read_dir().map_or(true, |entries| entries.flatten().all(|entry| is_part(&entry.file_name())));
    ensure!(file.exists() || is_bare(), Exists, "a folder that is no BP5 dataset is in the way");
    let is_taken = path.is_dir() && Location::new(path)?.presence() == Presence::Alive;
    ensure!(!is_taken, Locked, "another writer has the dataset open");
    let open = || match path.is_dir() {
        true => Disk::under_lease(&file, Access::Edit, Locking::BestEffort),
        false => Disk::open(&file, Access::Edit, Locking::BestEffort),
    };
    file.exists().then(open).transpose()
}

fn hold(path: &Path) -> Result<(Option<Disk>, Option<Lease>)> {
    Ok((lock(path)?, if path.is_dir() { Location::new(path)?.lease()? } else { None }))
}

/// As for any file that is replaced. A dataset's files take after their namesakes, or else after its index.
fn hand_down(old: &Path, new: &Path) -> Result<Vec<String>> {
    let mut lost = heritage::hand_down(&platform::open_any(old)?, &platform::open_any(new)?)?;
    for entry in new.read_dir().into_iter().flatten() {
        let entry = entry?;
        let model = [old.join(entry.file_name()), old.join(INDEX)].into_iter().find(|path| path.is_file());
        lost.extend(model.map_or(Ok(Vec::new()), |model| hand_down(&model, &entry.path()))?);
    }
    lost.sort_unstable();
    lost.dedup();
    Ok(lost)
}

impl Draft {
    pub fn new(target: &Path) -> Result<Self> {
        let new = || {
            ensure!(!esker_store::is_url(target), ReadOnly, "a URL can only be opened for reading");
            lock(target)?;
            let target = fs::canonicalize(target).or_else(|_| std::path::absolute(target))?;
            let path = hidden(&target, ".draft");
            // No writer leaves a link there, and it could lead anywhere.
            if path.is_symlink() {
                fs::remove_file(&path)?;
            }
            Ok(Self { path, target, owner: None })
        };
        new().map_err(|error: Error| error.in_file(esker_store::shown(target)))
    }

    /// Takes charge of what is at the draft's path, once a writer has opened it and so shown that no other has.
    pub fn own(&mut self) {
        self.owner = Some(process_id());
    }

    /// Puts the draft in place of whatever has its name. It is synced first if something has, or if `durable`.
    /// Returns a warning for each thing of the old one's that is not kept.
    pub fn place(mut self, durable: bool) -> Result<Vec<String>> {
        let name = self.target.display().to_string();
        let is_alike = self.target.exists() && self.target.is_dir() == self.path.is_dir();
        let lost = if is_alike { hand_down(&self.target, &self.path) } else { Ok(Vec::new()) };
        let placed = lost.and_then(|lost| self.swap(durable).map(|()| heritage::warnings(&name, &lost)));
        placed.map_err(|error| error.in_file(name))
    }

    fn swap(&mut self, durable: bool) -> Result<()> {
        let (path, target, former) = (&self.path, &self.target, self.target.metadata().ok());
        let (syncs, mut old) = (durable || former.is_some(), None);
        if syncs {
            sync_path(path)?;
            // Meanwhile another writer of the same target may have begun the draft again.
            lock(path)?;
        }
        let mut held = former.as_ref().map(|_| hold(target)).transpose()?;
        // A rename replaces a file by a file, but nothing else.
        if former.is_none_or(|former| !former.is_dir() && !path.is_dir()) {
            platform::rename(path, target, || held = None)?;
        } else if exchange(path, target) {
            old = Some(path.clone());
        } else {
            let aside = old.insert(hidden(target, ".old"));
            // If one is there and cannot be removed, the rename says so.
            let _ = erase(aside);
            platform::rename(target, aside, || held = None)?;
            platform::rename(path, target, || {}).inspect_err(|_| _ = fs::rename(aside, target))?;
        }
        self.owner = None;
        // What a user keeps in a dataset's folder stays.
        for entry in old.iter().filter(|_| target.is_dir()).flat_map(fs::read_dir).flatten() {
            let entry = entry?;
            if !is_part(&entry.file_name()) {
                fs::rename(entry.path(), target.join(entry.file_name()))?;
            }
        }
        if let Some(folder) = target.parent().filter(|_| syncs) {
            Disk::unlocked(folder, false)?.sync()?;
        }
        drop(held);
        old.map_or(Ok(()), |old| {
            // NFS keeps the folder while a reader has one of its files open, and the next draft clears it away.
            erase(&old).or_else(|error| if old.join(INDEX).exists() { Err(error) } else { Ok(()) })
        })
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if self.owner == Some(process_id()) {
            // The error that brought this about matters more.
            let _ = lock(&self.path).map(drop).and_then(|()| erase(&self.path));
        }
    }
}
