//! The copy in which a transaction goes on when committed values must move. The commit renames it over the file.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use esker_error::{Result, ensure};
pub use esker_store::identity;
use esker_store::{Access, Disk, Memory, Store};
use tempfile::TempPath;

use super::state::State;

/// The file that a copy will replace.
pub struct Original {
    store: Arc<dyn Store>,
    /// The copy's name, and the name that it will take.
    rename: Option<(TempPath, PathBuf)>,
}

impl State {
    /// The store that the caller gave, or the file that has replaced it.
    pub fn store(&self) -> Arc<dyn Store> {
        self.original.as_ref().map_or(&self.body.store, |original| &original.store).clone()
    }

    /// Whether values written now go to a copy, which a rollback drops.
    pub fn is_in_copy(&self) -> bool {
        self.original.is_some()
    }

    fn check_not_moved(&self, path: &Path) -> Result<()> {
        let cause =
            "the file was moved or removed while it was open, and these definitions must rewrite it by name";
        ensure!(identity(path) == self.identity, Io, "{cause}");
        Ok(())
    }

    pub fn start_copy(&mut self) -> Result<Arc<dyn Store>> {
        let store = self.body.store.clone();
        let Some(path) = &self.path else {
            self.original = Some(Original { store, rename: None });
            return Ok(Arc::new(Memory::default()));
        };
        self.check_not_moved(path)?;
        let target = path.canonicalize()?;
        let folder = target.parent().unwrap_or(Path::new("/"));
        let copy = tempfile::Builder::new().prefix(".esker-").tempfile_in(folder)?.into_temp_path();
        let disk = Disk::open(&copy, Access::Edit, self.options.locking)?.known_as(path);
        let metadata = target.metadata()?;
        // Only some users may give a file away, and the copy is as good without it.
        let _ = std::os::unix::fs::fchown(disk.file(), Some(metadata.uid()), Some(metadata.gid()));
        disk.file().set_permissions(metadata.permissions())?;
        self.original = Some(Original { store, rename: Some((copy, target)) });
        Ok(Arc::new(disk))
    }

    /// Checks that [`Self::replace_original`] would replace the right file.
    pub fn check_original(&self) -> Result<()> {
        let rename = self.original.as_ref().and_then(|original| original.rename.as_ref());
        rename.map_or(Ok(()), |(_, target)| self.check_not_moved(target))
    }

    pub fn replace_original(&mut self) -> Result<()> {
        let Some(original) = &mut self.original else { return Ok(()) };
        if let Some((copy, target)) = &mut original.rename {
            let renamed = identity(copy);
            std::fs::rename(&copy, &target)?;
            esker_store::note_replacement(self.identity, renamed);
            self.identity = renamed;
            copy.disable_cleanup(true);
            let folder = target.parent().filter(|_| self.options.durable).map(Path::to_owned);
            self.original = None;
            return folder.map_or(Ok(()), |folder| Ok(std::fs::File::open(folder)?.sync_all()?));
        }
        let mut image = esker_array::zeroed(self.body.store.size()? as usize)?;
        self.body.store.read_at(0, &mut image)?;
        original.store.write_at(0, &image)?;
        if self.options.durable {
            original.store.sync()?;
        }
        self.body.store = original.store.clone();
        self.original = None;
        Ok(())
    }
}
