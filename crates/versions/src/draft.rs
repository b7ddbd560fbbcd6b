//! A dataset while its version is staged: the chunks that were changed, over those of an earlier version.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use esker_array::convert::Converter;
use esker_array::{Axis, Dims, Elements, Plan, Selection, byte_len, parallel, zeroed};
use esker_error::{Result, ensure};
use esker_hdf5::{Dataset, File};

use crate::attributes;
use crate::chunk_map::{ChunkMap, cell_box};
use crate::history::{History, check_linked};
use crate::pool::Pool;
use crate::template::Template;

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

fn check_shape(shape: &[u64]) -> Result<()> {
    let count =
        shape.iter().try_fold(1i64, |count, &extent| count.checked_mul(extent.max(1).try_into().ok()?));
    ensure!(count.is_some(), Limit, "the shape {shape:?} is too large");
    Ok(())
}

impl Draft {
    /// A dataset that holds the fill value.
    pub(crate) fn new(history: &History, template: Template, shape: &[u64]) -> Result<Self> {
        template.check()?;
        check_shape(shape)?;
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

    /// A copy of a version's dataset, whose chunks are in `raw_data`. Nothing is read yet but their headers.
    pub(crate) fn over(history: &History, dataset: Dataset, raw_data: Dataset) -> Result<Self> {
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

    /// The cells that have a chunk, some more than once. The base's count only once its map has been read.
    fn cells(&self) -> impl Iterator<Item = &Dims> {
        let base = self.base_map().into_iter().flat_map(|map| map.chunks().map(|(cell, _)| cell));
        self.held.keys().chain(self.spilled.keys()).chain(base)
    }

    /// The chunks outside of which there is only the fill value.
    pub fn occupied(&mut self) -> Result<Vec<Selection>> {
        self.read_base_map()?;
        let selection = |cell: &Dims| {
            let (origin, extent) = cell_box(cell, &self.template.chunk, &self.shape);
            Selection::block(&origin, &extent)
        };
        Ok(BTreeSet::from_iter(self.cells()).into_iter().map(selection).collect())
    }

    pub(crate) fn memory(&self) -> usize {
        self.held.len() * (self.held.values().next().map_or(0, Vec::len) + 96) + self.heap.len()
    }

    fn file(&self) -> &File {
        self.history.file()
    }

    fn check_base(&self) -> Result<()> {
        self.base.as_ref().map_or(Ok(()), |base| check_linked(&base.dataset))
    }

    fn read_base_map(&mut self) -> Result<()> {
        self.check_base()?;
        if let Some(base) = self.base.as_mut().filter(|base| base.map.is_none()) {
            let mut map = self.history.chunk_map(&base.dataset, &base.raw_data)?;
            if map.chunks().len() == 1 {
                map.relocate(&attributes::required_text(&base.dataset, "raw_data")?, |_| None)?;
            }
            base.map = Some(map);
        }
        Ok(())
    }

    fn begin_change(&mut self) -> Result<()> {
        self.read_base_map().map(|()| self.changed = true)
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

    /// Some rows of a chunk that is not held, with their slots pointing into `heap`. `None` holds the fill value.
    fn fetch(&self, cell: &[u64], rows: Range<u64>, heap: &mut Vec<u8>) -> Result<Option<Vec<u8>>> {
        let (stack, slot, mut extent) = match (self.stack.as_ref().zip(self.spilled.get(cell)), &self.base) {
            (Some((stack, &slot)), _) => (stack, slot, self.template.chunk.clone()),
            (None, Some(Base { raw_data, map: Some(map), .. })) => match map.slot(cell) {
                Some(slot) => (raw_data, slot, cell_box(cell, &map.chunk, &map.shape).1),
                None => return Ok(None),
            },
            _ => return Ok(None),
        };
        extent[0] = extent[0].min(rows.end).saturating_sub(rows.start);
        let mut selection = Selection::all(&extent);
        selection.0[0] = Axis::range(slot * self.template.chunk[0] + rows.start, extent[0]);
        let stored = stack.read(&selection)?;
        let values = self.rebase(stored.bytes, &stored.heap, heap)?;
        self.template.padded(values, &extent, rows.end - rows.start).map(Some)
    }

    fn take(&mut self, cell: &[u64]) -> Result<Option<Vec<u8>>> {
        if let Some(chunk) = self.held.remove(cell) {
            return Ok(Some(chunk));
        }
        let mut heap = std::mem::take(&mut self.heap);
        let chunk = self.fetch(cell, 0..self.template.chunk[0], &mut heap);
        self.heap = heap;
        chunk
    }

    pub fn read(&self, selection: &Selection) -> Result<Elements> {
        self.check_base()?;
        if let Some(dataset) = self.unchanged() {
            return dataset.read(selection);
        }
        selection.check(&self.shape)?;
        let len = byte_len(&selection.shape(), self.template.datatype.size)?;
        let mut elements = Elements::from(zeroed(len)?);
        self.gather(selection, &mut elements.bytes, &mut elements.heap).map(|()| elements)
    }

    /// Reads elements that have no part of variable length.
    pub fn read_into(&self, selection: &Selection, out: &mut [u8]) -> Result<()> {
        self.check_base()?;
        if let Some(dataset) = self.unchanged() {
            return dataset.read_into(selection, out);
        }
        ensure!(!self.template.datatype.has_slots(), WrongType, "the elements are of variable length");
        selection.check_with_buffer(&self.shape, self.template.datatype.size, out.len())?;
        self.gather(selection, out, &mut Vec::new())
    }

    fn gather(&self, selection: &Selection, out: &mut [u8], heap: &mut Vec<u8>) -> Result<()> {
        let plan = Plan::new(selection, &self.template.chunk, self.template.datatype.size);
        let row = self.template.chunk_len()? as u64 / self.template.chunk[0];
        for mut sink in plan.sinks(out) {
            parallel::check_interrupt()?;
            let (span, cell) = (sink.tile().span(), sink.tile().chunk());
            let from = |first: u64| (span.start - first) as usize..(span.end - first) as usize;
            match self.held.get(cell) {
                Some(chunk) if !self.template.datatype.has_slots() => sink.gather(&chunk[from(0)]),
                Some(chunk) => sink.gather(&self.rebase(chunk[from(0)].to_vec(), &self.heap, heap)?),
                None => match self.fetch(cell, span.start / row..span.end.div_ceil(row), heap)? {
                    Some(rows) => sink.gather(&rows[from(span.start / row * row)]),
                    None => sink.fill(&self.template.fill),
                },
            }
        }
        Ok(())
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
            parallel::check_interrupt()?;
            let covers = tile.covers(&cell_box(tile.chunk(), &self.template.chunk, &self.shape).1);
            let old = if covers { self.held.remove(tile.chunk()) } else { self.take(tile.chunk())? };
            let (mut chunk, span) =
                (old.map_or_else(|| self.template.blank(self.template.chunk[0]), Ok)?, tile.span());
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
        check_shape(shape)?;
        if *shape == *self.shape {
            return Ok(());
        }
        self.begin_change()?;
        let (chunk, old) = (self.template.chunk.clone(), self.shape.clone());
        let extent = |cell: &[u64], shape: &[u64]| cell_box(cell, &chunk, shape).1;
        let inside = |cell: &Dims| !extent(cell, shape).contains(&0);
        // A chunk's hash covers its extent, so one whose extent changes is a new chunk.
        let is_edge = |cell: &&Dims| inside(cell) && extent(cell, shape) != extent(cell, &old);
        let edges: BTreeSet<Dims> = self.cells().filter(is_edge).cloned().collect();
        let both: Dims = shape.iter().zip(&old).map(|(new, old)| *new.min(old)).collect();
        for cell in edges {
            let Some(whole) = self.take(&cell)? else { continue };
            let kept = extent(&cell, &both);
            let values = self.template.trimmed(&whole, &kept)?;
            self.held.insert(cell, self.template.padded(values, &kept, chunk[0])?);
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
        for selection in cells.filter(|selection| !selection.is_empty()) {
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
        parallel::check_interrupt()?;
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
            // As in the stock library, only a whole chunk of the fill value goes without a mapping.
            *hash =
                (trimmed.is_some() || !template.is_fill(values)).then(|| template.hash(values, heap, extent));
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
