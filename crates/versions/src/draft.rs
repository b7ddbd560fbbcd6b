//! A dataset while its version is staged: the chunks that were changed, over those of an earlier version.

use std::collections::BTreeMap;

use esker_array::convert::Converter;
use esker_array::{Dims, Elements, Plan, Selection, byte_len, parallel, zeroed};
use esker_error::{Result, ensure};
use esker_hdf5::{Dataset, File};

use crate::chunk_map::{ChunkMap, cell_box};
use crate::history::History;
use crate::pool::{Pool, Template};

/// How many bytes of chunks are hashed together, on every core.
const BATCH: usize = 16 << 20;

/// The dataset that a draft starts from.
struct Base {
    dataset: Dataset,
    raw_data: Dataset,
    /// Read at the first change. Cells that a resize has cut off are taken out.
    map: Option<ChunkMap>,
}

pub struct Draft {
    history: History,
    template: Template,
    shape: Dims,
    base: Option<Base>,
    changed: bool,
    /// Whole chunks, which hold the fill value beyond the dataset's edge. Their slots point into `heap`.
    held: BTreeMap<Dims, Vec<u8>>,
    heap: Vec<u8>,
    /// The chunks that memory had no room for, and their slots in a stack that has no name.
    spilled: BTreeMap<Dims, u64>,
    stack: Option<Dataset>,
}

impl Draft {
    /// A dataset that holds the fill value.
    pub(crate) fn new(history: &History, template: Template, shape: &[u64]) -> Result<Self> {
        template.check()?;
        ensure!(
            shape.len() == template.chunk.len(),
            Misuse,
            "chunks of {:?} do not fit the shape {shape:?}",
            template.chunk
        );
        let (history, shape) = (history.clone(), Dims::from_slice(shape));
        let (held, spilled) = (BTreeMap::new(), BTreeMap::new());
        Ok(Self {
            history,
            template,
            shape,
            base: None,
            changed: true,
            held,
            heap: Vec::new(),
            spilled,
            stack: None,
        })
    }

    /// A copy of a committed version's dataset. Nothing is read yet but its header.
    pub(crate) fn over(history: &History, dataset: Dataset) -> Result<Self> {
        let raw_data = History::raw_data_of(&dataset)?;
        let blank = Self::new(history, Template::of(&raw_data)?, &dataset.shape()?)?;
        Ok(Self { base: Some(Base { dataset, raw_data, map: None }), changed: false, ..blank })
    }

    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    pub fn template(&self) -> &Template {
        &self.template
    }

    /// The committed dataset that this one still equals, if it does.
    pub fn unchanged(&self) -> Option<&Dataset> {
        self.base.as_ref().filter(|_| !self.changed).map(|base| &base.dataset)
    }

    pub(crate) fn memory(&self) -> usize {
        self.held.len() * (self.held.values().next().map_or(0, Vec::len) + 96) + self.heap.len()
    }

    fn file(&self) -> &File {
        self.history.file()
    }

    fn begin_change(&mut self) -> Result<()> {
        if let Some(base) = self.base.as_mut().filter(|base| base.map.is_none()) {
            base.map = Some(self.history.chunk_map(&base.dataset)?);
        }
        self.changed = true;
        Ok(())
    }

    fn base_map(&self) -> Option<&ChunkMap> {
        self.base.as_ref()?.map.as_ref()
    }

    /// Makes slots that point into `from` point into `to`.
    fn rebase(&self, values: Vec<u8>, from: &[u8], to: &mut Vec<u8>) -> Result<Vec<u8>> {
        let datatype = &self.template.datatype;
        if !datatype.has_slots() {
            return Ok(values);
        }
        let mut moved = zeroed(values.len())?;
        Converter::new(datatype, datatype)?.convert_slices(&values, from, &mut moved, to).map(|()| moved)
    }

    /// A chunk that is not held, with its slots pointing into `heap`. `None` holds the fill value.
    fn fetch(&self, cell: &[u64], heap: &mut Vec<u8>) -> Result<Option<Vec<u8>>> {
        let (stack, slot, extent) = match (self.stack.as_ref().zip(self.spilled.get(cell)), &self.base) {
            (Some((stack, &slot)), _) => (stack, slot, self.template.chunk.clone()),
            (None, Some(Base { raw_data, map: Some(map), .. })) => match map.slot(cell)? {
                Some(slot) => (raw_data, slot, cell_box(cell, &map.chunk, &map.shape).1),
                None => return Ok(None),
            },
            _ => return Ok(None),
        };
        let stored = stack.read(&self.template.in_stack(slot, &extent))?;
        self.template.padded(self.rebase(stored.bytes, &stored.heap, heap)?, &extent).map(Some)
    }

    fn take(&mut self, cell: &[u64]) -> Result<Option<Vec<u8>>> {
        if let Some(chunk) = self.held.remove(cell) {
            return Ok(Some(chunk));
        }
        let mut heap = std::mem::take(&mut self.heap);
        let chunk = self.fetch(cell, &mut heap);
        self.heap = heap;
        chunk
    }

