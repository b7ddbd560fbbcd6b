//! Versions of datasets inside one HDF5 file, in the layout of versioned-hdf5.
//!
//! ```
//! use esker::Storage;
//! use esker::hdf5::File;
//! use esker::versioned::History;
//! # let folder = tempfile::tempdir().unwrap();
//! # std::env::set_current_dir(&folder).unwrap();
//!
//! let history = History::open(&File::create("prices.h5")?)?;
//! let stage = history.stage("monday")?;
//! let close = stage.root().create_dataset::<f64>("close", &[4], &Storage::default().chunks(&[2]))?;
//! close.write(.., &[1., 2., 3., 4.])?;
//! stage.commit()?;
//!
//! let stage = history.stage("tuesday")?;
//! stage.root().dataset("close")?.write(3, &[40.])?;
//! stage.commit()?;
//!
//! assert_eq!(history.get("monday")?.dataset("close")?.read::<f64>(..)?, [1., 2., 3., 4.]);
//! assert_eq!(history.get("tuesday")?.dataset("close")?.read::<f64>(2..)?, [3., 40.]);
//! assert_eq!(history.changed_chunks("close", "monday", "tuesday")?, [[2..4]]);
//! # Ok::<(), esker::Error>(())
//! ```

mod dataset;
mod group;
mod stage;

use std::ops::Range;
use std::time::SystemTime;

use bstr::{BString, ByteSlice};
pub use dataset::Dataset;
use esker_error::{Result, error};
use esker_versions::{ChunkMap, FIRST_VERSION, Template};
pub use group::Group;
pub use stage::{Stage, StageOptions};

use crate::conversion::Rules;
use crate::{Element, Storage, hdf5};

/// The versions in a file. Each call that changes them commits the file.
#[derive(Clone)]
pub struct History(esker_versions::History);

/// An entry in a [`History`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Version {
    /// Its name.
    pub name: BString,
    /// The version that it started from, unless it started empty.
    pub parent: Option<BString>,
    /// In UTC, as `2024-05-01 09:30:00.000000+0000`.
    pub timestamp: String,
}

impl Version {
    fn of(esker_versions::Version { name, parent, timestamp }: esker_versions::Version) -> Self {
        Self { name, parent, timestamp: timestamp.to_string() }
    }
}

impl History {
    /// Opens the versions in `file`. If it has none and can be written, they start here.
    pub fn open(file: &hdf5::File) -> Result<Self> {
        esker_versions::History::open_or_create(&file.0.root(), b"/").map(Self)
    }

    /// All versions, oldest first.
    pub fn versions(&self) -> Result<Vec<Version>> {
        Ok(self.0.list()?.into_iter().map(Version::of).collect())
    }

    /// The version that a new one starts from, if there is any.
    pub fn current(&self) -> Result<Option<BString>> {
        Ok(Some(self.0.current()?).filter(|name| name != FIRST_VERSION))
    }

    /// Makes another version the current one.
    pub fn set_current(&self, name: impl AsRef<[u8]>) -> Result<()> {
        self.0.set_current(name.as_ref())?;
        self.0.file().commit()
    }

    /// The name of the version that lies `steps` parents before the current one.
    pub fn before_current(&self, steps: u64) -> Result<BString> {
        self.current()?.ok_or_else(|| error!(OutOfBounds, "there is no current version"))?;
        self.0.before_current(steps)
    }

    /// The last version whose timestamp is not after `time`.
    pub fn as_of(&self, time: SystemTime) -> Result<Option<Version>> {
        Ok(self.0.as_of(esker_versions::timestamp(time)?.as_bytes())?.map(Version::of))
    }

    /// A version's top group, to read.
    pub fn get(&self, name: impl AsRef<[u8]>) -> Result<Group> {
        self.0.group(name.as_ref()).map(Group::committed)
    }

    /// Starts a version as a copy of the current one.
    pub fn stage(&self, name: impl AsRef<[u8]>) -> Result<Stage> {
        self.stage_with(name, &StageOptions::default())
    }

