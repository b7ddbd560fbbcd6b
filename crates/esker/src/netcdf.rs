//! netCDF files of all five kinds. Plain HDF5 opens as netCDF-C opens it.
//!
//! Values are as they are stored: `_FillValue`, `scale_factor` and `add_offset` are not applied.
//!
//! ```
//! use esker::Storage;
//! use esker::netcdf::{File, Kind};
//! # let folder = tempfile::tempdir().unwrap();
//! # std::env::set_current_dir(&folder).unwrap();
//!
//! let file = File::create("weather.nc", Kind::Netcdf4)?;
//! let root = file.root();
//! root.create_dimension("time", None)?;
//! root.create_dimension("station", Some(2))?;
//! let storage = Storage::default().shuffle().deflate(5);
//! let air = root.create_variable::<f32>("air", &["time", "station"], &storage)?;
//! air.attributes().set_text("units", "K")?;
//! air.write(0, &[271.5f32, 280.25])?;
//! air.write(1, &[272.0f32, 281.0])?;
//! file.close()?;
//!
//! let air = File::open("weather.nc")?.root().variable("air")?;
//! let mut station = [0f32; 2];
//! air.read_into((.., 1), &mut station)?;
//! assert_eq!(station, [280.25, 281.0]);
//! assert_eq!(air.attributes().get("units")?.unwrap().value::<String>()?, "K");
//! # Ok::<(), esker::Error>(())
//! ```

use std::path::Path;

use bstr::{BString, ByteSlice};
use esker_array::Datatype;
use esker_error::{Result, error};
use esker_netcdf as engine;

use crate::attribute::Owner;
use crate::commits::commit_methods;
use crate::transfer::{selected, transfer_methods};
use crate::{Attributes, Element, Mode, Number, Options, Selection, Storage, Type, element};

/// The kinds of netCDF file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// CDF-1.
    Classic,
    /// CDF-2.
    Offset64,
    /// CDF-5.
    Data64,
    /// netCDF-4.
    Netcdf4,
    /// netCDF-4, kept to what a classic file can hold.
    Netcdf4Classic,
}

impl Kind {
    pub(crate) fn into_engine(self) -> engine::Kind {
        match self {
            Self::Classic => engine::Kind::Classic,
            Self::Offset64 => engine::Kind::Offset64,
            Self::Data64 => engine::Kind::Data64,
            Self::Netcdf4 => engine::Kind::Netcdf4,
            Self::Netcdf4Classic => engine::Kind::Netcdf4Classic,
        }
    }
}

fn settings(&Options { locking, durable, confine, .. }: &Options) -> engine::Options {
    engine::Options { locking, durable, confine, ..Default::default() }
}

/// An open file. Clones share it. There is no define mode.
#[derive(Clone)]
pub struct File(engine::File);

impl File {
    /// Opens a file, or a URL, to read.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, &Options::default())
    }

    /// Opens a file that exists, in [`Mode::Read`] or [`Mode::Edit`].
    pub fn open_with(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        engine::File::open_with(path, options.access(), &settings(options)).map(Self)
    }

    /// Makes a file, replacing one that exists.
    pub fn create(path: impl AsRef<Path>, kind: Kind) -> Result<Self> {
        Self::create_with(path, kind, &Options::new(Mode::Create))
    }

    /// Makes a file, in [`Mode::Create`] or [`Mode::CreateNew`].
    pub fn create_with(path: impl AsRef<Path>, kind: Kind, options: &Options) -> Result<Self> {
        engine::File::create_with(path, kind.into_engine(), options.access(), &settings(options)).map(Self)
    }

    /// Which kind of file it is.
    pub fn kind(&self) -> Result<Kind> {
        Ok(match self.0.kind()? {
            engine::Kind::Classic => Kind::Classic,
            engine::Kind::Offset64 => Kind::Offset64,
            engine::Kind::Data64 => Kind::Data64,
            engine::Kind::Netcdf4 => Kind::Netcdf4,
            engine::Kind::Netcdf4Classic => Kind::Netcdf4Classic,
        })
    }

    /// The group `/`, which is a classic file's only one.
    pub fn root(&self) -> Group {
        Group(self.0.root())
    }

    commit_methods!();
}

/// A group. Its listings are in netCDF-C's order.
#[derive(Clone)]
pub struct Group(engine::Group);

impl Group {
    fn require<T>(&self, what: &str, name: &[u8], found: Result<Option<T>>) -> Result<T> {
        found?.ok_or_else(|| {
            error!(NotFound, "there is no {what} {}", name.as_bstr()).in_file(self.0.file().name())
        })
    }

    /// Its name. The root's is `/`.
    pub fn name(&self) -> Result<BString> {
        self.0.name()
    }

    /// Its attributes. The root's are the global ones.
    pub fn attributes(&self) -> Attributes {
        Attributes(Owner::Netcdf(self.0.attributes()))
    }

    /// The groups in it.
    pub fn groups(&self) -> Result<Vec<Self>> {
        Ok(self.0.groups()?.into_iter().map(Self).collect())
    }

