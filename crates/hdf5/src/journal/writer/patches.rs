//! Logging a commit's patches and applying them, in few reads and writes.

use std::cmp::Reverse;
use std::ops::Range;

use esker_array::parallel;
use esker_error::Result;

use super::{RUN, Writer};
use crate::format::Extent;
use crate::journal::Volume;
use crate::journal::allocator::Placement;
use crate::journal::overlay::{Overlay, Piece, Source, Stage};
use crate::journal::record::Builder;
use crate::journal::volume::PAGE;

/// Patches this near each other go in one read, with the unchanged bytes between them.
const READ_GAP: u64 = PAGE;
/// And in one write, if that read has them all. A call to write costs as much as this many bytes more in one.
const WRITE_GAP: u64 = 3 * PAGE;
/// The most memory for those bytes that is kept for the next commit, which spares it page faults.
const KEPT: usize = 32 << 20;

struct Patch {
    extent: Extent,
    stage: Stage,
    /// The number of the read that has its old bytes. `None` if it was spilled.
    read: Option<u32>,
    /// Where those are in [`Patches::file`].
    old: usize,
    /// Where its new bytes are, in [`Patches::new`] or in the file.
    new: u64,
}

/// A commit's patches, in the order of applying.
#[derive(Default)]
pub struct Patches {
    list: Vec<Patch>,
    new: Vec<u8>,
    /// What the file holds at the patches and between those that are near.
    file: Vec<u8>,
}

impl Patch {
    fn range(&self, at: usize) -> Range<usize> {
        at..at + self.extent.len as usize
    }

    /// By stage. But each leaf of a B-tree depends only on itself, so its two stages can follow each other while
    /// its bytes are in the processor's cache.
    fn order(&self) -> (Stage, Option<u32>, Stage) {
        match self.stage {
            Stage::Entries { level: 0, .. } | Stage::Bounds(Reverse(0)) => {
                (Stage::Bounds(Reverse(0)), self.read, self.stage)
            }
            stage => (stage, None, stage),
        }
    }
}

impl Patches {
    /// Lists the pieces, and returns the reads that cover them and the widest gap in those.
    fn plan(&mut self, volume: &Volume, pending: &Overlay) -> (Vec<Extent>, u64) {
        let (mut reads, mut used, mut widest_gap) = (Vec::<Extent>::new(), 0, 0);
        self.list.clear();
        self.new.clear();
        for (address, Piece { source, stage }) in pending.iter() {
            let (extent, stage) = (Extent::new(address, source.len()), *stage);
            let bytes = match source {
                Source::Memory(bytes) => bytes,
                Source::Spilled(new) => {
                    self.list.push(Patch { extent, stage, read: None, old: 0, new: new.address });
                    continue;
                }
            };
            let joins = |read: &&mut Extent| {
                self.list.last().is_some_and(|last| last.read.is_some())
                    && address - read.end() <= READ_GAP
                    && (read.len < RUN as u64 || volume.page_of(address).address < read.end())
            };
            if let Some(read) = reads.last_mut().filter(joins) {
                widest_gap = widest_gap.max(address - read.end());
                used += (address - read.end()) as usize;
                read.len = extent.end() - read.address;
            } else {
                reads.push(extent);
            }
            let (read, new) = (Some(reads.len() as u32), self.new.len() as u64);
            self.list.push(Patch { extent, stage, read, old: used, new });
            self.new.extend_from_slice(bytes);
            used += bytes.len();
        }
        self.list.sort_by_key(Patch::order);
        self.file.resize(used.max(self.file.len()), 0);
        (reads, widest_gap)
    }

    fn read(&mut self, volume: &Volume, reads: &[Extent]) -> Result<()> {
        let len: u64 = reads.iter().map(|read| read.len).sum();
        // Another kind of store may have to wait for this thread.
        let threads = if volume.store.path().is_some() { (len >> 20) as usize } else { 1 };
        let mut rest = &mut self.file[..];
        let parts = reads.iter().map(|read| (read.address, rest.split_off_mut(..read.len as usize)));
        parallel::for_each(parts, threads, |(), (address, bytes)| {
            volume.read(address, bytes.expect("the buffer was sized for all"))
        })
    }

    pub fn apply(&mut self, volume: &Volume) -> Result<()> {
        let together = |a: &Patch, b: &Patch| {
            (a.read, a.stage) == (b.read, b.stage)
                && a.read.is_some()
                && b.extent.address - a.extent.end() <= WRITE_GAP
        };
        for group in self.list.chunk_by(together) {
            let (first, last) = (&group[0], &group[group.len() - 1]);
            if first.read.is_none() {
                volume.copy(Extent::new(first.new, first.extent.len), first.extent.address)?;
                continue;
            }
            // What lies between is as the stages before this one left it.
            for patch in group {
                self.file[patch.range(patch.old)].copy_from_slice(&self.new[patch.range(patch.new as usize)]);
            }
            volume.write(first.extent.address, &self.file[first.old..last.range(last.old).end])?;
        }
        if self.file.len() > KEPT {
            *self = Self::default();
        }
        Ok(())
    }
}

impl Writer {
    /// Logs each patch. Returns the most unchanged bytes that were read between two, to be written again with them.
    pub(super) fn log_patches(&mut self, record: &mut Builder) -> Result<u64> {
        let mut spilled_old = self.spill_old_bytes()?.into_iter();
        let (reads, widest_gap) = self.patches.plan(&self.volume, &self.pending);
        self.patches.read(&self.volume, &reads)?;
        let Patches { list, new, file } = &self.patches;
        for patch in list {
            let Extent { address, len } = patch.extent;
            if patch.read.is_some() {
                record.changes(address, &file[patch.range(patch.old)], &new[patch.range(patch.new as usize)]);
            } else {
                let old = spilled_old.next().expect("only data is spilled, so it is still in order");
                record.spilled(address, old, Extent::new(patch.new, len));
            }
        }
        Ok(widest_gap)
    }

    /// Copies the old bytes of spilled patches to fresh space, and says where each went.
    fn spill_old_bytes(&mut self) -> Result<Vec<u64>> {
        let spilled = |(address, piece): (u64, &Piece)| match piece.source {
            Source::Spilled(new) => Some(Extent::new(address, new.len)),
            Source::Memory(_) => None,
        };
        if self.scratch.is_empty() {
            return Ok(Vec::new());
        }
        let extents: Vec<_> = self.pending.iter().filter_map(spilled).collect();
        let len = extents.iter().map(|extent| extent.len).sum();
        if len == 0 {
            return Ok(Vec::new());
        }
        let mut at = self.allocate(len, Placement::Anywhere)?.0;
        self.scratch.push(Extent::new(at, len));
        let copy = |extent: Extent| {
            at += extent.len;
            self.volume.copy(extent, at - extent.len).map(|()| at - extent.len)
        };
        extents.into_iter().map(copy).collect()
    }
}
