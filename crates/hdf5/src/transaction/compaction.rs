//! Giving back, at closing, the space that overwriting has taken.

use std::cmp::Reverse;

use esker_array::Dims;
use esker_error::Result;

use super::Engine;
use crate::dataset::staged::Staged;
use crate::format::Extent;
use crate::format::layout::Storage;
use crate::pager::Walk;
use crate::structures::index::Record;

/// A dataset's contiguous data, or one of its chunks.
struct Piece {
    dataset: u64,
    extent: Extent,
    chunk: Option<(Dims, Record)>,
}

impl Engine {
    /// After a commit, moves new values to where those that they replaced were. The next commit makes it so.
    pub fn compact(&mut self) -> Result<()> {
        let Some(least) = self.pager.journal.writer()?.prepare_compaction()? else { return Ok(()) };
        let mut pieces = Vec::new();
        for dataset in std::mem::take(&mut self.overwritten) {
            let slot = self.slots.get(dataset);
            let node = slot.read(&self.pager)?;
            let description = node.description(&self.pager)?;
            let mut add = |extent: Extent, chunk| {
                pieces.extend((extent.end() > least).then_some(Piece { dataset, extent, chunk }))
            };
            match description.storage {
                Storage::Contiguous { address: Some(address), len: Some(len) } => {
                    add(Extent::new(address, len), None)
                }
                Storage::Chunked(_) if !description.has_implicit_index() => {
                    let add = |chunk, record: Record| add(record.extent(), Some((chunk, record)));
                    description.for_each_record(&self.pager, &mut Walk::default(), add)?
                }
                _ => {}
            }
        }
        pieces.sort_unstable_by_key(|piece| Reverse(piece.extent.address));
        let extents: Vec<_> = pieces.iter().map(|piece| piece.extent).collect();
        let places = self.pager.journal.writer()?.copy_down(least, &extents)?;
        for (Piece { dataset, extent, chunk }, address) in pieces.into_iter().zip(places) {
            let slot = self.slots.get(dataset);
            let mut node = self.change(&slot)?;
            let description = node.description_mut(&self.pager)?;
            if let Some((chunk, record)) = chunk {
                description.stage(
                    &mut self.writing(),
                    &chunk,
                    Staged::Stored(Record { address, ..record }),
                )?;
            } else {
                description.storage = Storage::Contiguous { address: Some(address), len: Some(extent.len) };
                description.storage_changed = true;
                self.pager.free_values(extent)?;
            }
        }
        Ok(())
    }
}
