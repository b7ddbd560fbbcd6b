//! Which stored chunk each cell of one version's grid holds: its virtual dataset's mappings, by cell.

use std::sync::Arc;

use bstr::ByteSlice;
use esker_array::{Dims, Selection};
use esker_error::{Result, ensure, fail};
use esker_hdf5::{Dataset, Dataspace, Layout, Mapping, Mappings, Object, Region, Span};
use foldhash::HashMap;

use crate::attributes;
use crate::pool::Pool;
use crate::template::Template;

/// A cell with no mapping holds the fill value.
#[derive(Clone)]
pub struct ChunkMap {
    pub shape: Dims,
    pub chunk: Dims,
    mappings: Arc<Mappings>,
    /// Each cell's place in `mappings`. Versions that only change values share it.
    numbers: Arc<HashMap<Dims, usize>>,
    /// Each mapping's place in the stack.
    slots: Vec<u64>,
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
fn as_box(region: &Region, shape: &[u64]) -> Option<(Dims, Dims)> {
    match region {
        Region::All => Some((Dims::from_elem(0, shape.len()), Dims::from_slice(shape))),
        Region::Hyperslab(spans) if spans.len() == shape.len() => {
            let side = |span: &Span| Some((span.start, span.end().filter(|_| span.is_dense())? - span.start));
            spans.iter().map(side).collect()
        }
        _ => None,
    }
}

impl ChunkMap {
    pub fn empty(shape: &[u64], chunk: &[u64]) -> Self {
        Self {
            shape: Dims::from_slice(shape),
            chunk: Dims::from_slice(chunk),
            mappings: Arc::default(),
            numbers: Arc::default(),
            slots: Vec::new(),
        }
    }

    /// The map of a version's dataset.
    pub fn of_version(dataset: &Dataset) -> Result<Self> {
        Self::of(dataset, &attributes::raw_data_of(dataset)?)
    }

    /// The same, where its chunks are known to be in `raw_data`.
    pub(crate) fn of(dataset: &Dataset, raw_data: &Dataset) -> Result<Self> {
        let mut map = Self::empty(&dataset.shape()?, &Template::of(raw_data)?.chunk);
        let (name, stack) = (dataset.path().unwrap_or_default(), raw_data.shape()?);
        ensure!(map.shape.len() == map.chunk.len(), Damaged, "{name} differs in rank from its chunks");
        let Layout::Virtual(mappings) = dataset.layout()? else {
            // For a dataset with no chunk, some releases make an ordinary one and never write it.
            let unwritten = dataset.stored_size()? == 0;
            ensure!(unwritten, Unsupported, "{name} is not a versioned dataset: it has storage of its own");
            return Ok(map);
        };
        let mut numbers = HashMap::with_capacity_and_hasher(mappings.len(), Default::default());
        map.slots = vec![0; mappings.len()];
        for number in 0..mappings.len() {
            let (source, target) = mappings.regions(number)?;
            if target == Region::None || (target == Region::All && map.shape.contains(&0)) {
                continue;
            }
            let own = mappings.names(number) == [b".", mappings.names(0)[1]];
            let Some((cell, slot)) = map.place(&source, &target, &stack).filter(|_| own) else {
                fail!(
                    Unsupported,
                    "{name} is not a versioned dataset: its mapping {number} is not one chunk"
                );
            };
            map.slots[number] = slot;
            numbers.insert(cell, number);
        }
        (map.mappings, map.numbers) = (mappings, Arc::new(numbers));
        if map.numbers.len() < map.slots.len() {
            map.retain(|_| true);
        }
        Ok(map)
    }

    /// The cell that a mapping fills, and the slot that it takes, if it fills one from the start of one.
    fn place(&self, source: &Region, target: &Region, stack: &[u64]) -> Option<(Dims, u64)> {
        let ((from, size), to) = (as_box(source, stack)?, as_box(target, &self.shape)?);
        let cell: Dims = to.0.iter().zip(&self.chunk).map(|(at, len)| at / len).collect();
        let whole = size == to.1 && cell_box(&cell, &self.chunk, &self.shape) == to;
        let aligned = from[0] % self.chunk[0] == 0 && from[1..].iter().all(|&at| at == 0);
        (whole && aligned).then(|| (cell, from[0] / self.chunk[0]))
    }

