//! Writing and resizing. Either may touch more chunks than memory holds, and then stores some as it goes.

use std::sync::Arc;

use esker_array::{Axis, Plan, Selection, zeroed};
use esker_error::Result;

use super::{Engine, Slot};
use crate::dataset::{read, resize, write};
use crate::format::layout::Storage;
use crate::pager::unless_damaged;

impl Engine {
    /// Writes `values`, whose slots point into `heap`.
    pub fn write(
        &mut self,
        slot: &Arc<Slot>,
        selection: &Selection,
        values: &[u8],
        heap: &[u8],
    ) -> Result<()> {
        let mut node = self.change(slot)?;
        let description = node.description_mut(&self.pager)?;
        description.check_selection(selection, values.len())?;
        if values.is_empty() {
            return Ok(());
        }
        write::prepare(&mut self.writing(), description, selection)?;
        if !description.has_slots {
            drop(node);
            return self.put(slot, selection, values);
        }
        let (mut stored, files) = (zeroed(values.len())?, slot.lookup(&self.search_path));
        let old = unless_damaged(read::read(&self.pager, files, description, selection, &mut stored))?;
        let replaced = old.map_or(Ok(Vec::new()), |()| {
            self.heap.owned_objects(&self.pager, &description.datatype, &stored, &description.fill.value)
        })?;
        stored.copy_from_slice(values);
        self.heap.store_slots(&mut self.pager, &description.datatype, &mut stored, heap)?;
        drop(node);
        self.put(slot, selection, &stored)?;
        self.heap.release(replaced);
        Ok(())
    }

    /// Writes elements that are in their stored form.
    fn put(&mut self, slot: &Arc<Slot>, selection: &Selection, values: &[u8]) -> Result<()> {
        let mut node = self.change(slot)?;
        node.written = true;
        let description = node.description_mut(&self.pager)?;
        let Storage::Chunked(chunking) = &description.storage else {
            let Self { pager, heap, held, search_path, .. } = self;
            let to = &mut crate::dataset::Writing { pager, heap, held };
            return write::put_whole(to, description, slot.lookup(search_path), selection, values);
        };
        for tile in Plan::new(selection, &chunking.shape, description.datatype.size).tiles() {
            let description = node.description_mut(&self.pager)?;
            write::put_tile(&mut self.writing(), description, &tile, values)?;
            if self.is_full() {
                drop(node);
                self.spill()?;
                node = self.change(slot)?;
            }
        }
        Ok(())
    }

    /// Gives storage to the elements that lack it. Those in an array of the shape `done` have it.
    pub fn allocate(&mut self, slot: &Arc<Slot>, done: &[u64]) -> Result<()> {
        let mut node = self.change(slot)?;
        let description = node.description_mut(&self.pager)?;
        let shape = description.space.shape.clone();
        let chunk_shape = match &description.storage {
            _ if description.space.element_count() == 0 => return Ok(()),
            Storage::Chunked(chunking) => chunking.shape.clone(),
            Storage::Contiguous { address: None, .. } if description.external.is_empty() => {
                return write::allocate(&mut self.writing(), description, true);
            }
            _ => return Ok(()),
        };
        let mut gained = Selection::all(&shape);
        write::prepare(&mut self.writing(), description, &gained)?;
        for (axis, &extent) in shape.iter().enumerate() {
            let start = done.get(axis).map_or(0, |&done| done.min(extent));
            gained.0[axis] = Axis::range(start, extent - start);
            for tile in Plan::new(&gained, &chunk_shape, 1).tiles() {
                node.description_mut(&self.pager)?.allocate_chunk(&mut self.writing(), tile.chunk())?;
                if self.is_full() {
                    drop(node);
                    self.spill()?;
                    node = self.change(slot)?;
                }
            }
            gained.0[axis] = Axis::range(0, start);
        }
        Ok(())
    }

    pub fn resize(&mut self, slot: &Arc<Slot>, shape: &[u64]) -> Result<()> {
        let mut node = self.change(slot)?;
        let description = node.description_mut(&self.pager)?;
        if *description.space.shape == *shape {
            return Ok(());
        }
        for chunk in resize::prepare(&mut self.writing(), description, shape)? {
            let description = node.description_mut(&self.pager)?;
            resize::cut_chunk(&mut self.writing(), description, &chunk, shape)
                .map_err(|error| self.fail(error))?;
            if self.is_full() {
                drop(node);
                self.spill()?;
                node = self.change(slot)?;
            }
        }
        let description = node.description_mut(&self.pager)?;
        resize::finish(&mut self.writing(), description, shape).map_err(|error| self.fail(error))
    }
}
