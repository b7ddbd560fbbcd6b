//! Chunks that other processes write into the file, and that this one only indexes.

use esker_array::Dims;
use esker_error::{Result, ensure};

use super::chunks::check_place;
use super::file::WeakFile;
use crate::dataset::reindex;
use crate::dataset::staged::Staged;
use crate::format::Extent;
use crate::structures::index::Record;
use crate::{Dataset, File};

/// Space in a file, for another process to write to. It shares no page with anything else.
///
/// A lease that is dropped stays out of use for good, so a holder that was given up for lost can do no harm by
/// writing late. That lasts until the file is emptied, or its writer is killed before the next commit.
pub struct Lease {
    file: WeakFile,
    extent: Extent,
    offset: u64,
}

impl Lease {
    /// Where it begins in the file.
    pub fn offset(&self) -> u64 {
        self.offset
    }
}

/// A chunk that a lease's holder has written.
pub struct LeasedChunk {
    /// Its place in the grid, counted in chunks.
    pub chunk: Dims,
    pub size: u64,
    /// One bit for each filter that was not applied.
    pub skipped: u32,
}

impl File {
    /// Sets aside `len` bytes, which the file is long enough to hold from now on.
    pub fn lease(&self, len: u64) -> Result<Lease> {
        self.edit(|engine| {
            let writer = engine.pager.journal.writer()?;
            let extent = writer.lease(len)?;
            Ok(Lease { file: self.downgrade(), extent, offset: writer.volume.base + extent.address })
        })
    }
}

impl Dataset {
    /// Ends a lease whose holder has written `chunks` one after another from its start, has synced them, and will
    /// write no more. They become this dataset's without being read, and the rest of the lease is freed.
    pub fn adopt_chunks(&self, lease: Lease, chunks: &[LeasedChunk]) -> Result<()> {
        let is_own = lease.file.upgrade().is_some_and(|file| file == *self.file());
        ensure!(is_own, Misuse, "the lease is of another file, or of a handle that is closed");
        let used = chunks.iter().fold(0u64, |sum, chunk| sum.saturating_add(chunk.size));
        ensure!(used <= lease.extent.len, Misuse, "chunks of {used} bytes do not fit their lease");
        self.edit(|engine| {
            let mut node = engine.change(&self.slot)?;
            node.written = true;
            let description = node.description_mut(&engine.pager)?;
            let (is_plain, len) = (description.filters.is_empty(), description.chunk_len);
            reindex::make_editable(&mut engine.writing(), description)?;
            for LeasedChunk { chunk, size, .. } in chunks {
                check_place(description, chunk)?;
                let fits = if is_plain { *size == len as u64 } else { *size > 0 };
                ensure!(fits, Misuse, "{size} bytes cannot be a chunk of {len}");
                if !is_plain && description.len_inside(chunk)? < len {
                    description.padded = 0;
                }
                description.grid()?.check_capacity(chunk)?;
                description.grid()?.check_size(engine.pager.sizes, *size)?;
            }
            engine.pager.journal.writer()?.adopt(lease.extent, used)?;
            let mut address = lease.extent.address;
            for LeasedChunk { chunk, size, skipped } in chunks {
                let record = Record { address, size: *size, skipped: if is_plain { 0 } else { *skipped } };
                engine.pager.forget(address);
                description.stage(&mut engine.writing(), chunk, Staged::Stored(record))?;
                address += size;
            }
            Ok(())
        })
    }
}
