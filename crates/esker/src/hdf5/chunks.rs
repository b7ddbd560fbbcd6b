//! A dataset's chunks as they are stored, without their filters being run.

use esker_error::{Result, ensure, error};

use super::Dataset;
use crate::selection::{Integer, lengths};

/// A chunk that has been written.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Chunk {
    /// The index of its first element along each axis.
    pub start: Vec<u64>,
    /// Where its bytes begin in the file.
    pub offset: u64,
    /// How many bytes it takes there.
    pub size: u64,
    /// One bit for each filter that was not applied to it.
    pub filter_mask: u32,
}

impl Dataset {
    /// Stores a chunk that is compressed already, as a detector delivers it. Nothing checks that it decodes.
    ///
    /// `start` is the index of its first element along each axis, which must lie inside the dataset. `filter_mask` has
    /// one bit for each filter that was not applied, and is usually 0.
    pub fn write_chunk<I: Integer>(
        &self,
        start: impl AsRef<[I]>,
        bytes: &[u8],
        filter_mask: u32,
    ) -> Result<()> {
        // Such bytes would be taken for addresses in this file.
        if self.inner.datatype()?.has_slots() {
            return Err(
                self.blame(error!(WrongType, "a chunk of strings or lists cannot be written directly"))
            );
        }
        self.inner.write_chunk(&self.cell(start.as_ref())?, bytes, filter_mask)
    }

    /// The stored bytes and the filter mask of the chunk that begins at `start`, if it has been written.
    pub fn read_chunk<I: Integer>(&self, start: impl AsRef<[I]>) -> Result<Option<(Vec<u8>, u32)>> {
        self.inner.read_chunk(&self.cell(start.as_ref())?)
    }

    /// Every chunk that has been written, in row-major order.
    pub fn stored_chunks(&self) -> Result<Vec<Chunk>> {
        let shape = self.chunk_shape()?;
        let chunk = |it: esker_hdf5::ChunkInfo| Chunk {
            start: it.chunk.iter().zip(&shape).map(|(at, len)| at * len).collect(),
            offset: it.offset,
            size: it.size,
            filter_mask: it.skipped,
        };
        Ok(self.inner.chunks()?.into_iter().map(chunk).collect())
    }

    fn chunk_shape(&self) -> Result<Vec<u64>> {
        self.chunks()?.ok_or_else(|| self.blame(error!(WrongType, "it has no chunks")))
    }

    /// The place of a chunk in the grid.
    fn cell<I: Integer>(&self, start: &[I]) -> Result<Vec<u64>> {
        let cell = || {
            let (start, shape) = (lengths(start)?, self.chunk_shape()?);
            let pairs = start.iter().zip(&shape);
            let is_start =
                start.len() == shape.len() && pairs.clone().all(|(at, len)| at.is_multiple_of(*len));
            ensure!(is_start, Misuse, "no chunk of shape {shape:?} begins at {start:?}");
            Ok(pairs.map(|(at, len)| at / len).collect())
        };
        cell().map_err(|error| self.blame(error))
    }
}
