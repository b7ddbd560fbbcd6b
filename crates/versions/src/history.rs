//! The versions in a file, and the pools under them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use bstr::{BStr, BString, ByteSlice};
use esker_error::{ErrorKind, Result, ensure, error};
use esker_hdf5::{Dataset, Dataspace, File, Group, Kind, Object, Order, Target};
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

use crate::attributes;
use crate::chunk_map::ChunkMap;
use crate::pool::Pool;

/// The empty version that every history starts from.
pub const FIRST_VERSION: &str = "__first_version__";
/// The layout that is written.
pub const DATA_VERSION: u64 = 4;

/// A time as the layout stores it.
pub fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_micros(time).to_string().replace('T', " ").replace('Z', "+0000")
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version {
    pub name: BString,
    /// `None` for a version that starts from nothing.
    pub parent: Option<BString>,
    pub timestamp: BString,
}

/// What a commit would otherwise read again, by dataset.
#[derive(Default)]
struct Cache {
    generation: u64,
    pools: HashMap<BString, Pool>,
    /// The map of each pool's last dataset, by the address of the pool's `raw_data`.
    maps: HashMap<u64, (Dataset, ChunkMap)>,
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
    path.split_str("/").try_fold(group.clone(), |parent, name| match parent.link(name)? {
        Some(link) => parent.follow(&link)?.into_group(),
        None => {
            parent.file().create_group(false).and_then(|child| parent.insert(name, &child).map(|()| child))
        }
    })
}

pub(crate) fn find(group: &Group, path: &[u8]) -> Result<Option<Object>> {
    match group.get(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => found.map(Some),
    }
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
            "{} was written by a later version of versioned-hdf5",
            history.file().name()
        );
        Ok(Some(history))
    }

    /// Opens the history in `group`, or starts one.
    pub fn open_or_create(group: &Group, path: &[u8]) -> Result<Self> {
        if let Some(history) = Self::open(group, path)? {
            return Ok(history);
        }
        let versions = require_group(group, b"_version_data/versions")?;
        let first = require_group(&versions, FIRST_VERSION.as_bytes())?;
        attributes::set_text(&first, "timestamp", timestamp(SystemTime::now()).as_bytes())?;
        attributes::set_text(&versions, "current_version", FIRST_VERSION.as_bytes())?;
        attributes::set_numbers(&versions, "data_version", &Dataspace::scalar(), &[DATA_VERSION])?;
        Self::open_or_create(group, path)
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

    /// The stored bytes of the chunks that each of `versions` is the first of them to use.
    pub fn bytes_added(&self, versions: &[Version]) -> Result<Vec<u64>> {
        let (mut datasets, mut chunks) = (HashSet::default(), HashSet::default());
        let added = |version: &Version| {
            let mut bytes = 0;
            for dataset in
                self.datasets(&version.name)?.values().filter(|dataset| datasets.insert(dataset.address()))
            {
                let raw_data = Self::raw_data_of(dataset)?;
                let map = ChunkMap::of(dataset, &raw_data)?;
                for cell in map.cells() {
                    let Some(slot) =
                        map.slot(cell)?.filter(|&slot| chunks.insert((raw_data.address(), slot)))
                    else {
                        continue;
                    };
                    let place: Vec<u64> =
                        (0..cell.len()).map(|axis| if axis == 0 { slot } else { 0 }).collect();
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

    /// The stack that holds the chunks of a version's dataset.
    pub fn raw_data_of(dataset: &Dataset) -> Result<Dataset> {
        dataset.file().root().get(&attributes::required_text(dataset, "raw_data")?)?.into_dataset()
    }

    /// The stack of the dataset at `path`, if any version has had one. It fixes the type, chunks, fill and filters.
    pub fn raw_data(&self, path: &[u8]) -> Result<Option<Dataset>> {
        let found = find(&self.data, &join(path, b"raw_data"))?;
        found
            .filter(|object| object.kind().is_ok_and(|kind| kind == Kind::Dataset))
            .map(Object::into_dataset)
            .transpose()
    }

    /// The paths of all pools.
    pub fn pool_paths(&self) -> Result<Vec<BString>> {
        let mut paths = Vec::new();
        walk(&self.data, |path, object| {
            if let Some(pool) = path
                .strip_suffix(b"/raw_data")
                .filter(|_| object.kind().is_ok_and(|kind| kind == Kind::Dataset))
            {
                paths.push(pool.into());
            }
            Ok(path != "versions" && path != "__tmp__")
        })?;
        Ok(paths)
    }

    pub(crate) fn raw_data_path(&self, path: &[u8]) -> BString {
        join(&join(&self.path, path), b"raw_data")
    }

    fn cache(&self) -> parking_lot::MutexGuard<'_, Cache> {
        let (mut cache, generation) = (self.cache.lock(), self.file().generation());
        if cache.generation != generation {
            *cache = Cache { generation, ..Cache::default() };
        }
        cache
    }

    pub(crate) fn forget(&self) {
        *self.cache.lock() = Cache::default();
    }

    /// The pool of the dataset at `path`, if it has one. Give it to [`History::keep`] afterwards.
    pub(crate) fn take_pool(&self, path: &BString) -> Result<Option<Pool>> {
        if self.raw_data(path)?.is_none() {
            return Ok(None);
        }
        let (group, cached) = (self.data.get(path)?.into_group()?, self.cache().pools.remove(path));
        match cached {
            Some(pool) if pool.is_current(&group)? => Ok(Some(pool)),
            _ => Pool::open(&group, self.raw_data_path(path)).map(Some),
        }
    }

    pub(crate) fn keep(&self, path: &BString, pool: Pool, dataset: &Dataset, map: ChunkMap) {
        let mut cache = self.cache();
        cache.maps.insert(pool.raw_data.address(), (dataset.clone(), map));
        cache.pools.insert(path.clone(), pool);
    }

    pub fn chunk_map(&self, dataset: &Dataset) -> Result<ChunkMap> {
        let raw_data = Self::raw_data_of(dataset)?;
        let cached = self
            .cache()
            .maps
            .get(&raw_data.address())
            .filter(|(known, _)| **known == **dataset)
            .map(|(_, map)| map.clone());
        cached.map_or_else(|| ChunkMap::of(dataset, &raw_data), Ok)
    }
}
