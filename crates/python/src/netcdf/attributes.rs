//! The attributes of a group or a variable.

use bstr::ByteSlice;
use esker_error::Result;
use esker_netcdf::{Attribute, Attributes, FILL_VALUE, File, Type};
use pyo3::exceptions::PyAttributeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyString};

use super::types;
use crate::dtype::{decode, encode};
use crate::form::{bytes_mut, new_array, unwrap_scalar};
use crate::{errors, gil};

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

#[pyclass(frozen, subclass, module = "esker._native")]
pub struct NcOwner {
    pub file: File,
    pub attributes: Attributes,
}

fn call<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    gil::detach(py, work).map_err(|error| {
        errors::carried(&error).unwrap_or_else(|| PyAttributeError::new_err(error.to_string()))
    })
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
        call(py, || self.attributes.list())?.iter().map(|attribute| decode(py, attribute.name())).collect()
    }

    fn attribute<'py>(
        &self,
        name: &Bound<'py, PyAny>,
        encoding: Option<&str>,
        user: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let name = encode(name)?;
        match call(user.py(), || self.attributes.get(&name))? {
            Some(attribute) => value(&attribute, encoding, user),
            None => Err(PyAttributeError::new_err(format!("NetCDF: Attribute not found: {name}"))),
        }
    }

    /// All of them, or only those that change how values are read or written.
    fn attributes<'py>(&self, conventions: bool, user: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyDict>> {
        let py = user.py();
        let list = gil::detach(py, || self.attributes.list());
        let list = if conventions { list.map_err(super::exception) } else { call(py, || list) }?;
        let found = PyDict::new(py);
        for attribute in list.iter() {
            if !conventions || CONVENTIONS.iter().any(|name| name.as_bytes() == attribute.name().as_bytes()) {
                found.set_item(decode(py, attribute.name())?, value(attribute, None, user)?)?;
            }
        }
        Ok(found)
    }

    fn set_attribute(
        &self,
        name: &Bound<'_, PyAny>,
        type_id: i32,
        values: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let (py, name, values) = (name.py(), encode(name)?, types::elements(values, 1)?);
        call(py, || self.attributes.set(name, &types::by_id(&self.file, type_id)?, &values))
    }

    fn delete_attribute(&self, name: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, name) = (name.py(), encode(name)?);
        super::call(py, || self.attributes.delete(name))
    }

    fn rename_attribute(&self, old: &Bound<'_, PyAny>, new: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, old, new) = (old.py(), encode(old)?, encode(new)?);
        super::call(py, || self.attributes.rename(old, new))
    }
}
