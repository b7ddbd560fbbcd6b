//! Reading and writing attributes.

use bstr::BStr;
use esker_array::Elements;
use esker_error::{Error, ErrorKind, Result, error};
use esker_hdf5::{Attribute, Dataspace, Object, TypeSpec};
use pyo3::exceptions::{PyKeyError, PyRuntimeError};
use pyo3::prelude::*;

use super::handles::{Handle, Name, type_spec};
use super::session::{Raises, raise};
use crate::dtype::Dtype;
use crate::errors::exception;
use crate::form::{self, Context, Form, Reading};
use crate::ndarray::{self, Array};

pub const SETTING: Raises =
    &[(ErrorKind::Closed, raise::<PyRuntimeError>), (ErrorKind::Misuse, raise::<PyRuntimeError>)];

pub fn missing(name: Name<'_>) -> Error {
    error!(NotFound, "there is no attribute {:?}", BStr::new(name.0))
}

pub fn find(object: &Object, name: Name<'_>) -> Result<Attribute> {
    object.attribute(name.0)?.ok_or_else(|| missing(name))
}

pub fn read<'py>(handle: &Handle, py: Python<'py>, name: Name<'_>) -> PyResult<Bound<'py, PyAny>> {
    let object = &handle.object;
    let (values, attribute) = handle.session.run(py, &[(ErrorKind::Closed, raise::<PyKeyError>)], || {
        let attribute = find(object, name)?;
        Ok((object.attribute_values(&attribute)?, attribute))
    })?;
    if attribute.space.null {
        return Ok(py.NotImplemented().into_bound(py));
    }
    let context = Context { file: Some(object.file()), text: true };
    ndarray::unwrap_scalar(Reading::of(py, &attribute.datatype)?.array(
        py,
        &attribute.space.shape,
        &values,
        context,
    )?)
}

pub fn write(
    handle: &Handle,
    py: Python<'_>,
    name: Name<'_>,
    values: Option<(Array<'_>, Dtype<'_>, Vec<u64>)>,
    stored: Option<Bound<'_, PyAny>>,
) -> PyResult<()> {
    let (object, session) = (&handle.object, &handle.session);
    let (spec, space) = match &stored {
        Some(stored) => (
            type_spec(stored)?,
            values.as_ref().map_or_else(Dataspace::null, |values| Dataspace::fixed(&values.2)),
        ),
        None => session.run(py, &[], || {
            let old = find(object, name)?;
            let spec = match old.named_type {
                Some(address) => TypeSpec::Named(object.file().object_at(address)?),
                None => TypeSpec::Inline((*old.datatype).clone()),
            };
            Ok((spec, old.space))
        })?,
    };
    let mut elements = Elements::default();
    if let Some((array, dtype, _)) = &values {
        let given = Form::of(dtype)?;
        elements = given.elements(array, Context { file: Some(object.file()), text: true })?;
        let converter = match &spec {
            TypeSpec::Inline(datatype) => form::converter(&given.datatype, datatype)?,
            TypeSpec::Named(named) => {
                form::converter(&given.datatype, &*session.run(py, &[], || named.named_datatype())?)?
            }
        };
        if let Some(converter) = converter {
            elements = converter.convert(&elements).map_err(exception)?;
        }
    }
    let set = if stored.is_some() { Object::set_attribute } else { Object::modify_attribute };
    session.run(py, SETTING, || set(object, name.0, &spec, &space, &elements))
}
