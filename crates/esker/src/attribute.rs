//! Attributes, of any format.

use std::fmt;

use bstr::{BStr, BString, ByteSlice};
use esker_array::datatype::Padding;
use esker_array::{Class, Datatype, Elements, Slot};
use esker_error::{Result, ensure, error};
use esker_hdf5::{Dataspace, Object, Order};
use esker_netcdf::FILL_VALUE;

use crate::conversion::Rules;
use crate::element::{Form, portable};
use crate::{Element, Type, user_types};

/// The attributes of a group, a dataset, a variable, or a part of an openPMD series.
#[derive(Clone)]
pub struct Attributes {
    owner: Owner,
    lossy: bool,
}

#[derive(Clone)]
pub(crate) enum Owner {
    Hdf5(Object),
    /// With the group that defines the types which they need, and the variable if they are not that group's.
    Netcdf(esker_netcdf::Attributes, esker_netcdf::Group, Option<esker_netcdf::Variable>),
    Series(esker_series::Node),
}

/// What [`Attributes::set`] takes: an [`Element`](trait@Element), a `&str`, a `&String` or an array of `&str`.
#[expect(private_bounds, reason = "it is sealed")]
#[diagnostic::on_unimplemented(
    message = "Esker cannot store `{Self}` in an attribute",
    note = "put `#[derive(esker::Element)]` on your own struct or enum",
    note = "for a slice use `set_list`"
)]
pub trait AttributeValue: Sealed {}

trait Sealed {
    fn set_attribute(value: Self, all: &Attributes, name: &[u8]) -> Result<()>;
}

impl<T: Element> AttributeValue for T {}
impl<T: Element> Sealed for T {
    fn set_attribute(value: Self, all: &Attributes, name: &[u8]) -> Result<()> {
        all.put(name, &[value], Vec::new())
    }
}

impl AttributeValue for &str {}
impl Sealed for &str {
    fn set_attribute(value: Self, all: &Attributes, name: &[u8]) -> Result<()> {
        all.set_text(name, value)
    }
}

impl AttributeValue for &String {}
impl Sealed for &String {
    fn set_attribute(value: Self, all: &Attributes, name: &[u8]) -> Result<()> {
        all.set_text(name, value)
    }
}

impl<const N: usize> AttributeValue for [&str; N] {}
impl<const N: usize> Sealed for [&str; N] {
    fn set_attribute(value: Self, all: &Attributes, name: &[u8]) -> Result<()> {
        all.set_list(name, &value.map(String::from))
    }
}

impl Attributes {
    pub(crate) fn of(owner: Owner) -> Self {
        Self { owner, lossy: false }
    }

    /// Another handle, which reads any number as any other, as a [lossy dataset](crate::hdf5::Dataset::lossy) does.
    /// Python stores its numbers as `i64` and `f64`, so it takes this to read one as `usize` or `f32`.
    #[must_use]
    pub fn lossy(&self) -> Self {
        Self { lossy: true, ..self.clone() }
    }

    /// Their names, in the order of creation where the file keeps it.
    pub fn names(&self) -> Result<Vec<BString>> {
        match &self.owner {
            Owner::Hdf5(object) => object.attribute_names(if object.tracks_attribute_order()? {
                Order::Creation
            } else {
                Order::Name
            }),
            Owner::Netcdf(all, ..) => Ok(all.list()?.iter().map(|it| it.name().to_owned()).collect()),
            Owner::Series(node) => node.attribute_names(),
        }
    }

    /// Reads one attribute, if there is one of that name.
    pub fn get(&self, name: impl AsRef<[u8]>) -> Result<Option<Attribute>> {
        Ok(self.find(name.as_ref())?.map(|found| Attribute { lossy: self.lossy, ..found }))
    }

