//! Moving a draft's changed chunks to the file: to a stack of its own while it is staged, and at last to the pool.

use std::collections::BTreeMap;

use esker_array::{Dims, Elements, parallel};
use esker_error::Result;

use super::Draft;
use crate::chunk_map::{ChunkMap, cell_box};
use crate::pool::Pool;

/// How many bytes of chunks are hashed together, on every core.
const BATCH: usize = 16 << 20;

impl Draft {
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
