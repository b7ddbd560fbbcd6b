//! A group of a version, staged or committed.

use bstr::{BStr, BString, ByteSlice};
use esker_error::{Result, error, fail};
use esker_hdf5::Order;
use esker_versions::Member;

use super::{Dataset, Stage, template};
use crate::attribute::Owner;
use crate::{Attributes, Element, Number, Storage};

/// Where a member of a version is.
#[derive(Clone)]
pub(super) enum Place<T> {
    Committed(T),
    /// By its path from the version's top group.
    Staged(Stage, BString),
}

impl<T: std::ops::Deref<Target = esker_hdf5::Object>> Place<T> {
    pub fn staged(&self) -> Result<(&Stage, &BString)> {
        match self {
            Self::Staged(stage, path) => Ok((stage, path)),
            Self::Committed(_) => fail!(ReadOnly, "a version that is committed cannot be changed"),
        }
    }

    pub fn attributes(&self) -> Result<Attributes> {
        Ok(Attributes::of(Owner::Hdf5(match self {
            Self::Committed(object) => esker_hdf5::Object::clone(object),
            Self::Staged(stage, path) => stage.with(|stage| stage.attributes(path))?,
        })))
    }
}

/// A group of a version. Every path that is given to it starts here. It can be changed only while it is staged.
#[derive(Clone)]
pub struct Group(Place<esker_hdf5::Group>);

fn below(group: &[u8], path: &[u8]) -> BString {
    let names = group.split_str("/").chain(path.split_str("/"));
    bstr::join("/", names.filter(|name| !matches!(*name, b"" | b"."))).into()
}

impl Group {
    pub(super) fn committed(group: esker_hdf5::Group) -> Self {
        Self(Place::Committed(group))
    }

    pub(super) fn staged(stage: Stage) -> Self {
        Self(Place::Staged(stage, BString::default()))
    }

    /// The names in it, sorted.
    pub fn names(&self) -> Result<Vec<BString>> {
        match &self.0 {
            Place::Committed(group) => {
                Ok(group.links(Order::Name)?.into_iter().map(|link| link.name).collect())
            }
            Place::Staged(stage, path) => stage.with(|stage| Ok(stage.names(path))),
        }
    }

    fn find<T>(
        &self,
        path: &[u8],
        wanted: Member,
        open: impl FnOnce(esker_hdf5::Object) -> Result<T>,
    ) -> Result<Place<T>> {
        let (stage, path) = match &self.0 {
            Place::Committed(group) => return open(group.get(&below(b"", path))?).map(Place::Committed),
            Place::Staged(stage, group) => (stage, below(group, path)),
        };
        match stage.with(|stage| Ok(stage.member(&path)))? {
            Some(found) if found == wanted => Ok(Place::Staged(stage.clone(), path)),
            Some(Member::Group) => Err(error!(WrongType, "'{path}' is a group")),
            Some(Member::Dataset) => Err(error!(WrongType, "'{path}' is a dataset")),
            None => Err(error!(NotFound, "'{}' is not in the version", BStr::new(&path))),
        }
    }

    /// Opens the group at `path`.
    pub fn group(&self, path: impl AsRef<[u8]>) -> Result<Self> {
        self.find(path.as_ref(), Member::Group, esker_hdf5::Object::into_group).map(Self)
    }

    /// Opens the dataset at `path`.
    pub fn dataset(&self, path: impl AsRef<[u8]>) -> Result<Dataset> {
        self.find(path.as_ref(), Member::Dataset, esker_hdf5::Object::into_dataset)
            .map(|place| Dataset { place, lossy: false })
    }

    /// Its attributes. Changes to them count for a staged version only until it is committed.
    pub fn attributes(&self) -> Result<Attributes> {
        self.0.attributes()
    }

    /// Makes a group, and any above it that are missing.
    pub fn create_group(&self, path: impl AsRef<[u8]>) -> Result<Self> {
        let (stage, group) = self.0.staged()?;
        stage.with(|stage| stage.create_group(&below(group, path.as_ref())))?;
        self.group(path)
    }

    /// Makes a dataset of zeros, in place of any at `path`.
    ///
    /// The first dataset at a path fixes the type, chunks, filters and fill value for all versions. A later one
    /// takes from it what is not given, and must agree in the rest.
    pub fn create_dataset<T: Element>(
        &self,
        path: impl AsRef<[u8]>,
        shape: &[u64],
        storage: &Storage,
    ) -> Result<Dataset> {
        self.add_dataset::<T>(path.as_ref(), shape, storage, None)
    }

    /// As [`Self::create_dataset`], with the value of the elements that are never written.
    pub fn create_filled_dataset<T: Number>(
        &self,
        path: impl AsRef<[u8]>,
        shape: &[u64],
        storage: &Storage,
        fill: T,
    ) -> Result<Dataset> {
        self.add_dataset(path.as_ref(), shape, storage, Some(fill))
    }

    fn add_dataset<T: Element>(
        &self,
        path: &[u8],
        shape: &[u64],
        storage: &Storage,
        fill: Option<T>,
    ) -> Result<Dataset> {
        let (stage, group) = self.0.staged()?;
        let whole = below(group, path);
        let template = template(stage.history().template(&whole)?, shape, storage, fill)?;
        stage.with(|stage| stage.create_dataset(&whole, template, shape))?;
        self.dataset(path)
    }

    /// Takes a dataset, or a group with all that it holds, out of the version.
    pub fn remove(&self, path: impl AsRef<[u8]>) -> Result<()> {
        let (stage, group) = self.0.staged()?;
        stage.with(|stage| stage.remove(&below(group, path.as_ref())))
    }
}
