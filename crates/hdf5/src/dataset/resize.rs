//! Changing a dataset's shape, and giving up its storage.

use esker_array::{Axis, Dims, Plan, Selection, repeat_into, zeroed};
use esker_error::{Result, ensure};

use super::description::Description;
use super::staged::Staged;
use super::{Writing, read, reindex};
use crate::format::Extent;
use crate::format::dataspace::Dataspace;
use crate::format::layout::Storage;
use crate::pager::{Pager, Walk, unless_damaged};

/// Beyond this many cells of the grid, it is cheaper to list the chunks that exist than to ask for each.
pub const MOST_CELLS: u64 = 1 << 16;

/// Does all of a resize that can fail without ending the transaction. Returns the chunks that it must cut.
pub fn prepare(to: &mut Writing<'_>, description: &mut Description, shape: &[u64]) -> Result<Vec<Dims>> {
    let rank = description.space.shape.len();
    ensure!(shape.len() == rank, WrongType, "the dataset has {rank} axes, not {}", shape.len());
    let resizable = matches!(description.storage, Storage::Chunked(_) | Storage::Virtual(_))
        || !description.external.is_empty();
    ensure!(resizable, WrongType, "only chunked datasets can be resized");
    Dataspace { shape: Dims::from_slice(shape), ..description.space.clone() }.check(to.pager.sizes)?;
    let shrinks = shape.iter().zip(&description.space.shape).any(|(new, old)| new < old);
    description.pad_short_chunks(to, shape)?;
    let mut cut = Vec::new();
    if let Storage::Chunked(chunking) = &description.storage {
        if chunking.raw_edges {
            reindex::make_editable(to, description)?;
        }
        if shrinks {
            cut = chunks_cut(to.pager, description, shape)?;
        }
    }
    for chunk in cut.iter().filter(|chunk| !description.extent_of(chunk, shape).contains(&0)) {
        description.check_filters()?;
        description
            .record(to.pager, chunk)?
            .map(|record| read::load_chunk(to.pager, description, chunk, record))
            .transpose()?;
    }
    Ok(cut)
}

/// Gives the dataset its new shape, once its chunks are cut.
pub fn finish(to: &mut Writing<'_>, description: &mut Description, shape: &[u64]) -> Result<()> {
    if description.has_implicit_index() {
        description.uncover(to, shape)?;
    }
    description.shrank |= shape.iter().zip(&description.space.shape).any(|(new, old)| new < old);
    description.space.shape.copy_from_slice(shape);
    description.space_changed = true;
    if let (Storage::Contiguous { len, .. }, count) =
        (&mut description.storage, description.space.element_count())
    {
        *len = Some(count.saturating_mul(description.datatype.size as u64));
        description.storage_changed = true;
    }
    Ok(())
}

/// The chunks that exist and lose elements when the dataset takes `shape`.
fn chunks_cut(pager: &Pager, description: &Description, shape: &[u64]) -> Result<Vec<Dims>> {
    let (old, chunk_shape) = (&description.space.shape, &description.grid()?.chunking.shape);
    let lost = |axis: usize| {
        let mut lost = Selection::all(old);
        lost.0[axis] = Axis::range(shape[axis], old[axis].saturating_sub(shape[axis]));
        Plan::new(&lost, chunk_shape, 1)
    };
    let plans: Vec<Plan> = (0..shape.len()).map(lost).collect();
    let decoded = |chunk: &[u64]| {
        matches!(description.staged.get(chunk), Some(Staged::Raw { .. } | Staged::Spilled { .. }))
    };
    let mut chunks = Vec::new();
    if plans.iter().all(|plan| plan.tile_count() <= MOST_CELLS) {
        for tile in plans.iter().flat_map(Plan::tiles) {
            if decoded(tile.chunk()) || description.record(pager, tile.chunk())?.is_some() {
                chunks.push(Dims::from_slice(tile.chunk()));
            }
        }
    } else {
        chunks.extend(description.records(pager, &mut Walk::default())?.into_iter().map(|(chunk, _)| chunk));
        chunks.extend(description.staged.chunks().filter(|chunk| decoded(chunk)).cloned());
        let loses = |chunk: &Dims| {
            description
                .extent_of(chunk, shape)
                .iter()
                .zip(&description.extent_of(chunk, old))
                .any(|(a, b)| a < b)
        };
        chunks.retain(loses);
    }
    chunks.sort_unstable();
    chunks.dedup();
    Ok(chunks)
}

