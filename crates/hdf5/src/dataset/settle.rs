//! Getting staged chunks into the file, and then into the index.

use std::sync::Arc;

use esker_array::{Dims, parallel};
use esker_codec::{Anchor, Coder, Filter};
use esker_error::Result;
use smallvec::SmallVec;

use super::description::Description;
use super::staged::Staged;
use crate::engine::Engine;
use crate::format::Extent;
use crate::format::header::{Header, kind};
use crate::format::layout::Storage;
use crate::index::{self, Change, Grid};
use crate::node::Slot;

/// The most decoded bytes that are taken for encoding at once.
const BATCH: usize = 32 << 20;

/// Which decoded chunks to store.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Decoded {
    All,
    /// Those that have been written whole, and those with no filter, which can be patched later.
    Complete,
}

struct Job<'a> {
    slot: &'a Slot,
    chunk: Dims,
    filters: Arc<[Filter]>,
    anchor: Option<Anchor>,
    bytes: Vec<u8>,
    skipped: u32,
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
    pub fn take_decoded(&mut self, engine: &mut Engine, chunk: &[u64]) -> Result<Option<Vec<u8>>> {
        let Some(staged) = self.staged.get_mut(chunk) else { return Ok(None) };
        let bytes = match staged {
            Staged::Raw { bytes, .. } => {
                engine.staging.raw_bytes -= bytes.len();
                std::mem::take(bytes)
            }
            Staged::Spilled { address, .. } => {
                engine.journal.read_vec(Extent::new(*address, self.chunk_len as u64))?
            }
            _ => return Ok(None),
        };
        engine.discard(std::mem::replace(staged, Staged::Removed), self.chunk_len)?;
        Ok(Some(bytes))
    }

    /// Enters the stored chunks in the index, and the shape and the storage in `header`. Says whether that changed.
    pub fn settle(&mut self, engine: &mut Engine, header: &mut Header) -> Result<bool> {
        let mut changes = SmallVec::<[Change; 1]>::new();
        self.staged.extract(
            |staged| matches!(staged, Staged::Stored(_) | Staged::Removed),
            |chunk, staged| {
                changes.push((chunk, if let Staged::Stored(record) = staged { Some(record) } else { None }))
            },
        );
        if self.has_implicit_index() {
            changes.drain(..).try_for_each(|change| self.put_in_place(engine, change))?;
        }
        if let (Storage::Chunked(chunking), false) = (&mut self.storage, changes.is_empty()) {
            let (space, chunk_len, filtered) = (&self.space, self.chunk_len, !self.filters.is_empty());
            let new = index::update(
                engine,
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
            header.set(kind::DATASPACE, 0, &self.space.encode_like(old, engine.sizes));
        }
        if storage {
            header.set(kind::LAYOUT, 0, &self.storage.encode(engine.sizes));
        }
        Ok(space || storage)
    }
}

impl Engine {
    /// Encodes and stores the decoded chunks of `slots`, on every core.
    pub fn store_decoded(&mut self, slots: &[Arc<Slot>], wanted: Decoded) -> Result<()> {
        if !self.staging.has_decoded {
            return Ok(());
        }
        let (mut jobs, mut held) = (Vec::new(), 0);
        for slot in slots {
            let chunks: Vec<Dims> = match slot.write(self)?.dataset.get() {
                Some(description) => description.decoded_chunks(wanted).cloned().collect(),
                None => continue,
            };
            for chunk in chunks {
                let mut node = slot.write(self)?;
                let description = node.description_mut(self)?;
                let mut bytes =
                    description.take_decoded(self, &chunk)?.expect("the chunk was listed as decoded");
                self.unshare_fill(&description.datatype, &mut bytes, &description.fill.value)?;
                held += bytes.len();
                let (filters, anchor) = (description.filters.clone(), description.staged.take_anchor(&chunk));
                jobs.push(Job { slot, chunk, filters, anchor, bytes, skipped: 0 });
                drop(node);
                if held >= BATCH && jobs.len() >= parallel::threads() {
                    self.store_jobs(std::mem::take(&mut jobs))?;
                    held = 0;
                }
            }
        }
        self.store_jobs(jobs)
    }

    fn store_jobs(&mut self, mut jobs: Vec<Job<'_>>) -> Result<()> {
        let work: usize =
            jobs.iter().filter(|job| !job.filters.is_empty()).map(|job| job.bytes.len() + 4096).sum();
        let threads = (work >> 15).min(jobs.len());
        parallel::for_each(
            jobs.iter_mut().filter(|job| !job.filters.is_empty()),
            threads,
            |coder: &mut Coder, job| {
                let (stored, skipped) = coder.encode_edited(&job.filters, &job.bytes, job.anchor)?;
                (job.bytes, job.skipped) = (stored.to_vec(), skipped);
                Ok(())
            },
        )?;
        for Job { slot, chunk, bytes, skipped, .. } in jobs {
            let record = self.store_chunk(&bytes, skipped)?;
            slot.write(self)?.description_mut(self)?.stage(self, &chunk, Staged::Stored(record))?;
        }
        Ok(())
    }

    /// Moves the chunks that are decoded in memory to the file, still decoded.
    pub fn spill_decoded(&mut self, slots: &[Arc<Slot>]) -> Result<()> {
        for slot in slots {
            let mut node = slot.write(self)?;
            for staged in
                node.dataset.get_mut().into_iter().flat_map(|description| description.staged.states_mut())
            {
                if let Staged::Raw { bytes, written } = staged {
                    let spilled =
                        Staged::Spilled { address: self.store_chunk(bytes, 0)?.address, written: *written };
                    self.discard(std::mem::replace(staged, spilled), 0)?;
                }
            }
        }
        Ok(())
    }
}
