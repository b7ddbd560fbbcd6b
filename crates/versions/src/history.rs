//! The versions in a file, and the pools under them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use bstr::{BStr, BString, ByteSlice};
use esker_array::parallel;
use esker_error::{ErrorKind, Result, ensure, error};
use esker_hdf5::{Dataset, Dataspace, File, Group, Kind, Object, Order, Target};
use esker_store::sync::{Mutex, MutexGuard};
use foldhash::HashSet;

use crate::attributes;
use crate::cache::Cache;
use crate::chunk_map::ChunkMap;
use crate::pool::Pool;
use crate::template::Template;

/// The empty version that every history starts from.
pub const FIRST_VERSION: &str = "__first_version__";
/// The layout that is written.
pub const DATA_VERSION: u64 = 4;

/// A time as the layout stores it.
pub fn timestamp(time: SystemTime) -> Result<String> {
    const YEAR_10000: u64 = 253_402_300_800;
    let known = time.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|since| since.as_secs() < YEAR_10000);
    ensure!(known, Limit, "a version's time must lie in the years 1970 to 9999");
    Ok(humantime::format_rfc3339_micros(time).to_string().replace('T', " ").replace('Z', "+0000"))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version {
    pub name: BString,
    /// `None` for a version that starts from nothing.
    pub parent: Option<BString>,
    pub timestamp: BString,
}

/// A `_version_data` group.
#[derive(Clone)]
pub struct History {
    pub(crate) data: Group,
    pub(crate) versions: Group,
    /// The path of `data`.
    path: BString,
    cache: Arc<Mutex<Cache>>,
}

/// Opens the group at `path` below `group`, making what is missing.
pub(crate) fn require_group(group: &Group, path: &[u8]) -> Result<Group> {
    let mut names = path.split_str("/").filter(|name| !name.is_empty());
    names.try_fold(group.clone(), |parent, name| parent.require_group(name, false))
}

pub(crate) fn find(group: &Group, path: &[u8]) -> Result<Option<Object>> {
    match group.get(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => found.map(Some),
    }
}

/// Deleting or rewriting versions moves chunks, and replaces the datasets that map them. One that was replaced would
/// read the wrong chunks.
pub fn check_linked(dataset: &Object) -> Result<()> {
    ensure!(
        dataset.link_count()? > 0,
        Misuse,
        "versions were deleted or rewritten while this one was in use"
    );
    Ok(())
}

/// Whether a pool at `path` would lie inside one of the layout's own groups.
pub(crate) fn is_reserved(path: &[u8]) -> bool {
    matches!(path.split_str("/").find(|name| !matches!(*name, b"" | b".")), Some(b"versions" | b"__tmp__"))
}

pub(crate) fn split(path: &[u8]) -> (&[u8], &[u8]) {
    path.rsplit_once_str("/").unwrap_or((b"", path))
}

pub(crate) fn join(parent: &[u8], name: &[u8]) -> BString {
    if parent.is_empty() { name.into() } else { [parent, b"/", name].concat().into() }
}

/// Visits what lies below `top`, parents first, with its path from there. `visit` says whether to go into a group.
pub(crate) fn walk(top: &Group, mut visit: impl FnMut(&BString, &Object) -> Result<bool>) -> Result<()> {
    let (mut pending, mut seen) = (vec![(BString::default(), top.clone())], HashSet::default());
    while let Some((path, group)) = pending.pop() {
        ensure!(seen.insert(group.address()), Unsupported, "the group {path} has two names in one version");
        for link in group.links(Order::Name)? {
            let path = join(&path, &link.name);
            ensure!(
                matches!(link.target, Target::Hard(_)),
                Unsupported,
                "{path} is a soft or external link, which a version cannot hold"
            );
            let object = group.follow(&link)?;
            if visit(&path, &object)? && object.kind()? == Kind::Group {
                pending.push((path, object.into_group()?));
            }
        }
    }
    Ok(())
}

impl History {
    /// The history in `group`, whose absolute path is `path`, if it has one.
    pub fn open(group: &Group, path: &[u8]) -> Result<Option<Self>> {
        let Some(data) = find(group, b"_version_data")?.map(Object::into_group).transpose()? else {
            return Ok(None);
        };
        let path = [path.trim_end_with(|c| c == '/'), b"/_version_data"].concat().into();
        let history =
            Self { versions: data.get(b"versions")?.into_group()?, data, path, cache: Arc::default() };
        let known = history.data_version()? <= DATA_VERSION;
        ensure!(
            known,
            Unsupported,
            "{} has versions in a layout later than data_version {DATA_VERSION}",
            history.file().name()
        );
        Ok(Some(history))
    }