    fn find(&self, name: &[u8]) -> Result<Option<Attribute>> {
        match &self.owner {
            Owner::Hdf5(object) => {
                let Some(found) = object.attribute(name)? else { return Ok(None) };
                let values = object.attribute_values(&found)?;
                let shape = if found.space.null { vec![0] } else { found.space.shape.to_vec() };
                // Holding the file keeps it open, so only references do that.
                let refers = found.datatype.contains(&|class| matches!(class, Class::Reference(_)));
                let plain = Attribute::new(found.name, Datatype::clone(&found.datatype), shape, values);
                Ok(Some(Attribute { file: refers.then(|| object.file().clone()), ..plain }))
            }
            Owner::Netcdf(all, ..) => Ok(all.get(name)?.map(|found| {
                let (name, mut values) = (found.name().to_owned(), found.values().clone());
                if *found.datatype() != esker_netcdf::Type::Char {
                    let datatype = user_types::layout(found.datatype().datatype());
                    return Attribute::new(name, datatype, vec![found.len() as u64], values);
                }
                values.bytes.push(0);
                let datatype = Datatype::text(values.bytes.len(), Padding::NullTerminated, true);
                Attribute::new(name, datatype, Vec::new(), values)
            })),
            Owner::Series(node) => Ok(node.attribute(name)?.map(|found| {
                let shape = Vec::from_iter(found.is_list().then(|| found.count() as u64));
                Attribute::new(name.into(), found.element().datatype(), shape, found.elements())
            })),
        }
    }

    /// Reads the [value](Attribute::value) of an attribute that must exist.
    pub fn value<T: Element>(&self, name: impl AsRef<[u8]>) -> Result<T> {
        let missing = || self.blame(error!(NotFound, "there is no attribute {}", name.as_ref().as_bstr()));
        self.get(&name)?.ok_or_else(missing)?.value().map_err(|error| self.blame(error))
    }

    fn blame(&self, error: esker_error::Error) -> esker_error::Error {
        match &self.owner {
            Owner::Hdf5(object) => {
                error.in_object(object.path().unwrap_or_default()).in_file(object.file().name())
            }
            Owner::Netcdf(_, group, variable) => {
                let name = variable.as_ref().map_or_else(|| group.path(), esker_netcdf::Variable::name);
                error.in_object(name.unwrap_or_default()).in_file(group.file().name())
            }
            Owner::Series(node) => error.in_file(node.series().name()),
        }
    }

    /// Adds or replaces an attribute of one element. An array or a `Vec` makes an attribute of its items, as in h5py.
    ///
    /// A `&str` is [text](Self::set_text). So is a `String`, except in a netCDF-4 file, where it is a `string`.
    ///
    /// A number that is a netCDF variable's `_FillValue` takes the variable's type. It is an error if that changes
    /// the number, except by rounding it to an `f32`.
    pub fn set<T: AttributeValue>(&self, name: impl AsRef<[u8]>, value: T) -> Result<()> {
        T::set_attribute(value, self, name.as_ref())
    }

    /// Adds or replaces an attribute that is a list.
    pub fn set_list<T: Element>(&self, name: impl AsRef<[u8]>, values: &[T]) -> Result<()> {
        self.put(name.as_ref(), values, vec![values.len() as u64])
    }

    /// Adds or replaces an attribute with the shape of an array or a view. Only HDF5 takes more than one axis.
    #[cfg(feature = "ndarray")]
    pub fn set_array<T: Element + Clone, D: ndarray::Dimension>(
        &self,
        name: impl AsRef<[u8]>,
        array: &ndarray::ArrayRef<T, D>,
    ) -> Result<()> {
        self.put(name.as_ref(), &crate::arrays::flat(array), crate::selection::lengths(array.shape())?)
    }

    /// Adds or replaces an attribute of text: a UTF-8 string in HDF5, and `char` in netCDF.
    pub fn set_text(&self, name: impl AsRef<[u8]>, text: &str) -> Result<()> {
        match &self.owner {
            Owner::Hdf5(_) | Owner::Series(_) => self.set(name, text.to_owned()),
            Owner::Netcdf(all, ..) => all.set_text(name, text),
        }
    }

