//! An element type as the file has it, for what a dtype cannot say.

use std::sync::Arc;

use esker_array::datatype::{Bits, Padding};
use esker_array::{ByteOrder, Class, Datatype};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::dtype::Dtype;
use crate::form::{Form, Reading};

/// In the order of their numbers in the format.
const PADDINGS: [Padding; 3] = [Padding::NullTerminated, Padding::Nulls, Padding::Spaces];

#[pyclass(frozen, eq, hash, module = "esker._native.hdf5")]
#[derive(PartialEq, Eq, Hash)]
pub struct ElementType(pub Arc<Datatype>);

impl From<&Datatype> for ElementType {
    fn from(datatype: &Datatype) -> Self {
        Self(Arc::new(datatype.clone()))
    }
}

#[pymethods]
impl ElementType {
    #[staticmethod]
    fn of(dtype: Dtype<'_>) -> PyResult<Self> {
        Ok((&Form::of(&dtype)?.datatype).into())
    }

    #[staticmethod]
    fn c_string(size: usize, utf8: bool, padding: usize) -> PyResult<Self> {
        let padding = PADDINGS.get(padding).filter(|_| size > 0);
        let padding = padding.ok_or_else(|| PyValueError::new_err("a string needs a size and a padding"))?;
        Ok(Self(Datatype::text(size, *padding, utf8).into()))
    }

    /// The bit field that has this type's size and byte order.
    fn as_bitfield(&self) -> Self {
        let bits = Bits { order: self.0.order().unwrap_or(ByteOrder::NATIVE), ..Bits::whole(self.0.size) };
        Self(Datatype { size: self.0.size, class: Class::Bitfield(bits) }.into())
    }

    /// The complex number whose parts have this type.
    fn as_complex(&self) -> Self {
        Self(Datatype { size: 2 * self.0.size, class: Class::Complex(Box::new((*self.0).clone())) }.into())
    }

    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Dtype<'py>> {
        Reading::of(py, &self.0)?.form.dtype(py)
    }

    #[getter]
    fn size(&self) -> usize {
        self.0.size
    }

    /// As the stock library numbers the classes.
    #[getter]
    fn class_number(&self) -> u8 {
        match self.0.class {
            Class::Integer { .. } => 0,
            Class::Float(_) => 1,
            Class::Time(_) => 2,
            Class::Text(_) | Class::String(_) => 3,
            Class::Bitfield(_) => 4,
            Class::Opaque { .. } => 5,
            Class::Compound(_) => 6,
            Class::Reference(_) => 7,
            Class::Enum { .. } => 8,
            Class::Sequence(_) => 9,
            Class::Array { .. } => 10,
            Class::Complex(_) => 11,
        }
    }

    /// As the stock library numbers the byte orders.
    #[getter]
    fn order(&self) -> u8 {
        match self.0.order() {
            Some(ByteOrder::Little) => 0,
            Some(ByteOrder::Big) => 1,
            Some(ByteOrder::Vax) => 2,
            None => 4,
        }
    }

    fn base(&self) -> PyResult<Self> {
        match &self.0.class {
            Class::Enum { base, .. }
            | Class::Sequence(base)
            | Class::Array { base, .. }
            | Class::Complex(base) => Ok((&**base).into()),
            _ => Err(PyValueError::new_err("the type is not derived from another")),
        }
    }

    /// Whether a string's length varies, whether it is UTF-8, and its padding.
    fn text(&self) -> PyResult<(bool, bool, usize)> {
        let (Class::Text(encoding) | Class::String(encoding)) = self.0.class else {
            return Err(PyTypeError::new_err("the type is not a string"));
        };
        let padding = PADDINGS.iter().position(|&padding| padding == encoding.padding).unwrap_or_default();
        Ok((matches!(self.0.class, Class::String(_)), encoding.utf8, padding))
    }

    /// Each field's name, offset and type.
    fn members(&self) -> Vec<(Vec<u8>, usize, Self)> {
        let Class::Compound(members) = &self.0.class else { return Vec::new() };
        members
            .iter()
            .map(|member| (member.name.to_vec(), member.offset, (&member.datatype).into()))
            .collect()
    }
}
