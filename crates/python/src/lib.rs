//! Internal to Esker: `esker._native`, under the Python package.
//!
//! The engine holds a lock on a file while it polls for Ctrl-C or calls a Python file object, and both need the
//! GIL. So every call into the engine goes through [`gil::detach`].

mod dtype;
mod errors;
mod form;
mod gil;
mod hdf5;
mod netcdf;
mod reference;

use std::ffi::OsString;

use pyo3::prelude::*;

#[pyfunction]
fn run_program(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| esker_cli::run(arguments))
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(run_program, module)?)?;
    hdf5::register(module)?;
    module.add_class::<reference::Reference>()?;
    module.add_class::<reference::RegionReference>()?;
    netcdf::register(module)?;
    Ok(())
}
