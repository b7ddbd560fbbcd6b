//! References to objects and regions, as Python holds them.

use esker_hdf5::Referent;
use pyo3::prelude::*;

/// A reference to an object. The null reference is false.
#[pyclass(frozen, subclass, module = "esker")]
pub struct Reference(pub Option<esker_hdf5::Reference>);

/// A reference to part of a dataset.
#[pyclass(frozen, extends = Reference, module = "esker")]
pub struct RegionReference;

#[pymethods]
impl Reference {
    #[new]
    fn null() -> Self {
        Self(None)
    }

    fn __bool__(&self) -> bool {
        self.0.is_some()
    }

    fn __repr__(this: &Bound<'_, Self>) -> String {
        let kind = if this.is_instance_of::<RegionReference>() { "region" } else { "object" };
        format!("<HDF5 {kind} reference{}>", if this.get().0.is_some() { "" } else { " (null)" })
    }
}

#[pymethods]
impl RegionReference {
    #[new]
    fn null() -> (Self, Reference) {
        (Self, Reference(None))
    }
}

impl Reference {
    pub fn wrap(py: Python<'_>, inner: Option<esker_hdf5::Reference>, region: bool) -> PyResult<Py<PyAny>> {
        Ok(if region {
            Py::new(py, (RegionReference, Self(inner)))?.into_any()
        } else {
            Py::new(py, Self(inner))?.into_any()
        })
    }

    pub fn region(&self) -> Option<&esker_hdf5::Region> {
        match &self.0.as_ref()?.referent {
            Referent::Region(region) => Some(region),
            _ => None,
        }
    }
}