/// A chunk's decoded bytes, unless it does not exist or is damaged.
fn take_chunk(to: &mut Writing<'_>, description: &mut Description, chunk: &[u64]) -> Result<Option<Vec<u8>>> {
    if let Some(bytes) = description.take_decoded(to, chunk)? {
        return Ok(Some(bytes));
    }
    let Some(record) = description.record(to.pager, chunk)? else { return Ok(None) };
    unless_damaged(description.load_to_edit(to.pager, chunk, record))
}

/// Removes a chunk that lies outside `shape`. In one that straddles its edge, what lies outside becomes the fill
/// value, which is what must show if the dataset grows again.
pub fn cut_chunk(
    to: &mut Writing<'_>,
    description: &mut Description,
    chunk: &[u64],
    shape: &[u64],
) -> Result<()> {
    let kept = Selection::all(&description.extent_of(chunk, shape));
    let old =
        if kept.is_empty() && !description.has_slots { None } else { take_chunk(to, description, chunk)? };
    let Some(mut old) = old else { return description.stage(to, chunk, Staged::Removed) };
    let mut staged = Staged::Removed;
    if !kept.is_empty() {
        let plan = Plan::new(&kept, &description.grid()?.chunking.shape, description.datatype.size);
        let mut values = zeroed(esker_array::byte_len(&kept.shape(), description.datatype.size)?)?;
        let mut bytes = zeroed(old.len())?;
        repeat_into(&mut bytes, &description.fill.value);
        let tile = plan.tiles().next().expect("the kept part is not empty");
        let span = ..tile.span().end as usize;
        plan.sinks(&mut values).for_each(|mut sink| sink.gather(&old[span]));
        tile.scatter(&values, &mut bytes[span]);
        // What is left in the old chunk is what it loses.
        values.fill(0);
        tile.scatter(&values, &mut old[span]);
        staged = Staged::Raw { bytes, written: u64::MAX / 2 };
    }
    description.release_objects(to, &old)?;
    description.stage(to, chunk, staged)
}

impl Description {
    /// Releases the heap objects of stored elements that are going.
    pub fn release_objects(&self, to: &mut Writing<'_>, stored: &[u8]) -> Result<()> {
        if self.has_slots {
            let ids = to.heap.owned_objects(to.pager, &self.datatype, stored, &self.fill.value)?;
            to.heap.release(ids);
        }
        Ok(())
    }

    /// Frees all that a deleted dataset holds outside its header.
    pub fn destroy(&mut self, to: &mut Writing<'_>) -> Result<()> {
        match self.storage.clone() {
            Storage::Compact(data) => self.release_objects(to, &data)?,
            Storage::Contiguous { address: Some(address), len } => {
                let len = len
                    .unwrap_or(0)
                    .min(self.space.element_count().saturating_mul(self.datatype.size as u64));
                let step = (self.datatype.size as u64) << 12;
                for offset in (0..len).step_by(step as usize).take_while(|_| self.has_slots) {
                    let stored = to
                        .pager
                        .journal
                        .read_vec(Extent::new(address.saturating_add(offset), step.min(len - offset)))?;
                    self.release_objects(to, &stored)?;
                }
                to.pager.free_values(Extent::new(address, len))?;
            }
            Storage::Contiguous { address: None, .. } => {}
            Storage::Virtual(id) => to.heap.release(id),
            Storage::Chunked(_) => self.destroy_chunks(to)?,
        }
        if self.has_slots {
            let ids = to.heap.owned_objects(to.pager, &self.datatype, &self.fill.value, &[])?;
            to.heap.release(ids);
        }
        Ok(())
    }

    fn destroy_chunks(&mut self, to: &mut Writing<'_>) -> Result<()> {
        let (mut walk, mut indexed) = (Walk::default(), Vec::new());
        self.index(to.pager)?.walk(&mut walk, &mut |chunk, record| {
            indexed.push((chunk, record));
            Ok(())
        })?;
        if self.has_slots {
            let unstaged =
                indexed.iter().map(|(chunk, _)| chunk).filter(|chunk| !self.staged.contains(chunk));
            for chunk in unstaged.chain(self.staged.chunks()).cloned().collect::<Vec<_>>() {
                take_chunk(to, self, &chunk)?.map_or(Ok(()), |stored| self.release_objects(to, &stored))?;
            }
        }
        self.discard_staged(to)?;
        walk.free(to.pager)?;
        // The chunks of an implicit index are parts of one block.
        let free = if self.has_implicit_index() { Pager::free } else { Pager::free_values };
        indexed.iter().try_for_each(|(_, record)| free(to.pager, record.extent()))
    }

    pub fn discard_staged(&mut self, to: &mut Writing<'_>) -> Result<()> {
        std::mem::take(&mut self.staged)
            .states_mut()
            .try_for_each(|staged| to.discard(std::mem::replace(staged, Staged::Removed), self.chunk_len))
    }
}
