//! A dataset while its version is staged: the chunks that were changed, over those of an earlier version.

mod storing;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use esker_array::convert::Converter;
use esker_array::{Axis, Dims, Elements, Plan, Selection, byte_len, parallel, zeroed};
use esker_error::{Result, ensure};
use esker_hdf5::{Dataset, File};

use crate::attributes;
use crate::chunk_map::{ChunkMap, cell_box};
use crate::history::{History, check_linked};
use crate::template::Template;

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
}
