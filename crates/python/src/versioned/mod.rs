//! What versioned-hdf5's interface is built on.

mod history;
mod stage;
mod transfer;

use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("DATA_VERSION", esker_versions::DATA_VERSION)?;
    module.add("FIRST_VERSION", esker_versions::FIRST_VERSION)?;
    module.add("BUDGET", esker_versions::BUDGET)?;
    module.add_class::<history::History>()?;
    module.add_class::<stage::Stage>()?;
    module.add_function(wrap_pyfunction!(history::changed_chunks, module)?)?;
    module.add_function(wrap_pyfunction!(transfer::read_block, module)?)
}