    /// Opens the history in `group`, or starts one.
    pub fn open_or_create(group: &Group, path: &[u8]) -> Result<Self> {
        if let Some(history) = Self::open(group, path)? {
            return Ok(history);
        }
        let file = group.file();
        ensure!(
            file.is_writable(),
            ReadOnly,
            "{} has no versions, and is open for reading only",
            file.name()
        );
        let (data, versions, first) =
            (file.create_group(false)?, file.create_group(false)?, file.create_group(false)?);
        attributes::set_text(&first, "timestamp", timestamp(SystemTime::now())?.as_bytes())?;
        attributes::set_text(&versions, "current_version", FIRST_VERSION.as_bytes())?;
        attributes::set_numbers(&versions, "data_version", &Dataspace::scalar(), &[DATA_VERSION])?;
        versions.insert(FIRST_VERSION.as_bytes(), &first)?;
        data.insert(b"versions", &versions)?;
        match group.insert(b"_version_data", &data) {
            // Another thread may have started one meanwhile.
            Err(error) => Self::open(group, path)?.ok_or(error),
            Ok(()) => Self::open_or_create(group, path),
        }
    }

    pub fn file(&self) -> &File {
        self.data.file()
    }

    pub fn data_version(&self) -> Result<u64> {
        Ok(attributes::number(&self.versions, "data_version")?.unwrap_or(1))
    }

    pub fn current(&self) -> Result<BString> {
        attributes::required_text(&self.versions, "current_version")
    }

    pub fn set_current(&self, name: &[u8]) -> Result<()> {
        self.check_writable()?;
        self.group(name)?;
        attributes::set_text(&self.versions, "current_version", name)
    }

    /// The group of a version that is committed.
    pub fn group(&self, name: &[u8]) -> Result<Group> {
        let link = self
            .versions
            .link(name)?
            .ok_or_else(|| error!(NotFound, "Version '{}' not found", BStr::new(name)))?;
        let group = self.versions.follow(&link)?.into_group()?;
        let whole = attributes::number(&group, "committed")? != Some(0);
        ensure!(whole, Misuse, "version '{}' cannot be read, since it was never committed", BStr::new(name));
        Ok(group)
    }

    /// The names of all versions, sorted.
    pub fn names(&self) -> Result<Vec<BString>> {
        Ok(self
            .versions
            .links(Order::Name)?
            .into_iter()
            .map(|link| link.name)
            .filter(|name| name != FIRST_VERSION)
            .collect())
    }

    pub fn parent(&self, name: &[u8]) -> Result<Option<BString>> {
        Ok(attributes::text(&self.versions.get(name)?, "prev_version")?
            .filter(|parent| parent != FIRST_VERSION))
    }

    /// Every committed version, oldest first.
    pub fn list(&self) -> Result<Vec<Version>> {
        let mut versions = Vec::new();
        for name in self.names()? {
            let group = self.versions.get(&name)?;
            if attributes::number(&group, "committed")? != Some(0) {
                versions.push(Version {
                    parent: self.parent(&name)?,
                    timestamp: attributes::required_text(&group, "timestamp")?,
                    name,
                });
            }
        }
        versions.sort_by(|a, b| a.timestamp.cmp(&b.timestamp));
        Ok(versions)
    }

    /// The version `steps` parents before the current one.
    pub fn before_current(&self, steps: u64) -> Result<BString> {
        let current = self.current()?;
        let missing = || error!(OutOfBounds, "'{current}' has fewer than {steps} versions before it");
        // Parents that form a circle would never end.
        if steps >= self.versions.link_total()? {
            return Err(missing());
        }
        (0..steps).try_fold(current.clone(), |name, _| self.parent(&name)?.ok_or_else(missing))
    }

    /// The last version whose timestamp is not after `time`.
    pub fn as_of(&self, time: &[u8]) -> Result<Option<Version>> {
        Ok(self.list()?.into_iter().rfind(|version| version.timestamp <= time))
    }

