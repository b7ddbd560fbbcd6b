//! Mappings that are each one chunk of one dataset. They are a chunk index, and the source's own chunk reader
//! does the work.

use esker_array::{Datatype, Dims, Selection};
use esker_error::Result;

use super::sources::Sources;
use crate::dataset::{Description, read::read_rearranged};
use crate::format::layout::Storage;
use crate::structures::mappings::Mappings;
use crate::structures::mappings::index::{Grid, Index};
use crate::transaction::{Engine, Node};
use crate::{Dataset, Layout};

/// Fills `out` from the source that an earlier read has kept, under the lock that the caller holds already. Says
/// whether it could.
pub fn read_kept(engine: &Engine, node: &Node, selection: &Selection, out: &mut [u8]) -> Result<bool> {
    let this = node.description(&engine.pager)?;
    let Some(mappings) = this.mappings.get() else { return Ok(false) };
    let kept = node.sources.at(engine.stamp()).chunked_source.clone().filter(|_| !out.is_empty());
    let (Some(slot), Some(grid)) = (kept, Index::of(mappings, this.space.shape.len())?.grid()) else {
        return Ok(false);
    };
    this.check_selection(selection, out.len())?;
    let source = slot.read(&engine.pager)?;
    read_chunks(
        engine,
        source.description(&engine.pager)?,
        grid,
        (&this.datatype, &this.fill.value),
        selection,
        out,
    )
}

/// Fills `out` if the mappings are whole chunks, and says whether they were.
pub fn read_as_chunks(
    dataset: &Dataset,
    mappings: &Mappings,
    selection: &Selection,
    out: &mut [u8],
) -> Result<bool> {
    let grid = Index::of(mappings, selection.0.len())?.grid();
    let Some(grid) = grid.filter(|grid| grid.tiling.is_some()) else { return Ok(false) };
    let (before, datatype, fill) = dataset
        .describe(|engine, this| Ok((engine.stamp(), this.datatype.clone(), this.fill.value.clone())))?;
    let Some(source) = Sources::new(dataset, mappings).get(0, 0)? else { return Ok(false) };
    let source = &source.dataset;
    // A chunked dataset keeps no source of its own, so no circle of owners can form.
    if source.file() == dataset.file() && matches!(source.layout()?, Layout::Chunked(_)) {
        dataset.view(|engine, node| {
            node.sources.at(engine.stamp()).chunked_source =
                (engine.stamp() == before).then(|| source.slot.clone());
            Ok(())
        })?;
    }
    source.describe(|engine, source| read_chunks(engine, source, grid, (&datatype, &fill), selection, out))
}

fn read_chunks(
    engine: &Engine,
    source: &Description,
    grid: &Grid,
    (datatype, fill): (&Datatype, &[u8]),
    selection: &Selection,
    out: &mut [u8],
) -> Result<bool> {
    let (Storage::Chunked(chunking), Some(tiling)) = (&source.storage, &grid.tiling) else {
        return Ok(false);
    };
    let (chunk, rank) = (&chunking.shape, selection.0.len());
    let fits = |axis: usize| {
        let last = selection.0[axis].bounds().map_or(0, |(_, last)| last);
        // Where only the first cell along an axis is read, it may be shorter than a chunk.
        (grid.cell[axis] == chunk[axis] || (last < grid.cell[axis] && grid.cell[axis] < chunk[axis]))
            && last < tiling.filled[axis]
            && tiling.alignment[axis].is_multiple_of(chunk[axis])
            && tiling.reach[axis] <= source.space.shape[axis]
    };
    if *source.datatype != *datatype || source.has_slots || chunk.len() != rank || !(0..rank).all(fits) {
        return Ok(false);
    }
    let locate = |cell: &[u64]| {
        let origin = &tiling.origins[grid.mapping(cell)? * rank..][..rank];
        let place = |(&start, extent): (&u64, &u64)| if start == 0 { 0 } else { start / extent };
        Some(origin.iter().zip(chunk).map(place).collect::<Dims>())
    };
    // Chunks are usually stacked along the first axis, and stored in that order.
    let height = |cell: &[u64]| grid.mapping(cell).map_or(0, |number| tiling.origins[number * rank]);
    read_rearranged(&engine.pager, source, selection, locate, height, fill, out).map(|()| true)
}
