//! netCDF files of all five kinds. Plain HDF5 opens as netCDF-C opens it.
//!
//! Values are as they are stored: `_FillValue`, `scale_factor` and `add_offset` are applied only through
//! [`Variable::unpacked`].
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

mod characters;
mod packing;

use std::path::Path;
use std::sync::Arc;

use bstr::{BString, ByteSlice};
use esker_array::{Class, Datatype, Elements};
use esker_error::{Result, error};
use esker_netcdf as engine;
use esker_store::{Access, Memory};

use self::characters::Strings;
use self::packing::Packing;
use crate::attribute::Owner;
use crate::commits::commit_methods;
use crate::conversion::Rules;
use crate::transfer::{Array, Source, Transfer, transfer_methods};
use crate::{Attributes, Element, Mode, Options, Selection, Storage, Type, user_types};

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

    /// Opens the bytes of a file, to read.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self> {
        engine::File::from_store(Arc::new(Memory::new(bytes)), Access::Read, &Default::default()).map(Self)
    }

    /// Makes a file. It replaces one that exists, unless that is open elsewhere.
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
        Attributes::of(Owner::Netcdf(self.0.attributes(), self.0.clone(), None))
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
        Ok(self.0.variables()?.into_iter().map(Variable::of).collect())
    }

    /// Opens one group, by its name or a path such as `forecast/surface`.
    pub fn group(&self, path: impl AsRef<[u8]>) -> Result<Self> {
        let path = path.as_ref();
        let start = if path.starts_with(b"/") { self.0.file().root() } else { self.0.clone() };
        let mut names = path.split_str("/").filter(|name| !name.is_empty());
        names.try_fold(start, |group, name| self.require("group", name, group.group(name))).map(Self)
    }

    /// The dimension that `name` means here: this group's, or else the nearest ancestor's.
    pub fn dimension(&self, name: impl AsRef<[u8]>) -> Result<Dimension> {
        self.require("dimension", name.as_ref(), self.0.visible_dimension(&name)).map(Dimension)
    }

    /// Opens one variable, by its name or a path, and reads nothing of the others.
    pub fn variable(&self, path: impl AsRef<[u8]>) -> Result<Variable> {
        let path = path.as_ref();
        let (above, name) = path.split_at(path.rfind_byte(b'/').map_or(0, |slash| slash + 1));
        self.require("variable", name, self.group(above)?.0.variable(name)).map(Variable::of)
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
    ///
    /// A struct, an enum, a `Vec`, `bool` and a complex number need a user-defined type, which only netCDF-4 has. It
    /// is defined in this group under the Rust type's name, unless this group or one above has it already.
    /// [`FixedString<N>`](crate::FixedString) makes a `char` variable, whose last dimension must have length `N`.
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
        let endian = if storage.big_endian { engine::Endian::Big } else { engine::Endian::Native };
        let mut settings =
            engine::Storage { layout, endian, quantize: storage.quantize, ..Default::default() };
        storage.filters.iter().for_each(|filter| settings.add_filter(filter.id, &filter.parameters));
        let form = T::stored_form();
        let datatype = match form.datatype.class {
            Class::Text(_) => characters::check_axes(&axes, form.datatype.size).map(|()| engine::Type::Char),
            _ => user_types::define(&self.0, &form),
        };
        let datatype = datatype
            .map_err(|error| error.in_object(name.as_ref().as_bstr()).in_file(self.0.file().name()))?;
        self.0.add_variable_with(name, &datatype, &axes, settings).map(Variable::of)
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

/// A variable.
///
/// A write past the end of an unlimited dimension grows it. So does a write to a range without an end, such as `..`,
/// that brings more values than the range has.
///
/// A `char` variable is read and written as `u8`, or as strings. Strings take up its last dimension, which the
/// selection then leaves out.
#[derive(Clone)]
pub struct Variable {
    inner: engine::Variable,
    lossy: bool,
    unpacked: bool,
}

impl Source for engine::Variable {
    fn fill(&self, selection: &esker_array::Selection, out: &mut [u8]) -> Result<()> {
        self.read_into(selection, out)
    }

    fn elements(&self, selection: &esker_array::Selection, _: usize) -> Result<Elements> {
        self.read(selection)
    }
}

impl Array for engine::Variable {
    fn put_bytes(&self, selection: &esker_array::Selection, bytes: &[u8]) -> Result<()> {
        self.write_from(selection, bytes)
    }

    fn put(&self, selection: &esker_array::Selection, values: &Elements) -> Result<()> {
        self.write(selection, values)
    }
}

impl Variable {
    fn of(inner: engine::Variable) -> Self {
        Self { inner, lossy: false, unpacked: false }
    }

    /// Its name.
    pub fn name(&self) -> Result<BString> {
        self.inner.name()
    }

    /// Its dimensions, slowest first.
    pub fn dimensions(&self) -> Result<Vec<Dimension>> {
        Ok(self.inner.dimensions()?.into_iter().map(Dimension).collect())
    }

    /// The lengths of its dimensions.
    pub fn shape(&self) -> Result<Vec<u64>> {
        Ok(self.inner.shape()?.to_vec())
    }

    /// The type of its elements, as they are stored.
    pub fn datatype(&self) -> Result<Type> {
        Ok(match self.inner.datatype()? {
            engine::Type::Char => Type::Other("char".into()),
            other => Type::of(&user_types::layout(other.datatype())),
        })
    }

    /// The shape of its chunks, if it has any.
    pub fn chunks(&self) -> Result<Option<Vec<u64>>> {
        Ok(self.inner.storage()?.chunks().map(Vec::from))
    }

    /// Its filters, in the order in which they encode: each one's registered number and its parameters.
    pub fn filters(&self) -> Result<Vec<(u16, Vec<u32>)>> {
        Ok(crate::storage::listed(self.inner.storage()?.filters))
    }

    /// What an element that was never written holds: the `_FillValue`, or else netCDF's default for the type.
    pub fn fill_value<T: Element>(&self) -> Result<T> {
        let rules = Rules { lossy: self.lossy, file: None };
        let values = rules.decode(&self.layout()?, || self.inner.fill_value());
        Ok(values.map_err(|error| self.blame(error))?.remove(0))
    }

    /// Its attributes.
    pub fn attributes(&self) -> Attributes {
        Attributes::of(Owner::Netcdf(self.inner.attributes(), self.inner.group(), Some(self.inner.clone())))
    }

    transfer_methods!();

    /// Another handle, which reads and writes physical values, as `f32` or `f64`, with NaN for those that are missing.
    ///
    /// It follows netCDF4-python. A value is missing if it equals `missing_value` or the
    /// [fill value](Self::fill_value), or lies outside `valid_range`, `valid_min` or `valid_max`. A byte has no default
    /// fill value, and an attribute that the variable's type cannot hold exactly is not used. The other values are
    /// multiplied by `scale_factor`, and then `add_offset` is added. `_Unsigned` makes signed integers unsigned.
    ///
    /// A write does the reverse, and rounds to the nearest stored value. NaN is stored as `missing_value`, or else as
    /// the fill value. Unlike in netCDF4-python, it is an error if a value overflows the stored type, if packing
    /// turns it into a mark for missing values, or if it is NaN and a byte variable has no such mark.
    ///
    /// ```
    /// # use esker::netcdf::{File, Kind};
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let root = File::create(folder.path().join("a.nc"), Kind::Classic)?.root();
    /// root.create_dimension("x", Some(2))?;
    /// let depth = root.create_variable::<i16>("depth", &["x"], &Default::default())?;
    /// depth.attributes().set("scale_factor", 0.5)?;
    /// depth.unpacked().write(.., &[10.5, f64::NAN])?;
    /// assert_eq!(depth.read::<i16>(..)?, [21, -32767]);
    /// assert_eq!(depth.mask(..)?, [false, true]);
    /// # Ok::<(), esker::Error>(())
    /// ```
    #[must_use]
    pub fn unpacked(&self) -> Self {
        Self { unpacked: true, ..self.clone() }
    }

    /// Whether each selected element is missing, by the rules of [`Self::unpacked`]. It suits integers, which have no NaN.
    pub fn mask(&self, selection: impl Into<Selection>) -> Result<Vec<bool>> {
        Self::of(self.inner.clone()).transfer::<f64, _>(selection.into(), None, |it| {
            Packing::of(&self.inner, &Datatype::F64)?.mask(&it.elements()?.bytes)
        })
    }

    fn layout(&self) -> Result<Datatype> {
        Ok(match self.inner.datatype()? {
            engine::Type::Char => Datatype::U8,
            other => user_types::layout(other.datatype()),
        })
    }

    fn blame(&self, error: esker_error::Error) -> esker_error::Error {
        error.in_object(self.name().unwrap_or_default()).in_file(self.inner.file().name())
    }

    fn transfer<T: Element, R>(
        &self,
        selection: Selection,
        writing: Option<&[usize]>,
        run: impl FnOnce(&Transfer) -> Result<R>,
    ) -> Result<R> {
        let transfer = || {
            let (own, mut axes) = (T::stored_form().datatype, self.inner.dimensions()?);
            let is_text = matches!(own.class, Class::Text(_) | Class::String(_));
            let (array, datatype): (&dyn Array, _) = if self.unpacked {
                (&Packing::of(&self.inner, &own)?, own)
            } else if is_text && self.inner.datatype()? == engine::Type::Char {
                let strings = Strings::of(&self.inner, axes.pop())?;
                (&{ strings }, strings.datatype())
            } else {
                (&self.inner, self.layout()?)
            };
            let can_grow = |axis: usize| Ok(writing.is_some() && axes[axis].is_unlimited()?);
            let mut selection = selection.resolve(axes.len(), |axis| axes[axis].len(), can_grow)?;
            if let Some(shape) = writing {
                selection.stretch(shape, can_grow)?;
            }
            run(&Transfer {
                array,
                selection,
                datatype: &datatype,
                rules: Rules { lossy: self.lossy, file: None },
            })
        };
        transfer().map_err(|error| self.blame(error))
    }
}
