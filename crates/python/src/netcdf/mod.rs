//! The handles under `esker.netcdf`.

mod attributes;
mod file;
mod group;
mod index;
mod types;
mod variable;

use esker_error::{Error, ErrorKind, Result};
use pyo3::exceptions::{PyMemoryError, PyRuntimeError};
use pyo3::prelude::*;

use crate::{errors, gil};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<attributes::NcOwner>()?;
    module.add_class::<file::NcFile>()?;
    module.add_class::<group::NcDimension>()?;
    module.add_class::<group::NcGroup>()?;
    module.add_class::<variable::NcRegion>()?;
    module.add_class::<variable::NcVariable>()
}

/// netCDF4-python raises `RuntimeError` for whatever the library refuses.
fn exception(error: Error) -> PyErr {
    errors::carried(&error).unwrap_or_else(|| match error.kind() {
        ErrorKind::Limit if error.cause().starts_with("cannot allocate") => {
            PyMemoryError::new_err(error.to_string())
        }
        _ => PyRuntimeError::new_err(error.to_string()),
    })
}

fn call<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    gil::detach(py, work).map_err(exception)
}
