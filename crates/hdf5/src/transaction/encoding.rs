//! Encoding the chunks that a transaction holds decoded, of all its datasets at once.

use std::sync::Arc;

use esker_array::{Dims, parallel};
use esker_codec::{Anchor, Coder, Filter};
use esker_error::Result;

use super::{Engine, Slot};
use crate::dataset::Decoded;
use crate::dataset::staged::Staged;

/// The most decoded bytes that are taken for encoding at once.
const BATCH: usize = 32 << 20;

struct Job<'a> {
    slot: &'a Slot,
    chunk: Dims,
    filters: Arc<[Filter]>,
    anchor: Option<Anchor>,
    bytes: Vec<u8>,
    skipped: u32,
}

impl Engine {
    /// Encodes and stores the decoded chunks of `slots`, on every core.
    pub fn store_decoded(&mut self, slots: &[Arc<Slot>], wanted: Decoded) -> Result<()> {
        if !self.held.has_decoded {
            return Ok(());
        }
        let (mut jobs, mut held) = (Vec::new(), 0);
        for slot in slots {
            let chunks: Vec<Dims> = match slot.write(&self.pager)?.dataset.get() {
                Some(description) => description.decoded_chunks(wanted).cloned().collect(),
                None => continue,
            };
            for chunk in chunks {
                let mut node = slot.write(&self.pager)?;
                let description = node.description_mut(&self.pager)?;
                let mut bytes = description
                    .take_decoded(&mut self.writing(), &chunk)?
                    .expect("the chunk was listed as decoded");
                self.heap.unshare_fill(
                    &mut self.pager,
                    &description.datatype,
                    &mut bytes,
                    &description.fill.value,
                )?;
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
        let is_foreign = jobs.iter().any(|job| esker_codec::foreign::is_needed(&job.filters));
        let threads = if is_foreign { 1 } else { (work >> 15).min(jobs.len()) };
        let cores = parallel::threads();
        parallel::for_each(
            jobs.iter_mut().filter(|job| !job.filters.is_empty()),
            threads,
            |(coder, spare): &mut (Coder, Vec<u8>), job| {
                // A chunk that is much of the work gets as large a share of the threads.
                let share = (cores * job.bytes.len()).div_ceil(work);
                let mut encode = |filters: &[Filter]| -> Result<u32> {
                    let (stored, skipped) = coder.encode_edited(filters, &job.bytes, job.anchor)?;
                    spare.clear();
                    spare.reserve_exact(stored.len());
                    spare.extend_from_slice(stored);
                    Ok(skipped)
                };
                // The write was accepted, so a chunk whose values a mandatory filter cannot hold goes without it.
                let optional = |filter: &Filter| Filter { optional: true, ..filter.clone() };
                job.skipped = parallel::with_threads(share, || {
                    encode(&job.filters)
                        .or_else(|_| encode(&job.filters.iter().map(optional).collect::<Vec<_>>()))
                })?;
                // The next chunk's bytes go where this one's were, since fresh memory is slow to fill.
                std::mem::swap(&mut job.bytes, spare);
                Ok(())
            },
        )?;
        for Job { slot, chunk, bytes, skipped, .. } in jobs {
            let record = self.writing().store_chunk(&bytes, skipped)?;
            slot.write(&self.pager)?.description_mut(&self.pager)?.stage(
                &mut self.writing(),
                &chunk,
                Staged::Stored(record),
            )?;
        }
        Ok(())
    }

    /// Moves the chunks that are decoded in memory to the file, still decoded.
    pub fn spill_decoded(&mut self, slots: &[Arc<Slot>]) -> Result<()> {
        for slot in slots {
            let mut node = slot.write(&self.pager)?;
            for staged in
                node.dataset.get_mut().into_iter().flat_map(|description| description.staged.states_mut())
            {
                if let Staged::Raw { bytes, written } = staged {
                    let spilled = Staged::Spilled {
                        address: self.writing().store_chunk(bytes, 0)?.address,
                        written: *written,
                    };
                    self.writing().discard(std::mem::replace(staged, spilled), 0)?;
                }
            }
        }
        Ok(())
    }
}
