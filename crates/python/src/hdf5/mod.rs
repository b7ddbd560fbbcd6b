//! What h5py's interface is built on. The calls that programs repeat cross from Python once.

mod attributes;
mod broadcast;
mod creation;
mod dataset;
mod file;
mod file_object;
mod group;
mod index;
mod object;
mod session;
mod transfer;

use std::sync::PoisonError;

use pyo3::prelude::*;

use crate::dtype::{self, Dtype};
use crate::form;

/// Sets the names of false, true and a complex number's parts.
#[pyfunction]
fn set_spellings(names: [Vec<u8>; 4]) {
    *dtype::SPELLINGS.lock().unwrap_or_else(PoisonError::into_inner) = names.map(Into::into);
    form::forget();
}

/// The bytes that an element of `dtype` takes in a file.
#[pyfunction]
fn stored_size(dtype: Dtype<'_>) -> PyResult<usize> {
    Ok(form::Form::of(&dtype)?.datatype.size)
}

#[pyfunction]
fn can_encode(filter: u16) -> bool {
    esker_codec::can_encode(filter)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<file::FileHandle>()?;
    module.add_class::<object::Handle>()?;
    module.add_class::<group::GroupHandle>()?;
    module.add_class::<dataset::DatasetHandle>()?;
    module.add_function(wrap_pyfunction!(file::open_file, module)?)?;
    module.add_function(wrap_pyfunction!(file::is_hdf5, module)?)?;
    module.add_function(wrap_pyfunction!(session::close_writers, module)?)?;
    module.add_function(wrap_pyfunction!(index::resolve_index, module)?)?;
    module.add_function(wrap_pyfunction!(set_spellings, module)?)?;
    module.add_function(wrap_pyfunction!(stored_size, module)?)?;
    module.add_function(wrap_pyfunction!(can_encode, module)?)
}
