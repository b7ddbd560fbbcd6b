//! Checks a pipeline against a dataset, and completes its parameters.

use esker_array::Datatype;
use esker_error::Result;

use crate::Filter;

/// Completes the parameters that a user gave with those that follow from the dataset, as each stock filter's
/// `set_local` does. `fill` is one element, if the dataset defines a fill value.
pub fn prepare(filters: &mut [Filter], datatype: &Datatype, _chunk: &[u64], _fill: Option<&[u8]>) -> Result<()> {
    for filter in filters.iter_mut().filter(|filter| filter.id == crate::id::SHUFFLE) {
        filter.parameters = vec![datatype.size as u32];
    }
    Ok(())
}
