//! A dataset's chunks as they are stored, without decoding.

use esker_array::Dims;
use esker_error::{Result, ensure};

use crate::Dataset;
use crate::dataset::staged::Staged;
use crate::dataset::{Decoded, Description, reindex};
use crate::format::Extent;
use crate::pager::Walk;
use crate::structures::index::Record;
use crate::transaction::Engine;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChunkInfo {
    /// Its place in the grid, counted in chunks.
    pub chunk: Dims,
    /// In the file.
    pub offset: u64,
    pub size: u64,
    /// One bit for each filter that was not applied.
    pub skipped: u32,
}

fn info(engine: &Engine, chunk: Dims, Record { address, size, skipped }: Record) -> ChunkInfo {
    ChunkInfo { chunk, offset: address.saturating_add(engine.pager.journal.volume().base), size, skipped }
}

pub(super) fn check_place(description: &Description, chunk: &[u64]) -> Result<()> {
    let inside = chunk.len() == description.grid()?.chunking.shape.len()
        && !description.extent_of(chunk, &description.space.shape).contains(&0);
    ensure!(inside, OutOfBounds, "chunk {chunk:?} is outside the dataset");
    Ok(())
}

impl Dataset {
    /// Runs `read` once no chunk is held decoded, or just `chunk` is not.
    fn with_stored<T>(
        &self,
        chunk: Option<&[u64]>,
        read: impl Fn(&Engine, &Description) -> Result<T>,
    ) -> Result<T> {
        loop {
            let result = self.describe(|engine, description| {
                let decoded = match chunk {
                    Some(chunk) => {
                        check_place(description, chunk)?;
                        matches!(
                            description.staged.get(chunk),
                            Some(Staged::Raw { .. } | Staged::Spilled { .. })
                        )
                    }
                    None => description.decoded_chunks(Decoded::All).next().is_some(),
                };
                (!decoded).then(|| read(engine, description)).transpose()
            })?;
            if let Some(result) = result {
                return Ok(result);
            }
            let slots = std::slice::from_ref(&self.slot);
            self.edit(|engine| {
                engine.store_decoded(slots, Decoded::All).map_err(|error| engine.fail(error))
            })?;
        }
    }

    /// Runs the filters now on the chunks that wait for the commit.
    pub fn encode_chunks(&self) -> Result<()> {
        self.with_stored(None, |_, _| Ok(()))
    }

    /// Every chunk that has been written, in row-major order.
    pub fn chunks(&self) -> Result<Vec<ChunkInfo>> {
        self.with_stored(None, |engine, description| {
            let records = description.records(&engine.pager, &mut Walk::default())?.into_iter();
            let inside = records.filter(|(chunk, _)| check_place(description, chunk).is_ok());
            Ok(inside.map(|(chunk, record)| info(engine, chunk, record)).collect())
        })
    }

    /// How many [`Dataset::chunks`] would give.
    pub fn chunk_count(&self) -> Result<u64> {
        self.with_stored(None, |engine, description| {
            let (mut count, shape) = (0, &description.space.shape);
            let lens = &description.grid()?.chunking.shape;
            let cells: Dims = shape.iter().zip(lens).map(|(extent, len)| extent.div_ceil(*len)).collect();
            let add = |chunk: Dims, _| count += u64::from(chunk.iter().zip(&cells).all(|(at, end)| at < end));
            description.for_each_record(&engine.pager, &mut Walk::default(), add).map(|()| count)
        })
    }

    /// Bytes in all the chunks of the index. As in libhdf5, those that lie outside the shape count too.
    pub(super) fn indexed_size(&self) -> Result<u64> {
        self.with_stored(None, |engine, description| {
            let mut sum = 0u64;
            let add = |_, record: Record| sum = sum.saturating_add(record.size);
            description.for_each_record(&engine.pager, &mut Walk::default(), add).map(|()| sum)
        })
    }

    pub fn chunk_info(&self, chunk: &[u64]) -> Result<Option<ChunkInfo>> {
        self.with_stored(Some(chunk), |engine, description| {
            Ok(description
                .record(&engine.pager, chunk)?
                .map(|record| info(engine, Dims::from_slice(chunk), record)))
        })
    }

    /// A chunk's stored bytes, and the mask of the filters that were not applied.
    pub fn read_chunk(&self, chunk: &[u64]) -> Result<Option<(Vec<u8>, u32)>> {
        self.with_stored(Some(chunk), |engine, description| {
            // Without filters, nothing past a chunk's own size is part of it.
            let most = if description.filters.is_empty() { description.chunk_len as u64 } else { u64::MAX };
            let read = |Record { address, size, skipped }| {
                Ok((engine.pager.journal.read_vec(Extent::new(address, size.min(most)))?, skipped))
            };
            description.record(&engine.pager, chunk)?.map(read).transpose()
        })
    }

    /// Moves each chunk to the place that `place` gives, or deletes it if that gives none. No two may get one place.
    /// Only the index is written.
    pub fn rearrange_chunks(&self, place: &dyn Fn(&[u64]) -> Option<Dims>) -> Result<()> {
        self.encode_chunks()?;
        self.edit(|engine| {
            let mut node = engine.change(&self.slot)?;
            engine.store(self.address(), &mut node).map_err(|error| engine.fail(error))?;
            let description = node.description_mut(&engine.pager)?;
            reindex::reindex(&mut engine.writing(), description, place)
        })
    }

    /// Stores a chunk that is encoded already.
    pub fn write_chunk(&self, chunk: &[u64], stored: &[u8], skipped: u32) -> Result<()> {
        self.edit(|engine| {
            let mut node = engine.change(&self.slot)?;
            node.written = true;
            let description = node.description_mut(&engine.pager)?;
            check_place(description, chunk)?;
            let (given, len) = (stored.len(), description.chunk_len);
            let is_plain = description.filters.is_empty();
            let fits =
                if is_plain { (description.len_inside(chunk)?..=len).contains(&given) } else { given > 0 };
            ensure!(fits, Misuse, "{given} bytes cannot be a chunk of {len}");
            let padded = (is_plain && given < len)
                .then(|| description.pad_plain(&mut engine.writing(), stored))
                .transpose()?;
            let stored = padded.as_deref().unwrap_or(stored);
            if !is_plain && description.len_inside(chunk)? < len {
                description.padded = 0;
            }
            reindex::make_editable(&mut engine.writing(), description)?;
            description.grid()?.check_capacity(chunk)?;
            description.grid()?.check_size(engine.pager.sizes, stored.len() as u64)?;
            description.note_replacement(&mut engine.writing(), chunk)?;
            let record = engine.writing().store_chunk(stored, if is_plain { 0 } else { skipped })?;
            description.stage(&mut engine.writing(), chunk, Staged::Stored(record))
        })
    }
}
