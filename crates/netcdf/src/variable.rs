//! Variables.

use bstr::BString;
use esker_array::{Dims, Elements, Selection};
use esker_error::Result;

use crate::handle::handle;
use crate::model::Owner;
use crate::{Attributes, Dimension, Endian, Group, Storage, Type, name};

handle! {
    /// A variable. Values are in native byte order, laid out as [`Type::datatype`] says.
    Variable
}

impl Variable {
    /// Names the variable and its file in the error, if there is one.
    fn named<T>(&self, result: Result<T>) -> Result<T> {
        self.file.named(result.map_err(|error| match self.file.0.variable_name(self.key) {
            Ok(name) => error.in_object(name),
            Err(_) => error,
        }))
    }

    pub fn group(&self) -> Group {
        Group { file: self.file.clone(), key: self.file.0.variable_group(self.key) }
    }

    /// netCDF-C's id, which counts from 0 in each group.
    pub fn id(&self) -> Result<i32> {
        self.named(self.file.0.variable_id(self.key))
    }

    pub fn name(&self) -> Result<BString> {
        self.file.named(self.file.0.variable_name(self.key))
    }

    pub fn rename(&self, name: impl AsRef<[u8]>) -> Result<()> {
        self.named(
            name::checked(name.as_ref())
                .and_then(|name| self.file.edit(|| self.file.0.rename_variable(self.key, name))),
        )
    }

    pub fn attributes(&self) -> Attributes {
        Attributes { file: self.file.clone(), owner: Owner::Variable(self.key) }
    }

    pub fn datatype(&self) -> Result<Type> {
        self.named(self.file.0.variable_type(self.key))
    }

    pub fn dimensions(&self) -> Result<Vec<Dimension>> {
        let keys = self.named(self.file.0.variable_dimensions(self.key))?;
        Ok(keys.into_iter().map(|key| Dimension { file: self.file.clone(), key }).collect())
    }

    /// The lengths of its dimensions. [`Self::extent`] costs less.
    pub fn shape(&self) -> Result<Dims> {
        let keys = self.named(self.file.0.variable_dimensions(self.key))?;
        self.named(keys.into_iter().map(|key| self.file.0.dimension_len(key)).collect())
    }

    /// The shape that the variable itself has in the file. Along an unlimited dimension of a netCDF-4 file it can
    /// be less than [`Self::shape`], and the rest reads as fill.
    pub fn extent(&self) -> Result<Dims> {
        self.named(self.file.0.extent(self.key))
    }

    /// Grows the unlimited axes to at least `extent`, as a write there would. Nothing shrinks.
    pub fn extend(&self, extent: &[u64]) -> Result<()> {
        self.named(self.file.edit(|| self.file.0.extend(self.key, extent)))
    }

    /// The layout is never `Default`.
    pub fn storage(&self) -> Result<Storage> {
        self.named(self.file.0.storage(self.key))
    }

    /// As in [`Self::storage`], at less cost.
    pub fn endian(&self) -> Result<Endian> {
        self.named(self.file.0.endian(self.key))
    }

    /// Allowed until the variable is first written, or its definition is ended or committed.
    pub fn set_storage(&self, storage: Storage) -> Result<()> {
        self.named(self.file.edit(|| self.file.0.set_storage(self.key, storage)))
    }

    /// The one element that values never written read as.
    pub fn fill_value(&self) -> Result<Elements> {
        self.named(self.file.0.fill_value(self.key))
    }

    /// The dataset under a netCDF-4 variable, which this creates if need be. Its values are in the file's byte
    /// order, and writes to it are not quantized. Grow it only through [`Self::extend`].
    pub fn dataset(&self) -> Result<Option<esker_hdf5::Dataset>> {
        self.named(self.file.0.dataset(self.key))
    }

    /// Checks a selection as a read or a write would, for a caller that must know before it touches a buffer.
    pub fn check(&self, selection: &Selection, writing: bool) -> Result<()> {
        let mut limits = self.extent()?;
        if crate::bounds::within(selection, &limits) {
            return Ok(());
        }
        for (limit, axis) in limits.iter_mut().zip(self.dimensions()?) {
            if axis.is_unlimited()? {
                *limit = if writing { crate::bounds::LONGEST } else { axis.len()?.max(*limit) };
            }
        }
        self.named(crate::bounds::check(selection, &limits))
    }

    /// Reads elements of any type.
    pub fn read(&self, selection: &Selection) -> Result<Elements> {
        self.named(self.file.0.read(self.key, selection))
    }

    pub fn read_all(&self) -> Result<Elements> {
        self.read(&Selection::all(&self.shape()?))
    }

    /// Reads elements of a type without slots, which must fill `out` exactly.
    pub fn read_into(&self, selection: &Selection, out: &mut [u8]) -> Result<()> {
        self.named(self.file.0.read_into(self.key, selection, out))
    }

    /// Writes elements of any type. Unlimited dimensions grow to hold them.
    pub fn write(&self, selection: &Selection, values: &Elements) -> Result<()> {
        self.named(self.file.edit(|| self.file.0.write(self.key, selection, values)))
    }

    /// Writes elements of a type without slots.
    pub fn write_from(&self, selection: &Selection, values: &[u8]) -> Result<()> {
        self.named(self.file.edit(|| self.file.0.write_from(self.key, selection, values)))
    }
}
