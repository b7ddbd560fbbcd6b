//! A file or a BP5 dataset that is written under a hidden name, and appears only once it is sound.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use esker_error::{Error, Result, ensure};
use esker_store::{Access, Disk, Locking};

use crate::pattern::folder_of;

/// Dropping it removes what was written.
pub struct Draft {
    pub path: PathBuf,
    target: PathBuf,
    /// A forked process leaves the draft to its parent. There is none once it is in place.
    owner: Option<u32>,
}

fn hidden(path: &Path, ending: &str) -> PathBuf {
    path.with_file_name(OsString::from_iter([
        ".".as_ref(),
        path.file_name().unwrap_or_default(),
        ending.as_ref(),
    ]))
}

/// Removes a file or a BP5 dataset that no writer has open.
pub fn remove(path: &Path) -> Result<()> {
    let _lock = lock(path)?;
    Ok(if path.is_dir() { std::fs::remove_dir_all(path) } else { std::fs::remove_file(path) }?)
}

fn lock(path: &Path) -> Result<Option<Disk>> {
    let file = if path.is_dir() { path.join("md.idx") } else { path.into() };
    let is_empty = || path.read_dir().map_or(true, |mut entries| entries.next().is_none());
    ensure!(file.exists() || is_empty(), Exists, "a folder that is no BP5 dataset is in the way");
    file.exists().then(|| Disk::open(file, Access::Edit, Locking::BestEffort)).transpose()
}

impl Draft {
    pub fn new(target: &Path) -> Result<Self> {
        lock(target).map_err(|error| error.in_file(target.display()))?;
        Ok(Self { path: hidden(target, ".draft"), target: target.into(), owner: None })
    }

    /// Takes charge of what is at the draft's path, once its lock shows that no other writer has.
    pub fn own(&mut self) {
        self.owner = Some(esker_store::process_id());
    }

    /// Puts the draft in place of whatever has its name.
    pub fn place(mut self, durable: bool) -> Result<()> {
        let mut place = || {
            let (held, old) = (lock(&self.target)?, hidden(&self.target, ".old"));
            // A rename replaces a file by a file, but nothing else.
            let moves_aside = self.target.exists() && (self.target.is_dir() || self.path.is_dir());
            if moves_aside {
                std::fs::rename(&self.target, &old)?;
            }
            std::fs::rename(&self.path, &self.target)?;
            self.owner = None;
            if durable {
                std::fs::File::open(folder_of(&self.target))?.sync_all()?;
            }
            drop(held);
            if moves_aside { remove(&old) } else { Ok(()) }
        };
        place().map_err(|error: Error| error.in_file(self.target.display()))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if self.owner == Some(esker_store::process_id()) {
            // The error that brought this about matters more.
            let _ = remove(&self.path);
        }
    }
}
