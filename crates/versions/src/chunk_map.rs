//! Which stored chunk each cell of one version's grid holds: its virtual dataset's mappings, by cell.

use std::sync::Arc;

use bstr::ByteSlice;
use esker_array::{Dims, Selection};
use esker_error::{Result, ensure};
use esker_hdf5::{Dataset, Dataspace, Layout, Mapping, Mappings, Region};
use foldhash::HashMap;

use crate::attributes;
use crate::pool::{Pool, Template};

/// A cell with no mapping holds the fill value.
#[derive(Clone)]
pub struct ChunkMap {
    pub shape: Dims,
    pub chunk: Dims,
    mappings: Arc<Mappings>,
    /// Each cell's place in `mappings`. Versions that only change values share it.
    numbers: Arc<HashMap<Dims, usize>>,
}

/// The part of an array of `shape` that `cell` covers.
pub fn cell_box(cell: &[u64], chunk: &[u64], shape: &[u64]) -> (Dims, Dims) {
    let origin: Dims = cell.iter().zip(chunk).map(|(at, len)| at.saturating_mul(*len)).collect();
    let extent = origin
        .iter()
        .zip(chunk)
        .zip(shape)
        .map(|((origin, &len), end)| end.saturating_sub(*origin).min(len))
        .collect();
    (origin, extent)
}

/// A region's first element and its extent, if it is a box.
fn as_box(region: &Region, shape: &[u64]) -> Result<Option<(Dims, Dims)>> {
    let Some(bounds) = region.bounds(shape)? else { return Ok(None) };
    let extent: Dims = bounds.iter().map(|(first, last)| last - first + 1).collect();
    Ok((region.selected_shape(shape)? == extent)
        .then(|| (bounds.iter().map(|bound| bound.0).collect(), extent)))
}

impl ChunkMap {
    pub(crate) fn empty(shape: &[u64], chunk: &[u64]) -> Self {
        Self {
            shape: Dims::from_slice(shape),
            chunk: Dims::from_slice(chunk),
            mappings: Arc::default(),
            numbers: Arc::default(),
        }
    }

    /// The map of a version's dataset, whose chunks are in `raw_data`.
    pub fn of(dataset: &Dataset, raw_data: &Dataset) -> Result<Self> {
        let (mut map, stack) =
            (Self::empty(&dataset.shape()?, &Template::of(raw_data)?.chunk), raw_data.shape()?);
        let name = dataset.path().unwrap_or_default();
        ensure!(map.shape.len() == map.chunk.len(), Damaged, "{name} differs in rank from its chunks");
        let Layout::Virtual(mappings) = dataset.layout()? else {
            // For a dataset with no chunk, some releases make an ordinary one and never write it.
            ensure!(
                dataset.stored_size()? == 0,
                Unsupported,
                "{name} is not a versioned dataset: it has storage of its own"
            );
            return Ok(map);
        };
        let (mut numbers, mut unused) = (HashMap::default(), false);
        for number in 0..mappings.len() {
            let (source, target) = mappings.regions(number)?;
            if target.bounds(&map.shape)?.is_none() {
                unused = true;
                continue;
            }
            let cell = as_box(&source, &stack)?.zip(as_box(&target, &map.shape)?).and_then(
                |((from, size), (to, extent))| {
                    let cell: Dims = to.iter().zip(&map.chunk).map(|(at, len)| at / len).collect();
                    let whole = cell_box(&cell, &map.chunk, &map.shape) == (to, extent)
                        && size == cell_box(&cell, &map.chunk, &map.shape).1;
                    (whole && from[0] % map.chunk[0] == 0 && from[1..].iter().all(|&at| at == 0))
                        .then_some(cell)
                },
            );
            let own = mappings.names(number)[0] == b"." && mappings.names(number) == mappings.names(0);
            let Some(cell) = cell.filter(|_| own) else {
                esker_error::fail!(
                    Unsupported,
                    "{name} is not a versioned dataset: its mapping {number} is not one whole chunk"
                );
            };
            unused |= numbers.insert(cell, number).is_some();
        }
        (map.mappings, map.numbers) = (mappings, Arc::new(numbers));
        if unused {
            map.retain(|_| true);
        }
        Ok(map)
    }

