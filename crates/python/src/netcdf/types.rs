//! Types and their elements, as they cross into Python and back.

use esker_array::Elements;
use esker_error::{Result, error};
use esker_netcdf::{File, Type, TypeClass};
use numpy::PyArrayDescr;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyTuple};

use crate::dtype::{Dtype, decode};
use crate::ndarray::{self, Array};

pub fn by_id(file: &File, id: i32) -> Result<Type> {
    file.type_by_id(id)?.ok_or_else(|| error!(WrongType, "the type is not one of this file's"))
}

/// An atomic type's id, or `(id, name, class, details)`.
pub fn describe<'py>(py: Python<'py>, datatype: &Type) -> PyResult<Bound<'py, PyAny>> {
    let Type::User(user) = datatype else { return datatype.id().into_bound_py_any(py) };
    let (class, details) = match user.class() {
        TypeClass::Compound { size, fields } => {
            let fields = fields.iter().map(|field| {
                let shape = PyTuple::new(py, &field.shape)?;
                Ok((decode(py, &field.name)?, field.offset, describe(py, &field.datatype)?, shape))
            });
            ("compound", (size, fields.collect::<PyResult<Vec<_>>>()?).into_bound_py_any(py)?)
        }
        TypeClass::Enum { base, members } => {
            let members = members.iter().map(|(name, value)| {
                let value =
                    if *base == Type::UInt64 { i128::from(*value as u64) } else { i128::from(*value) };
                Ok((decode(py, name)?, value))
            });
            ("enum", (base.id(), members.collect::<PyResult<Vec<_>>>()?).into_bound_py_any(py)?)
        }
        TypeClass::Vlen { base } => ("vlen", describe(py, base)?),
        TypeClass::Opaque { size } => ("opaque", size.into_bound_py_any(py)?),
    };
    (user.id(), decode(py, user.name())?, class, details).into_bound_py_any(py)
}

pub fn number_dtype<'py>(py: Python<'py>, datatype: &Type) -> Option<Dtype<'py>> {
    Some(match datatype {
        Type::Byte => PyArrayDescr::of::<i8>(py),
        Type::Short => PyArrayDescr::of::<i16>(py),
        Type::Int => PyArrayDescr::of::<i32>(py),
        Type::Int64 => PyArrayDescr::of::<i64>(py),
        Type::UByte => PyArrayDescr::of::<u8>(py),
        Type::UShort => PyArrayDescr::of::<u16>(py),
        Type::UInt => PyArrayDescr::of::<u32>(py),
        Type::UInt64 => PyArrayDescr::of::<u64>(py),
        Type::Float => PyArrayDescr::of::<f32>(py),
        Type::Double => PyArrayDescr::of::<f64>(py),
        _ => return None,
    })
}

/// By its id, each atomic type of fixed size: its dtype if it is a number, and its default fill value.
#[pyfunction]
pub fn fixed_types(py: Python<'_>) -> Vec<(i32, Option<Dtype<'_>>, Vec<u8>)> {
    let fixed = Type::ATOMIC.into_iter().filter(|atomic| !atomic.has_slots());
    fixed.map(|atomic| (atomic.id(), number_dtype(py, &atomic), atomic.default_fill().bytes)).collect()
}

/// The bytes of each string or list, whose items have `item_size` bytes.
pub fn lists(values: &Elements, item_size: usize) -> impl ExactSizeIterator<Item = &[u8]> {
    let slots = values.bytes.chunks_exact(Type::String.size());
    slots.map(move |slot| values.items(slot, item_size).unwrap_or_default())
}

/// From `bytes`, a contiguous array, or a list that has the `bytes` of each string or list.
pub fn elements(values: &Bound<'_, PyAny>, item_size: usize) -> PyResult<Elements> {
    if let Ok(bytes) = values.cast::<PyBytes>() {
        return Ok(bytes.as_bytes().to_vec().into());
    }
    let Ok(list) = values.cast::<PyList>() else {
        let array: &Array<'_> = values.cast()?;
        return Ok(ndarray::bytes(array)?.to_vec().into());
    };
    let mut elements = Elements::default();
    for items in list {
        let items = items.cast::<PyBytes>()?.as_bytes();
        elements.push_slot(items.len() / item_size.max(1), items);
    }
    Ok(elements)
}
