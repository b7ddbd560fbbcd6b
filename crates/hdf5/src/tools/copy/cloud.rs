//! Repacking into a paged file with all its metadata first, which a remote reader gets by one or two requests.
//!
//! Pages are kept for the metadata before any value is placed, and the page size is chosen to suit it. So a sketch comes
//! first: the same copy with no values, only their entries in the chunk indexes.

use std::collections::BTreeSet;
use std::sync::Arc;

use esker_array::parallel;
use esker_error::Result;
use esker_store::{Access, Store};

use super::{Copier, copy_user_block};
use crate::dataset::staged::Staged;
use crate::format::file_space::FileSpace;
use crate::structures::index::Record;
use crate::{ChunkInfo, Dataset, File, Layout, Options};

const LEAST_PAGE: u64 = 4096;
/// The stock library's driver for S3 fetches this much with its first request.
const MOST_PAGE: u64 = 16 << 20;
/// The most blocks of values by which a page size is judged.
const SAMPLE: usize = 1 << 15;

/// The sizes of every `stride`th block of values.
struct Sample {
    sizes: Vec<u64>,
    stride: u64,
    count: u64,
}

impl Sample {
    fn new() -> Self {
        Self { sizes: Vec::new(), stride: 1, count: 0 }
    }

    fn add(&mut self, size: u64) {
        if self.sizes.len() == SAMPLE {
            (self.sizes, self.stride) = (self.sizes.iter().copied().step_by(2).collect(), 2 * self.stride);
        }
        self.sizes.extend(self.count.is_multiple_of(self.stride).then_some(size));
        self.count += 1;
    }

    /// The bytes that pages of this size would leave unused among the values.
    fn waste(&self, page: u64) -> u64 {
        let (mut holes, mut tails) = (BTreeSet::<(u64, usize)>::new(), 0);
        for (number, &size) in self.sizes.iter().enumerate() {
            if size >= page {
                tails += size.next_multiple_of(page) - size;
            } else {
                let hole = holes.range((size, 0)..).next().copied();
                let room = hole.and_then(|hole| holes.take(&hole)).map_or(page, |hole| hole.0);
                holes.insert((room - size, number));
            }
        }
        (tails + holes.iter().map(|hole| hole.0).sum::<u64>()).saturating_mul(self.stride)
    }

    /// The page size for these values and this `metadata`. A reader with a page buffer makes a request for each page
    /// of metadata, and each after the first counts as much as a hundredth of the file in unused space. But if any
    /// size keeps that space within a twentieth, the choice is among those, and two pages are then preferred to more.
    fn page_size(&self, metadata: Metadata, user_block: u64) -> u64 {
        let values = self.sizes.iter().fold(0u64, |sum, &size| sum.saturating_add(size));
        let total = values.saturating_mul(self.stride).saturating_add(metadata.len);
        let round =
            (12..=MOST_PAGE.ilog2()).flat_map(|bits| [4, 5, 6, 7].map(|quarters| quarters << (bits - 2)));
        let fitting = (2..=8).map(|count| metadata.len.div_ceil(count) + metadata.gap).chain([metadata.len]);
        let most = total.next_multiple_of(LEAST_PAGE).min(MOST_PAGE);
        let pages: BTreeSet<u64> = (round.chain(fitting))
            .map(|page| page.next_multiple_of(LEAST_PAGE).min(most))
            .map(|page| FileSpace::paged(page).after(user_block).page_size)
            .collect();
        let cost = |&page: &u64| {
            let count = metadata.pages(page);
            let waste = self.waste(page).saturating_add(count * page - metadata.len);
            let requests = (count - 1).saturating_mul(total / 100);
            (waste.max(total / 20), count > 2, waste.saturating_add(requests))
        };
        pages.into_iter().min_by_key(cost).expect("there are round sizes")
    }
}

/// How much metadata there is, whatever the size of the pages.
#[derive(Clone, Copy)]
struct Metadata {
    len: u64,
    /// What a page leaves unused, since no block may cross its end. Nodes of B-trees can leave half of a small one.
    gap: u64,
}

impl Metadata {
    /// From a sketch in which it `end`s here, with so many bytes `unused` before that.
    fn new((end, unused): (u64, u64), page: u64) -> Self {
        let len = end - unused;
        // Large pages have a few gaps too, where a block keeps to one page of memory.
        Self { len: len + unused.min(len / 32), gap: unused / end.div_ceil(page) }
    }

    fn pages(&self, page: u64) -> u64 {
        if self.len <= page { 1 } else { self.len.div_ceil(page - self.gap.min(page / 2)) }
    }
}

