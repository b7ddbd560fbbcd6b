//! A netCDF variable as the source or the sink of a job.

use esker_array::convert::swap_bytes;
use esker_array::{ByteOrder, Dims, Elements, Selection};
use esker_error::Result;
use esker_hdf5::Dataset;
use esker_netcdf::{Filter, Type, Variable};

use crate::plan::Grid;
use crate::run::{Encoding, Sink, Source};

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
    pub dataset: Option<Dataset>,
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
    fn minds_order(&self) -> bool {
        self.dataset.is_some()
    }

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

pub fn stored_alike(a: &Dataset, b: &Dataset, datatype: &Type) -> Result<bool> {
    let pipeline = |filters: Vec<Filter>| filters.into_iter().map(|filter| (filter.id, filter.parameters));
    let (first, second) = (a.datatype()?, b.datatype()?);
    let same_type = first == second || (*datatype == Type::Char && first.size == 1);
    Ok(same_type && pipeline(a.filters()?).eq(pipeline(b.filters()?)))
}
