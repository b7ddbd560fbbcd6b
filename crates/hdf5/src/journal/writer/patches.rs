//! Logging a commit's patches and applying them, in few reads and writes.

use std::cmp::Reverse;
use std::io::Write;
use std::ops::Range;

use esker_array::parallel;
use esker_error::Result;

use super::{RUN, Writer};
use crate::format::Extent;
use crate::journal::Volume;
use crate::journal::overlay::{Overlay, Piece, Source, Stage};
use crate::journal::record::Builder;
use crate::journal::volume::PAGE;

/// Patches this near each other go in one read, with the unchanged bytes between them.
const READ_GAP: u64 = PAGE;
/// And in one write, if that read has them all. A call to write costs as much as this many bytes more in one.
const WRITE_GAP: u64 = 3 * PAGE;
/// The most of those bytes that are kept from logging to applying. The rest are read again.
const KEPT: usize = 4 << 20;

struct Patch {
    extent: Extent,
    stage: Stage,
    /// The number of the span that holds it. `None` if it was spilled.
    span: Option<u32>,
    /// Where its bytes are in [`Patches::old`] and [`Patches::new`], or where they were spilled.
    at: u64,
}

/// Patches that are near each other, with the bytes between them.
struct Span {
    extent: Extent,
    /// Their numbers while they are in the order of the file.
    patches: Range<usize>,
    /// Where it is in [`Patches::kept`], unless that is full.
    at: usize,
}

/// A commit's patches. The buffers serve one commit after another, which spares each its page faults.
#[derive(Default)]
pub struct Patches {
    list: Vec<Patch>,
    spans: Vec<Span>,
    old: Vec<u8>,
    new: Vec<u8>,
    kept: Vec<u8>,
    pub record: Vec<u8>,
    /// Whether the last commit was large. The buffers of a large one stay only once it has proved to be the rule.
    was_large: bool,
}

impl Patch {
    fn bytes(&self) -> Range<usize> {
        self.at as usize..(self.at + self.extent.len) as usize
    }

    fn within(&self, span: &Span) -> Range<usize> {
        (self.extent.address - span.extent.address) as usize
            ..(self.extent.end() - span.extent.address) as usize
    }

    /// By stage. But each leaf of a B-tree depends only on itself, so its two stages can follow each other while
    /// its span is at hand.
    fn order(&self) -> (Stage, Option<u32>, Stage) {
        match self.stage {
            Stage::Entries { level: 0, .. } | Stage::Bounds(Reverse(0)) => {
                (Stage::Bounds(Reverse(0)), self.span, self.stage)
            }
            stage => (stage, None, stage),
        }
    }
}

impl Span {
    fn kept(&self) -> Option<Range<usize>> {
        Some(self.at..self.at + self.extent.len as usize).filter(|range| range.end <= KEPT)
    }
}

impl Patches {
    /// Lists the pieces and their spans, and returns the widest gap in those.
    fn plan(&mut self, volume: &Volume, pending: &Overlay) -> u64 {
        let Self { list, spans, old, new, kept, .. } = self;
        let (mut widest_gap, mut is_after_fill) = (0, false);
        list.clear();
        spans.clear();
        new.clear();
        for (address, Piece { source, stage }) in pending.iter() {
            let (extent, stage, number) = (Extent::new(address, source.len()), *stage, list.len());
            // A fill changes the bytes between two patches after they were read.
            let may_join = !std::mem::replace(&mut is_after_fill, stage == Stage::Fill);
            let bytes = match source {
                Source::Memory(bytes) if stage != Stage::Fill => bytes,
                Source::Spilled(place) => {
                    list.push(Patch { extent, stage, span: None, at: place.address });
                    continue;
                }
                _ => continue,
            };
            match spans.last_mut() {
                Some(Span { extent: span, patches, .. })
                    if may_join
                        && patches.end == number
                        && address - span.end() <= READ_GAP
                        && (span.len < RUN as u64 || volume.page_of(address).address < span.end()) =>
                {
                    widest_gap = widest_gap.max(address - span.end());
                    (span.len, patches.end) = (extent.end() - span.address, number + 1);
                }
                last => {
                    let at = last.map_or(0, |last| last.at + last.extent.len as usize);
                    spans.push(Span { extent, patches: number..number + 1, at });
                }
            }
            list.push(Patch { extent, stage, span: Some(spans.len() as u32 - 1), at: new.len() as u64 });
            new.extend_from_slice(bytes);
        }
        old.resize(new.len(), 0);
        kept.resize(spans.iter().rev().find_map(Span::kept).map_or(0, |last| last.end).max(kept.len()), 0);
        widest_gap
    }