/// Enters the chunks of `original` in the index of `copy`, with no place in the file.
fn sketch_values(original: &Dataset, copy: &Dataset, sample: &mut Sample) -> Result<()> {
    match original.layout()? {
        Layout::Contiguous => {
            original.stored_size().map(|size| (size > 0).then(|| sample.add(size))).map(drop)
        }
        Layout::Chunked(_) => {
            original.chunks()?.into_iter().try_for_each(|ChunkInfo { chunk, size, skipped, .. }| {
                sample.add(size);
                copy.edit(|engine| {
                    let mut node = engine.change(&copy.slot)?;
                    let record = Staged::Stored(Record { address: 1, size, skipped });
                    node.description_mut(&engine.pager)?.stage(&mut engine.writing(), &chunk, record)
                })
            })
        }
        _ => Ok(()),
    }
}

/// Copies all objects and attributes, then the values or only a `sketch` of them. Says where the metadata ends,
/// and how many bytes before that are unused.
fn fill(source: &File, target: &File, mut sketch: Option<&mut Sample>) -> Result<(u64, u64)> {
    let mut copier = Copier { postponed: Some(Vec::new()), ..Copier::of_whole(source, target)? };
    copier.finish()?;
    target.edit(|engine| engine.heap.begin_values(&mut engine.pager))?;
    // Coordinates are small, and so come right after the metadata.
    let mut datasets = copier.postponed.take().unwrap_or_default();
    datasets.sort_by_key(|&(size, _)| size);
    for (_, pending) in datasets {
        parallel::check_interrupt()?;
        let (original, copy) = copier.reopen(pending)?;
        let (original, copy) = (original.into_dataset()?, copy.into_dataset()?);
        match &mut sketch {
            Some(sample) => sketch_values(&original, &copy, sample),
            None => copier.copy_values(&original, &copy),
        }
        .map_err(|error| original.blame(error))?;
    }
    // References among the values may have led to objects that no link names.
    copier.finish()?;
    drop(copier);
    target.edit(|engine| {
        engine.commit(true)?;
        Ok(engine.pager.journal.writer()?.metadata_span())
    })
}

/// As [`repack`](super::repack), into a new file in `store` that has `options` but for its paging. Chunks are copied as
/// they are stored.
pub fn repack_for_cloud(source: &File, store: &Arc<dyn Store>, options: &Options) -> Result<()> {
    let write = |page: u64, front: u64, sketch: Option<&mut Sample>| {
        let options = Options { space: FileSpace::paged(page), front: Some(front), ..options.clone() };
        let target = File::from_store(store.clone(), Access::Create, &options)?;
        let span = fill(source, &target, sketch).inspect_err(|_| _ = target.rollback())?;
        copy_user_block(source, &target).and_then(|()| target.close()).map(|()| span)
    };
    let (least, mut sample) =
        (FileSpace::paged(LEAST_PAGE).after(options.user_block).page_size, Sample::new());
    let span = write(least, 0, Some(&mut sample))?;
    let choose = |guess: Metadata| -> Result<(u64, u64)> {
        let page = sample.page_size(guess, options.user_block);
        let is_known = page == least || span.0 <= page;
        Ok((page, if is_known { span.0 } else { write(page, 0, Some(&mut Sample::new()))?.0 }))
    };
    let guess = Metadata::new(span, least);
    let (mut page, mut metadata) = choose(guess)?;
    // A page that was fitted to the guess may just miss, and leave another almost empty.
    if page > least && metadata.div_ceil(page) > guess.pages(page) {
        (page, metadata) = choose(Metadata { len: metadata, ..guess })?;
    }
    loop {
        let front = metadata.next_multiple_of(page);
        if write(page, front, None)?.0 <= front {
            return Ok(());
        }
        // The blocks have come in another order than in the sketch, and have packed less well.
        metadata = front + front.div_ceil(8);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(metadata: u64, count: u64, size: impl Fn(u64) -> u64) -> (u64, f64) {
        let mut sample = Sample::new();
        (0..count).for_each(|number| sample.add(size(number)));
        let page = sample.page_size(Metadata { len: metadata, gap: 0 }, 0);
        let values = (0..count).map(size).sum::<u64>();
        let waste = sample.waste(page) + metadata.next_multiple_of(page) - metadata;
        (metadata.div_ceil(page), waste as f64 / (metadata + values) as f64)
    }

    #[test]
    fn the_page_size_leaves_little_unused_and_few_pages_of_metadata() {
        for typical in [300, 5000, 70_000, 300_000, 1 << 20, 3_000_000, 40_000_000] {
            let (pages, waste) = choose(150_000, 2000, |number| typical + number * 7919 % (typical / 8));
            assert!(pages <= 2 && waste <= 0.05, "{typical}: {pages} pages, {waste}");
        }
    }
}
