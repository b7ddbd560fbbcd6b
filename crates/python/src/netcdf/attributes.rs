//! The attributes of a group or a variable.

use bstr::BString;
use esker_array::Elements;
use esker_error::Error;
use esker_netcdf::{Attribute, Attributes, FILL_VALUE, File, Type};
use pyo3::exceptions::PyAttributeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyString};

use super::member::{Member, NcMember};
use super::{Handle, message, types};
use crate::dtype::{decode, encode};
use crate::errors;
use crate::ndarray::{bytes_mut, new_array, unwrap_scalar};

/// The attributes that change how values are read or written.
const CONVENTIONS: [&str; 10] = [
    FILL_VALUE,
    "missing_value",
    "scale_factor",
    "add_offset",
    "valid_range",
    "valid_min",
    "valid_max",
    "_Unsigned",
    "_Encoding",
    "least_significant_digit",
];

#[pyclass(frozen, subclass, extends = NcMember, module = "esker._native.netcdf")]
pub struct NcOwner {
    file: File,
    attributes: Attributes,
}

impl NcOwner {
    pub fn over(member: Member, attributes: Attributes) -> PyClassInitializer<Self> {
        let member = NcMember(member);
        let owner = Self { file: member.file().clone(), attributes };
        PyClassInitializer::from(member).add_subclass(owner)
    }
}

impl Handle for NcOwner {
    fn file(&self) -> &File {
        &self.file
    }
}

fn attribute_error(error: Error) -> PyErr {
    errors::carried(&error).unwrap_or_else(|| PyAttributeError::new_err(message(&error, &error)))
}

/// Text without its nulls.
fn text<'py>(py: Python<'py>, bytes: &[u8], encoding: Option<&str>) -> PyResult<Bound<'py, PyAny>> {
    match (encoding, std::str::from_utf8(bytes)) {
        (None, Ok(text)) if !text.contains('\0') => Ok(PyString::new(py, text).into_any()),
        _ => PyBytes::new(py, bytes)
            .call_method1("decode", (encoding.unwrap_or("utf-8"), "replace"))?
            .call_method1("replace", ("\0", "")),
    }
}

fn plain_text<'a>(value: &'a Bound<'_, PyAny>) -> Option<&'a str> {
    let text = value.cast_exact::<PyString>().ok()?.to_str().ok()?;
    (text.is_ascii() && text.bytes().last().is_some_and(|last| last != 0)).then_some(text)
}

/// `user(name, description, bytes)` makes the value of a user-defined type.
fn value<'py>(
    attribute: &Attribute,
    encoding: Option<&str>,
    user: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, values) = (user.py(), attribute.values());
    match attribute.datatype() {
        Type::Char if attribute.name() == FILL_VALUE => Ok(PyBytes::new(py, &values.bytes).into_any()),
        Type::Char => text(py, &values.bytes, encoding),
        Type::String => match attribute.text() {
            Some(single) => text(py, single, encoding),
            None => {
                let texts = types::lists(values, 1).map(|bytes| text(py, bytes, encoding));
                Ok(PyList::new(py, texts.collect::<PyResult<Vec<_>>>()?)?.into_any())
            }
        },
        datatype => {
            let Some(dtype) = types::number_dtype(py, datatype) else {
                let bytes = PyBytes::new(py, &values.bytes);
                return user.call1((decode(py, attribute.name())?, types::describe(py, datatype)?, bytes));
            };
            let shape = [attribute.len() as u64];
            let mut array = new_array(dtype, if shape == [1] { &[] } else { &shape }, false)?;
            bytes_mut(&mut array)?.copy_from_slice(&values.bytes);
            unwrap_scalar(array)
        }
    }
}

#[pymethods]
impl NcOwner {
    fn attribute_names<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let list = self.run(py, || self.attributes.list()).map_err(attribute_error)?;
        list.iter().map(|attribute| decode(py, attribute.name())).collect()
    }

    fn attribute<'py>(
        &self,
        name: &Bound<'py, PyAny>,
        encoding: Option<&str>,
        user: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let name = encode(name)?;
        match self.run(user.py(), || self.attributes.get(&name)).map_err(attribute_error)? {
            Some(attribute) => value(&attribute, encoding, user),
            None => Err(PyAttributeError::new_err(format!("NetCDF: Attribute not found: {name}"))),
        }
    }

    fn attributes<'py>(&self, user: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyDict>> {
        dictionary(self.run(user.py(), || self.attributes.list()).map_err(attribute_error)?.iter(), user)
    }

    /// Those that change how values are read or written.
    fn conventions<'py>(&self, user: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyDict>> {
        let list = self.call(user.py(), || self.attributes.list())?;
        dictionary(list.iter().filter(|found| CONVENTIONS.iter().any(|name| found.name() == *name)), user)
    }

    /// Sets each pair of a name and a value, up to the first that fails. `convert(name, value, as_string)` gives
    /// the type id and the elements of whatever is not plain text, which every format stores alike.
    fn set_attributes(
        &self,
        pairs: &Bound<'_, PyAny>,
        as_string: bool,
        convert: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let mut converted = Vec::with_capacity(16);
        let all = pairs.try_iter()?.try_for_each(|pair| {
            let (name, value): (Bound<'_, PyAny>, Bound<'_, PyAny>) = pair?.extract()?;
            let (type_id, values) = match plain_text(&value).filter(|_| !as_string) {
                Some(text) => (Type::Char.id(), text.as_bytes().to_vec().into()),
                None => {
                    let (type_id, values): (i32, Bound<'_, PyAny>) =
                        convert.call1((&name, value, as_string))?.extract()?;
                    (type_id, types::elements(&values, 1)?)
                }
            };
            converted.push((encode(&name)?, type_id, values));
            Ok(())
        });
        let set = |(name, type_id, values): (BString, i32, Elements)| {
            self.attributes.put(&name, types::by_id(&self.file, type_id)?, values)
        };
        self.run(pairs.py(), || converted.into_iter().try_for_each(set)).map_err(attribute_error).and(all)
    }

    fn delete_attribute(&self, name: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, name) = (name.py(), encode(name)?);
        self.call(py, || self.attributes.delete(name))
    }

    fn rename_attribute(&self, old: &Bound<'_, PyAny>, new: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, old, new) = (old.py(), encode(old)?, encode(new)?);
        self.call(py, || self.attributes.rename(old, new))
    }
}

fn dictionary<'a, 'py>(
    attributes: impl Iterator<Item = &'a Attribute>,
    user: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyDict>> {
    let found = PyDict::new(user.py());
    for attribute in attributes {
        found.set_item(decode(user.py(), attribute.name())?, value(attribute, None, user)?)?;
    }
    Ok(found)
}
