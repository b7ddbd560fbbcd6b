//! HDF5 files.
//!
//! ```
//! use esker::Storage;
//! use esker::hdf5::File;
//! # let folder = tempfile::tempdir().unwrap();
//! # std::env::set_current_dir(&folder).unwrap();
//!
//! let file = File::create("shots.h5")?;
//! let probes = file.root().create_group("probes")?;
//! let storage = Storage::default().chunks(&[64, 3]).shuffle().deflate(4);
//! let current = probes.create_growing_dataset::<f32>("current", &[0, 3], &[None, Some(3)], &storage)?;
//! file.transaction(|| {
//!     current.resize(&[2, 3])?;
//!     current.write(.., &[1f32, 2., 3., 4., 5., 6.])?;
//!     current.attributes().set_text("units", "kA")
//! })?;
//!
//! // A reader sees the last commit while the writer is still open.
//! let seen = File::open("shots.h5")?.root().dataset("probes/current")?;
//! assert_eq!(seen.read::<f64>((.., 1))?, [2., 5.]);
//! file.close()?;
//! # Ok::<(), esker::Error>(())
//! ```

use std::path::Path;

use bstr::BString;
use esker_array::datatype::Member;
use esker_array::{Class, Datatype};
use esker_error::{Error, Result, ensure, error};
use esker_hdf5::{DatasetSpec, Dataspace, Layout, Order, UNLIMITED};

use crate::attribute::Owner;
use crate::commits::commit_methods;
use crate::transfer::{selected, transfer_methods};
use crate::{Attributes, Element, Mode, Number, Options, Selection, Storage, Type, element};

/// An open file. Clones share it.
#[derive(Clone)]
pub struct File(pub(crate) esker_hdf5::File);

impl File {
    /// Opens a file, or a URL, to read.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, &Options::default())
    }

    /// Makes a file, replacing one that exists.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, &Options::new(Mode::Create))
    }

    /// Opens or makes a file as `options` say.
    pub fn open_with(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        let Options { locking, durable, confine, .. } = *options;
        let settings = esker_hdf5::Options { locking, durable, confine, ..Default::default() };
        esker_hdf5::File::open_with(path, options.access(), &settings).map(Self)
    }

    /// The group `/`.
    pub fn root(&self) -> Group {
        Group(self.0.root())
    }

    commit_methods!();
}

/// What a name in a group leads to.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Object {
    /// A group.
    Group(Group),
    /// A dataset.
    Dataset(Dataset),
    /// A named datatype.
    Datatype(Type),
}

/// A group. A path that is given to it starts at the root if it begins with a slash, and follows links.
#[derive(Clone)]
pub struct Group(pub(crate) esker_hdf5::Group);

impl Group {
    /// The names in it, in the order of creation where the file keeps it, and otherwise sorted.
    pub fn names(&self) -> Result<Vec<BString>> {
        Ok(self.0.links(Order::Creation)?.into_iter().map(|link| link.name).collect())
    }

    /// Opens whatever is at `path`.
    pub fn get(&self, path: impl AsRef<[u8]>) -> Result<Object> {
        let object = self.0.get(path.as_ref())?;
        Ok(match object.kind()? {
            esker_hdf5::Kind::Group => Object::Group(Self(object.into_group()?)),
            esker_hdf5::Kind::Dataset => Object::Dataset(Dataset(object.into_dataset()?)),
            esker_hdf5::Kind::Datatype => Object::Datatype(Type::of(&*object.named_datatype()?)),
        })
    }

    /// Opens the group at `path`.
    pub fn group(&self, path: impl AsRef<[u8]>) -> Result<Self> {
        self.0.get(path.as_ref())?.into_group().map(Self)
    }

    /// Opens the dataset at `path`.
    pub fn dataset(&self, path: impl AsRef<[u8]>) -> Result<Dataset> {
        self.0.get(path.as_ref())?.into_dataset().map(Dataset)
    }

    /// Its attributes.
    pub fn attributes(&self) -> Attributes {
        Attributes(Owner::Hdf5(esker_hdf5::Object::clone(&self.0)))
    }

    /// Makes a group in this one.
    pub fn create_group(&self, name: impl AsRef<[u8]>) -> Result<Self> {
        let group = self.0.file().create_group(false)?;
        self.0.insert(name.as_ref(), &group).map(|()| Self(group))
    }

    /// Makes a dataset of zeros that keeps its shape. An empty shape makes a scalar.
    pub fn create_dataset<T: Element>(
        &self,
        name: impl AsRef<[u8]>,
        shape: &[u64],
        storage: &Storage,
    ) -> Result<Dataset> {
        self.add_dataset(name.as_ref(), T::DATATYPE, Dataspace::fixed(shape), storage)
    }

