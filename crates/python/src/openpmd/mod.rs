//! What openPMD-api's interface is built on. A type crosses as its place in `TYPES`.

mod node;
mod series;

use std::path::PathBuf;
use std::sync::Arc;

use esker_error::{Error, Result};
use esker_series::Type;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::{errors, gil};

/// The exception that the Python side has for this kind of error.
#[cold]
fn exception(py: Python<'_>, error: Error) -> PyErr {
    errors::carried(&error).unwrap_or_else(|| {
        let arguments = (format!("{:?}", error.kind()), error.to_string());
        let made =
            py.import("esker.openpmd._errors").and_then(|module| module.call_method1("of_kind", arguments));
        made.map_or_else(|failure| failure, PyErr::from_value)
    })
}

fn call<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    gil::detach(py, work).map_err(|error| exception(py, error))
}

fn element(code: usize) -> PyResult<Type> {
    Type::all().nth(code).ok_or_else(|| PyValueError::new_err("no type has that number"))
}

#[pyclass(frozen, module = "esker._native.openpmd")]
struct Options(esker_series::Options);

#[pymethods]
impl Options {
    #[new]
    fn new(py: Python<'_>, text: &str) -> PyResult<Self> {
        call(py, || esker_series::Options::parse(text)).map(Self)
    }

    fn unused(&self) -> Vec<String> {
        self.0.unused.clone()
    }

    fn unheeded(&self, py: Python<'_>, path: PathBuf, access: usize) -> PyResult<Option<String>> {
        let access = series::pick(&series::ACCESSES, access)?;
        Ok(gil::released(py, || self.0.unheeded(&path, access)))
    }
}

#[pyclass(frozen, module = "esker._native.openpmd")]
struct DatasetOptions(Arc<esker_series::DatasetOptions>);

#[pymethods]
impl DatasetOptions {
    #[new]
    fn new(py: Python<'_>, text: &str) -> PyResult<Self> {
        call(py, || esker_series::DatasetOptions::parse(text)).map(|options| Self(options.into()))
    }

    fn unused(&self) -> Vec<String> {
        self.0.unused.clone()
    }
}

#[pyfunction]
fn merge_options(py: Python<'_>, base: &str, over: &str) -> PyResult<String> {
    call(py, || esker_series::merge_options(base, over))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("TYPES", Type::all().map(Type::name).collect::<Vec<_>>())?;
    module.add("JOINED", esker_series::JOINED)?;
    module.add_class::<Options>()?;
    module.add_class::<DatasetOptions>()?;
    module.add_class::<series::SeriesHandle>()?;
    module.add_class::<node::NodeHandle>()?;
    module.add_function(wrap_pyfunction!(merge_options, module)?)
}
