//! Keeping the file's end ahead of its data.

use esker_error::Result;

use super::Writer;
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
        let needed = end.max(size).next_multiple_of(Trailer::LEN);
        let padded = (needed + (needed / 4).clamp(64 << 10, 256 << 20)).next_multiple_of(PAGE);
        // While the trailer moves, a loss of power may lose it, so nothing may depend on it.
        self.sync_if_durable()?;
        let place = |address: u64| {
            let moved =
                Trailer { address, end: if old.address == 0 { self.superblock.end } else { old.end }, ..old };
            moved
                .write(&self.volume)
                .map(|()| moved)
                .or_else(|error| self.volume.set_size(size).and(Err(error)))
        };
        self.trailer =
            place(if padded < most - PAGE { padded } else { needed }).or_else(|_| place(needed))?;
        // Writing to space that is reserved is quicker. One large allocation is no sign that more will follow.
        if size >= WORTH_RESERVING && needed - size < padded - needed {
            self.volume.store.reserve(self.volume.base + size..self.volume.base + self.trailer.address);
        }
        self.sync_if_durable()?;
        self.set_end(self.trailer.recorded_end())?;
        if old.address == 0 { Ok(()) } else { self.volume.write(old.address, &[0; Trailer::LEN as usize]) }
    }

    pub(super) fn set_end(&mut self, end: u64) -> Result<()> {
        self.superblock.end = end;
        self.volume.write(0, self.superblock.encode(self.volume.base))
    }
}
