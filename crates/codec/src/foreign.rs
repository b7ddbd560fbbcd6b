//! Filters that a program supplies. Only the drop-in libhdf5 has any.

use std::sync::OnceLock;

use esker_error::Result;

use crate::{Filter, can_encode};

pub trait Filters: Sync {
    fn can_encode(&self, id: u16) -> bool;

    /// Leaves the result in `out`. Says whether there is such a filter and it took the input.
    fn encode(&self, filter: &Filter, input: &[u8], out: &mut Vec<u8>) -> bool;

    /// Returns the decoded length, or `None` if there is no such filter.
    fn decode(&self, filter: &Filter, input: &[u8], out: &mut [u8]) -> Option<Result<usize>>;
}

static FILTERS: OnceLock<&dyn Filters> = OnceLock::new();

/// From now on these serve whatever the built-in filters cannot.
pub fn install(filters: &'static dyn Filters) {
    FILTERS.get_or_init(|| filters);
}

pub(crate) fn installed() -> Option<&'static dyn Filters> {
    FILTERS.get().copied()
}

/// Whether a pipeline may call the program, which it must do on the program's own thread.
pub fn is_needed(filters: &[Filter]) -> bool {
    installed().is_some() && filters.iter().any(|filter| !can_encode(filter.id))
}
