//! The other files that a file names: in external links, virtual datasets and external storage.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use bstr::{BStr, BString};
use esker_error::{ErrorKind, Result, error};
use esker_store::{Access, child, is_url, parent, shown};
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::Dataset;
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
    /// The file's own path or URL. A store without one can name no other file.
    pub path: Option<PathBuf>,
    pub confine: bool,
}

impl Neighbourhood {
    /// The paths that `name` may mean, in the stock library's order.
    pub fn places(&self, name: &[u8], purpose: Purpose) -> Result<Vec<PathBuf>> {
        let name = Path::new(OsStr::from_bytes(name));
        let outside = |why| error!(Misuse, "the file names {}, which is outside {why}", shown(name));
        if let Some(url) = self.path.as_deref().filter(|path| is_url(path)) {
            let place = beside_url(url, name);
            return Ok(vec![place.ok_or_else(|| outside("the folder that a remote file is confined to"))?]);
        }
        let Some(folder) = self.path.as_deref().and_then(Path::parent) else { return Ok(Vec::new()) };
        if self.confine || confined_by_environment() {
            let place = inside(folder, name);
            return Ok(vec![place.ok_or_else(|| outside("the folder that it is confined to"))?]);
        }
        if is_url(name) {
            return Err(outside("this machine: only the caller can name a URL"));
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

/// Any value confines but these, so a misspelt one errs on the safe side.
fn confined_by_environment() -> bool {
    let value = std::env::var_os("ESKER_CONFINE").unwrap_or_default();
    !["", "0", "false", "no", "off"].iter().any(|off| value.eq_ignore_ascii_case(off))
}

/// Where `name` really leads from `folder`, if that is inside it. The last parts need not exist.
fn inside(folder: &Path, name: &Path) -> Option<PathBuf> {
    let place = folder.join(name);
    let existing = place.ancestors().find(|path| path.symlink_metadata().is_ok())?;
    let (mut real, rest) = (existing.canonicalize().ok()?, place.strip_prefix(existing).ok()?);
    real.extend(rest);
    let descends = rest.components().all(|part| matches!(part, Component::Normal(_)));
    (descends && !is_url(name) && real.starts_with(folder.canonicalize().ok()?)).then_some(real)
}

/// The URL of `name` in the folder of `url`, if the name only descends.
fn beside_url(url: &Path, name: &Path) -> Option<PathBuf> {
    let parts = name.components().filter(|part| *part != Component::CurDir);
    let plain = |part| if let Component::Normal(part) = part { part.to_str() } else { None };
    let parts: Vec<&str> = parts.map(plain).collect::<Option<_>>()?;
    (!is_url(name) && !parts.is_empty()).then(|| child(&parent(url), &parts.join("/")))
}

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
    by_name: HashMap<(BString, Purpose), WeakFile>,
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
        let (path, prefix) = (Path::new(OsStr::from_bytes(name)), self.slot.prefix.lock().clone());
        if let Some(prefix) = prefix.filter(|_| name != b".") {
            let place = if path.is_absolute() && !path.exists() {
                prefix.join(path.file_name().unwrap_or_default())
            } else {
                prefix.join(path)
            };
            if place.exists() {
                return self.file().linked(place.as_os_str().as_bytes(), Purpose::VirtualSource);
            }
        }
        self.file().linked(name, Purpose::VirtualSource)
    }
}

impl File {
    /// Where an external link to `name` leads, if there is such a file. It is not opened.
    pub fn locate_linked(&self, name: &[u8]) -> Result<Option<PathBuf>> {
        let places = self.view(|engine| engine.neighbourhood.places(name, Purpose::ExternalLink))?;
        Ok(places.into_iter().find(|path| identity(path).is_some()))
    }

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
                linked.close_idle();
                let file = match self.open_linked(path) {
                    Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                    opened => opened?,
                };
                file.0.linked.lock().family = Some(family.clone());
                members.insert(id, file.downgrade());
                linked.owned.push(file.clone());
                file
            }
        };
        linked.by_name.insert(key, file.downgrade());
        Ok(Some(file))
    }

    /// How many files close with this one, unless any of them has a handle or changes to commit.
    fn idle_count(&self) -> Option<usize> {
        if Arc::strong_count(&self.0) > 1 || self.view(|engine| Ok(engine.staging.active)).unwrap_or(false) {
            return None;
        }
        self.0.linked.try_lock()?.owned.iter().try_fold(1, |count, file| Some(count + file.idle_count()?))
    }

    /// Opens a file as this one was opened, or else for reading.
    fn open_linked(&self, path: &Path) -> Result<File> {
        let open = |access| File::open_with(path, access, &self.0.options);
        match self.is_writable().then(|| open(Access::Edit)) {
            Some(Err(error)) if matches!(error.kind(), ErrorKind::Locked | ErrorKind::Io) => {
                open(Access::Read)
            }
            opened => opened.unwrap_or_else(|| open(Access::Read)),
        }
    }
}
