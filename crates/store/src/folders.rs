//! Calls that concern whole folders, which not every platform has.

use std::path::Path;

use esker_error::Result;

use crate::{Disk, Store};

/// Swaps two names in one step, and says whether the file system could.
pub fn exchange(one: &Path, other: &Path) -> bool {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE).is_ok()
}

/// Syncs a file, or a folder with the files in it. What has been removed needs nothing.
pub fn sync_path(path: &Path) -> Result<()> {
    if path.is_dir() {
        path.read_dir()?.try_for_each(|entry| sync_path(&entry?.path()))?;
    }
    if path.exists() { Disk::unlocked(path, false)?.sync() } else { Ok(()) }
}

/// Syncs the whole file system that holds `file`, and says whether the platform could.
pub fn sync_file_system(file: &Disk) -> Result<bool> {
    #[cfg(target_os = "linux")]
    rustix::fs::syncfs(file.file()).map_err(std::io::Error::from)?;
    Ok(cfg!(target_os = "linux"))
}
