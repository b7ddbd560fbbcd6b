//! Syncing whole folders.

use std::path::Path;

use esker_error::Result;

use crate::{Disk, Store, platform};

/// Syncs a file, or a folder with the files in it. What has been removed needs nothing.
pub fn sync_path(path: &Path) -> Result<()> {
    if path.is_dir() {
        path.read_dir()?.try_for_each(|entry| sync_path(&entry?.path()))?;
    }
    if path.exists() { Disk::unlocked(path, false)?.sync() } else { Ok(()) }
}

/// Syncs the whole file system that holds `file`, and says whether the platform could.
pub fn sync_file_system(file: &Disk) -> Result<bool> {
    Ok(platform::sync_file_system(file.file())?)
}
