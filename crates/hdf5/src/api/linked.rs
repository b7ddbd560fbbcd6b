//! The other files that a file names: in external links, virtual datasets and external storage.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::{BStr, BString};
use esker_error::{ErrorKind, Result};
use esker_store::{Access, is_url};
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::Dataset;
use crate::api::file::{File, WeakFile};
use crate::dataset::Purpose;

#[derive(PartialEq, Eq, Hash)]
enum Identity {
    Inode(u64, u64),
    Url(PathBuf),
}

/// The files that were opened from one another, so that each is open once.
type Family = Arc<Mutex<HashMap<Identity, WeakFile>>>;

/// The most files that one keeps open although nothing uses them. Each takes a descriptor.
const MOST_IDLE: usize = 64;

/// What one file has opened.
#[derive(Default)]
pub struct Linked {
    family: Option<Family>,
    by_name: HashMap<(BString, Purpose, Option<Arc<Path>>), WeakFile>,
    /// Those that it was the first to open. They commit, refresh and close with it.
    pub owned: Vec<File>,
}

impl Linked {
    /// Closes the files that have been open longest, of those that can be opened again with nothing lost.
    fn close_idle(&mut self) {
        let mut idle: usize = self.owned.iter().filter_map(File::idle_count).sum();
        self.owned.retain(|file| {
            let closed = (idle >= MOST_IDLE).then(|| file.idle_count()).flatten();
            idle = idle.saturating_sub(closed.unwrap_or(0));
            closed.is_none()
        });
    }
}

/// `None` if there is no such file. Of a URL, only opening it tells.
fn identity(path: &Path) -> Option<Identity> {
    if is_url(path) {
        return Some(Identity::Url(path.to_owned()));
    }
    path.metadata()
        .ok()
        .filter(|metadata| metadata.is_file())
        .map(|metadata| Identity::Inode(metadata.dev(), metadata.ino()))
}

impl Dataset {
    /// The file that one of this virtual dataset's mappings names, if it exists.
    pub(crate) fn source_file(&self, name: &[u8]) -> Result<Option<File>> {
        let prefix = self.slot.prefix.lock().clone();
        self.file().linked_under(prefix, name, Purpose::VirtualSource)
    }
}

impl File {
    /// Lets a file in memory name other files, as if it lay at `path`. Only the first call counts.
    pub fn assume_path(&self, path: &Path) -> Result<()> {
        let path = std::path::absolute(path)?;
        self.view(|engine| {
            engine.search_path.assume(path);
            Ok(())
        })
    }

    /// Where an external link to `name` leads, if there is such a file. It is not opened.
    pub fn locate_linked(&self, name: &[u8]) -> Result<Option<PathBuf>> {
        let places = self.view(|engine| engine.search_path.places(None, name, Purpose::ExternalLink))?;
        Ok(places.into_iter().find(|path| identity(path).is_some()))
    }

    /// The file that `name` means here, if it exists. A virtual dataset calls its own file `.`.
    pub fn linked(&self, name: &[u8], purpose: Purpose) -> Result<Option<File>> {
        self.linked_under(None, name, purpose)
    }

    fn linked_under(&self, prefix: Option<Arc<Path>>, name: &[u8], purpose: Purpose) -> Result<Option<File>> {
        if name == b"." && purpose == Purpose::VirtualSource {
            return Ok(Some(self.clone()));
        }
        let search_path = self.view(|engine| Ok(engine.search_path.clone()))?;
        let (mut linked, key) = (self.0.linked.lock(), (BStr::new(name).to_owned(), purpose, prefix));
        if let Some(file) = linked.by_name.get(&key).and_then(WeakFile::upgrade) {
            return Ok(Some(file));
        }
        for path in search_path.places(key.2.as_deref(), name, purpose)? {
            let Some(id) = identity(&path) else { continue };
            let own = || search_path.path().and_then(identity).map(|id| (id, self.downgrade()));
            let family =
                linked.family.get_or_insert_with(|| Arc::new(Mutex::new(own().into_iter().collect())));
            let family = family.clone();
            let mut members = family.lock();
            let file = match members.get(&id).and_then(WeakFile::upgrade) {
                Some(file) => file,
                None => {
                    linked.close_idle();
                    // What is done through a file in memory must not last.
                    let file = match self.open_linked(&path, search_path.path().is_some()) {
                        Err(error) if error.kind() == ErrorKind::NotFound => continue,
                        opened => opened?,
                    };
                    file.0.linked.lock().family = Some(family.clone());
                    members.insert(id, file.downgrade());
                    linked.owned.push(file.clone());
                    file
                }
            };
            linked.by_name.insert(key, file.downgrade());
            return Ok(Some(file));
        }
        Ok(None)
    }

    /// How many files close with this one, unless any of them has a handle or changes to commit.
    fn idle_count(&self) -> Option<usize> {
        if Arc::strong_count(&self.0) > 1 || self.view(|engine| Ok(engine.has_changes())).unwrap_or(false) {
            return None;
        }
        self.0.linked.try_lock()?.owned.iter().try_fold(1, |count, file| Some(count + file.idle_count()?))
    }

    /// Opens a file as this one was opened, or else for reading.
    fn open_linked(&self, path: &Path, may_edit: bool) -> Result<File> {
        let open = |access| File::open_with(path, access, &self.0.options);
        match (may_edit && self.is_writable()).then(|| open(Access::Edit)) {
            Some(Err(error)) if matches!(error.kind(), ErrorKind::Locked | ErrorKind::Io) => {
                open(Access::Read)
            }
            opened => opened.unwrap_or_else(|| open(Access::Read)),
        }
    }
}
