//! When a dataset's storage is allocated, and how its chunks are indexed.

use esker_error::Result;

use crate::format::layout::IndexKind;
use crate::{Allocation, Dataset};

/// How a dataset finds its chunks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChunkIndex {
    BTree1,
    Single,
    Implicit,
    FixedArray,
    ExtensibleArray,
    BTree2,
}

impl Dataset {
    /// What the dataset records, if it does.
    pub fn allocation(&self) -> Result<Option<Allocation>> {
        self.describe(|_, description| Ok(description.fill.allocation))
    }

    /// Gives storage, which holds the fill value, to every element that has none. Those in `done` are taken to have it.
    pub fn allocate(&self, done: &[u64]) -> Result<()> {
        self.edit(|engine| engine.allocate(&self.slot, done))
    }

    /// The kind of index, and whether the chunks that reach past the edge go without filters.
    pub fn chunk_index(&self) -> Result<(ChunkIndex, bool)> {
        self.describe(|_, description| {
            let chunking = description.grid()?.chunking;
            let index = match chunking.index {
                IndexKind::BTree1 => ChunkIndex::BTree1,
                IndexKind::Single(_) => ChunkIndex::Single,
                IndexKind::Implicit => ChunkIndex::Implicit,
                IndexKind::FixedArray { .. } => ChunkIndex::FixedArray,
                IndexKind::ExtensibleArray(_) => ChunkIndex::ExtensibleArray,
                IndexKind::BTree2 { .. } => ChunkIndex::BTree2,
            };
            Ok((index, chunking.raw_edges))
        })
    }
}
