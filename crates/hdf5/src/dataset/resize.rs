//! Changing a dataset's shape, and giving up its storage.

use std::sync::Arc;

use esker_array::{Axis, Dims, Plan, Selection, repeat_into, zeroed};
use esker_error::{Result, ensure};

use super::description::Description;
use super::staged::Staged;
use super::{read, reindex};
use crate::engine::{Engine, Walk};
use crate::format::Extent;
use crate::format::dataspace::Dataspace;
use crate::format::layout::Storage;
use crate::node::Slot;
use crate::transaction::unless_damaged;

/// Beyond this many cells of the grid, it is cheaper to list the chunks that exist than to ask for each.
pub const MOST_CELLS: u64 = 1 << 16;

pub fn resize(engine: &mut Engine, slot: &Arc<Slot>, shape: &[u64]) -> Result<()> {
    let mut node = engine.change(slot)?;
    let description = node.description_mut(engine)?;
    if *description.space.shape == *shape {
        return Ok(());
    }
    let rank = description.space.shape.len();
    ensure!(shape.len() == rank, WrongType, "the dataset has {rank} axes, not {}", shape.len());
    let resizable = matches!(description.storage, Storage::Chunked(_) | Storage::Virtual(_))
        || !description.external.is_empty();
    ensure!(resizable, WrongType, "only chunked datasets can be resized");
    let new = Dataspace { shape: Dims::from_slice(shape), ..description.space.clone() };
    new.check(engine.sizes)?;
    let shrinks = shape.iter().zip(&description.space.shape).any(|(new, old)| new < old);
    description.pad_short_chunks(engine, shape)?;
    let mut cut = Vec::new();
    if let Storage::Chunked(chunking) = &description.storage {
        if chunking.raw_edges {
            reindex::make_editable(engine, description)?;
        }
        if shrinks {
            cut = chunks_cut(engine, description, shape)?;
        }
    }
    // Whatever can fail without ending the transaction comes first.
    for chunk in cut.iter().filter(|chunk| !description.extent_of(chunk, shape).contains(&0)) {
        description.check_filters()?;
        description
            .record(engine, chunk)?
            .map(|record| read::load_chunk(engine, description, chunk, record))
            .transpose()?;
    }
    for chunk in cut {
        cut_chunk(engine, node.description_mut(engine)?, &chunk, shape)
            .map_err(|error| engine.fail(error))?;
        if engine.is_full() {
            drop(node);
            engine.relieve()?;
            node = engine.change(slot)?;
        }
    }
    let description = node.description_mut(engine)?;
    if description.has_implicit_index() {
        description.uncover(engine, shape).map_err(|error| engine.fail(error))?;
    }
    (description.space, description.space_changed) = (new, true);
    description.shrank |= shrinks;
    if let (Storage::Contiguous { len, .. }, count) =
        (&mut description.storage, description.space.element_count())
    {
        *len = Some(count.saturating_mul(description.datatype.size as u64));
        description.storage_changed = true;
    }
    Ok(())
}

/// The chunks that exist and lose elements when the dataset takes `shape`.
fn chunks_cut(engine: &Engine, description: &Description, shape: &[u64]) -> Result<Vec<Dims>> {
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
            if decoded(tile.chunk()) || description.record(engine, tile.chunk())?.is_some() {
                chunks.push(Dims::from_slice(tile.chunk()));
            }
        }
    } else {
        chunks.extend(description.records(engine, &mut Walk::default())?.into_iter().map(|(chunk, _)| chunk));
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
fn take_chunk(engine: &mut Engine, description: &mut Description, chunk: &[u64]) -> Result<Option<Vec<u8>>> {
    if let Some(bytes) = description.take_decoded(engine, chunk)? {
        return Ok(Some(bytes));
    }
    let Some(record) = description.record(engine, chunk)? else { return Ok(None) };
    unless_damaged(description.load_to_edit(engine, chunk, record))
}

/// Removes a chunk that lies outside `shape`. In one that straddles its edge, what lies outside becomes the fill
/// value, which is what must show if the dataset grows again.
fn cut_chunk(engine: &mut Engine, description: &mut Description, chunk: &[u64], shape: &[u64]) -> Result<()> {
    let kept = Selection::all(&description.extent_of(chunk, shape));
    let old = if kept.is_empty() && !description.has_slots {
        None
    } else {
        take_chunk(engine, description, chunk)?
    };
    let Some(mut old) = old else { return description.stage(engine, chunk, Staged::Removed) };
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
    description.release_objects(engine, &old)?;
    description.stage(engine, chunk, staged)
}

impl Description {
    /// Releases the heap objects of stored elements that are going.
    pub fn release_objects(&self, engine: &mut Engine, stored: &[u8]) -> Result<()> {
        if self.has_slots {
            let ids = engine.owned_objects(&self.datatype, stored, &self.fill.value)?;
            engine.staging.global_heap.release(ids);
        }
        Ok(())
    }

    /// Frees all that a deleted dataset holds outside its header.
    pub fn destroy(&mut self, engine: &mut Engine) -> Result<()> {
        match self.storage.clone() {
            Storage::Compact(data) => self.release_objects(engine, &data)?,
            Storage::Contiguous { address: Some(address), len } => {
                let len = len
                    .unwrap_or(0)
                    .min(self.space.element_count().saturating_mul(self.datatype.size as u64));
                let step = (self.datatype.size as u64) << 12;
                for offset in (0..len).step_by(step as usize).take_while(|_| self.has_slots) {
                    let stored = engine
                        .journal
                        .read_vec(Extent::new(address.saturating_add(offset), step.min(len - offset)))?;
                    self.release_objects(engine, &stored)?;
                }
                engine.free(Extent::new(address, len))?;
            }
            Storage::Contiguous { address: None, .. } => {}
            Storage::Virtual(id) => engine.staging.global_heap.release(id),
            Storage::Chunked(_) => self.destroy_chunks(engine)?,
        }
        if self.has_slots {
            let ids = engine.owned_objects(&self.datatype, &self.fill.value, &[])?;
            engine.staging.global_heap.release(ids);
        }
        Ok(())
    }

    fn destroy_chunks(&mut self, engine: &mut Engine) -> Result<()> {
        let (mut walk, mut indexed) = (Walk::default(), Vec::new());
        self.index(engine)?.walk(&mut walk, &mut |chunk, record| {
            indexed.push((chunk, record));
            Ok(())
        })?;
        if self.has_slots {
            let unstaged =
                indexed.iter().map(|(chunk, _)| chunk).filter(|chunk| !self.staged.contains(chunk));
            for chunk in unstaged.chain(self.staged.chunks()).cloned().collect::<Vec<_>>() {
                take_chunk(engine, self, &chunk)?
                    .map_or(Ok(()), |stored| self.release_objects(engine, &stored))?;
            }
        }
        self.discard_staged(engine)?;
        walk.blocks.extend(indexed.iter().map(|(_, record)| record.extent()));
        walk.free(engine)
    }

    pub fn discard_staged(&mut self, engine: &mut Engine) -> Result<()> {
        std::mem::take(&mut self.staged)
            .states_mut()
            .try_for_each(|staged| engine.discard(std::mem::replace(staged, Staged::Removed), self.chunk_len))
    }
}