    fn put<T: Element>(&self, name: &[u8], values: &[T], mut shape: Vec<u64>) -> Result<()> {
        let (mut form, file) =
            (T::stored_form(), if let Owner::Hdf5(it) = &self.owner { Some(it.file()) } else { None });
        let mut put = || {
            let mut values = Rules { lossy: false, file }.encode(values, &form.datatype)?;
            if let (Class::Sequence(item), true) = (&form.datatype.class, shape.is_empty()) {
                values.bytes = values.items(&values.bytes, item.size).unwrap_or_default().to_vec();
                shape.push((values.bytes.len() / item.size) as u64);
                form = form.parts.remove(0);
            }
            if let Class::Array { shape: inner, .. } = &form.datatype.class {
                shape.extend(inner);
                form = form.parts.remove(0);
            }
            self.put_elements(name, &form, &shape, values)
        };
        put().map_err(|error| self.blame(error))
    }

    fn put_elements(&self, name: &[u8], form: &Form, shape: &[u64], values: Elements) -> Result<()> {
        let own = &form.datatype;
        let is_flat = shape.len() <= 1 || matches!(self.owner, Owner::Hdf5(_));
        ensure!(is_flat, Unsupported, "only in HDF5 can an attribute have the shape {shape:?}");
        match &self.owner {
            Owner::Hdf5(object) => object.modify_attribute(
                name,
                &portable(own.clone()).into(),
                &Dataspace::fixed(shape),
                &values,
            ),
            Owner::Netcdf(all, ..) if shape.is_empty() && matches!(own.class, Class::Text(_)) => {
                all.set_text(name, values.bytes.trim_end_with(|it| it == '\0'))
            }
            Owner::Netcdf(all, group, _)
                if shape.is_empty()
                    && matches!(own.class, Class::String(_))
                    && group.file().kind()? != esker_netcdf::Kind::Netcdf4 =>
            {
                all.set_text(name, values.items(&values.bytes, 1).unwrap_or_default())
            }
            Owner::Netcdf(all, group, variable) => {
                let datatype = user_types::define(group, form)?;
                let values =
                    Rules::default().convert(values, own, &user_types::layout(datatype.datatype()))?;
                let filled = variable.as_ref().filter(|_| name == FILL_VALUE.as_bytes());
                match filled.map(esker_netcdf::Variable::datatype).transpose()? {
                    Some(wanted) if wanted != datatype && wanted.is_number() && datatype.is_number() => {
                        all.set(name, &wanted, &fitted_fill(values, own, &wanted.datatype())?)
                    }
                    _ => all.put(name, datatype, values),
                }
            }
            Owner::Series(node) => {
                let value =
                    esker_series::Value::of(crate::datatype::in_openpmd(own)?, &values, !shape.is_empty());
                node.set_attribute(name, value).map(drop)
            }
        }
    }

    /// Removes an attribute, and says whether there was one.
    pub fn remove(&self, name: impl AsRef<[u8]>) -> Result<bool> {
        match &self.owner {
            Owner::Hdf5(object) => object.delete_attribute(name.as_ref()),
            Owner::Netcdf(all, ..) if all.get(&name)?.is_some() => all.delete(name).map(|()| true),
            Owner::Netcdf(..) => Ok(false),
            Owner::Series(node) => node.remove_attribute(name.as_ref()),
        }
    }
}

/// A fill value as a number of its variable's type.
fn fitted_fill(values: Elements, given: &Datatype, wanted: &Datatype) -> Result<Elements> {
    let rules = Rules { lossy: true, file: None };
    let fitted = rules.convert(values.clone(), given, wanted)?;
    // The usual 1e20 is no `f32` exactly.
    let is_rounded = *wanted == Datatype::F32
        && fitted.bytes[..].try_into().is_ok_and(|bytes| f32::from_ne_bytes(bytes).is_normal());
    let fits = is_rounded || rules.convert(fitted.clone(), wanted, given)? == values;
    ensure!(fits, WrongType, "the {FILL_VALUE} does not fit {}", Type::of(wanted));
    Ok(fitted)
}

