//! The parts of a netCDF-4 variable that were never written, and whether its copy can leave them so.

use esker_array::{Dims, element_count};
use esker_error::Result;
use esker_hdf5::{Dataset, FillTime};
use esker_netcdf::{Layout, Storage, Variable};

use crate::plan::{Grid, Region};

/// nccopy turns fill off and writes out what was never written. Less than this is written out here too.
const WORTH_A_GAP: u64 = 16 << 20;

/// The regions of a netCDF-4 variable that have storage. `None` if that cannot be told.
pub fn stored_regions(variable: &Variable) -> Result<Option<Vec<Region>>> {
    let Some(dataset) = variable.dataset()? else { return Ok(None) };
    let extent = variable.extent()?;
    Ok(match dataset.layout()? {
        _ if extent.contains(&0) => Some(Vec::new()),
        esker_hdf5::Layout::Contiguous if dataset.offset()?.is_none() => Some(Vec::new()),
        esker_hdf5::Layout::Chunked(chunk) if chunk.len() == extent.len() => {
            let grid = Grid::new(&extent, &chunk);
            let inside =
                |place: &Dims| (0..place.len()).all(|axis| place[axis] < extent[axis].div_ceil(chunk[axis]));
            let places = dataset.chunks()?.into_iter().map(|info| info.chunk).filter(inside);
            Some(places.map(|place| grid.region(&place)).collect())
        }
        _ => None,
    })
}

/// Whether at least `bytes` of the variable have no storage. Unlike a list of its chunks, this takes no memory.
fn lacks(variable: &Variable, dataset: &Dataset, bytes: u64) -> Result<bool> {
    let (extent, size) = (variable.extent()?, variable.datatype()?.size() as u64);
    let enough = |missing: u64| missing.saturating_mul(size) >= bytes;
    let count = element_count(&variable.shape()?)?;
    let mut missing = count.saturating_sub(element_count(&extent)?);
    match dataset.layout()? {
        _ if extent.contains(&0) || !enough(count) => {}
        esker_hdf5::Layout::Contiguous if dataset.offset()?.is_none() => missing = count,
        esker_hdf5::Layout::Chunked(chunk) if chunk.len() == extent.len() => {
            let grid = Grid::new(&extent, &chunk);
            for place in grid.under(&grid.whole()) {
                if enough(missing) {
                    break;
                } else if dataset.chunk_info(&place)?.is_none() {
                    missing += grid.region(&place).elements();
                }
            }
        }
        _ => {}
    }
    Ok(enough(missing))
}

/// Decides whether what was never written in `input` stays so in a netCDF-4 copy with `storage`, and turns
/// fill on if that takes it. Returns the regions to copy if so.
pub fn keep_gaps(input: &Variable, storage: &mut Storage) -> Result<Option<Vec<Region>>> {
    let Some(dataset) = input.dataset()? else { return Ok(None) };
    let fill = dataset.fill()?;
    let unfilled = fill.time == FillTime::Never;
    let without_fill =
        storage.no_fill && unfilled && fill.value.is_none() && input.extent()? == input.shape()?;
    if !lacks(input, &dataset, if without_fill { 1 } else { WORTH_A_GAP })? {
        return Ok(None);
    }
    // The copy's fill value comes from the attribute, which a plain HDF5 file need not agree with.
    let (datatype, attribute) = (input.datatype()?, input.attributes().get(esker_netcdf::FILL_VALUE)?);
    let attribute = attribute.filter(|found| *found.datatype() == datatype && found.len() == 1);
    let expected = attribute.map_or(datatype.default_fill(), |found| found.values().clone());
    let with_fill = fill.value.is_some() && !unfilled && input.fill_value()? == expected;
    if !with_fill && !without_fill {
        return Ok(None);
    }
    let chunked = !storage.filters.is_empty() || matches!(storage.layout, Layout::Chunked(_));
    let written = stored_regions(input)?.filter(|written| chunked || written.is_empty());
    storage.no_fill &= without_fill || written.is_none();
    Ok(written)
}
