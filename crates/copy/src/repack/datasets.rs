//! An HDF5 file's datasets, as the sources and the sinks of jobs.

use esker_array::{Elements, Selection, element_count};
use esker_error::Result;
use esker_hdf5::{Dataset, File, Kind, Layout, Order, Target};
use foldhash::HashSet;

use super::rounding::Quantised;
use crate::pair::VARIABLE_PART;
use crate::plan::{Geometry, Grid, Region};
use crate::run::{Encoding, Job, Route, Sink, Source};

/// A path to each dataset that hard links reach, with its address. Files with the same links give the same order.
pub fn all_datasets(file: &File) -> Result<Vec<(String, u64)>> {
    let root = file.root().address();
    let (mut found, mut waiting, mut seen) =
        (Vec::new(), vec![(String::new(), root)], HashSet::from_iter([root]));
    while let Some((above, address)) = waiting.pop() {
        esker_array::parallel::check_interrupt()?;
        let group = file.object_at(address)?.into_group()?;
        for link in group.links_to_follow(Order::Name)? {
            if let Target::Hard(address) = link.target
                && seen.insert(address)
            {
                let path = format!("{above}/{}", link.name);
                match group.follow(&link).and_then(|it| it.kind()).map_err(|error| error.in_object(&path))? {
                    Kind::Group => waiting.push((path, address)),
                    Kind::Dataset => found.push((path, address)),
                    Kind::Datatype => {}
                }
            }
        }
    }
    Ok(found)
}

/// A dataset that has elements, and keeps them in its own file.
pub struct Array(pub Dataset);

impl Array {
    /// For a copy that has the same chunks on both sides.
    pub fn geometry(&self) -> Result<Geometry> {
        let (shape, datatype) = (self.0.shape()?, self.0.datatype()?);
        element_count(&shape)?;
        let element_size = datatype.size as u64 + if datatype.has_slots() { VARIABLE_PART } else { 0 };
        let chunk = if let Layout::Chunked(chunk) = self.0.layout()? { Some(chunk) } else { None };
        let remote = self.0.file().store()?.is_remote();
        Ok(Geometry { shape, element_size, input: chunk.clone(), output: chunk, remote })
    }

    /// The regions that have storage, unless all of it has.
    pub fn written(&self) -> Result<Option<Vec<Region>>> {
        let Layout::Chunked(chunk) = self.0.layout()? else {
            return Ok((self.0.stored_size()? == 0).then(Vec::new));
        };
        let grid = Grid::new(&self.0.shape()?, &chunk);
        let regions = || Ok(self.0.chunks()?.iter().map(|info| grid.region(&info.chunk)).collect());
        (self.0.chunk_count()? < grid.cell_count()).then(regions).transpose()
    }
}

impl Source for Array {
    fn read(&self, selection: &Selection, out: &mut [u8]) -> Result<()> {
        self.0.read_into(selection, out)
    }

    fn read_elements(&self, selection: &Selection) -> Result<Elements> {
        self.0.read(selection)
    }

    fn read_chunk(&self, place: &[u64]) -> Result<Option<(Vec<u8>, u32)>> {
        self.0.read_chunk(place)
    }
}

impl Sink for Array {
    fn minds_order(&self) -> bool {
        true
    }

    fn write(&self, selection: &Selection, values: &[u8]) -> Result<()> {
        self.0.write_from(selection, values)
    }

    fn write_elements(&self, selection: &Selection, values: &Elements) -> Result<()> {
        self.0.write(selection, values)
    }

    fn write_chunk(&self, place: &[u64], stored: &[u8], skipped: u32) -> Result<()> {
        self.0.write_chunk(place, stored, skipped)
    }
}

/// A dataset and its empty copy, which has other chunks, filters or precision.
pub struct Transfer {
    name: String,
    ends: [Array; 2],
    rounded: Option<Box<dyn Source>>,
    written: Option<Vec<Region>>,
}

impl Transfer {
    pub fn new(
        name: String,
        original: Dataset,
        copy: Dataset,
        quantised: Option<&Quantised>,
    ) -> Result<Self> {
        let rounded = quantised.map(|it| it.record(&copy).and_then(|()| it.source(None))).transpose()?;
        let ends = [Array(original), Array(copy)];
        Ok(Self { name, written: ends[0].written()?, ends, rounded })
    }

    pub fn job(&self) -> Result<Job<'_>> {
        let [source, sink] = &self.ends;
        let geometry = Geometry { output: sink.geometry()?.output, ..source.geometry()? };
        let (filters, padding) = (sink.0.filters()?, sink.0.fill()?.value.unwrap_or_default().bytes);
        let encoding = |chunk| Route::Chunks(Encoding { chunk, filters, padding, unchanged: false });
        let route = geometry.output.clone().map_or(Route::Bytes, encoding);
        let written = self.written.as_deref();
        Ok(Job {
            name: &self.name,
            geometry,
            route,
            written,
            interleaved: false,
            source: self.rounded.as_deref().unwrap_or(source),
            sink,
            delegate: None,
        })
    }
}
