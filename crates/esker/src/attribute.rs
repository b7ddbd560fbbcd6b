//! Attributes, of any format.

use bstr::{BStr, BString, ByteSlice};
use esker_array::datatype::Padding;
use esker_array::{Datatype, Elements};
use esker_error::{Result, ensure};
use esker_hdf5::{Dataspace, Object, Order};

use crate::{Element, Type, element};

/// The attributes of a group, a dataset, a variable, or a part of an openPMD series.
#[derive(Clone)]
pub struct Attributes(pub(crate) Owner);

#[derive(Clone)]
pub(crate) enum Owner {
    Hdf5(Object),
    Netcdf(esker_netcdf::Attributes),
    Series(esker_series::Node),
}

impl Attributes {
    /// Their names, in the order of creation where the file keeps it.
    pub fn names(&self) -> Result<Vec<BString>> {
        match &self.0 {
            Owner::Hdf5(object) => object.attribute_names(if object.tracks_attribute_order()? {
                Order::Creation
            } else {
                Order::Name
            }),
            Owner::Netcdf(all) => Ok(all.list()?.iter().map(|it| it.name().to_owned()).collect()),
            Owner::Series(node) => node.attribute_names(),
        }
    }

    /// Reads one attribute, if there is one of that name.
    pub fn get(&self, name: impl AsRef<[u8]>) -> Result<Option<Attribute>> {
        let name = name.as_ref();
        match &self.0 {
            Owner::Hdf5(object) => {
                let Some(found) = object.attribute(name)? else { return Ok(None) };
                let values = object.attribute_values(&found)?;
                let shape = if found.space.null { vec![0] } else { found.space.shape.to_vec() };
                Ok(Some(Attribute {
                    name: found.name,
                    datatype: Datatype::clone(&found.datatype),
                    shape,
                    values,
                }))
            }
            Owner::Netcdf(all) => Ok(all.get(name)?.map(|found| {
                let (name, mut values) = (found.name().to_owned(), found.values().clone());
                if *found.datatype() != esker_netcdf::Type::Char {
                    let (datatype, shape) = (found.datatype().datatype(), vec![found.len() as u64]);
                    return Attribute { name, datatype, shape, values };
                }
                values.bytes.push(0);
                let datatype = Datatype::text(values.bytes.len(), Padding::NullTerminated, true);
                Attribute { name, datatype, shape: Vec::new(), values }
            })),
            Owner::Series(node) => Ok(node.attribute(name)?.map(|found| {
                let shape = Vec::from_iter(found.is_list().then(|| found.count() as u64));
                Attribute {
                    name: name.into(),
                    datatype: found.element().datatype(),
                    shape,
                    values: found.elements(),
                }
            })),
        }
    }

    /// Adds or replaces an attribute of one element.
    pub fn set<T: Element>(&self, name: impl AsRef<[u8]>, value: T) -> Result<()> {
        self.put(name.as_ref(), &[value], &Dataspace::scalar())
    }

    /// Adds or replaces an attribute that is a list.
    pub fn set_list<T: Element>(&self, name: impl AsRef<[u8]>, values: &[T]) -> Result<()> {
        self.put(name.as_ref(), values, &Dataspace::fixed(&[values.len() as u64]))
    }

    /// Adds or replaces an attribute of text: a UTF-8 string in HDF5, and `char` in netCDF.
    pub fn set_text(&self, name: impl AsRef<[u8]>, text: &str) -> Result<()> {
        match &self.0 {
            Owner::Hdf5(_) | Owner::Series(_) => self.set(name, text.to_owned()),
            Owner::Netcdf(all) => all.set_text(name, text),
        }
    }

    fn put<T: Element>(&self, name: &[u8], values: &[T], space: &Dataspace) -> Result<()> {
        let values = element::encode(values, &T::DATATYPE)?;
        match &self.0 {
            Owner::Hdf5(object) => object.modify_attribute(name, &T::DATATYPE.into(), space, &values),
            Owner::Netcdf(all) => all.set(name, &element::netcdf_type::<T>(), &values),
            Owner::Series(node) => {
                let value =
                    esker_series::Value::of(element::openpmd_type::<T>(), &values, !space.shape.is_empty());
                node.set_attribute(name, value).map(drop)
            }
        }
    }

    /// Removes an attribute, and says whether there was one.
    pub fn remove(&self, name: impl AsRef<[u8]>) -> Result<bool> {
        match &self.0 {
            Owner::Hdf5(object) => object.delete_attribute(name.as_ref()),
            Owner::Netcdf(all) if all.get(&name)?.is_some() => all.delete(name).map(|()| true),
            Owner::Netcdf(_) => Ok(false),
            Owner::Series(node) => node.remove_attribute(name.as_ref()),
        }
    }
}

/// An attribute as it was when it was read. netCDF's `char` is one string.
#[derive(Clone, Debug)]
pub struct Attribute {
    name: BString,
    datatype: Datatype,
    shape: Vec<u64>,
    values: Elements,
}

impl Attribute {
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

    /// All its elements, in row-major order.
    pub fn values<T: Element>(&self) -> Result<Vec<T>> {
        let values = element::convert(self.values.clone(), &self.datatype, &T::DATATYPE);
        values.and_then(|values| T::decode(&values)).map_err(|error| error.in_object(&self.name))
    }

    /// Its one element. It is an error to have more, or none.
    pub fn value<T: Element>(&self) -> Result<T> {
        let mut values = self.values()?;
        ensure!(values.len() == 1, Misuse, "attribute {} has {} elements, not one", self.name, values.len());
        Ok(values.remove(0))
    }
}
