//! Checking a dataset's storage.

use std::collections::btree_map::{BTreeMap, Entry};

use esker_array::{Axis, Dims, Selection, byte_len, parallel, zeroed};
use esker_codec::Coder;
use esker_error::{Error, ErrorKind, Result, ensure};
use parking_lot::Mutex;

use crate::dataset::external::Lookup;
use crate::dataset::{Description, read};
use crate::format::Extent;
use crate::format::layout::Storage;
use crate::pager::Walk;
use crate::structures::index::Record;
use crate::tools::check::Checker;
use crate::transaction::Engine;

/// About the most bytes of plain data to hold at once.
const WINDOW: usize = 1 << 20;

/// The most chunks to list at once.
const BATCH: usize = 1 << 14;

/// The first chunk that is damaged and the first that cannot be decoded here, each with how many more there are.
type Faults = [Option<(Dims, Error, u64)>; 2];

/// Reads `extent` in windows that hold whole elements of `size` bytes.
fn scan(
    engine: &Engine,
    extent: Extent,
    size: usize,
    mut visit: impl FnMut(&mut [u8]) -> Result<()>,
) -> Result<()> {
    let step = size * (WINDOW / size).max(1);
    (0..extent.len).step_by(step).try_for_each(|offset| {
        parallel::check_interrupt()?;
        let window =
            Extent::new(extent.address.saturating_add(offset), (extent.len - offset).min(step as u64));
        visit(&mut engine.pager.journal.read_vec(window)?)
    })
}

impl Description {
    pub fn check(&self, checker: &mut Checker<'_>) -> Result<()> {
        let (engine, datatype) = (checker.engine, &self.datatype);
        checker.attempt(|checker| {
            checker
                .slots(datatype, &mut self.fill.value.clone())
                .map_err(|error| error.context("the fill value"))
        })?;
        let needed = self.space.element_count().saturating_mul(datatype.size as u64);
        match &self.storage {
            Storage::Compact(data) => checker.slots(datatype, &mut data[..needed as usize].to_vec()),
            Storage::Contiguous { address: Some(address), .. } if self.external.is_empty() => {
                let extent = Extent::new(*address, needed);
                checker.claim(extent)?;
                scan(engine, extent, datatype.size, |stored| checker.slots(datatype, stored))
            }
            Storage::Contiguous { .. } => Ok(()),
            Storage::Virtual(id) => engine.mappings_of(self).and_then(|_| checker.claim_collections(*id)),
            Storage::Chunked(_) => self.check_chunks(checker),
        }
    }

    fn check_chunks(&self, checker: &mut Checker<'_>) -> Result<()> {
        let (engine, mut records, mut faults) = (checker.engine, Vec::new(), Faults::default());
        // The chunks that a damaged index does reach are still checked.
        checker.attempt(|checker| {
            let (index, mut finder) = (self.index(&engine.pager)?, self.index(&engine.pager)?);
            let (mut walk, mut lookup) = (Walk::default(), Ok(()));
            index.walk(&mut walk, &mut |chunk, record| {
                if lookup.is_ok() && self.is_inside(&chunk) {
                    lookup = finder.get(&chunk).and_then(|found| {
                        let found = found == Some(record);
                        ensure!(
                            found,
                            Damaged,
                            "damaged chunk index: chunk {chunk:?} is listed but cannot be found"
                        );
                        Ok(())
                    });
                }
                records.push((chunk, record));
                if records.len() == BATCH {
                    self.check_batch(checker, &std::mem::take(&mut records), &mut faults)?;
                }
                Ok(())
            })?;
            lookup?;
            index.check_links(&walk)?;
            checker.claim_all(walk)
        })?;
        self.check_batch(checker, &records, &mut faults)?;
        for (chunk, error, more) in faults.into_iter().flatten() {
            let others = if more > 0 { format!(" and {more} more") } else { String::new() };
            checker.note(error.context(format_args!("chunk {chunk:?}{others}")))?;
        }
        Ok(())
    }

    fn check_batch(
        &self,
        checker: &mut Checker<'_>,
        records: &[(Dims, Record)],
        all: &mut Faults,
    ) -> Result<()> {
        let engine = checker.engine;
        checker.tally.chunks += records.len() as u64;

        let faults: Mutex<BTreeMap<usize, Error>> = Mutex::default();
        let threads = records.len().saturating_mul(self.chunk_len) >> 18;
        parallel::for_each(records.iter().enumerate(), threads, |scratch, (number, (chunk, record))| {
            if let Err(error) = self.check_chunk(engine, chunk, *record, scratch) {
                faults.lock().insert(number, error);
            }
            Ok(())
        })?;
        let mut faults = faults.into_inner();
        let claim = if self.has_implicit_index() { Checker::claim_part } else { Checker::claim };
        for (number, (chunk, record)) in records.iter().enumerate() {
            if let Entry::Vacant(fault) = faults.entry(number)
                && let Err(error) =
                    claim(checker, record.extent()).and_then(|()| self.check_slots(checker, chunk))
            {
                fault.insert(error);
            }
        }

        for (number, error) in faults {
            let is_beyond_us = matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::Limit);
            match &mut all[usize::from(is_beyond_us)] {
                Some((.., more)) => *more += 1,
                first => *first = Some((records[number].0.clone(), error, 0)),
            }
        }
        Ok(())
    }

    fn is_inside(&self, chunk: &[u64]) -> bool {
        !self.extent_of(chunk, &self.space.shape).contains(&0)
    }

    fn check_chunk(
        &self,
        engine: &Engine,
        chunk: &[u64],
        record: Record,
        (coder, raw): &mut (Coder, Vec<u8>),
    ) -> Result<()> {
        if self.is_raw(record) {
            return scan(engine, record.extent(), 1, |_| Ok(()));
        }
        let stored = engine.pager.journal.read_vec(record.extent())?;
        if raw.len() != self.chunk_len {
            *raw = zeroed(self.chunk_len)?;
        }
        self.check_decoded_len(chunk, coder.decode_any_size(&self.filters, record.skipped, &stored, raw)?)
    }

    /// Follows the strings and lists in the part of a chunk that lies inside the dataset.
    fn check_slots(&self, checker: &mut Checker<'_>, chunk: &Dims) -> Result<()> {
        if !self.has_slots || !self.is_inside(chunk) {
            return Ok(());
        }
        let (shape, extent) = (&self.grid()?.chunking.shape, self.extent_of(chunk, &self.space.shape));
        let selection: Selection =
            (0..chunk.len()).map(|axis| Axis::range(chunk[axis] * shape[axis], extent[axis])).collect();
        let mut stored = zeroed(byte_len(&extent, self.datatype.size)?)?;
        let files = Lookup { search_path: &checker.engine.search_path, prefix: &Mutex::default() };
        read::read(&checker.engine.pager, files, self, &selection, &mut stored)?;
        checker.slots(&self.datatype, &mut stored)
    }
}
