//! The handles under `esker.netcdf`.

mod attributes;
mod dimension;
mod file;
mod group;
mod index;
mod member;
mod types;
mod variable;

use std::cell::Cell;

use esker_error::{Error, ErrorKind, Result, ensure};
use esker_netcdf::{File, status};
use pyo3::exceptions::{PyMemoryError, PyRuntimeError};
use pyo3::prelude::*;

use crate::{errors, gil};
pub use variable::NcVariable;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(types::fixed_types, module)?)?;
    module.add_class::<attributes::NcOwner>()?;
    module.add_class::<file::NcFile>()?;
    module.add_class::<dimension::NcDimension>()?;
    module.add_class::<member::NcMember>()?;
    module.add_class::<group::NcGroup>()?;
    module.add_class::<variable::NcRegion>()?;
    module.add_class::<variable::NcVariable>()
}

/// netCDF-C's words for the error, which programs look for, and then `detail`.
fn message(error: &Error, detail: impl std::fmt::Display) -> String {
    match status::text(status::of(error)) {
        Some(text) => format!("{text}: {detail}"),
        None => detail.to_string(),
    }
}

/// netCDF4-python raises `RuntimeError` for whatever the library refuses.
fn exception(error: Error) -> PyErr {
    errors::carried(&error).unwrap_or_else(|| match error.kind() {
        ErrorKind::Limit if error.is_out_of_memory() => PyMemoryError::new_err(error.to_string()),
        _ => PyRuntimeError::new_err(message(&error, &error)),
    })
}

thread_local! {
    /// The key of the file that this thread is in a call on.
    static ENTERED: Cell<usize> = const { Cell::new(0) };
}

/// Something in a file.
trait Handle {
    fn file(&self) -> &File;

    /// Calls the engine without the GIL.
    fn run<T: Send>(&self, py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let key = self.file().key();
        let outer = ENTERED.replace(key);
        // The interrupted call holds the file's lock, so waiting for it would never end.
        ensure!(outer != key, Misuse, "a signal handler cannot use the file whose read it interrupted");
        let result = gil::detach(py, work);
        ENTERED.set(outer);
        result
    }

    fn call<T: Send>(&self, py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
        self.run(py, work).map_err(exception)
    }
}
