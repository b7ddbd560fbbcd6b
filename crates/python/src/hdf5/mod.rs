//! What h5py's interface is built on. The calls that programs repeat cross from Python once.

mod attributes;
pub mod broadcast;
mod chunks;
mod creation;
mod dataset;
mod element_type;
mod file;
pub mod file_object;
mod group;
pub mod handles;
pub mod index;
mod object;
mod plain;
mod scales;
pub mod session;
mod transfer;
mod walk;

use std::sync::PoisonError;

use esker_codec::{blosc, id, szip};
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;

use crate::{dtype, form, reference};

/// Sets the names of false, true and a complex number's parts.
#[pyfunction]
fn set_spellings(names: [Vec<u8>; 4]) {
    *dtype::SPELLINGS.lock().unwrap_or_else(PoisonError::into_inner) = names.map(Into::into);
    form::forget();
}

#[pyfunction]
fn is_url(name: std::path::PathBuf) -> bool {
    esker_store::is_url(&name)
}

#[pyfunction]
fn can_decode(filter: u16) -> bool {
    esker_codec::can_decode(filter)
}

#[pyfunction]
fn can_encode(filter: u16) -> bool {
    esker_codec::can_encode(filter)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("FILTERS", id::NAMES.iter().map(|&(id, name)| (name, id)).into_py_dict(module.py())?)?;
    module.add("SZIP_OPTIONS", szip::OPTIONS.into_py_dict(module.py())?)?;
    module.add("BLOSC_METHODS", blosc::METHODS.map(|(name, _)| name))?;
    module.add_class::<reference::Reference>()?;
    module.add_class::<reference::RegionReference>()?;
    module.add_class::<file::FileHandle>()?;
    module.add_class::<element_type::ElementType>()?;
    module.add_class::<handles::Handle>()?;
    module.add_class::<handles::GroupHandle>()?;
    module.add_class::<handles::DatasetHandle>()?;
    module.add_class::<chunks::StoredChunks>()?;
    module.add_class::<scales::Scales>()?;
    module.add_class::<walk::Walk>()?;
    module.add_function(wrap_pyfunction!(file::open_file, module)?)?;
    module.add_function(wrap_pyfunction!(file::is_hdf5, module)?)?;
    module.add_function(wrap_pyfunction!(file::commit_for_reader, module)?)?;
    module.add_function(wrap_pyfunction!(index::resolve_index, module)?)?;
    module.add_function(wrap_pyfunction!(set_spellings, module)?)?;
    module.add_function(wrap_pyfunction!(index::selected_shape, module)?)?;
    module.add_function(wrap_pyfunction!(is_url, module)?)?;
    module.add_function(wrap_pyfunction!(can_decode, module)?)?;
    module.add_function(wrap_pyfunction!(can_encode, module)?)
}
