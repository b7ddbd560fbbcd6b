//! Virtual datasets, whose elements lie in other datasets.
//!
//! These calls hold no lock, and reach the sources through ordinary handles. A source that is missing reads as
//! the fill value, and an unlimited axis ends with the last data that is there.

mod chunked;
mod index;
mod known;
mod nesting;
mod pairing;
mod phases;
mod probe;
mod source;
mod sources;
mod stored;
#[cfg(test)]
mod tests;
mod transfer;

use esker_array::Dims;
use esker_error::{Result, ensure};

pub use chunked::read_kept;
pub use index::Index;
pub use known::Known;
pub(crate) use transfer::{read, write};

use crate::footprint::Footprint;
use crate::format::mappings::{Mapping, Mappings};
use crate::format::selection::Region;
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
            ends[axis] = ends[axis].max(Some(end.max(index.least_shape[axis]).min(stored.max_shape[axis])));
        }
        Ok(ends.iter().zip(&stored.shape).map(|(end, &stored)| end.unwrap_or(stored)).collect())
    })
}

/// Refuses a new mapping that the stock library could not open.
pub(crate) fn check_mapping(mapping: &Mapping) -> Result<()> {
    let Mapping { file, dataset, source, target } = mapping;
    let mut numbered = false;
    for name in [file, dataset] {
        ensure!(!name.is_empty() && !name.contains(&0), Misuse, "{name:?} cannot name a virtual source");
        numbered |= sources::is_numbered(name)?;
    }
    let points = [source, target].iter().any(|region| matches!(region, Region::Points { .. }));
    ensure!(!points, Unsupported, "a virtual dataset cannot map a list of points");
    let (from, to) = (source.unlimited_axis(), target.unlimited_axis());
    ensure!(to.is_some() || from.is_none(), Misuse, "an unlimited source needs an unlimited target");
    let wanted = to.is_some() && from.is_none();
    ensure!(numbered == wanted, Misuse, "a name has %b exactly when only the target is unlimited");
    if let (Some(from), Some(to)) = (finite_count(source, false)?, finite_count(target, numbered)?) {
        ensure!(from == to, Misuse, "a mapping takes {from} elements but places {to}");
    }
    Ok(())
}

/// The elements of a region, where it says; of one block or else one index along an unlimited axis.
fn finite_count(region: &Region, whole_block: bool) -> Result<Option<u64>> {
    match region {
        Region::All => Ok(None),
        Region::Hyperslab(spans) => {
            let endless = spans.iter().any(|span| span.block == u64::MAX);
            ensure!(!(whole_block && endless), Misuse, "a name with %b needs blocks of a fixed size");
            let lens = spans.iter().map(|span| match (span.is_unlimited(), whole_block) {
                (false, _) => span.count.saturating_mul(span.block),
                (true, true) => span.block,
                (true, false) => 1,
            });
            esker_array::element_count(&lens.collect::<Dims>()).map(Some)
        }
        _ => Footprint::new(region, &Dims::from_elem(0, region.rank().unwrap_or(0)))?.count().map(Some),
    }
}