/// An attribute as it was when it was read. netCDF's `char` is one string.
#[derive(Clone)]
pub struct Attribute {
    name: BString,
    datatype: Datatype,
    shape: Vec<u64>,
    values: Elements,
    file: Option<esker_hdf5::File>,
    lossy: bool,
}

impl fmt::Debug for Attribute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Attribute");
        fields.field("name", &self.name).field("datatype", &self.datatype()).field("shape", &self.shape);
        fields.finish_non_exhaustive()
    }
}

impl Attribute {
    fn new(name: BString, datatype: Datatype, shape: Vec<u64>, values: Elements) -> Self {
        Self { name, datatype, shape, values, file: None, lossy: false }
    }

    /// Its name.
    pub fn name(&self) -> &BStr {
        self.name.as_bstr()
    }

    /// The type of its elements.
    pub fn datatype(&self) -> Type {
        Type::of(&self.datatype)
    }

    /// Its length along each axis. A scalar has none.
    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// The same attribute, which converts between any two types of number as a
    /// [lossy dataset](crate::hdf5::Dataset::lossy) does.
    #[must_use]
    pub fn lossy(self) -> Self {
        Self { lossy: true, ..self }
    }

    /// All its elements, in row-major order. If `T` is an array, it can stand for the last axes.
    pub fn values<T: Element>(&self) -> Result<Vec<T>> {
        self.decode(&self.grouped(&T::stored_form().datatype), self.values.clone())
    }

    /// All its elements, as an array of its shape.
    #[cfg(feature = "ndarray")]
    pub fn array<T: Element, D: ndarray::Dimension>(&self) -> Result<ndarray::Array<T, D>> {
        let shape = Vec::from_iter(self.shape.iter().map(|&len| len as usize));
        crate::arrays::shaped(&shape, || self.decode(&self.datatype, self.values.clone()))
    }

    /// Its one element. It is an error to have more, or none, unless `T` is an array or a `Vec` that takes them all.
    pub fn value<T: Element>(&self) -> Result<T> {
        let is_one_list = match self.datatype.class {
            Class::Sequence(_) => self.shape.is_empty(),
            Class::Opaque { .. } => self.shape.iter().all(|&len| len == 1),
            _ => false,
        };
        let mut values = match T::stored_form().datatype.class {
            Class::Sequence(item) if !is_one_list => {
                let (item, Elements { bytes, mut heap }) = (self.grouped(&item), self.values.clone());
                let mut slot = vec![0; 16];
                Slot { count: bytes.len() / item.size, offset: heap.len() }.put(&mut slot);
                heap.extend(bytes);
                self.decode(&Datatype::sequence(item), Elements { bytes: slot, heap })?
            }
            _ => self.values()?,
        };
        ensure!(values.len() == 1, Misuse, "attribute {} has {} elements, not one", self.name, values.len());
        Ok(values.remove(0))
    }

    /// Its type, or an array of that if `wanted` is an array with the shape of its last axes.
    fn grouped(&self, wanted: &Datatype) -> Datatype {
        match &wanted.class {
            Class::Array { shape, .. }
                if self.shape.ends_with(shape) && !matches!(self.datatype.class, Class::Array { .. }) =>
            {
                let size = self.datatype.size * shape.iter().product::<u64>() as usize;
                Datatype {
                    size,
                    class: Class::Array { shape: shape.clone(), base: Box::new(self.datatype.clone()) },
                }
            }
            _ => self.datatype.clone(),
        }
    }

    fn decode<T: Element>(&self, datatype: &Datatype, values: Elements) -> Result<Vec<T>> {
        let rules = Rules { lossy: self.lossy, file: self.file.as_ref() };
        rules
            .decode(datatype, || Ok(values))
            .map_err(|error| error.context(format_args!("attribute {}", self.name)))
    }
}
