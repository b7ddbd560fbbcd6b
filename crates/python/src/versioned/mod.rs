//! What versioned-hdf5's interface is built on.

mod history;
mod stage;
mod transfer;

use esker_array::Selection;
use esker_error::{ErrorKind, Result};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::hdf5::session::{Raises, Session, raise};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("DATA_VERSION", esker_versions::DATA_VERSION)?;
    module.add("FIRST_VERSION", esker_versions::FIRST_VERSION)?;
    module.add("BUDGET", esker_versions::BUDGET)?;
    module.add_class::<history::History>()?;
    module.add_class::<stage::Stage>()?;
    module.add_function(wrap_pyfunction!(history::changed_chunks, module)?)?;
    module.add_function(wrap_pyfunction!(transfer::read_block, module)?)
}

/// versioned-hdf5 raises `ValueError` for whatever it refuses.
const REFUSED: Raises = &[
    (ErrorKind::ReadOnly, raise::<PyValueError>),
    (ErrorKind::Unsupported, raise::<PyValueError>),
    (ErrorKind::WrongType, raise::<PyValueError>),
];

/// Makes a change, and commits it unless a transaction will.
fn commit_after<T: Send>(
    session: &Session,
    py: Python<'_>,
    change: impl FnOnce() -> Result<T> + Send,
) -> PyResult<T> {
    session.run(py, REFUSED, || {
        let result = change()?;
        session.file.commit().map(|()| result)
    })
}

/// The first index and the end along each axis.
type Corners = Vec<(u64, u64)>;

fn corners(block: Selection) -> Corners {
    block.0.iter().map(|axis| (axis.index(0), axis.index(0) + axis.count())).collect()
}
