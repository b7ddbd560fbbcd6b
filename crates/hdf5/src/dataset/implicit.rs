//! Changing a dataset whose index is implicit: every chunk that it can have has a fixed place.

use esker_array::{Axis, Plan, Selection, repeat_into, zeroed};
use esker_error::Result;

use super::Writing;
use super::description::Description;
use super::staged::Staged;
use crate::format::layout::{IndexKind, Storage};
use crate::journal::Stage;
use crate::structures::index::Change;

impl Description {
    pub fn has_implicit_index(&self) -> bool {
        matches!(&self.storage, Storage::Chunked(chunking)
            if chunking.index == IndexKind::Implicit && chunking.address.is_some())
    }

    /// Moves a staged chunk to its place. One that was removed leaves the fill value there.
    pub fn put_in_place(&self, to: &mut Writing<'_>, (chunk, staged): Change) -> Result<()> {
        let place = self.index(to.pager)?.get(&chunk)?.expect("an implicit index has every chunk");
        let mut bytes = zeroed(self.chunk_len)?;
        if let Some(record) = staged {
            to.pager.journal.read(record.address, &mut bytes)?;
            to.pager.free_values(record.extent())?;
        } else {
            repeat_into(&mut bytes, self.unwritten());
            to.heap.unshare_fill(to.pager, &self.datatype, &mut bytes, &self.fill.value)?;
        }
        to.pager.write(place.address, &bytes, Stage::Data)
    }

    /// Clears the chunks that growing to `shape` uncovers, which the stock library leaves unfilled until then.
    pub fn uncover(&mut self, to: &mut Writing<'_>, shape: &[u64]) -> Result<()> {
        let chunk_shape = self.grid()?.chunking.shape.clone();
        for axis in 0..shape.len() {
            let (mut gained, start) =
                (Selection::all(shape), self.space.shape[axis].div_ceil(chunk_shape[axis]));
            let start = start.saturating_mul(chunk_shape[axis]).min(shape[axis]);
            gained.0[axis] = Axis::range(start, shape[axis] - start);
            for tile in Plan::new(&gained, &chunk_shape, 1).tiles() {
                let place = self.index(to.pager)?.get(tile.chunk())?;
                place.map_or(Ok(()), |place| to.pager.journal.check(place.extent()))?;
                self.stage(to, tile.chunk(), Staged::Removed)?;
            }
        }
        Ok(())
    }
}
