//! Dimensions.

use esker_netcdf::{Dimension, File};
use pyo3::prelude::*;

use super::Handle;
use super::member::{Member, NcMember};

#[pyclass(frozen, extends = NcMember, module = "esker._native.netcdf")]
pub struct NcDimension(pub Dimension);

impl Handle for NcDimension {
    fn file(&self) -> &File {
        self.0.file()
    }
}

impl NcDimension {
    pub fn wrap(py: Python<'_>, dimension: Dimension) -> PyResult<Bound<'_, Self>> {
        Bound::new(py, (Self(dimension.clone()), NcMember(Member::Dimension(dimension))))
    }
}

#[pymethods]
impl NcDimension {
    /// The key of the group that defines it.
    fn group_key(&self, py: Python<'_>) -> PyResult<usize> {
        self.call(py, || Ok(self.0.group().key()))
    }

    fn size(&self, py: Python<'_>) -> PyResult<u64> {
        self.call(py, || self.0.len())
    }

    fn is_unlimited(&self, py: Python<'_>) -> PyResult<bool> {
        self.call(py, || self.0.is_unlimited())
    }
}
