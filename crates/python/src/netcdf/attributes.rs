//! The attributes of a group or a variable.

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

    fn set_attribute(
        &self,
        name: &Bound<'_, PyAny>,
        type_id: i32,
        values: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let (py, name, values) = (name.py(), encode(name)?, types::elements(values, 1)?);
        self.run(py, || self.attributes.set(name, &types::by_id(&self.file, type_id)?, &values))
            .map_err(attribute_error)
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
