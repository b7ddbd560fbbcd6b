//! Local heaps, which hold the names in a symbol table or a list of external files.

use esker_error::Result;

use crate::format::{Extent, local_heap};
use crate::pager::{Pager, Structure};

/// Where the data of the local heap at `address` is.
pub fn data(pager: &Pager, address: u64) -> Result<Extent> {
    let header = pager.block(
        Structure::unsealed("local heap", b"HEAP"),
        address,
        local_heap::header_len(pager.sizes),
    )?;
    local_heap::decode(&header, pager.sizes)
}
