//! Logging a commit's patches and applying them, in few reads and writes.

use std::ops::Range;

use esker_error::Result;

use super::{RUN, Writer};
use crate::format::Extent;
use crate::journal::allocator::Placement;
use crate::journal::overlay::{Piece, Source, Stage};
use crate::journal::record::Builder;
use crate::journal::volume::PAGE;

/// Patches this near each other go in one read or write, with the unchanged bytes between them.
const GAP: u64 = PAGE;
/// The most memory for those bytes that is kept for the next commit, which spares it page faults.
const KEPT: usize = 32 << 20;

struct Patch {
    extent: Extent,
    stage: Stage,
    /// Which read has its old bytes, and where they are in `merged`. `None` if it was spilled.
    place: Option<(usize, usize)>,
    /// Where its new bytes are, in [`Patches::new`] or in the file.
    source: u64,
}

/// A commit's patches, in the order of applying.
#[derive(Default)]
pub struct Patches {
    list: Vec<Patch>,
    new: Vec<u8>,
    /// The most unchanged bytes that were read between two patches.
    pub widest_gap: u64,
}

impl Patch {
    fn old(&self, at: usize) -> Range<usize> {
        at..at + self.extent.len as usize
    }

    fn new_bytes<'a>(&self, new: &'a [u8]) -> &'a [u8] {
        &new[self.source as usize..][..self.extent.len as usize]
    }
}

impl Writer {
    pub(super) fn log_patches(&mut self, record: &mut Builder) -> Result<Patches> {
        let mut spilled_old = self.spill_old_bytes()?.into_iter();
        let mut patches = self.read_old_bytes()?;
        patches.list.sort_by_key(|patch| patch.stage);
        for patch in &patches.list {
            let Extent { address, len } = patch.extent;
            match patch.place {
                Some((_, at)) => {
                    record.changes(address, &self.merged[patch.old(at)], patch.new_bytes(&patches.new))
                }
                None => {
                    let old = spilled_old.next().expect("only data is spilled, so it is still in order");
                    record.spilled(address, old, Extent::new(patch.source, len));
                }
            }
        }
        Ok(patches)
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

    fn read_old_bytes(&mut self) -> Result<Patches> {
        let (mut patches, mut reads, mut used) = (Patches::default(), Vec::<Extent>::new(), 0);
        let mut joinable = false;
        for (address, Piece { source, stage }) in self.pending.iter() {
            let (extent, stage) = (Extent::new(address, source.len()), *stage);
            let bytes = match source {
                Source::Memory(bytes) => bytes,
                Source::Spilled(new) => {
                    patches.list.push(Patch { extent, stage, place: None, source: new.address });
                    joinable = false;
                    continue;
                }
            };
            let joins = |read: &&mut Extent| {
                let shares_page = self.volume.page_of(address).address < read.end();
                joinable && address - read.end() <= GAP && (read.len < RUN as u64 || shares_page)
            };
            if let Some(read) = reads.last_mut().filter(joins) {
                patches.widest_gap = patches.widest_gap.max(address - read.end());
                used += (address - read.end()) as usize;
                read.len = extent.end() - read.address;
            } else {
                reads.push(extent);
            }
            let (place, source) = (Some((reads.len(), used)), patches.new.len() as u64);
            patches.list.push(Patch { extent, stage, place, source });
            patches.new.extend_from_slice(bytes);
            (used, joinable) = (used + bytes.len(), true);
        }
        if self.merged.len() < used {
            self.merged.resize(used, 0);
        }
        let mut rest = &mut self.merged[..];
        for read in reads {
            let bytes = rest.split_off_mut(..read.len as usize).expect("it was sized for all");
            self.volume.read(read.address, bytes)?;
        }
        Ok(patches)
    }

    pub(super) fn apply_patches(&mut self, Patches { list, new, .. }: Patches) -> Result<()> {
        let together = |a: &Patch, b: &Patch| {
            let same_read = a.place.zip(b.place).is_some_and(|(a, b)| a.0 == b.0);
            same_read && a.stage == b.stage && b.extent.address - a.extent.end() <= GAP
        };
        for group in list.chunk_by(together) {
            let first = &group[0];
            let Some((_, start)) = first.place else {
                self.volume.copy(Extent::new(first.source, first.extent.len), first.extent.address)?;
                continue;
            };
            // What lies between is as the stages before this one left it.
            let mut end = start;
            for patch in group {
                let old = patch.old(start + (patch.extent.address - first.extent.address) as usize);
                end = old.end;
                self.merged[old].copy_from_slice(patch.new_bytes(&new));
            }
            self.volume.write(first.extent.address, &self.merged[start..end])?;
        }
        self.merged.truncate(KEPT);
        self.merged.shrink_to(KEPT);
        Ok(())
    }
}