    /// Starts a version as `options` say.
    ///
    /// ```
    /// # use esker::versioned::{History, StageOptions};
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let history = History::open(&esker::hdf5::File::create(folder.path().join("a.h5"))?)?;
    /// history.stage("first")?.commit()?;
    /// history.stage("second")?.commit()?;
    /// history.stage_with("branch", &StageOptions::default().parent("first").make_current(false))?.commit()?;
    /// assert_eq!(history.current()?.unwrap(), "second");
    /// assert_eq!(history.before_current(1)?, "first");
    /// # Ok::<(), esker::Error>(())
    /// ```
    pub fn stage_with(&self, name: impl AsRef<[u8]>, options: &StageOptions) -> Result<Stage> {
        Stage::new(&self.0, name.as_ref(), options)
    }

    /// The chunks of the dataset at `path` that two versions do not share, each as a range on every axis. No chunk
    /// is read. Where the shapes differ, a chunk's ranges cover what it holds in either.
    pub fn changed_chunks(
        &self,
        path: impl AsRef<[u8]>,
        old: impl AsRef<[u8]>,
        new: impl AsRef<[u8]>,
    ) -> Result<Vec<Vec<Range<u64>>>> {
        let path = path.as_ref().trim_start_with(|c| c == '/');
        let map = |version| ChunkMap::of_version(&self.0.group(version)?.get(path)?.into_dataset()?);
        let (old, new) = (map(old.as_ref())?, map(new.as_ref())?);
        let ranges = |cell: &[u64]| {
            let end = |axis: usize| old.shape[axis].max(new.shape[axis]);
            let range = |(axis, (at, len)): (usize, (&u64, &u64))| at * len..end(axis).min((at + 1) * len);
            cell.iter().zip(&new.chunk).enumerate().map(range).collect()
        };
        Ok(old.changed_cells(&new).iter().map(|cell| ranges(cell)).collect())
    }

    /// Deletes versions, and frees the chunks that only they had. Their children take their parents.
    ///
    /// A [`Dataset`] that was open may fail from then on: open it again.
    pub fn delete(&self, names: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<()> {
        self.0.delete(&Vec::from_iter(names.into_iter().map(|name| name.as_ref().into())))?;
        self.0.file().commit()
    }

    /// Stores every version of the dataset at `path` anew as `T`, with just the filters of `storage`.
    ///
    /// The chunks stay unless `storage` names others, and the fill value unless `fill` is given. Elements that held
    /// the old fill value hold the new one. A [`Dataset`] that was open fails from then on: open it again.
    pub fn rewrite<T: Element>(
        &self,
        path: impl AsRef<[u8]>,
        storage: &Storage,
        fill: Option<T>,
    ) -> Result<()> {
        let path = path.as_ref().trim_with(|c| c == '/');
        let old = self.0.template(path)?;
        let old = old.ok_or_else(|| error!(NotFound, "no version has a dataset '{}'", path.as_bstr()))?;
        self.0.rewrite(path, &template(Some(old), &[], storage, fill)?)?;
        self.0.file().commit()
    }
}

/// The template of a dataset of `T`. What is not given is as in `earlier`, or else suits `shape`.
fn template<T: Element>(
    earlier: Option<Template>,
    shape: &[u64],
    storage: &Storage,
    fill: Option<T>,
) -> Result<Template> {
    let (datatype, rules) = (storage.hdf5_type(T::stored_form().datatype), Rules::default());
    let (chunk, earlier_fill) = match earlier {
        Some(old) => (old.chunk, rules.convert(old.fill.into(), &old.datatype, &datatype)?),
        None => {
            let axes: Vec<_> = shape.iter().map(|&len| (len, len == 0)).collect();
            let guess = || esker_netcdf::default_chunks(&axes, datatype.size);
            (if shape.len() == 1 { [4096][..].into() } else { guess() }, Default::default())
        }
    };
    Ok(Template {
        chunk: storage.chunks.as_deref().map_or(chunk, Into::into),
        filters: storage.hdf5_filters()?,
        fill: fill.map_or(Ok(earlier_fill), |fill| rules.encode(&[fill], &datatype))?.bytes,
        datatype: datatype.into(),
    })
}
