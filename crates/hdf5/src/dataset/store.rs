//! Getting staged chunks into the file, and then into the index.

use esker_array::Dims;
use esker_error::Result;
use smallvec::SmallVec;

use super::Writing;
use super::description::Description;
use super::staged::Staged;
use crate::format::Extent;
use crate::format::header::{Header, kind};
use crate::format::layout::Storage;
use crate::structures::index::{self, Change, Grid};

/// Which decoded chunks to store.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Decoded {
    All,
    /// Those that have been written whole, and those with no filter, which can be patched later.
    Complete,
}

impl Description {
    /// The chunks that are held decoded, of the kind that is wanted.
    pub fn decoded_chunks(&self, wanted: Decoded) -> impl Iterator<Item = &Dims> {
        let complete = move |chunk, written| {
            wanted == Decoded::All
                || self.filters.is_empty()
                || written >= self.extent_of(chunk, &self.space.max_shape).iter().product()
        };
        self.staged.iter().filter_map(move |(chunk, staged)| match *staged {
            Staged::Raw { written, .. } | Staged::Spilled { written, .. } if complete(chunk, written) => {
                Some(chunk)
            }
            _ => None,
        })
    }

    /// Takes a staged chunk's decoded bytes, leaving it removed.
    pub fn take_decoded(&mut self, to: &mut Writing<'_>, chunk: &[u64]) -> Result<Option<Vec<u8>>> {
        let Some(staged) = self.staged.get_mut(chunk) else { return Ok(None) };
        let bytes = match staged {
            Staged::Raw { bytes, .. } => {
                to.held.raw_bytes -= bytes.len();
                std::mem::take(bytes)
            }
            Staged::Spilled { address, .. } => {
                to.pager.journal.read_vec(Extent::new(*address, self.chunk_len as u64))?
            }
            _ => return Ok(None),
        };
        to.discard(std::mem::replace(staged, Staged::Removed), self.chunk_len)?;
        Ok(Some(bytes))
    }

    /// Enters the stored chunks in the index, and the shape and the storage in `header`. Says whether that changed.
    pub fn store(&mut self, to: &mut Writing<'_>, header: &mut Header) -> Result<bool> {
        let mut changes = SmallVec::<[Change; 1]>::new();
        self.staged.extract(
            |staged| matches!(staged, Staged::Stored(_) | Staged::Removed),
            |chunk, staged| {
                changes.push((chunk, if let Staged::Stored(record) = staged { Some(record) } else { None }))
            },
        );
        if self.has_implicit_index() {
            changes.drain(..).try_for_each(|change| self.put_in_place(to, change))?;
        }
        if let (Storage::Chunked(chunking), false) = (&mut self.storage, changes.is_empty()) {
            let (space, chunk_len, filtered) = (&self.space, self.chunk_len, !self.filters.is_empty());
            let new = index::update(
                to.pager,
                Grid { chunking, space, chunk_len, filtered },
                &mut self.recent,
                &changes,
            )?;
            self.storage_changed |= new != (chunking.index, chunking.address);
            (chunking.index, chunking.address) = new;
        }
        let (space, storage) =
            (std::mem::take(&mut self.space_changed), std::mem::take(&mut self.storage_changed));
        if space {
            let old = header.find(kind::DATASPACE).map_or(&[][..], |message| &message.data);
            header.set(kind::DATASPACE, 0, &self.space.encode_like(old, to.pager.sizes));
        }
        if storage {
            header.set(kind::LAYOUT, 0, &self.storage.encode(to.pager.sizes));
        }
        Ok(space || storage)
    }
}
