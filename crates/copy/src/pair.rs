//! An input variable and its copy, as the two ends of a job.

use esker_array::convert::swap_bytes;
use esker_array::{ByteOrder, Dims, Elements, Selection, element_count};
use esker_error::Result;
use esker_hdf5::{Dataset, FillTime};
use esker_netcdf::{Filter, Layout, Storage, Type, Variable};

use crate::plan::{Geometry, Grid, Region};
use crate::run::{Encoding, Job, Route, Sink, Source};

/// nccopy turns fill off and writes out what was never written. Less than this is written out here too.
const WORTH_A_GAP: u64 = 16 << 20;
/// What a string or a list is taken to hold, since nothing tells before it is read.
const VARIABLE_PART: u64 = 1024;

pub struct Pair {
    /// What to call the variable in messages.
    pub name: String,
    pub input: Variable,
    pub output: Variable,
    /// The only regions that need copying. `None` is everything.
    pub written: Option<Vec<Region>>,
}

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
    let attribute = input.attributes().get(esker_netcdf::FILL_VALUE)?;
    let expected = attribute.map_or(input.datatype()?.default_fill(), |found| found.values().clone());
    let with_fill = fill.value.is_some() && !unfilled && input.fill_value()? == expected;
    if !with_fill && !without_fill {
        return Ok(None);
    }
    let chunked = !storage.filters.is_empty() || matches!(storage.layout, Layout::Chunked(_));
    let written = stored_regions(input)?.filter(|written| chunked || written.is_empty());
    storage.no_fill &= without_fill || written.is_none();
    Ok(written)
}

/// How a variable is cut up in its file, for a copy that has the same chunks on both sides.
pub fn geometry(variable: &Variable) -> Result<Geometry> {
    let (shape, datatype) = (variable.shape()?, variable.datatype()?);
    element_count(&shape)?;
    let element_size = datatype.size() as u64 + if datatype.has_slots() { VARIABLE_PART } else { 0 };
    let chunk = variable.storage()?.chunks().map(Dims::from);
    Ok(Geometry { shape, element_size, input: chunk.clone(), output: chunk })
}

pub struct Reader {
    variable: Variable,
    /// The size of an element whose bytes are to be reversed.
    swap: Option<usize>,
    stored: Option<Stored>,
}

/// A dataset whose chunks can be copied as they are.
struct Stored {
    dataset: Dataset,
    grid: Grid,
    extent: Dims,
}

impl Reader {
    pub fn native(variable: &Variable) -> Self {
        Self { variable: variable.clone(), swap: None, stored: None }
    }
}

impl Source for Reader {
    fn read(&self, selection: &Selection, out: &mut [u8]) -> Result<()> {
        self.variable.read_into(selection, out)?;
        if let Some(size) = self.swap {
            swap_bytes(out, size);
        }
        Ok(())
    }

    fn read_elements(&self, selection: &Selection) -> Result<Elements> {
        self.variable.read(selection)
    }

    fn read_chunk(&self, place: &[u64]) -> Result<Option<(Vec<u8>, u32)>> {
        let Some(Stored { dataset, grid, extent }) = &self.stored else { return Ok(None) };
        // Past its own extent a variable reads as fill, whatever its last chunk holds there.
        let region = grid.region(place);
        if (0..extent.len()).any(|axis| region.end(axis) > extent[axis]) {
            return Ok(None);
        }
        dataset.read_chunk(place).map_err(|error| error.in_file(self.variable.file().name()))
    }
}

struct Writer {
    variable: Variable,
    /// Takes values in the file's byte order, and does not quantize them again.
    dataset: Option<Dataset>,
}

impl Writer {
    fn named(&self, outcome: Result<()>) -> Result<()> {
        outcome.map_err(|error| error.in_file(self.variable.file().name()))
    }
}

impl Sink for Writer {
    fn write(&self, selection: &Selection, values: &[u8]) -> Result<()> {
        match &self.dataset {
            Some(dataset) => self.named(dataset.write_from(selection, values)),
            None => self.variable.write_from(selection, values),
        }
    }

    fn write_elements(&self, selection: &Selection, values: &Elements) -> Result<()> {
        self.variable.write(selection, values)
    }

    fn write_chunk(&self, place: &[u64], stored: &[u8], skipped: u32) -> Result<()> {
        let dataset = self.dataset.as_ref().expect("only a netCDF-4 variable has chunks");
        self.named(dataset.write_chunk(place, stored, skipped))
    }
}

/// A pair that is ready for its values.
pub struct Ends<'a> {
    pair: &'a Pair,
    geometry: Geometry,
    route: Route,
    interleaved: bool,
    reader: Reader,
    writer: Writer,
}

impl Pair {
    /// Grows the output to the input's shape, and finds the cheapest way for the values.
    pub fn open(&self) -> Result<Ends<'_>> {
        let (input, output) = (&self.input, &self.output);
        let mut geometry = geometry(input)?;
        output.extend(&geometry.shape)?;
        geometry.output = output.storage()?.chunks().map(Dims::from);
        let datatype = output.datatype()?;
        let mut reader = Reader::native(input);
        let writer = Writer { variable: output.clone(), dataset: output.dataset()? };
        let mut route = if datatype.has_slots() { Route::Elements } else { Route::Bytes };
        if let (Some(target), Route::Bytes) = (&writer.dataset, &route) {
            let order = target.datatype()?.order();
            reader.swap = order.is_some_and(|order| order != ByteOrder::NATIVE).then_some(datatype.size());
            if let Some(chunk) = geometry.output.clone() {
                if let Some(dataset) = input.dataset()?.filter(|_| geometry.input == geometry.output)
                    && stored_alike(&dataset, target, &datatype)?
                {
                    let (grid, extent) = (Grid::new(&geometry.shape, &chunk), input.extent()?);
                    reader.stored = Some(Stored { dataset, grid, extent });
                }
                let padding = target.fill()?.value.unwrap_or_default().bytes;
                let (filters, unchanged) = (target.filters()?, reader.stored.is_some());
                route = Route::Chunks(Encoding { chunk, filters, padding, unchanged });
            }
        }
        let interleaved = has_records(input)? || has_records(output)?;
        Ok(Ends { pair: self, geometry, route, interleaved, reader, writer })
    }
}

impl Ends<'_> {
    pub fn job(&self) -> Job<'_> {
        Job {
            name: &self.pair.name,
            geometry: self.geometry.clone(),
            route: self.route.clone(),
            written: self.pair.written.as_deref(),
            interleaved: self.interleaved,
            source: &self.reader,
            sink: &self.writer,
        }
    }
}

fn stored_alike(a: &Dataset, b: &Dataset, datatype: &Type) -> Result<bool> {
    let pipeline = |filters: Vec<Filter>| filters.into_iter().map(|filter| (filter.id, filter.parameters));
    let (first, second) = (a.datatype()?, b.datatype()?);
    let same_type = first == second || (*datatype == Type::Char && first.size == 1);
    Ok(same_type && pipeline(a.filters()?).eq(pipeline(b.filters()?)))
}

/// Whether the variable is among a classic file's records.
fn has_records(variable: &Variable) -> Result<bool> {
    let first = variable.dimensions()?.into_iter().next();
    Ok(!variable.file().kind()?.is_hdf5() && first.map_or(Ok(false), |axis| axis.is_unlimited())?)
}