    /// The stored bytes of the chunks that each of `versions` is the first of them to use.
    pub fn bytes_added(&self, versions: &[Version]) -> Result<Vec<u64>> {
        let (mut datasets, mut chunks) = (HashSet::default(), HashSet::default());
        let added = |version: &Version| {
            parallel::check_interrupt()?;
            let mut bytes = 0;
            for dataset in
                self.datasets(&version.name)?.values().filter(|dataset| datasets.insert(dataset.address()))
            {
                let raw_data = attributes::raw_data_of(dataset)?;
                let map = ChunkMap::of(dataset, &raw_data)?;
                for (cell, slot) in
                    map.chunks().filter(|&(_, slot)| chunks.insert((raw_data.address(), slot)))
                {
                    let mut place = vec![0; cell.len()];
                    place[0] = slot;
                    bytes += raw_data.chunk_info(&place)?.map_or(0, |chunk| chunk.size);
                }
            }
            Ok(bytes)
        };
        versions.iter().map(added).collect()
    }

    /// A version's datasets, by path. The version need not have been committed.
    pub(crate) fn datasets(&self, name: &[u8]) -> Result<BTreeMap<BString, Dataset>> {
        let mut datasets = BTreeMap::new();
        walk(&self.versions.get(name)?.into_group()?, |path, object| {
            if object.kind()? == Kind::Dataset {
                datasets.insert(path.clone(), object.clone().into_dataset()?);
            }
            Ok(true)
        })?;
        Ok(datasets)
    }

    /// The stack of the dataset at `path`, if any version has had one. It fixes the type, chunks, fill and filters.
    pub fn raw_data(&self, path: &[u8]) -> Result<Option<Dataset>> {
        if path.starts_with(b"/") || is_reserved(path) {
            return Ok(None);
        }
        let found = find(&self.data, &join(path, b"raw_data"))?;
        found
            .filter(|object| object.kind().is_ok_and(|kind| kind == Kind::Dataset))
            .map(Object::into_dataset)
            .transpose()
    }

    /// What all versions of the dataset at `path` share, if any has had one.
    pub fn template(&self, path: &[u8]) -> Result<Option<Template>> {
        self.raw_data(path)?.as_ref().map(Template::of).transpose()
    }

    /// The paths of all pools.
    pub(crate) fn pool_paths(&self) -> Result<Vec<BString>> {
        let mut paths = Vec::new();
        walk(&self.data, |path, object| {
            if let Some(pool) = path
                .strip_suffix(b"/raw_data")
                .filter(|_| object.kind().is_ok_and(|kind| kind == Kind::Dataset))
            {
                paths.push(pool.into());
            }
            Ok(!is_reserved(path))
        })?;
        Ok(paths)
    }

    /// Whether any dataset holds strings or lists of variable length.
    pub fn has_strings(&self) -> Result<bool> {
        for path in self.pool_paths()? {
            if self.data.get(&join(&path, b"raw_data"))?.into_dataset()?.datatype()?.has_slots() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The absolute path of a version's group.
    pub fn group_path(&self, name: &[u8]) -> BString {
        join(&join(&self.path, b"versions"), name)
    }

    pub(crate) fn raw_data_path(&self, path: &[u8]) -> BString {
        join(&join(&self.path, path), b"raw_data")
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        let mut cache = self.cache.lock();
        cache.follow(self.file().generation());
        cache
    }

    pub(crate) fn forget(&self) {
        *self.cache.lock() = Cache::default();
    }

    /// The pool of the dataset at `path`, if it has one. Give it to [`History::keep_pool`] afterwards.
    pub(crate) fn take_pool(&self, path: &BString) -> Result<Option<Pool>> {
        if self.raw_data(path)?.is_none() {
            return Ok(None);
        }
        let idle = self.cache().take(path);
        Pool::open(&self.data.get(path)?.into_group()?, self.raw_data_path(path), idle).map(Some)
    }

    pub(crate) fn keep_pool(&self, path: &BString, pool: Pool, map: ChunkMap) {
        self.cache().keep(path, pool, map);
    }

    pub(crate) fn chunk_map(&self, dataset: &Dataset, raw_data: &Dataset) -> Result<ChunkMap> {
        let cached = self.cache().map(raw_data);
        match cached {
            Some(map) if map.describes(dataset)? => Ok(map),
            _ => ChunkMap::of(dataset, raw_data),
        }
    }

    /// Runs the part of a change that must not be left half done. All that can be checked has been; if it fails all
    /// the same, the file goes back to its last commit.
    pub(crate) fn conclude<T>(&self, change: impl FnOnce() -> Result<T>) -> Result<T> {
        parallel::with_interrupt(None, change).map_err(|error| self.file().abandon(error))
    }

    pub(crate) fn check_writable(&self) -> Result<()> {
        ensure!(self.file().is_writable(), ReadOnly, "{} is open for reading only", self.file().name());
        Ok(())
    }
}