    /// Makes a dataset of zeros that can be resized up to `max_shape`, where `None` is no limit.
    pub fn create_growing_dataset<T: Element>(
        &self,
        name: impl AsRef<[u8]>,
        shape: &[u64],
        max_shape: &[Option<u64>],
        storage: &Storage,
    ) -> Result<Dataset> {
        let max_shape: Vec<u64> = max_shape.iter().map(|len| len.unwrap_or(UNLIMITED)).collect();
        self.add_dataset(name.as_ref(), T::DATATYPE, Dataspace::new(shape, &max_shape), storage)
    }

    fn add_dataset(
        &self,
        name: &[u8],
        datatype: Datatype,
        space: Dataspace,
        storage: &Storage,
    ) -> Result<Dataset> {
        let layout = match &storage.chunks {
            Some(chunks) => Layout::Chunked(chunks[..].into()),
            None if storage.filters.is_empty() && space.shape == space.max_shape => Layout::Contiguous,
            None => {
                let axis = |&max| if max == UNLIMITED { (0, true) } else { (max, false) };
                let axes: Vec<_> = space.max_shape.iter().map(axis).collect();
                Layout::Chunked(esker_netcdf::default_chunks(&axes, datatype.size))
            }
        };
        let spec =
            DatasetSpec { layout, filters: storage.filters.clone(), ..DatasetSpec::new(datatype, space) };
        let dataset = self.0.file().create_dataset(&spec)?;
        self.0.insert(name, &dataset).map(|()| Dataset(dataset))
    }

    /// Removes a name from this group. An object's space is reused once it has no name and no handle.
    pub fn remove(&self, name: impl AsRef<[u8]>) -> Result<()> {
        self.0.remove(name.as_ref())
    }

    /// Moves a name from this group to `to`, which may be the same. A group cannot be moved below itself.
    pub fn rename(&self, name: impl AsRef<[u8]>, to: &Self, new_name: impl AsRef<[u8]>) -> Result<()> {
        self.0.move_link(name.as_ref(), &to.0, new_name.as_ref())
    }
}

/// An array in a file.
#[derive(Clone)]
pub struct Dataset(pub(crate) esker_hdf5::Dataset);

selected!(esker_hdf5::Dataset);

impl Dataset {
    /// Its length along each axis. A scalar has none, and a dataset with a null dataspace has one of 0.
    pub fn shape(&self) -> Result<Vec<u64>> {
        self.0.space().map(|space| if space.null { vec![0] } else { space.shape.to_vec() })
    }

    /// The type of its elements.
    pub fn datatype(&self) -> Result<Type> {
        Ok(Type::of(&*self.0.datatype()?))
    }

    /// The shape of its chunks, if it has any.
    pub fn chunks(&self) -> Result<Option<Vec<u64>>> {
        Ok(if let Layout::Chunked(chunks) = self.0.layout()? { Some(chunks.to_vec()) } else { None })
    }

    /// Its attributes.
    pub fn attributes(&self) -> Attributes {
        Attributes(Owner::Hdf5(esker_hdf5::Object::clone(&self.0)))
    }

    /// Grows or shrinks it. Elements that it gains hold the fill value.
    pub fn resize(&self, shape: &[u64]) -> Result<()> {
        self.0.resize(shape)
    }

    transfer_methods!();

    /// Reads one field of the selected elements of a compound type.
    pub fn read_field<T: Element>(
        &self,
        field: impl AsRef<[u8]>,
        selection: impl Into<Selection>,
    ) -> Result<Vec<T>> {
        self.transfer(selection.into(), |it| {
            let (name, members) = match &it.datatype.class {
                Class::Compound(members) => (BString::from(field.as_ref()), &members[..]),
                _ => (field.as_ref().into(), &[][..]),
            };
            let found = members.iter().find(|member| member.name == name);
            let Member { offset, datatype, .. } =
                found.ok_or_else(|| error!(NotFound, "there is no field {name}"))?;
            let mut values = self.0.read(&it.selection.0)?;
            let fields =
                values.bytes.chunks(it.datatype.size).flat_map(|whole| &whole[*offset..][..datatype.size]);
            values.bytes = fields.copied().collect();
            T::decode(&element::convert(values, datatype, &T::DATATYPE)?)
        })
    }

    fn transfer<T>(&self, selection: Selection, run: impl FnOnce(&Selected) -> Result<T>) -> Result<T> {
        let transfer = || {
            let space = self.0.space()?;
            ensure!(!space.null, WrongType, "it has a null dataspace, so no elements");
            run(&Selected {
                array: &self.0,
                selection: selection.within(&space.shape)?,
                datatype: &*self.0.datatype()?,
            })
        };
        transfer().map_err(|error: Error| {
            error.in_object(self.0.path().unwrap_or_default()).in_file(self.0.file().name())
        })
    }
}
