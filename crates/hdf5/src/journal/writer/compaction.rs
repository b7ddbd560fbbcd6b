//! Moving data from the end of the file into its holes, so that closing can cut it short.

use std::cmp::Reverse;

use esker_error::Result;

use super::Writer;
use crate::format::Extent;
use crate::journal::allocator::Placement;

/// A file is compacted if it can lose an eighth of its size, and this much.
const WORTH_COMPACTING: u64 = 256 << 10;

impl Writer {
    fn is_worth_shrinking_to(&self, end: u64) -> bool {
        self.allocator.end() - end >= WORTH_COMPACTING.max(self.allocator.end() / 8)
    }

    /// Between transactions, frees all that it can. Gives the least size that compacting could then leave, unless
    /// that is not worth trying.
    pub fn prepare_compaction(&mut self) -> Result<Option<u64>> {
        if !self.allocator.has_margin() || self.swmr || self.alignment.1 > 1 || self.has_reader()? {
            return Ok(None);
        }
        // One more commit would end the snapshot of a reader that takes no locks.
        if self.volume.store.locks().is_some_and(|locks| locks.is_alone() == Some(false)) {
            return Ok(None);
        }
        self.check_tail()?;
        self.release_all()?;
        self.allocator.give_up_arenas();
        let least = self.allocator.end() - self.allocator.free_len();
        Ok(self.is_worth_shrinking_to(least).then_some(least))
    }

    /// Copies the first of `pieces`, which come from the highest down, to holes. Says where each went.
    pub fn copy_down(&mut self, least: u64, pieces: &[Extent]) -> Result<Vec<u64>> {
        let (mut top, mut count) = (self.allocator.used_below(self.allocator.end()), 0);
        let taken = Vec::from_iter(pieces.iter().map(|&piece| self.allocator.taken_by_values(piece)));
        while let Some(piece) = taken.get(count).filter(|piece| piece.end() == top && top > least) {
            (top, count) = (self.allocator.used_below(piece.address), count + 1);
        }
        self.last_record.extend(self.allocator.take_holes_from(top.max(least)));
        let mut places = Vec::new();
        for piece in &pieces[..count] {
            if !self.allocator.has_room(piece.len) {
                top = piece.end();
                break;
            }
            places.push(Extent::new(self.allocate(piece.len, Placement::Replacement)?.0, piece.len));
        }
        if !self.is_worth_shrinking_to(top) {
            places.into_iter().for_each(|place| self.free_values(place));
            return Ok(Vec::new());
        }
        // Those that share a hole keep their order, as far as the pages allow.
        let page = self.page();
        let is_run = |first: &Extent, second: &Extent| {
            let shares_page = |page| first.address / page == (second.end() - 1) / page;
            first.end() == second.address && page.is_none_or(shares_page)
        };
        for run in places.chunk_by_mut(is_run) {
            let mut address = run[0].address;
            for place in run.iter_mut().rev() {
                (place.address, address) = (address, address + place.len);
            }
        }
        for run in places.chunk_by_mut(|first, second| page.is_some() && first.len == second.len) {
            run.sort_unstable_by_key(|place| Reverse(place.address));
        }
        let moves: Vec<_> = pieces.iter().zip(&places).rev().collect();
        for run in moves.chunk_by(|a, b| (a.0.end(), a.1.end()) == (b.0.address, b.1.address)) {
            let len = run.iter().map(|(piece, _)| piece.len).sum();
            self.volume.copy(Extent::new(run[0].0.address, len), run[0].1.address)?;
        }
        Ok(places.into_iter().map(|place| place.address).collect())
    }
}
