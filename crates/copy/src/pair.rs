//! An input variable and its copy, as the two ends of a job.

use esker_array::convert::swap_bytes;
use esker_array::{ByteOrder, Dims, Elements, Selection, element_count};
use esker_error::Result;
use esker_hdf5::{Dataset, FillTime};
use esker_netcdf::{Filter, Layout, Storage, Type, Variable};

use crate::define::path_from_root;
use crate::join::{Joined, Span};
use crate::plan::{Geometry, Grid, Region};
use crate::run::{Delegate, Encoding, Job, Route, Sink, Source};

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
    /// Where the input goes on in other files.
    pub span: Option<Span>,
}

/// The shape of `input` with all the records of `span`.
pub fn joined_shape(input: &Variable, span: Option<&Span>) -> Result<Dims> {
    let mut shape = input.shape()?;
    span.into_iter().for_each(|span| shape[span.axis] = span.parts.records());
    element_count(&shape).map(|_| shape)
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
    Ok(Geometry {
        shape,
        element_size,
        input: chunk.clone(),
        output: chunk,
        remote: variable.file().store()?.is_remote(),
    })
}

/// How a source is to give its values.
#[derive(Clone, Default)]
pub struct Form {
    /// The size of an element whose bytes are to be reversed.
    pub swap: Option<usize>,
    /// The shape of the chunks, if they can be copied as they are.
    pub chunk: Option<Dims>,
}

pub struct Reader {
    variable: Variable,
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
    pub fn new(variable: &Variable, form: &Form) -> Result<Self> {
        let mut stored = None;
        if let Some(chunk) = &form.chunk
            && let Some(dataset) = variable.dataset()?
        {
            stored = Some(Stored {
                dataset,
                grid: Grid::new(&variable.shape()?, chunk),
                extent: variable.extent()?,
            });
        }
        Ok(Self { variable: variable.clone(), swap: form.swap, stored })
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

pub struct Writer {
    variable: Variable,
    /// Takes values in the file's byte order, and does not quantize them again.
    dataset: Option<Dataset>,
    /// The size of an element, if that order is not this machine's.
    pub swap: Option<usize>,
}

impl Writer {
    pub fn new(variable: &Variable) -> Result<Self> {
        let (datatype, dataset) = (variable.datatype()?, variable.dataset()?);
        let order = dataset.as_ref().map(Dataset::datatype).transpose()?.and_then(|stored| stored.order());
        let foreign = !datatype.has_slots() && order.is_some_and(|order| order != ByteOrder::NATIVE);
        Ok(Self { variable: variable.clone(), dataset, swap: foreign.then_some(datatype.size()) })
    }

    /// How to make the variable's chunks, if it has any that can be made apart from the file.
    pub fn encoding(&self) -> Result<Option<Encoding>> {
        let chunk = self.variable.storage()?.chunks().map(Dims::from);
        let (Some(dataset), Some(chunk), false) =
            (&self.dataset, chunk, self.variable.datatype()?.has_slots())
        else {
            return Ok(None);
        };
        let padding = dataset.fill()?.value.unwrap_or_default().bytes;
        Ok(Some(Encoding { chunk, filters: dataset.filters()?, padding, unchanged: false }))
    }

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
    pub pair: &'a Pair,
    pub geometry: Geometry,
    pub route: Route,
    interleaved: bool,
    source: Box<dyn Source>,
    pub writer: Writer,
}

impl Pair {
    /// The input, from all its files.
    pub fn source(&self, form: Form) -> Result<(Geometry, Box<dyn Source>)> {
        let shape = joined_shape(&self.input, self.span.as_ref())?;
        let geometry = Geometry { shape: shape.clone(), ..geometry(&self.input)? };
        let Some(Span { parts, axis, .. }) = self.span.clone() else {
            return Ok((geometry, Box::new(Reader::new(&self.input, &form)?)));
        };
        Ok((
            geometry,
            Box::new(Joined { parts, path: path_from_root(&self.input)?, axis: Some(axis), shape, form }),
        ))
    }

    /// Grows the output to the input's shape, and finds the cheapest way for the values.
    pub fn open(&self) -> Result<Ends<'_>> {
        let (input, output) = (&self.input, &self.output);
        output.extend(&joined_shape(input, self.span.as_ref())?)?;
        let (datatype, writer) = (output.datatype()?, Writer::new(output)?);
        let mut form = Form { swap: writer.swap, chunk: None };
        let mut route = if datatype.has_slots() { Route::Elements } else { Route::Bytes };
        if let Some(encoding) = writer.encoding()? {
            if let (Some(stored), Some(target)) = (input.dataset()?, &writer.dataset)
                && input.storage()?.chunks() == Some(&encoding.chunk)
                && self.span.as_ref().is_none_or(|span| span.alike)
                && stored_alike(&stored, target, &datatype)?
            {
                form.chunk = Some(encoding.chunk.clone());
            }
            route = Route::Chunks(Encoding { unchanged: form.chunk.is_some(), ..encoding });
        }
        let unchanged = form.chunk.is_some();
        let (mut geometry, source) = self.source(form)?;
        // Such chunks are read one by one, and the store reads ahead best if the threads stay together.
        geometry.remote &= !unchanged;
        geometry.output = output.storage()?.chunks().map(Dims::from);
        let interleaved = has_records(input)? || has_records(output)?;
        Ok(Ends { pair: self, geometry, route, interleaved, source, writer })
    }
}

impl Ends<'_> {
    pub fn job<'a>(&'a self, delegate: Option<&'a dyn Delegate>) -> Job<'a> {
        Job {
            name: &self.pair.name,
            geometry: self.geometry.clone(),
            route: self.route.clone(),
            written: self.pair.written.as_deref(),
            interleaved: self.interleaved,
            source: &*self.source,
            sink: &self.writer,
            // Values of variable length go into the file's heap, which only the writer can do.
            delegate: delegate.filter(|_| !matches!(self.route, Route::Elements)),
        }
    }
}

pub fn stored_alike(a: &Dataset, b: &Dataset, datatype: &Type) -> Result<bool> {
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
