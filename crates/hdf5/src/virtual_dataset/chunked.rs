//! Mappings that are each one chunk of one dataset. They are a chunk index, and the source's own chunk reader
//! does the work.

use std::sync::Arc;

use esker_array::{Dims, Selection};
use esker_error::Result;
use parking_lot::Mutex;

use super::index::Index;
use super::sources::Sources;
use crate::format::layout::Storage;
use crate::format::mappings::Mappings;
use crate::node::Slot;
use crate::{Dataset, Layout, Object};

/// The file's counts of refreshes and of removed links. While they stay, a path leads where it did.
type Stamp = (u64, u64);

/// A chunked source in the virtual dataset's own file. Finding it again would cost more than a small read.
#[derive(Default)]
pub struct KeptSource(Mutex<Option<(Stamp, Arc<Slot>)>>);

/// The source that all the mappings share, if it exists.
fn source_of(dataset: &Dataset, mappings: &Mappings) -> Result<Option<Dataset>> {
    let (stamp, kept) = dataset.describe(|engine, description| {
        let stamp = (engine.generation, engine.unlinks);
        Ok((stamp, description.kept_source.0.lock().clone().filter(|kept| kept.0 == stamp)))
    })?;
    if let Some((_, slot)) = kept {
        return Ok(Some(Dataset(Object { file: dataset.file().clone(), slot })));
    }
    let Some(source) = Sources::new(dataset, mappings).get(0, 0)? else { return Ok(None) };
    let source = source.dataset.clone();
    // A chunked dataset keeps no source of its own, so no circle of owners can form.
    if Arc::ptr_eq(&source.file().0, &dataset.file().0) && matches!(source.layout()?, Layout::Chunked(_)) {
        dataset.describe(|_, description| {
            *description.kept_source.0.lock() = Some((stamp, source.slot.clone()));
            Ok(())
        })?;
    }
    Ok(Some(source))
}

/// Fills `out` if the mappings are whole chunks, and says whether they were.
pub fn read_as_chunks(
    dataset: &Dataset,
    mappings: &Mappings,
    selection: &Selection,
    out: &mut [u8],
) -> Result<bool> {
    let rank = selection.0.len();
    let Some(grid) = Index::of(mappings, rank)?.grid() else { return Ok(false) };
    let Some(tiling) = &grid.tiling else { return Ok(false) };
    let Some(source) = source_of(dataset, mappings)? else { return Ok(false) };
    let (datatype, fill) =
        dataset.describe(|_, this| Ok((this.datatype.clone(), this.fill.value.clone())))?;
    let chunk = source.describe(|_, source| {
        let Storage::Chunked(chunking) = &source.storage else { return Ok(None) };
        let chunk = &chunking.shape;
        let fits = |axis: usize| {
            let last = selection.0[axis].bounds().map_or(0, |(_, last)| last);
            // Where only the first cell along an axis is read, it may be shorter than a chunk.
            (grid.cell[axis] == chunk[axis] || (last < grid.cell[axis] && grid.cell[axis] < chunk[axis]))
                && last < tiling.filled[axis]
                && tiling.alignment[axis].is_multiple_of(chunk[axis])
                && tiling.reach[axis] <= source.space.shape[axis]
        };
        let alike = source.datatype == datatype && !source.has_slots;
        Ok((alike && chunk.len() == rank && (0..rank).all(fits)).then(|| chunk.clone()))
    })?;
    let Some(chunk) = chunk else { return Ok(false) };
    let locate = |cell: &[u64]| {
        let origin = &tiling.origins[grid.mapping(cell)? * rank..][..rank];
        Some(origin.iter().zip(&chunk).map(|(start, extent)| start / extent).collect::<Dims>())
    };
    // Chunks are usually stacked along the first axis, and stored in that order.
    let height = |cell: &[u64]| grid.mapping(cell).map_or(0, |number| tiling.origins[number * rank]);
    source.read_rearranged(selection, &locate, &height, &fill, out).map(|()| true)
}