    pub fn cells(&self) -> impl ExactSizeIterator<Item = &Dims> {
        self.numbers.keys()
    }

    /// The elements that `cell` covers.
    pub fn selection(&self, cell: &[u64]) -> Selection {
        let (origin, extent) = cell_box(cell, &self.chunk, &self.shape);
        Selection::block(&origin, &extent)
    }

    /// Where in the stack the chunk of `cell` is.
    pub fn slot(&self, cell: &[u64]) -> Result<Option<u64>> {
        let Some(&number) = self.numbers.get(cell) else { return Ok(None) };
        let source = self.mappings.regions(number)?.0;
        let unbounded = Dims::from_elem(u64::MAX >> 1, self.chunk.len());
        let bounds = if source == Region::All { None } else { source.bounds(&unbounded)? };
        Ok(Some(bounds.map_or(0, |bounds| bounds[0].0 / self.chunk[0])))
    }

    /// The cells whose chunk or extent differs in `other`, in row-major order. No chunk is read.
    pub fn changed_cells(&self, other: &Self) -> Result<Vec<Dims>> {
        let mut cells = Vec::new();
        for cell in self.cells().chain(other.cells().filter(|cell| !self.numbers.contains_key(*cell))) {
            if self.slot(cell)? != other.slot(cell)? || self.selection(cell) != other.selection(cell) {
                cells.push(cell.clone());
            }
        }
        cells.sort_unstable();
        Ok(cells)
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(&Dims) -> bool) {
        let mut kept: Vec<_> = self
            .numbers
            .iter()
            .filter(|(cell, _)| keep(cell))
            .map(|(cell, &number)| (number, cell.clone()))
            .collect();
        if kept.len() < self.mappings.len() {
            kept.sort_unstable();
            Arc::make_mut(&mut self.mappings)
                .retain(|number| kept.binary_search_by_key(&number, |kept| kept.0).is_ok());
            self.numbers = Arc::new(kept.into_iter().map(|(_, cell)| cell).zip(0..).collect());
        }
    }

    /// Maps `cell` to chunk `slot` of the stack at `path`. Stock needs one mapping for each cell.
    pub(crate) fn set(&mut self, cell: &Dims, slot: u64, path: &[u8]) -> Result<()> {
        let (origin, extent) = cell_box(cell, &self.chunk, &self.shape);
        let mut from = Dims::from_elem(0, extent.len());
        from[0] = slot * self.chunk[0];
        let (source, target) = (Region::block(&from, &extent), Region::block(&origin, &extent));
        let mapping = Mapping { file: ".".into(), dataset: path.replace("%", "%%").into(), source, target };
        let mappings = Arc::make_mut(&mut self.mappings);
        if let Some(&number) = self.numbers.get(cell) {
            return mappings.set(number, &mapping);
        }
        Arc::make_mut(&mut self.numbers).insert(cell.clone(), mappings.len());
        mappings.push(&mapping)
    }

    /// Whether some mapping selects "everything", which would mean something else at another shape.
    pub(crate) fn is_relative(&self) -> Result<bool> {
        let relative = |number| {
            self.mappings
                .regions(number)
                .map(|(source, target)| source == Region::All || target == Region::All)
        };
        Ok(self.mappings.len() == 1 && relative(0)?)
    }

    /// Makes the virtual dataset, with no name yet and with the attributes of `like`.
    pub(crate) fn create(&self, pool: &Pool, like: Option<&esker_hdf5::Object>) -> Result<Dataset> {
        let spec = pool.template.spec(Dataspace::fixed(&self.shape), Layout::Virtual(self.mappings.clone()));
        let dataset = pool.raw_data.file().create_dataset(&spec)?;
        like.map_or(Ok(()), |like| attributes::copy(like, &dataset))?;
        attributes::set_text(&dataset, "raw_data", &pool.path)?;
        attributes::set_numbers(
            &dataset,
            "chunks",
            &Dataspace::fixed(&[self.chunk.len() as u64]),
            &self.chunk,
        )?;
        Ok(dataset)
    }
}