    /// Whether this is still the map of `dataset`.
    pub(crate) fn describes(&self, dataset: &Dataset) -> Result<bool> {
        let same = matches!(dataset.layout()?, Layout::Virtual(its) if Arc::ptr_eq(&its, &self.mappings));
        Ok(same && dataset.shape()? == self.shape)
    }

    /// The cells that have a chunk, in no order, each with its slot.
    pub fn chunks(&self) -> impl ExactSizeIterator<Item = (&Dims, u64)> {
        self.numbers.iter().map(|(cell, &number)| (cell, self.slots[number]))
    }

    /// The elements that `cell` covers.
    pub fn selection(&self, cell: &[u64]) -> Selection {
        let (origin, extent) = cell_box(cell, &self.chunk, &self.shape);
        Selection::block(&origin, &extent)
    }

    /// Where in the stack the chunk of `cell` is.
    pub fn slot(&self, cell: &[u64]) -> Option<u64> {
        self.numbers.get(cell).map(|&number| self.slots[number])
    }

    /// The cells whose chunk or extent differs in `other`, in row-major order. No chunk is read.
    pub fn changed_cells(&self, other: &Self) -> Vec<Dims> {
        let resized =
            |cell: &[u64]| self.shape != other.shape && self.selection(cell) != other.selection(cell);
        let ours = self.chunks().filter(|&(cell, slot)| other.slot(cell) != Some(slot) || resized(cell));
        let theirs = other.chunks().filter(|(cell, _)| self.slot(cell).is_none());
        let mut cells: Vec<Dims> = ours.chain(theirs).map(|(cell, _)| cell.clone()).collect();
        cells.sort_unstable();
        cells
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(&Dims) -> bool) {
        let kept = self.numbers.iter().filter(|(cell, _)| keep(cell));
        let mut kept: Vec<_> = kept.map(|(cell, &number)| (number, cell.clone())).collect();
        if kept.len() < self.mappings.len() {
            kept.sort_unstable();
            Arc::make_mut(&mut self.mappings)
                .retain(|number| kept.binary_search_by_key(&number, |kept| kept.0).is_ok());
            self.slots = kept.iter().map(|&(number, _)| self.slots[number]).collect();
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
            self.slots[number] = slot;
            return mappings.set(number, &mapping);
        }
        Arc::make_mut(&mut self.numbers).insert(cell.clone(), mappings.len());
        self.slots.push(slot);
        mappings.push(&mapping)
    }

    /// Maps each cell anew whose slot `place` gives another for, and says whether there was any.
    pub(crate) fn relocate(&mut self, path: &[u8], place: impl Fn(u64) -> Option<u64>) -> Result<bool> {
        // A mapping that selects "everything" would mean something else at another shape.
        let relative =
            self.mappings.len() == 1 && <[_; 2]>::from(self.mappings.regions(0)?).contains(&Region::All);
        let moved =
            |(cell, slot): (&Dims, u64)| Some((cell.clone(), place(slot).or(relative.then_some(slot))?));
        let moves: Vec<_> = self.chunks().filter_map(moved).collect();
        moves.iter().try_for_each(|(cell, slot)| self.set(cell, *slot, path))?;
        Ok(!moves.is_empty())
    }

    /// Makes the virtual dataset, with no name yet and with the attributes of `like`.
    pub(crate) fn create(&self, pool: &Pool, like: Option<&Object>) -> Result<Dataset> {
        let spec = pool.template.spec(Dataspace::fixed(&self.shape), Layout::Virtual(self.mappings.clone()));
        let dataset = pool.raw_data.file().create_dataset(&spec)?;
        like.map_or(Ok(()), |like| attributes::copy(like, &dataset))?;
        attributes::set_storage(&dataset, &pool.path, &self.chunk).map(|()| dataset)
    }
}