    pub fn read(&self, selection: &Selection) -> Result<Elements> {
        if let Some(dataset) = self.unchanged() {
            return dataset.read(selection);
        }
        selection.check(&self.shape)?;
        let size = self.template.datatype.size;
        let Elements { mut bytes, mut heap } = zeroed(byte_len(&selection.shape(), size)?)?.into();
        let plan = Plan::new(selection, &self.template.chunk, size);
        for mut sink in plan.sinks(&mut bytes) {
            let (span, cell) = (sink.tile().span(), sink.tile().chunk());
            let span = span.start as usize..span.end as usize;
            match self.held.get(cell) {
                Some(chunk) if !self.template.datatype.has_slots() => sink.gather(&chunk[span]),
                Some(chunk) => sink.gather(&self.rebase(chunk[span].to_vec(), &self.heap, &mut heap)?),
                None => match self.fetch(cell, &mut heap)? {
                    Some(chunk) => sink.gather(&chunk[span]),
                    None => sink.fill(&self.template.fill),
                },
            }
        }
        Ok(Elements { bytes, heap })
    }

    /// Writes `values`, whose slots point into `heap`, and keeps at most about `budget` bytes in memory.
    pub(crate) fn write(
        &mut self,
        selection: &Selection,
        values: &[u8],
        heap: &[u8],
        budget: usize,
    ) -> Result<()> {
        let size = self.template.datatype.size;
        selection.check_with_buffer(&self.shape, size, values.len())?;
        if values.is_empty() {
            return Ok(());
        }
        self.begin_change()?;
        let has_slots = self.template.datatype.has_slots();
        let mut own = std::mem::take(&mut self.heap);
        let moved = has_slots.then(|| self.rebase(values.to_vec(), heap, &mut own)).transpose();
        self.heap = own;
        let moved = moved?;
        let plan = Plan::new(selection, &self.template.chunk, size);
        for tile in plan.tiles() {
            let covers = tile.covers(&cell_box(tile.chunk(), &self.template.chunk, &self.shape).1);
            let old = if covers { self.held.remove(tile.chunk()) } else { self.take(tile.chunk())? };
            let (mut chunk, span) = (old.map_or_else(|| self.template.blank(), Ok)?, tile.span());
            tile.scatter(
                moved.as_deref().unwrap_or(values),
                &mut chunk[span.start as usize..span.end as usize],
            );
            self.held.insert(Dims::from_slice(tile.chunk()), chunk);
            // The rest of `moved` still points into the heap, which a spill empties.
            if !has_slots && self.memory() > budget {
                self.spill()?;
            }
        }
        Ok(())
    }

    /// Moves the chunks that are held to the file.
    pub(crate) fn spill(&mut self) -> Result<()> {
        let mut chunk = Elements { bytes: Vec::new(), heap: std::mem::take(&mut self.heap) };
        while let Some((cell, bytes)) = self.held.pop_first() {
            chunk.bytes = bytes;
            if let Err(error) = self.spill_chunk(&cell, &chunk) {
                self.held.insert(cell, chunk.bytes);
                self.heap = chunk.heap;
                return Err(error);
            }
        }
        Ok(())
    }

    fn spill_chunk(&mut self, cell: &Dims, chunk: &Elements) -> Result<()> {
        let stack =
            self.stack.clone().map_or_else(|| self.template.create_stack(self.file(), Vec::new()), Ok)?;
        let count = stack.shape()?[0] / self.template.chunk[0];
        let slot = self.spilled.get(cell).copied().unwrap_or(count);
        stack.resize(&self.template.stack_shape(count.max(slot + 1)))?;
        stack.write(&self.template.in_stack(slot, &self.template.chunk), chunk)?;
        self.spilled.insert(cell.clone(), slot);
        self.stack = Some(stack);
        Ok(())
    }

    pub(crate) fn resize(&mut self, shape: &[u64], budget: usize) -> Result<()> {
        let rank = self.shape.len();
        ensure!(shape.len() == rank, Misuse, "Invalid shape {shape:?} for dataset of dimension {rank}");
        ensure!(shape.iter().all(|&extent| extent < 1 << 63), Limit, "the shape {shape:?} is too large");
        if *shape == *self.shape {
            return Ok(());
        }
        self.begin_change()?;
        let (chunk, old) = (self.template.chunk.clone(), self.shape.clone());
        let extent = |cell: &[u64], shape: &[u64]| cell_box(cell, &chunk, shape).1;
        let inside = |cell: &Dims| !extent(cell, shape).contains(&0);
        // A chunk's hash covers its extent, so one whose extent changes is a new chunk.
        let present = self
            .held
            .keys()
            .chain(self.spilled.keys())
            .chain(self.base_map().into_iter().flat_map(ChunkMap::cells));
        let mut edges: Vec<Dims> = present
            .filter(|cell| inside(cell) && extent(cell, shape) != extent(cell, &old))
            .cloned()
            .collect();
        edges.sort_unstable();
        edges.dedup();
        let both: Dims = shape.iter().zip(&old).map(|(new, old)| *new.min(old)).collect();
        for cell in edges {
            let Some(whole) = self.take(&cell)? else { continue };
            let kept = extent(&cell, &both);
            self.held.insert(cell, self.template.padded(self.template.trimmed(&whole, &kept)?, &kept)?);
            if self.memory() > budget {
                self.spill()?;
            }
        }
        self.held.retain(|cell, _| inside(cell));
        self.spilled.retain(|cell, _| inside(cell));
        self.base.iter_mut().flat_map(|base| &mut base.map).for_each(|map| map.retain(inside));
        self.shape = Dims::from_slice(shape);
        Ok(())
    }

