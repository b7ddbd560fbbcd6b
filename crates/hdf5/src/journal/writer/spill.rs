//! Keeping patches to data in fresh space until the commit, where they would be too many for memory or for the record.

use esker_error::Result;

use super::{RUN, Writer};
use crate::format::Extent;
use crate::journal::allocator::Placement;
use crate::journal::overlay::{Piece, Source, Stage};

/// A record holds a patch twice, and the undo log once more. Beyond this many bytes, the syncs of a spill cost less.
const MOST_LOGGED: usize = 2 << 20;

impl Writer {
    /// Whether `len` more bytes for `stage` are best spilled without a copy in memory.
    pub(super) fn spills_at_once(&self, len: usize, stage: Stage) -> bool {
        let most = match stage {
            Stage::Data | Stage::Fill if !self.scratch.is_empty() => 0,
            Stage::Data => MOST_LOGGED,
            Stage::Fill => self.spill_at,
            _ => return false,
        };
        len >= RUN && self.pending.weight() + len > most
    }

    pub(super) fn spill_patch(&mut self, address: u64, bytes: &[u8]) -> Result<()> {
        let extent = Extent::of(address, bytes);
        let at = match self.pending.around(extent) {
            Some((start, Source::Spilled(place))) => place.address + (address - start),
            _ => self.allocate_scratch(extent.len)?,
        };
        self.write_early(at, bytes)?;
        self.note_spilled(extent, at);
        Ok(())
    }

    fn note_spilled(&mut self, extent: Extent, at: u64) {
        self.forget_blank(extent);
        self.pending.put_over(extent.address, Source::Spilled(Extent::new(at, extent.len)), Stage::Data);
    }

    fn allocate_scratch(&mut self, len: u64) -> Result<u64> {
        let address = self.allocate_to_write(len, Placement::Replacement)?;
        // What was freed in this transaction may still wait to be written there.
        self.flush_run()?;
        self.scratch.push(self.allocator.taken_by_values(Extent::new(address, len)));
        Ok(address)
    }

    /// Moves patches to data into fresh space. Patches to metadata stay: the objects that make them are bounded.
    pub(super) fn spill(&mut self) -> Result<()> {
        let in_memory = |piece: &Piece| {
            matches!((piece.stage, &piece.source), (Stage::Data | Stage::Fill, Source::Memory(_)))
        };
        let pieces = self.pending.iter().filter(|(_, piece)| in_memory(piece));
        let len = pieces.map(|(_, piece)| piece.source.len()).sum();
        if len > 0 {
            let mut at = self.allocate_scratch(len)?;
            let pieces = self.pending.extract(in_memory);
            for run in pieces.chunk_by(|(address, piece), (next, _)| address + piece.source.len() == *next) {
                let start = at;
                for (_, piece) in run {
                    if let Source::Memory(bytes) = &piece.source {
                        self.write_fresh_data(Extent::of(at, bytes), bytes)?;
                        at += bytes.len() as u64;
                    }
                }
                self.note_spilled(Extent::new(run[0].0, at - start), start);
            }
        }
        self.flush_fresh()?;
        self.spill_at = self.pending.weight() + self.most_pending;
        Ok(())
    }

    /// Copies the old bytes of spilled patches to fresh space, for readers, and says where each went.
    pub(super) fn spill_old_bytes(&mut self) -> Result<Vec<u64>> {
        let spilled = |(address, piece): (u64, &Piece)| match piece.source {
            Source::Spilled(new) => Some(Extent::new(address, new.len)),
            _ => None,
        };
        let extents: Vec<_> = self.pending.iter().filter_map(spilled).collect();
        let len = extents.iter().map(|extent| extent.len).sum();
        if len == 0 {
            return Ok(Vec::new());
        }
        let mut at = self.allocate_scratch(len)?;
        let copy = |extent: Extent| {
            at += extent.len;
            self.volume.copy(extent, at - extent.len).map(|()| at - extent.len)
        };
        extents.into_iter().map(copy).collect()
    }
}
