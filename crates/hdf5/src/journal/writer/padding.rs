//! Keeping the file's end ahead of its data.

use esker_error::{ErrorKind, Result};

use super::{Safety, Writer};
use crate::format::Extent;
use crate::journal::allocator::Placement;
use crate::journal::trailer::Trailer;
use crate::journal::volume::PAGE;

/// A smaller file gains less by reserving space than the call takes.
const WORTH_RESERVING: u64 = 2 << 20;

impl Writer {
    /// Moves the trailer and the superblock's end well past `end`, so that a stock reader that opens the file at
    /// any moment finds all that it refers to.
    pub(super) fn grow(&mut self, end: u64) -> Result<()> {
        let (old, most) = (self.trailer, self.most_addresses());
        let size = if old.address == 0 { self.opened_size } else { old.address + Trailer::LEN };
        // The trailer shares a sector with its front.
        let page = self.page();
        let after = |end: u64, unit| match page {
            None => end.next_multiple_of(unit) + Trailer::FRONT,
            Some(page) => Trailer::place_in_pages(end, page),
        };
        let needed = after(end.max(size), 2 * Trailer::FRONT);
        // With checkpoints, growing takes syncs.
        let (least, zone) =
            if self.safety == Safety::Checkpoints { (1 << 20, self.zone.wanted()) } else { (64 << 10, 0) };
        let roomy = needed.max(end + (end / 4).clamp(least, 256 << 20) + zone);
        let padded = after(roomy, PAGE);
        self.check_tail()?;
        // While the trailer moves, a loss of power may lose it, so nothing may depend on it.
        self.give_up_zone()?;
        if old.address != 0 {
            self.sync_if_durable()?;
        }
        let old = self.trailer;
        let place = |address: u64| {
            let moved =
                Trailer { address, end: if old.address == 0 { self.superblock.end } else { old.end }, ..old };
            self.append(moved).map(|()| moved).or_else(|error| self.volume.set_size(size).and(Err(error)))
        };
        self.trailer =
            place(if padded < most - PAGE { padded } else { needed }).or_else(|_| place(needed))?;
        let had_front = std::mem::replace(&mut self.tenure.has_front, true);
        // Writing to space that is reserved is quicker. One allocation is no sign that more will follow.
        let room = size..self.trailer.address.saturating_sub(zone);
        if old.address != 0 && size >= WORTH_RESERVING && needed - size < padded - needed && !room.is_empty()
        {
            self.volume.store.reserve(self.volume.base + room.start..self.volume.base + room.end);
        }
        self.barrier()?;
        self.set_end(self.trailer.recorded_end(page))?;
        if old.address == 0 {
            return Ok(());
        }
        let start = if had_front { old.front() } else { old.address };
        self.volume.write(start, &vec![0; (size - start) as usize])
    }

    /// Makes the file end in the claim and `trailer`. At every moment it ends in some whole trailer.
    fn append(&self, trailer: Trailer) -> Result<()> {
        let write = |address| {
            let bytes = [&self.tenure.claim[..], &Trailer { address, ..trailer }.encode()].concat();
            self.volume.write(address + Trailer::LEN - bytes.len() as u64, &bytes)
        };
        if self.page().is_none() {
            return write(trailer.address);
        }
        // A write across two pages can be seen half done. So a copy further on holds the place meanwhile.
        write(trailer.recorded_end(None) + Trailer::FRONT)?;
        write(trailer.address)?;
        self.volume.set_size(trailer.address + Trailer::LEN)
    }

    /// Where the padding ends, of which a paged file uses only whole pages.
    pub(super) fn padding_end(&self) -> u64 {
        self.page().map_or(self.trailer.front(), |page| self.trailer.front() / page * page)
    }

    /// Allocates space that is about to be written whole.
    pub fn allocate_to_write(&mut self, len: u64, placement: Placement) -> Result<u64> {
        let (address, is_new) = self.allocate(len, placement)?;
        if is_new && len >= WORTH_RESERVING {
            self.volume.store.reserve(self.volume.base + address..self.volume.base + address + len);
        }
        Ok(address)
    }

    /// As [`Self::grow`], but a lack of room is no error.
    pub(super) fn try_to_grow(&mut self, end: u64) -> Result<()> {
        let before = self.trailer.address;
        if end.saturating_mul(2) > self.most_addresses() {
            return Ok(());
        }
        self.grow(end).or_else(|error| {
            let lacks_room =
                error.kind() == ErrorKind::Io && self.trailer.address == before && !self.has_lost_writes;
            if lacks_room { Ok(()) } else { Err(error) }
        })
    }

    /// Notes that `extent` is about to be written, and says whether it holds zeros.
    pub(super) fn touch(&mut self, extent: Extent) -> Result<bool> {
        let is_untouched = extent.address >= self.untouched;
        self.untouched = self.untouched.max(extent.end());
        let (from, to) = (extent.address.max(self.soiled.address), extent.end().min(self.soiled.end()));
        if !is_untouched || from >= to {
            return Ok(is_untouched);
        }
        // A large array that is never written need not be filled.
        if to - from > extent.len / 4 {
            return Ok(false);
        }
        let zeros = vec![0; (to - from).min(1 << 20) as usize];
        for address in (from..to).step_by(zeros.len()) {
            self.write_early(address, &zeros[..zeros.len().min((to - address) as usize)])?;
        }
        Ok(true)
    }

    pub(super) fn set_end(&mut self, end: u64) -> Result<()> {
        self.superblock.end = end;
        self.volume.write(0, self.superblock.encode(self.volume.base))
    }
}