    fn read_old(&mut self, volume: &Volume) -> Result<()> {
        // Another kind of store may have to wait for this thread.
        let threads =
            self.spans.last().filter(|_| volume.store.path().is_some()).map_or(1, |last| last.at >> 20);
        let (mut old, mut kept) = (&mut self.old[..], &mut self.kept[..]);
        let jobs = self.spans.iter().map(|span| {
            let patches = &self.list[span.patches.clone()];
            let len = patches[patches.len() - 1].bytes().end - patches[0].bytes().start;
            let old = old.split_off_mut(..len).expect("it was sized for all");
            (span, patches, old, span.kept().and_then(|range| kept.split_off_mut(..range.len())))
        });
        parallel::for_each(jobs, threads, |scratch: &mut Vec<u8>, (span, patches, mut old, kept)| {
            let bytes = kept.unwrap_or_else(|| {
                scratch.resize(span.extent.len as usize, 0);
                scratch
            });
            volume.read(span.extent.address, bytes)?;
            patches.iter().try_for_each(|patch| Ok(old.write_all(&bytes[patch.within(span)])?))
        })
    }

    pub fn apply(&mut self, volume: &Volume) -> Result<()> {
        let together = |a: &Patch, b: &Patch| {
            (a.span, a.stage) == (b.span, b.stage)
                && a.span.is_some()
                && b.extent.address - a.extent.end() <= WRITE_GAP
        };
        let (mut scratch, mut at_hand) = (Vec::new(), None);
        for group in self.list.chunk_by(together) {
            let (first, last) = (&group[0], &group[group.len() - 1]);
            let Some(span) = first.span.map(|number| &self.spans[number as usize]) else {
                volume.copy(Extent::new(first.at, first.extent.len), first.extent.address)?;
                continue;
            };
            // What lies between the patches is as the stages before this one left it.
            let bytes = match span.kept() {
                Some(range) => &mut self.kept[range],
                None if at_hand == first.span => &mut scratch[..],
                None if group.len() == 1 => {
                    volume.write(first.extent.address, &self.new[first.bytes()])?;
                    continue;
                }
                None => {
                    scratch.resize(span.extent.len as usize, 0);
                    volume.read(span.extent.address, &mut scratch)?;
                    at_hand = first.span;
                    &mut scratch[..]
                }
            };
            group
                .iter()
                .for_each(|patch| bytes[patch.within(span)].copy_from_slice(&self.new[patch.bytes()]));
            volume.write(first.extent.address, &bytes[first.within(span).start..last.within(span).end])?;
        }
        let is_large = self.new.len().max(self.record.len()) > 2 * KEPT;
        if is_large != self.was_large {
            *self = Self { was_large: is_large, ..Self::default() };
        }
        Ok(())
    }
}

impl Writer {
    /// Logs each patch, with the old bytes of spilled ones only `for_readers`. Returns the most unchanged bytes that
    /// were read between two, to be written again with them.
    pub(super) fn log_patches(&mut self, record: &mut Builder, for_readers: bool) -> Result<u64> {
        let mut spilled_old = if for_readers { self.spill_old_bytes()? } else { Vec::new() }.into_iter();
        let widest_gap = self.patches.plan(&self.volume, &self.pending);
        self.patches.read_old(&self.volume)?;
        let Patches { list, old, new, .. } = &mut self.patches;
        list.sort_by_key(Patch::order);
        for patch in list {
            let Extent { address, len } = patch.extent;
            if patch.span.is_some() {
                record.changes(address, &old[patch.bytes()], &new[patch.bytes()]);
            } else {
                // Only data is spilled, so it is still in order.
                record.spilled(address, spilled_old.next(), Extent::new(patch.at, len));
            }
        }
        Ok(widest_gap)
    }
}
