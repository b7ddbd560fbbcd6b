//! What groups, dimensions and variables have in common.

use esker_netcdf::{Dimension, File, Group, Variable};
use pyo3::prelude::*;

use super::Handle;
use crate::dtype::{decode, encode};

pub enum Member {
    Group(Group),
    Dimension(Dimension),
    Variable(Variable),
}

/// Calls a method that all three have.
macro_rules! each {
    ($handle:expr, $($call:tt)+) => {
        match &$handle.0 {
            Member::Group(it) => it.$($call)+,
            Member::Dimension(it) => it.$($call)+,
            Member::Variable(it) => it.$($call)+,
        }
    };
}

#[pyclass(frozen, subclass, module = "esker._native.netcdf")]
pub struct NcMember(pub Member);

impl Handle for NcMember {
    fn file(&self) -> &File {
        each!(self, file())
    }
}

#[pymethods]
impl NcMember {
    #[getter]
    fn key(&self) -> usize {
        each!(self, key())
    }

    fn id(&self, py: Python<'_>) -> PyResult<i32> {
        self.call(py, || each!(self, id()))
    }

    fn name<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        decode(py, &self.call(py, || each!(self, name()))?)
    }

    fn rename(&self, name: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, name) = (name.py(), encode(name)?);
        self.call(py, || each!(self, rename(name)))
    }
}
