//! Virtual datasets, whose elements lie in other datasets.
//!
//! These calls hold no lock, and reach the sources through ordinary handles. A source that is missing reads as
//! the fill value, and an unlimited axis ends with the last data that is there.

mod chunked;
mod nesting;
mod pairing;
mod source;
mod sources;
#[cfg(test)]
mod tests;
mod transfer;

use esker_array::Dims;
use esker_error::Result;

pub use chunked::read_kept;
pub(crate) use transfer::{read, write};

use crate::structures::mappings::Mappings;
use crate::structures::mappings::index::Index;
use crate::{Dataset, Dataspace};

/// The dataset's shape, which follows its sources along unlimited mappings.
pub(crate) fn shape(dataset: &Dataset, mappings: &Mappings, stored: &Dataspace) -> Result<Dims> {
    if stored.max_shape == stored.shape {
        return Ok(stored.shape.clone());
    }
    let index = Index::of(mappings, stored.shape.len())?;
    if index.unlimited.is_empty() {
        return Ok(stored.shape.clone());
    }
    nesting::shape_once(dataset, || {
        let mut sources = sources::Sources::new(dataset, mappings);
        let mut ends = vec![None; stored.shape.len()];
        for &number in &index.unlimited {
            let (axis, end) = sources.unlimited_end(number as usize)?;
            let end = end.max(index.least_shape[axis]).min(stored.max_shape[axis]);
            let choose = if sources.view.ends_at_first_missing { u64::min } else { u64::max };
            ends[axis] = Some(ends[axis].map_or(end, |other| choose(other, end)));
        }
        Ok(ends.iter().zip(&stored.shape).map(|(end, &stored)| end.unwrap_or(stored)).collect())
    })
}
