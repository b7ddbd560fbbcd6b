//! A dataset as a dimension scale, and the scales and labels of its axes.

use std::sync::Arc;

use esker_error::ErrorKind;
use esker_hdf5::{Dataset, scales};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use super::handles::{DatasetHandle, Handle, Name, Opened};
use super::session::{Raises, Session, raise};

const SCALING: Raises = &[
    (ErrorKind::Misuse, raise::<PyRuntimeError>),
    (ErrorKind::NotFound, raise::<PyRuntimeError>),
    (ErrorKind::Closed, raise::<PyRuntimeError>),
];

#[pyclass(frozen, module = "esker._native.hdf5")]
pub struct Scales {
    pub dataset: Dataset,
    pub session: Arc<Session>,
}

#[pymethods]
impl Scales {
    fn is_scale(&self, py: Python<'_>) -> PyResult<bool> {
        self.session.run(py, SCALING, || scales::is_scale(&self.dataset))
    }

    fn make_scale(&self, name: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, name) = (name.py(), Name::of(name)?);
        self.session.run(py, SCALING, || scales::make_scale(&self.dataset, Some(name.0)))
    }

    fn name(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        Ok(self.session.run(py, SCALING, || scales::name(&self.dataset))?.unwrap_or_default().into())
    }

    fn attached(&self, py: Python<'_>, axis: usize) -> PyResult<Vec<Py<PyAny>>> {
        let found: Vec<Opened> = self.session.run(py, SCALING, || {
            let addresses = scales::attached(&self.dataset)?.into_iter().nth(axis).unwrap_or_default();
            addresses
                .into_iter()
                .map(|at| Ok(Opened::Dataset(self.dataset.file().object_at(at)?.into_dataset()?)))
                .collect()
        })?;
        found.into_iter().map(|scale| Handle::wrap(py, &self.session, scale, None)).collect()
    }

    fn attach(&self, py: Python<'_>, axis: usize, scale: &DatasetHandle, attached: bool) -> PyResult<()> {
        let change = if attached { scales::attach } else { scales::detach };
        self.session.run(py, SCALING, || change(&self.dataset, axis, &scale.dataset))
    }

    fn label(&self, py: Python<'_>, axis: usize) -> PyResult<Vec<u8>> {
        Ok(self.session.run(py, SCALING, || scales::label(&self.dataset, axis))?.into())
    }

    fn set_label(&self, axis: usize, label: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, label) = (label.py(), Name::of(label)?);
        self.session.run(py, SCALING, || scales::set_label(&self.dataset, axis, label.0))
    }
}
