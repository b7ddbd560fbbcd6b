//! Chunks at a dataset's edge that end with their last element inside it, as some direct writers store them.

use std::sync::Arc;

use esker_array::{Axis, Dims, Plan, Selection, repeat_into, strides, zeroed};
use esker_codec::Coder;
use esker_error::{Result, ensure};

use super::Writing;
use super::description::Description;
use super::reindex::make_editable;
use super::resize::MOST_CELLS;
use super::staged::Staged;
use crate::format::layout::Storage;
use crate::pager::{Pager, Walk, unless_damaged};
use crate::structures::index::Record;

impl Description {
    /// The bytes of a decoded chunk up to the end of its last element inside the dataset.
    pub fn len_inside(&self, chunk: &[u64]) -> Result<usize> {
        let (extent, size) = (self.extent_of(chunk, &self.space.shape), self.datatype.size);
        let strides = strides(&self.grid()?.chunking.shape, size);
        let last: Option<u64> =
            extent.iter().zip(&strides).map(|(n, step)| Some(n.checked_sub(1)? * step)).sum();
        Ok(last.map_or(0, |last| last as usize + size))
    }

    /// Fills all of `raw`, and says whether the chunk had enough for that.
    pub fn decode_chunk(
        &self,
        coder: &mut Coder,
        chunk: &[u64],
        skipped: u32,
        stored: &[u8],
        raw: &mut [u8],
    ) -> Result<bool> {
        let len = coder.decode_any_size(&self.filters, skipped, stored, raw)?;
        if len < raw.len() {
            self.check_decoded_len(chunk, len).map(|()| self.pad(raw, len))?;
        }
        Ok(len >= raw.len())
    }

    pub fn check_decoded_len(&self, chunk: &[u64], len: usize) -> Result<()> {
        let needed = self.len_inside(chunk)?;
        ensure!(len >= needed, Damaged, "it holds {len} bytes, but its elements need {needed}");
        Ok(())
    }

    /// Makes the elements that are not within the first `len` bytes unwritten.
    fn pad(&self, raw: &mut [u8], len: usize) {
        repeat_into(&mut raw[len - len % self.datatype.size..], self.unwritten());
    }

    /// A short chunk without filters, made whole for storing.
    pub fn pad_plain(&self, to: &mut Writing<'_>, stored: &[u8]) -> Result<Vec<u8>> {
        let mut raw = zeroed(self.chunk_len)?;
        raw[..stored.len()].copy_from_slice(stored);
        self.pad(&mut raw, stored.len());
        to.heap.unshare_fill(to.pager, &self.datatype, &mut raw, &self.fill.value).map(|()| raw)
    }

    /// Makes whole the short chunks that would gain elements if the dataset took `shape`. Only decoding tells which
    /// are short, so each axis is looked at once, and the chunks stay in the cache for the write that follows.
    pub fn pad_short_chunks(&mut self, to: &mut Writing<'_>, shape: &[u64]) -> Result<()> {
        for (axis, &extent) in shape.iter().enumerate() {
            if self.padded >> axis & 1 == 0 && extent > self.space.shape[axis] {
                for (chunk, record) in self.partial_chunks(to.pager, axis)? {
                    self.pad_if_short(to, &chunk, record)?;
                }
                self.padded |= 1 << axis;
            }
        }
        Ok(())
    }

    /// The stored chunks that reach past the end of `axis`.
    fn partial_chunks(&self, pager: &Pager, axis: usize) -> Result<Vec<(Dims, Record)>> {
        let (Storage::Chunked(chunking), shape) = (&self.storage, &self.space.shape) else {
            return Ok(Vec::new());
        };
        if shape[axis].is_multiple_of(chunking.shape[axis]) {
            return Ok(Vec::new());
        }
        let mut edge = Selection::all(shape);
        edge.0[axis] = Axis::range(shape[axis] - 1, 1);
        let plan = Plan::new(&edge, &chunking.shape, 1);
        if plan.tile_count() > MOST_CELLS {
            let mut records = self.records(pager, &mut Walk::default())?;
            records.retain(|(chunk, _)| chunk[axis] == shape[axis] / chunking.shape[axis]);
            return Ok(records);
        }
        let mut records = Vec::new();
        for tile in plan.tiles() {
            records.extend(self.record(pager, tile.chunk())?.map(|record| (tile.chunk().into(), record)));
        }
        Ok(records)
    }

    fn pad_if_short(&mut self, to: &mut Writing<'_>, chunk: &[u64], record: Record) -> Result<()> {
        if self.is_raw(record) {
            return Ok(());
        }
        let (mut coder, mut raw) = (Coder::default(), zeroed(self.chunk_len)?);
        let stored = to.pager.journal.read_vec(record.extent());
        let decoded =
            stored.and_then(|stored| self.decode_chunk(&mut coder, chunk, record.skipped, &stored, &mut raw));
        match unless_damaged(decoded)? {
            Some(true) => to.pager.chunks.insert(record.address, Arc::new(raw)),
            Some(false) => {
                self.check_filters()?;
                make_editable(to, self)?;
                to.heap.unshare_fill(to.pager, &self.datatype, &mut raw, &self.fill.value)?;
                let (stored, skipped) = coder.encode(&self.filters, &raw)?;
                let record = to.store_chunk(stored, skipped)?;
                self.stage(to, chunk, Staged::Stored(record))?;
            }
            None => {}
        }
        Ok(())
    }
}
