//! The other files that a file names: in external links, virtual datasets and external storage.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use bstr::{BStr, BString};
use esker_error::{ErrorKind, Result, ensure};
use esker_store::{Access, Disk};
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::file::{File, WeakFile};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Purpose {
    ExternalLink,
    VirtualSource,
    ExternalStorage,
}

/// Where the names in a file are looked for.
#[derive(Clone)]
pub struct Neighbourhood {
    /// The file's own path. A store without one can name no other file.
    pub path: Option<PathBuf>,
    pub confine: bool,
}

impl Neighbourhood {
    /// The paths that `name` may mean, in the stock library's order.
    pub fn places(&self, name: &[u8], purpose: Purpose) -> Result<Vec<PathBuf>> {
        let Some(folder) = self.path.as_deref().and_then(Path::parent) else { return Ok(Vec::new()) };
        let name = Path::new(OsStr::from_bytes(name));
        if self.confine {
            let place = folder.join(name);
            let inside = name
                .components()
                .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
                && place.ancestors().find(|path| path.is_symlink() || path.exists()).is_some_and(|path| {
                    path.canonicalize()
                        .is_ok_and(|real| folder.canonicalize().is_ok_and(|folder| real.starts_with(folder)))
                });
            ensure!(
                inside,
                Misuse,
                "the file names {}, which is outside the folder that it is confined to",
                name.display()
            );
            return Ok(vec![place]);
        }
        let variable = ["HDF5_EXT_PREFIX", "HDF5_VDS_PREFIX", "HDF5_EXTFILE_PREFIX"][purpose as usize];
        let prefixes = std::env::var_os(variable).unwrap_or_default();
        let prefixes = std::env::split_paths(&prefixes).filter(|prefix| !prefix.as_os_str().is_empty());
        let prefixes = prefixes
            .map(|prefix| prefix.strip_prefix("${ORIGIN}").map_or(prefix.clone(), |rest| folder.join(rest)));
        if purpose == Purpose::ExternalStorage {
            return Ok(prefixes
                .map(|prefix| prefix.join(name))
                .chain([name.to_owned(), folder.join(name)])
                .collect());
        }
        let relative = name.file_name().filter(|_| name.is_absolute()).map_or(name, Path::new);
        let folders = prefixes.chain([folder.to_owned(), PathBuf::new()]);
        Ok(name
            .is_absolute()
            .then(|| name.to_owned())
            .into_iter()
            .chain(folders.map(|folder| folder.join(relative)))
            .collect())
    }
}

/// The files that were opened from one another, by device and inode, so that each is open once.
pub type Family = Arc<Mutex<HashMap<(u64, u64), WeakFile>>>;

/// What one file has opened.
#[derive(Default)]
pub struct Linked {
    family: Option<Family>,
    by_name: HashMap<(BString, Purpose), WeakFile>,
    /// Those that it was the first to open. They commit, refresh and close with it.
    pub owned: Vec<File>,
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata()
        .ok()
        .filter(|metadata| metadata.is_file())
        .map(|metadata| (metadata.dev(), metadata.ino()))
}

impl File {
    /// The file that `name` means here, if it exists. A virtual dataset calls its own file `.`.
    pub fn linked(&self, name: &[u8], purpose: Purpose) -> Result<Option<File>> {
        if name == b"." && purpose == Purpose::VirtualSource {
            return Ok(Some(self.clone()));
        }
        let neighbourhood = self.view(|engine| Ok(engine.neighbourhood.clone()))?;
        let (mut linked, key) = (self.0.linked.lock(), (BStr::new(name).to_owned(), purpose));
        if let Some(file) = linked.by_name.get(&key).and_then(WeakFile::upgrade) {
            return Ok(Some(file));
        }
        let places = neighbourhood.places(name, purpose)?;
        let Some((path, id)) = places.iter().find_map(|path| Some((path, identity(path)?))) else {
            return Ok(None);
        };
        let own = || neighbourhood.path.as_deref().and_then(identity).map(|id| (id, self.downgrade()));
        let family =
            linked.family.get_or_insert_with(|| Arc::new(Mutex::new(own().into_iter().collect()))).clone();
        let mut members = family.lock();
        let file = match members.get(&id).and_then(WeakFile::upgrade) {
            Some(file) => file,
            None => {
                let file = self.open_linked(path)?;
                file.0.linked.lock().family = Some(family.clone());
                members.insert(id, file.downgrade());
                linked.owned.push(file.clone());
                file
            }
        };
        linked.by_name.insert(key, file.downgrade());
        Ok(Some(file))
    }

    /// Opens a file as this one was opened, or else for reading.
    fn open_linked(&self, path: &Path) -> Result<File> {
        let open = |access| {
            File::from_store(
                Arc::new(Disk::open(path, access, self.0.options.locking)?),
                access,
                &self.0.options,
            )
        };
        match self.is_writable().then(|| open(Access::Edit)) {
            Some(Err(error)) if matches!(error.kind(), ErrorKind::Locked | ErrorKind::Io) => {
                open(Access::Read)
            }
            opened => opened.unwrap_or_else(|| open(Access::Read)),
        }
    }
}
