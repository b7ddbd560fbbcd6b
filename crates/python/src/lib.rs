//! Internal to Esker: `esker._native`, under the Python package.
//!
//! The engine holds a lock on a file while it polls for Ctrl-C or calls a Python file object, and both need the
//! GIL. So every call into the engine goes through [`gil::detach`].

mod cluster;
mod dtype;
mod errors;
mod exit;
mod form;
mod gil;
mod hdf5;
mod ndarray;
mod netcdf;
mod openpmd;
mod reference;
mod transaction;
mod versioned;

use std::ffi::OsString;

use pyo3::prelude::*;

/// `connect(address)` gives the workers of a Dask scheduler.
#[pyfunction]
fn run_program(py: Python<'_>, arguments: Vec<OsString>, connect: Py<PyAny>) -> u8 {
    py.detach(|| {
        esker_cli::run_with_dask(arguments, &|address| cluster::DaskWorkers::connect(&connect, address))
    })
}

/// Adds `esker._native.NAME`, which Python can then import.
fn submodule(
    parent: &Bound<'_, PyModule>,
    name: &str,
    register: fn(&Bound<'_, PyModule>) -> PyResult<()>,
) -> PyResult<()> {
    let py = parent.py();
    let full_name = format!("esker._native.{name}");
    let module = PyModule::new(py, &full_name)?;
    register(&module)?;
    py.import("sys")?.getattr("modules")?.set_item(full_name, &module)?;
    parent.add(name, module)
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(run_program, module)?)?;
    // Read now, as OpenMP does, since starting a local Dask cluster sets `OMP_NUM_THREADS` in this process too.
    esker_store::learn_cores();
    exit::register(module)?;
    gil::watch_forks(module)?;
    submodule(module, "cluster", cluster::register)?;
    submodule(module, "hdf5", hdf5::register)?;
    submodule(module, "netcdf", netcdf::register)?;
    submodule(module, "openpmd", openpmd::register)?;
    submodule(module, "versioned", versioned::register)?;
    Ok(())
}