    /// The dimensions that it defines.
    pub fn dimensions(&self) -> Result<Vec<Dimension>> {
        Ok(self.0.dimensions()?.into_iter().map(Dimension).collect())
    }

    /// Its variables.
    pub fn variables(&self) -> Result<Vec<Variable>> {
        Ok(self.0.variables()?.into_iter().map(Variable).collect())
    }

    /// Opens one group in it.
    pub fn group(&self, name: impl AsRef<[u8]>) -> Result<Self> {
        self.require("group", name.as_ref(), self.0.group(&name)).map(Self)
    }

    /// The dimension that `name` means here: this group's, or else the nearest ancestor's.
    pub fn dimension(&self, name: impl AsRef<[u8]>) -> Result<Dimension> {
        self.require("dimension", name.as_ref(), self.0.visible_dimension(&name)).map(Dimension)
    }

    /// Opens one variable, and reads nothing of the others.
    pub fn variable(&self, name: impl AsRef<[u8]>) -> Result<Variable> {
        self.require("variable", name.as_ref(), self.0.variable(&name)).map(Variable)
    }

    /// Makes a group in this one.
    pub fn create_group(&self, name: impl AsRef<[u8]>) -> Result<Self> {
        self.0.add_group(name).map(Self)
    }

    /// Defines a dimension. A length of `None` or 0 makes it unlimited.
    pub fn create_dimension(&self, name: impl AsRef<[u8]>, len: Option<u64>) -> Result<Dimension> {
        self.0.add_dimension(name, len).map(Dimension)
    }

    /// Defines a variable over the named dimensions. Set its `_FillValue` before writing to it.
    pub fn create_variable<T: Element>(
        &self,
        name: impl AsRef<[u8]>,
        dimensions: &[&str],
        storage: &Storage,
    ) -> Result<Variable> {
        let axes: Vec<_> =
            dimensions.iter().map(|name| Ok(self.dimension(name)?.0)).collect::<Result<_>>()?;
        let chunked = |chunks: &Vec<u64>| engine::Layout::Chunked(chunks[..].into());
        let layout = storage.chunks.as_ref().map(chunked).unwrap_or_default();
        let mut settings = engine::Storage { layout, ..Default::default() };
        storage.filters.iter().for_each(|filter| settings.add_filter(filter.id, &filter.parameters));
        self.0.add_variable_with(name, &element::netcdf_type::<T>(), &axes, settings).map(Variable)
    }
}

/// A named axis that variables share.
#[derive(Clone)]
pub struct Dimension(engine::Dimension);

#[expect(clippy::len_without_is_empty, reason = "a dimension has a length, but holds nothing")]
impl Dimension {
    /// Its name.
    pub fn name(&self) -> Result<BString> {
        self.0.name()
    }

    /// Its length. In netCDF-4, finding an unlimited dimension's visits each of its variables.
    pub fn len(&self) -> Result<u64> {
        self.0.len()
    }

    /// Whether writes can grow it.
    pub fn is_unlimited(&self) -> Result<bool> {
        self.0.is_unlimited()
    }
}

/// A variable. A write past the end of an unlimited dimension grows it.
#[derive(Clone)]
pub struct Variable(engine::Variable);

selected!(engine::Variable);

impl Variable {
    /// Its name.
    pub fn name(&self) -> Result<BString> {
        self.0.name()
    }

    /// Its dimensions, slowest first.
    pub fn dimensions(&self) -> Result<Vec<Dimension>> {
        Ok(self.0.dimensions()?.into_iter().map(Dimension).collect())
    }

    /// The lengths of its dimensions.
    pub fn shape(&self) -> Result<Vec<u64>> {
        Ok(self.0.shape()?.to_vec())
    }

    /// The type of its elements.
    pub fn datatype(&self) -> Result<Type> {
        Ok(match self.0.datatype()? {
            engine::Type::Char => Type::Other("char".into()),
            other => Type::of(&other.datatype()),
        })
    }

    /// The shape of its chunks, if it has any.
    pub fn chunks(&self) -> Result<Option<Vec<u64>>> {
        Ok(self.0.storage()?.chunks().map(Vec::from))
    }

    /// Its attributes.
    pub fn attributes(&self) -> Attributes {
        Attributes(Owner::Netcdf(self.0.attributes()))
    }

    transfer_methods!();

    fn transfer<T>(&self, selection: Selection, run: impl FnOnce(&Selected) -> Result<T>) -> Result<T> {
        let transfer = || {
            let axes = self.0.dimensions()?;
            let selection = selection.resolve(axes.len(), |axis| axes[axis].len())?;
            let datatype = match self.0.datatype()? {
                engine::Type::Char => Datatype::U8,
                other => other.datatype(),
            };
            run(&Selected { array: &self.0, selection, datatype: &datatype })
        };
        transfer()
            .map_err(|error| error.in_object(self.name().unwrap_or_default()).in_file(self.0.file().name()))
    }
}