    /// Writes what `read` gives for each of `cells`.
    pub(crate) fn fill_from(
        &mut self,
        cells: impl Iterator<Item = Selection>,
        budget: usize,
        read: impl Fn(&Selection) -> Result<Elements>,
    ) -> Result<()> {
        for selection in cells {
            let values = read(&selection)?;
            self.write(&selection, &values.bytes, &values.heap, budget)?;
            if self.memory() > budget {
                self.spill()?;
            }
        }
        Ok(())
    }

    /// Whether the chunks that this draft has not changed are in `pool`.
    pub(crate) fn draws_on(&self, pool: &Pool) -> bool {
        self.base.as_ref().is_none_or(|base| *base.raw_data == *pool.raw_data)
    }

    /// Stores the changed chunks in `pool`, and returns the map of all.
    pub(crate) fn store(&mut self, pool: &mut Pool) -> Result<ChunkMap> {
        self.begin_change()?;
        let mut map =
            self.base_map().cloned().unwrap_or_else(|| ChunkMap::empty(&self.shape, &self.template.chunk));
        map.shape = self.shape.clone();
        let mut slots = BTreeMap::new();
        if map.is_relative()? {
            let cell = map.cells().next().cloned().expect("there is one mapping");
            slots.insert(cell.clone(), map.slot(&cell)?);
        }
        let per_batch = (BATCH / self.template.chunk_len()?).max(1);
        let held: Vec<Dims> = self.held.keys().cloned().collect();
        // Last first, so that the space which the stack gives up takes the pool's new chunks.
        let mut spilled: Vec<_> = self
            .spilled
            .iter()
            .filter(|(cell, _)| !self.held.contains_key(*cell))
            .map(|(cell, &slot)| (slot, cell.clone()))
            .collect();
        spilled.sort_unstable();
        for cells in held.chunks(per_batch) {
            self.store_batch(pool, cells, None, &mut slots)?;
        }
        for batch in spilled.rchunks(per_batch) {
            self.heap.clear();
            let cells: Vec<Dims> = batch.iter().map(|(_, cell)| cell.clone()).collect();
            self.store_batch(pool, &cells, Some(batch[0].0), &mut slots)?;
        }
        if slots.values().any(Option::is_none) {
            map.retain(|cell| slots.get(cell) != Some(&None));
        }
        for (cell, slot) in &slots {
            slot.map_or(Ok(()), |slot| map.set(cell, slot, &pool.path))?;
        }
        Ok(map)
    }

    /// Notes each cell's slot, or that it holds only the fill value. The spilled chunks from `first` on then go.
    fn store_batch(
        &mut self,
        pool: &mut Pool,
        cells: &[Dims],
        first: Option<u64>,
        slots: &mut BTreeMap<Dims, Option<u64>>,
    ) -> Result<()> {
        let mut jobs = Vec::new();
        for cell in cells {
            jobs.push((
                cell_box(cell, &self.template.chunk, &self.shape).1,
                self.take(cell)?.expect("the chunk was changed"),
                None,
            ));
        }
        if let Some((stack, first)) = self.stack.as_ref().zip(first) {
            stack.resize(&self.template.stack_shape(first))?;
        }
        let (template, heap) = (&self.template, &self.heap);
        let threads = (jobs.len() * template.chunk_len()?) >> 18;
        parallel::for_each(jobs.iter_mut(), threads, |_: &mut (), (extent, chunk, hash)| {
            let trimmed = (*extent != template.chunk).then(|| template.trimmed(chunk, extent)).transpose()?;
            let values = trimmed.as_ref().unwrap_or(chunk);
            *hash = (!template.is_fill(values)).then(|| template.hash(values, heap, extent));
            Ok(())
        })?;
        for (cell, (extent, chunk, hash)) in cells.iter().zip(jobs) {
            let store = |hash| {
                let mut heap = Vec::new();
                let bytes = self.rebase(chunk, &self.heap, &mut heap)?;
                pool.store(hash, Elements { bytes, heap }, extent[0])
            };
            slots.insert(cell.clone(), hash.map(store).transpose()?);
        }
        Ok(())
    }
}
